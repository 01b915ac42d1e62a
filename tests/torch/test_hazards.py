"""Programs that rewrite engines have got wrong, as PyTorch really captures them.

Each goes through `rewright.Pass`, and as text through the tool. Both must give the right answer,
and a graph that behaves as the original does.
"""

import json
import subprocess
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from differential import capture, observe
from differential.capture import function_of
from differential.ops import accumulate
from fx_graphs import NEGATED_SUM, TIMES_ONE, captured, rewritten
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import default_partition

import rewright

FIRES, NO_MATCH = "fires", ""
ADDMM = "rule r { match a @ b + c rewrite aten.addmm(c, a, b) }"
TWO_SUMS = """rule r once {
    let s = a + b
    match s, s + c
    let sums = aten.cumsum(aten.stack([a, b, c]), 0)
    rewrite aten.clone(aten.select(sums, 0, 1)), aten.clone(aten.select(sums, 0, 2))
}"""


def answer(fired, refused):
    return FIRES if fired else " ".join(refused)


def matrix(dtype=torch.float32, grad=False, shape=(4, 4)):
    return lambda: (torch.randn(shape) * 3).to(dtype).requires_grad_(grad)


@dataclass
class Judge:
    tool: object
    rules: object

    def answers(self, rule, module, stage, mutation=None):
        """For each front end, its answer and the text that it leaves. The module is rewritten."""
        path = self.rules(rule)
        options = ["--stage", stage, "--stats", "-", *(["--mutation", mutation] * bool(mutation))]
        done = subprocess.run(
            [self.tool, "opt", "-r", path, "-", *options],
            input=capture.text_of(module.graph),
            capture_output=True,
            text=True,
            check=True,
        )
        start = done.stdout.rindex("\n{\n")
        stats = json.loads(done.stdout[start:])
        graph_pass = rewright.Pass(path, stage, mutation=mutation)
        rewritten(module, graph_pass)
        return [
            (answer(stats["fired"], stats["refused"]), done.stdout[:start]),
            (answer(graph_pass.fired, graph_pass.refused), module.code),
        ]

    def __call__(self, rule, function, *makers, stage="pre_grad", mutation=None):
        """The answer. The function must read its arguments first in their order."""

        def inputs():
            torch.manual_seed(0)
            return [make() for make in makers]

        module = (
            captured(function, *inputs())
            if stage == "pre_grad"
            else capture.traced_graph(torch.func.functionalize(function), inputs())
        )
        before = observe.call(module.forward, inputs(), 0)
        (by_tool, _), (by_pass, _) = answers = self.answers(rule, module, stage, mutation)
        for _, text in answers:
            after = observe.call(function_of(text, module), inputs(), 0)
            assert not observe.differences_beyond(1e-5, before, after)
        assert by_tool == by_pass
        return by_pass


@pytest.fixture
def judge(tool, rules):
    return Judge(tool, rules)


def multiply(x):
    x *= 3


def assign(x):
    x[0] = 9


WRITES = {
    "operator": multiply,
    "index": assign,
    "inplace": lambda x: F.relu(x, inplace=True),
    "view": lambda x: x.view(-1).mul_(3),
    "out": lambda x: torch.mul(x, 3, out=x),
    "custom": lambda x: accumulate(x, x.abs()),
}


@pytest.mark.parametrize("mutation", ["barrier", "precise"])
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("is_related", [True, False])
def test_a_write_within_a_match(judge, is_related, write, mutation):
    def function(x, y):
        e = -x
        target = x if is_related else x.sin()
        write(target)
        return e + y, target.sum()

    expected = FIRES if mutation == "precise" and not is_related else "mutation"
    rule = f"{NEGATED_SUM} op differential::accumulate(Tensor(a!) total, Tensor x) -> ()"
    assert judge(rule, function, matrix(), matrix(), mutation=mutation) == expected


def test_a_functional_graph_never_reads_the_updated_input(judge):
    def function(x, z, y):
        e = -x
        x.copy_(z)
        return (e + y,)

    makers = [matrix()] * 3
    assert judge(NEGATED_SUM, function, *makers, stage="post_grad") == FIRES
    module = torch.fx.experimental.proxy_tensor.make_fx(function)(*(make() for make in makers))
    assert [found for found, _ in judge.answers(NEGATED_SUM, module, "post_grad")] == [
        "mutation"
    ] * 2


def written_copy(x):
    y = 1 * x
    y.add_(1)
    return (x.sin(),)


def copy_without_grad(x):
    with torch.no_grad():
        y = x * 1
    return (y.sin(),)


def reshaped_view(x):
    y = x.view(2)
    y.unsqueeze_(1)
    return (x + y,)


def written_clamp(x):
    return ((x + 0.5).clamp(min=0).add_(1),)


