"""`--pass` on graph text. tests/torch/test_signature_passes.py runs the results in PyTorch."""

import ast
import json
import re
import subprocess
import textwrap
from collections import namedtuple

import pytest

Outcome = namedtuple("Outcome", "text inputs static fired")


@pytest.fixture
def opt(tool, tmp_path):
    def run(graph, passes="", *words, rules="", stage="pre_grad", status=0):
        (tmp_path / "rules.rw").write_text(rules)
        command = [tool, "opt", "-", "-r", tmp_path / "rules.rw", "--stage", stage, "--stats", "-"]
        command += [*words, *(f"--pass={name}" for name in passes.split())]
        done = subprocess.run(command, input=textwrap.dedent(graph), text=True, capture_output=True)
        assert done.returncode == status, done.stderr
        if status:
            return done.stderr
        start = done.stdout.rindex("\n{\n") + 1
        text, stats = done.stdout[:start], json.loads(done.stdout[start:])
        compile(text, "<graph>", "exec")
        static = [stats["inputs"][i] for i in stats["static_inputs"]]
        return Outcome(text, stats["inputs"], static, stats["fired"])

    return run


def statements(text):
    """The body without annotations, `torch.ops.` or the freeing of values."""
    lines = (ast.unparse(statement) for statement in ast.parse(text).body[0].body)
    return [
        re.sub(r": '.*?' =", " =", line).replace("torch.ops.", "")
        for line in lines
        if not line.endswith("= None")
    ]


def test_lifting_gives_each_attribute_one_input_with_a_name_of_its_own(opt):
    lifted = opt(
        """
        def forward(self, x, fc_w, *, s=2):
            # rewright: constant=c
            y = x * self.fc.w
            x = self.b
            c = self._tensor_constant0
            n: "Sym(s0)" = self.n
            return y + x + self.fc.w + getattr(self, "a b") + c + n + fc_w
        """,
        "lift-params",
        "--static=s",
    )
    assert lifted.inputs == ["fc_w_1", "x_1", "a_b", "x", "fc_w", "s"]
    assert lifted.static == ["fc_w_1", "x_1", "a_b", "s"]
    assert "def forward(self, fc_w_1, x_1, a_b, x, fc_w, *, s = 2):" in lifted.text
    assert re.findall(r"self\.\w+", lifted.text) == ["self._tensor_constant0", "self.n"]
    assert opt(lifted.text, "lift-params") == lifted
    assert statements(opt(lifted.text, "freeze").text)[:2] == ["fc_w_1 = self.fc.w", "x_1 = self.b"]


def test_a_graph_is_not_lifted_even_if_the_text_leaves_it_out(opt):
    graph = """
        def forward(self, p):
            return torch.ops.higher_order.cond(p, self.yes, self.no, (self.w,))
        """
    assert opt(graph, "lift-params").inputs == ["w", "p"]


@pytest.mark.parametrize(
    ("body", "stays"),
    [
        ("y = x * w", False),
        ("y = x * w.t()", False),
        ("y = w.clone().add_(x)", False),
        ("y = x.add_(w)", False),
        ("y = w.t().contiguous()", False),
        ("y = w.contiguous()", True),
        ("y = w", True),
        ("y = [w.t()[0]]", True),
        ("y = w.split(2)[1]", True),
        ("y = x * w.mul_(2)", True),
        ("w.t()[0] = 1; y = x", True),
        ("aten.copy_.default(w, x); y = x", True),
        ("x.set_(w); x.zero_(); y = None", True),
        ("y = F.batch_norm(x, w[0], w[1], training=True)", True),
        ("y = F.batch_norm(x, w[0], w[1], training=False)", False),
        ("y = library.unknown(w) + 1", True),
    ],
)
@pytest.mark.parametrize("passes", ["freeze", "freeze lift-params", "lift-params freeze"])
def test_freezing_spares_what_is_written_or_reaches_the_caller(opt, body, stays, passes):
    square = '"f32[4, 4][4, 1]cpu"'
    head = f"(self, w: {square}, x: {square}):"
    marks = ["--params=w"]
    if passes != "freeze":
        head, marks = f"(self, x: {square}):\n    w: {square} = self.weight", []
    result = opt(f"def forward{head}\n    {body}\n    return y", passes, "--static=x", *marks)
    assert result.inputs == result.static == ["w", "x"][not stays :]
    assert ("constant=w" in result.text) != stays