def product_without_grad(x):
    with torch.no_grad():
        product = x * 2
    return (product + x,)


def under_autocast(a, b, c):
    with torch.autocast("cpu"):
        return (a @ b + c,)


def early_user(a, b, z):
    s = a + b
    user = s.sin()
    return user, s + z.cos()


def own_user(a, b):
    s = a + b
    return (s + s.relu(),)


def joined(order):
    return lambda x: (torch.cat([(pieces := x.split(2))[order[0]], pieces[order[1]]]).sin(),)


def attention(order):
    return lambda k, q, v: (((q @ k.permute(order)).softmax(-1) @ v).sum(),)


CAT_OF_SPLIT = "rule r { match aten.cat([*aten.split(x, n, d)], d) rewrite x }"
ATTENTION = """rule r {
    match aten.softmax(q @ aten.permute(k, [0, 1, 3, 2]), -1) @ v
    rewrite aten.scaled_dot_product_attention(q, k, v, scale=1.0)
}"""
X, HALF, HEADS = matrix(), matrix(torch.bfloat16), matrix(shape=(2, 4, 4, 4))


def spoilt_unnoticed(x, y):
    negated = -x
    product = negated * y
    negated.data.mul_(2)
    return (product,)


ROWS = {
    "alpha": (NEGATED_SUM, lambda x, y: (torch.add(-x, y, alpha=2),), [X, X], NO_MATCH),
    "returned copy": (TIMES_ONE, lambda x: (x * 1,), [X], "alias"),
    "written copy": (TIMES_ONE, written_copy, [X], "alias"),
    "view of a copy": (TIMES_ONE, lambda x: ((x.t() * 1).unsqueeze(0),), [X], "alias"),
    "unseen copy": (TIMES_ONE, lambda x: ((x * 1).sin(),), [X], FIRES),
    "integer": (TIMES_ONE, lambda x: ((x * 1.0).flip(0),), [matrix(torch.int64)], "type"),
    "bool": (TIMES_ONE, lambda x: ((x * 1).flip(0),), [matrix(torch.bool)], "type"),
    "no_grad": (TIMES_ONE, copy_without_grad, [matrix(grad=True)], "type"),
    "reshaped view": (
        "rule r { match aten.view(x, size) where size == x.shape rewrite x }",
        reshaped_view,
        [matrix(shape=(2,))],
        "alias",
    ),
    "as_strided": (
        "rule r { match aten.clone(x) rewrite x }",
        lambda x: (x[2:].clone().as_strided((2,), (1,), 1).sin(),),
        [X],
        "type",
    ),
    "lost write": (
        "rule r { match aten.sum(aten.relu_(v)) rewrite aten.sum(aten.relu(v)) }",
        lambda x: (x.view(-1).relu_().sum(),),
        [X],
        "mutation",
    ),
    "saved result": (
        "rule r { match aten.clamp(h, min=0) rewrite aten.relu(h) }",
        written_clamp,
        [matrix(grad=True)],
        "autograd",
    ),
    "grad mode": (
        "rule r { match x * 2 + x rewrite x * 3 }",
        product_without_grad,
        [matrix(grad=True)],
        "effect",
    ),
    "mixed dtypes": (ADDMM, lambda a, b, c: (a @ b + c,), [HALF, HALF, X], "type"),
    "autocast": (ADDMM, under_autocast, [X, X, X], "type"),
    "a mask under autocast": (ADDMM, under_autocast, [X, X, matrix(torch.bool)], "type"),
    "an offset through a view of several": (
        "rule r { match aten.neg(x) rewrite (aten.cat([x, x], 1) * -1)[:, :4] }",
        lambda x, y: (torch.meshgrid((-x)[1], y[0], indexing="ij")[0],),
        [X, X],
        "type",
    ),
    "a write that autograd does not notice": (
        "rule r { match shared(-x) * (y: Tensor) rewrite -(x * y) }",
        spoilt_unnoticed,
        [matrix(grad=True)] * 2,
        "autograd",
    ),
    "random order": (
        "rule r { match aten.rand(s) - aten.rand(u) rewrite -aten.rand(u) + aten.rand(s) }",
        lambda x: (x * (torch.rand(4) - torch.rand(4)),),
        [X],
        "effect",
    ),
    "pieces in order": (CAT_OF_SPLIT, joined((0, 1)), [X], FIRES),
    "pieces out of order": (CAT_OF_SPLIT, joined((1, 0)), [X], NO_MATCH),
    "moved nodes": (TWO_SUMS, early_user, [X, X, X], FIRES),
    "cycle": (TWO_SUMS, own_user, [X, X], "cycle"),
    "attention": (ATTENTION, attention((0, 1, 3, 2)), [HEADS] * 3, FIRES),
    "wrong transpose": (ATTENTION, attention((0, 2, 3, 1)), [HEADS] * 3, NO_MATCH),
}


@pytest.mark.parametrize(("rule", "function", "makers", "expected"), ROWS.values(), ids=ROWS)
def test_pre_grad(judge, rule, function, makers, expected):
    assert judge(rule, function, *makers) == expected


@pytest.mark.parametrize("name", ["returned copy", "view of a copy", "as_strided", "mixed dtypes"])
def test_post_grad(judge, name):
    rule, function, makers, expected = ROWS[name]
    assert judge(rule, function, *makers, stage="post_grad") == expected


def tripled(gradient):
    return gradient * 3


@pytest.mark.skipif(torch.__version__ < "2.11", reason="Dynamo cannot trace such a hook")
@pytest.mark.parametrize(("shares", "expected"), [(True, "alias"), (False, FIRES)])
def test_a_hook_does_not_come_to_see_more_of_the_gradient(judge, shares, expected):
    def hooked(x):
        h = x.sin()
        y = h.view(4, 4)
        y.register_hook(tripled)
        return y.cos() + h if shares else y.cos()

    module = captured(hooked, torch.ones(4, 4, requires_grad=True))
    rule = "rule r { match aten.view(x, size) where size == x.shape rewrite x }"
    graph_pass = rewright.Pass(judge.rules(rule), "pre_grad")
    rewritten(module, graph_pass)
    # Before PyTorch 2.13 the hook becomes an autograd function, which only the users of `y` read.
    expected = FIRES if torch.__version__ < "2.13" else expected
    assert answer(graph_pass.fired, graph_pass.refused) == expected
    x = torch.ones(4, 4, requires_grad=True)
    ours, theirs = (torch.autograd.grad(y.sum(), x) for y in (module(x)[0], hooked(x)))
    torch.testing.assert_close(ours, theirs)


def test_the_operands_of_cond_do_not_come_to_share_storage(judge):
    def chosen(x):
        return torch.cond(x.sum() > 0, torch.add, torch.sub, (x, x.clone())).sin()

    module = captured(chosen, torch.ones(4, 4))
    graph_pass = rewright.Pass(judge.rules("rule r { match aten.clone(x) rewrite x }"), "pre_grad")
    graph_pass(module.graph)
    assert answer(graph_pass.fired, graph_pass.refused) == "alias"


def test_a_symbolic_size_is_not_judged_by_its_example(judge):
    rule = "rule r { match (p := aten.pad(x, ...)) where p.shape == x.shape rewrite x }"
    module = captured(lambda x: F.pad(x, (0, -len(x) % 8)).sin(), torch.ones(16), dynamic=True)
    size = next(iter(module.graph.nodes)).meta["example_value"]
    guards = list(size.node.shape_env.guards)
    assert [found for found, _ in judge.answers(rule, module, "pre_grad")] == ["guard"] * 2
    assert size.node.shape_env.guards == guards


@pytest.mark.parametrize(("updates", "expected"), [(True, "autograd"), (False, FIRES)])
def test_the_backward_pass_does_not_come_to_read_a_written_input(judge, updates, expected):
    rule = """rule r once {
        match g @ aten.t(shared(a @ b))
        rewrite (g @ aten.t(b)) @ aten.t(a)
    }"""
    found = []

    def function(w, buffer, v):
        y = w @ (buffer @ v)
        if updates:
            buffer.add_(1)
        return y

    def partition(module, inputs, **options):
        found.extend(each for each, _ in judge.answers(rule, module, "joint"))
        return default_partition(module, inputs, **options)

    backend = aot_autograd(
        fw_compiler=lambda module, _: make_boxed_func(module.forward),
        partition_fn=partition,
        keep_inference_input_mutations=True,
    )
    torch.compiler.reset()
    w, buffer, v = matrix(grad=True)(), X(), X()
    (gradient,) = torch.autograd.grad(function(w, buffer.clone(), v).sum(), w)
    torch.compile(function, backend=backend, fullgraph=True)(w, buffer, v).sum().backward()
    assert found == [expected] * 2
    torch.testing.assert_close(w.grad, gradient, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("mutation", ["barrier", "precise"])
def test_a_residual_block_loses_its_writes(judge, mutation):
    rule = """rule r {
        match aten.relu_(aten.add_(aten.conv2d(x, w), skip))
        rewrite aten.relu(aten.conv2d(x, w) + skip)
    }"""

    def block(x, w):
        out = F.conv2d(x, w)
        out += x
        return (F.relu(out, inplace=True),)

    weight = matrix(grad=True, shape=(4, 4, 1, 1))
    assert judge(rule, block, HEADS, weight, mutation=mutation) == FIRES