def test_freezing_spares_an_attribute_that_another_node_or_its_module_may_write(opt):
    graph = """
        def forward(self, x):
            a = self.count; b = self.norm.mean; c = self.normal; d = self.steps
            twin = self.steps; twin.zero_()
            self.count.add_(1)
            return self.norm(x) + a + b + c + d
        """
    assert "# rewright: constant=c\n" in opt(graph, "freeze").text


@pytest.mark.parametrize(
    ("other", "result", "stays"),
    [
        ("self.body", "a.sin()", False),
        ("self.body", "a.sin().relu_()", False),
        ("self.body", "a.t()", True),
        ("self.body", "a.zero_() + 1", True),
        ("self.left_out", "a.sin()", True),
    ],
)
def test_freezing_looks_into_nested_graphs(opt, other, result, stays):
    graph = f"""
        class G(torch.nn.Module):
            def forward(self, p, w):
                return (torch.ops.higher_order.cond(p, self.body, {other}, (w,))[0],)
            class body(torch.nn.Module):
                def forward(self, a):
                    return ({result},)
        """
    assert opt(graph, "freeze", "--params=w").static == ["w"] * stays


def test_a_frozen_input_takes_an_attribute_that_is_free(opt):
    graph = "def f(x, w, forward):\n    return x * w * forward"
    frozen = opt(graph, "freeze", "--params=w,forward")
    assert frozen.text.startswith("def f(self, x):")
    assert statements(frozen.text)[:2] == ["w = self.w", "forward = self.forward_1"]
    graph = "def forward(self, w):\n    return w * self.w.bias"
    assert statements(opt(graph, "freeze", "--params=w").text)[0] == "w = self.w_1"


def test_rules_see_frozen_parameters_as_constants(opt):
    graph = """
        def forward(self, q: "f32[4, 8]", k: "f32[4, 8]", x: "f32[2, 4]"):
            return (aten.mm.default(x, q).sin(), aten.mm.default(x, k).sin())
        """
    where = {"rules": 'import "std/frozen.rw"', "stage": "post_grad"}
    assert opt(graph, "", "--params=q,k", **where).fired == {}
    frozen = opt(graph, "freeze", "--params=q,k", **where)
    assert (frozen.inputs, frozen.fired) == (["x"], {"concat_mm_weights": 1})
    assert "# rewright: constant=q,k,cat\n" in opt(frozen.text, "mark-constants").text


def test_only_what_may_be_evaluated_once_is_marked_constant(opt):
    graph = """
        def forward(self, x):
            w = self.w
            a = w.sin(); b = a.t(); random = torch.rand_like(a); empty = torch.empty_like(a)
            written = w.cos(); written.add_(x); after = written + 1; returned = a + 1
            return (x + b + random + empty + after, returned)
        """
    assert "# rewright: constant=w,a,b\n" in opt(graph, "freeze mark-constants").text


LOGGING = """
op t::log(Tensor x, *, int level=0) -> Tensor { tags stateful }
op t::pair(Tensor x) -> (Tensor, Tensor) { tags stateful }
op t::bump(Tensor(a!) x) -> () { tags stateful }
spell library.log(x) = t.log(x, level=3)
"""


def test_effects_are_threaded_in_order_and_back_again(opt):
    graph = """
        def forward(self, x, w):
            a: "f32[2]" = torch.ops.t.log.default(x, level = 1)
            b = torch.ops.t.pair.default(a)
            c = b[1]
            d = torch.ops.t.bump.default(c)
            e = torch.ops.aten._assert_async.default(c)
            return [a, c]
        """
    threaded = opt(graph, "thread-effects", "--static=w", rules=LOGGING)
    assert (threaded.inputs, threaded.static) == (["token", "x", "w"], ["w"])
    assert statements(threaded.text) == [
        "a = higher_order.with_effects(token, t.log.default, x, level=1)",
        "getitem = a[0]",
        "getitem_1 = a[1]",
        "b = higher_order.with_effects(getitem, t.pair.default, getitem_1)",
        "getitem_2 = b[0]",
        "c = b[2]",
        "d = t.bump.default(c)",
        "e = aten._assert_async.default(c)",
        "return [getitem_2, getitem_1, c]",
    ]
    assert opt(threaded.text, "thread-effects", rules=LOGGING) == threaded
    assert opt(threaded.text, "drop-tokens", rules=LOGGING) == opt(graph, "", "--static=w")


def test_a_spelled_call_is_wrapped_as_its_op_and_a_tuple_stays_whole(opt):
    graph = (
        "def forward(self, x):\n    a = library.log(x)\n    b = torch.ops.t.pair(a)\n    return b"
    )
    lines = statements(opt(graph, "thread-effects", rules=LOGGING).text)
    assert lines[0] == "a = higher_order.with_effects(token, t.log.default, x, level=3)"
    assert lines[-2:] == ["getitem_3 = b[slice(1, None, None)]", "return (getitem_2, getitem_3)"]


def test_a_graph_without_effects_gets_no_token(opt):
    graph = "def forward(self, x):\n    return torch.rand_like(x)"
    assert opt(graph, "thread-effects") == opt(graph, "drop-tokens") == opt(graph)


UNDECLARED = """
    def forward(self, arg0_1, x):
        a = torch.ops.aten._print.default('first')
        b = torch.ops.higher_order.with_effects(arg0_1, torch.ops.t.undeclared.default, x)
        c = b[0]
        return (c, x)
    """


def test_an_op_that_is_not_known_to_have_an_effect_keeps_its_wrapper(opt):
    dropped = opt(UNDECLARED, "drop-tokens", "--static=x")
    assert (dropped.inputs, dropped.static) == (["x"], ["x"])
    lines = statements(dropped.text)
    assert lines[0] == "arg0_1 = prims._make_token.default()"
    assert lines[-2:] == ["_sink_tokens = prims._sink_tokens.default([c])", "return (x,)"]


@pytest.mark.parametrize("passes", ["thread-effects", "drop-tokens thread-effects"])
def test_an_effect_joins_the_chain_that_is_there(opt, passes):
    threaded = opt(UNDECLARED, passes)
    token, _ = threaded.inputs
    assert f"token={token}" in threaded.text
    assert statements(threaded.text) == [
        f"a = higher_order.with_effects({token}, aten._print.default, 'first')",
        "getitem = a[0]",
        "b = higher_order.with_effects(getitem, t.undeclared.default, x)",
        "c = b[0]",
        "return (c, x)",
    ]


def test_faults(opt):
    graph = "def forward(self, x):\n    # rewright: lifted=%s\n    y = x + 1\n    return y"
    assert "did you mean 'freeze'?" in opt(graph % "x:a", "freez", status=2)
    assert "--cache-size takes a size" in opt(graph % "x:a", "", "--cache-size=1.5G", status=2)
    for entry in ("x", "x:", "y:a"):
        assert ":2:24: error: expected an input and its attribute" in opt(graph % entry, status=1)


def test_an_unwrapped_call_is_not_named_after_its_wrapper(opt):
    graph = """
        def forward(self, arg0_1, x):
            with_effects_1 = torch.ops.higher_order.with_effects(arg0_1, torch.ops.aten._print.default, 'a')
            getitem = with_effects_1[0]
            return (getitem, x)
    """  # noqa: E501
    lines = statements(opt(graph, "drop-tokens").text)
    assert lines == ["_print = aten._print.default('a')", "return (x,)"]
