"""`rewright explain` where PyTorch or another rule changed the graph first.

The graphs in tests/graphs/small/ are what PyTorch 2.14 gave its hooks for small functions. Each
rule misses for one reason, and the first thing that is said must be that reason.
"""

import json
import re
import subprocess

import pytest
from language import OPS, ROOT, graph

GRAPHS = ROOT / "tests" / "graphs"
KERNELS = """
op demo::quant(Tensor(a!) out, Tensor x, Tensor s) -> ()
op demo::rope(Tensor(a!) q, Tensor(b!) k, Tensor c) -> ()
op demo::gelu(Tensor x) -> Tensor {
    returns like(x)
    means 0.5 * x * (1 + aten.tanh(0.7978845608 * (x + 0.044715 * x ** 3)))
}
op demo::rms(Tensor x, Tensor w, float eps) -> Tensor {
    returns like(x)
    means w * (x * aten.rsqrt(aten.mean(x ** 2, [-1], True) + eps))
}
op demo::cube(Tensor x) -> Tensor {
    returns like(x)
    means x ** 3 if x.rank == 3
}
"""


def text_of(name):
    (path,) = GRAPHS.glob(f"**/{name}.py")
    return path.read_text()


@pytest.fixture
def explain(tool, tmp_path):
    """The account of the first rule. A bare pattern stands for a rule."""

    def run(rules, text, stage, flag="--json"):
        if not rules.startswith("rule "):
            rules = f"rule r {{ match {rules} {'' if 'rewrite' in rules else 'rewrite t.f(x)'} }}"
        (tmp_path / "r.rw").write_text(rules + OPS + KERNELS)
        (tmp_path / "g.py").write_text(text)
        command = [tool, "explain", "-r", "r.rw", "g.py", "--stage", stage, flag]
        said = subprocess.check_output(command, cwd=tmp_path, text=True)
        return json.loads(said)["rules"][0] if flag == "--json" else said

    return run


@pytest.fixture
def explain_on(explain):
    return lambda name, rules, *flag: explain(rules, text_of(name), name.split(".")[1], *flag)


def reasons(account):
    return account["misses"][0]["reasons"]


def cases(table):
    """Each paragraph is a graph's name, and then lines of a pattern, `=>` and the right words."""
    for name, *lines in (part.strip().splitlines() for part in table.split("\n\n")):
        for line in lines:
            pattern, words = map(str.strip, line.split("=>"))
            yield pytest.param(name, pattern, words, id=f"{name}: {pattern}")


FIRST_REASONS = """
addmm.post_grad
    aten.mm(x, w) + b => PyTorch has fused that into aten.addmm
    x @ w + b => PyTorch has fused that into aten.addmm

addmm.joint
    aten.addmm(b, x, w) => the graph has it as separate ops, ending in aten.add

mlp.pre_grad
    x @ aten.t(w) + b => the model calls aten.linear

mlp.post_grad
    aten.mm(x, w) => fused that into aten.addmm
    aten.gelu(x @ w + b, approximate="tanh") => `x @ w + b`, but PyTorch has fused that
    aten.gelu(aten.linear(x, w, b)) => expected approximate='none', found 'tanh'
    aten.gelu(aten.linear(x, w), approximate="tanh") => expected bias=None
    aten.gelu(aten.addmm(b, x, w), ...) => in between, as part of a written-out aten.linear
    aten.relu(aten.linear(x, w, b)) => expected aten.relu, found aten.gelu, written out
    aten.silu(aten.linear(x, w, b)) => expected aten.silu, found aten.gelu, written out

attn.pre_grad
    aten.scaled_dot_product_attention(x, k, v, ...) => the graph has it as separate ops

attn.joint
    aten.softmax(x @ aten.mT(k) / s, -1) @ v => fused that into aten._scaled_dot_product_flash
    aten.bmm(aten._softmax(aten.bmm(x, k) * s, ...), v) => fused that into aten._scaled_dot_product
    aten.scaled_dot_product_attention(x, k, v, is_causal=True) => expected is_causal=True

noop.post_grad
    aten.relu(x * 1.0 + y) => straight to the input arg0_1: PyTorch drops
    aten.cos(aten.dropout(aten.sin(x), _, False)) => straight to aten.sin: PyTorch drops
    aten.exp(aten.to(aten.tan(x), torch.float32)) => straight to aten.tan: PyTorch drops
    aten.exp(aten.view(aten.tan(x), _)) => straight to aten.tan: PyTorch drops
    aten.erf(aten.clone(aten.exp(x))) => straight to aten.exp: PyTorch drops
    aten.abs(aten.cos(x) + aten.zeros(_, ...)) => straight to aten.cos: PyTorch drops
    aten.tanh(x + (aten.ones(_, ...) * 2 + 1)) => PyTorch has folded constants: found aten.full

inplace.post_grad
    aten.relu_(aten.sin(x) + y) => expected aten.relu_, but PyTorch has functionalized
    aten.relu(aten.add_(aten.sin(x), y)) => expected aten.add_, but PyTorch has functionalized
    aten.copy_(aten.slice(x, 1, 0, 4), y * 2) => expected aten.copy_, but PyTorch has functionalized

custom.pre_grad
    aten.cos(demo.rope(x, k, c).q) => the call writes `q` in place

custom.post_grad
    aten.sin(demo.rope(x, k, c).q) => expected aten.sin, found aten.cos
    aten.cos(demo.rope(x, k, c).k) => found `.q` of demo.rope
    aten.cos(demo.rope(x, k, c).q) => also used by `split_2 = torch.ops.aten.split.Tensor(getitem_6
    aten.cos(demo.rope(aten.relu(x), k, c).q) => auto_functionalized_v2_1 takes as `q`

decomp.post_grad
    aten.sigmoid(aten.einsum(e, [x, y])) => aten.einsum, but PyTorch decomposes that op
    aten.exp(aten.addr(x, y, z)) => aten.addr, but PyTorch decomposes that op
    aten.relu(aten.layer_norm(x, ...)) => found aten.group_norm, written out

conv.post_grad
    aten.reciprocal(aten.sqrt(x + e)) => PyTorch has turned that into aten.rsqrt
    aten.relu(aten.conv2d(x, w, ...)) => found aten.batch_norm, written out, in between

norms.post_grad
    aten.gelu(aten.layer_norm(x, _, w, b, _)) => expected aten.gelu, found aten.silu, written out
    aten.silu(aten.layer_norm(x, _, w, b)) => expected eps=1e-05, found 1e-06
    x * aten.sigmoid(x) => `x * aten.sigmoid(x)`, but this is aten.silu, which PyTorch

hand.pre_grad
    demo.gelu(x) => nearly what demo.gelu `means`: expected 0.7978845608, found 0.79788456
    demo.cube(x) => the guard `x.rank == 3` is false
    aten.gelu(x, approximate="tanh") => the graph has it as separate ops

misc.post_grad
    aten.relu(aten.bmm(x, y) + c) => fused that into aten.baddbmm
    aten.tanh(aten.baddbmm(x, y, c)) => the graph has it as separate ops
    aten.sin(aten.t(aten.t(x))) => PyTorch drops that op

gpt2_dynamic.post_grad
    aten.gelu(x, approximate="tanh") => writes it out: expected aten.mul, found aten.pow

llama_bf16.post_grad
    demo.rms(x, w, e) => `means`: expected aten.mul, found prims.convert_element_type in between
    aten.gelu(aten.linear(x, w)) * aten.linear(x, u) => expected aten.gelu, found aten.silu

bert_train.joint
    aten.scaled_dot_product_attention(x, k, v, ...) => the graph has it as separate ops
    aten.layer_norm(aten.dropout(x, _, _) + y, _, w, b, _) => aten.dropout, but PyTorch decomposes
"""


@pytest.mark.parametrize(("name", "pattern", "words"), list(cases(FIRST_REASONS)))
def test_the_first_reason_is_the_true_one(explain_on, name, pattern, words):
    account = explain_on(name, pattern)
    assert account["fired"] == []
    assert words in reasons(account)[0]["message"]
    assert reasons(account)[0]["file"] == "r.rw"


NOTES = """
noop.post_grad
    x * 1 => `x * 1` changes nothing, and PyTorch drops such ops
    aten.clone(x) => no aten.clone, which PyTorch drops where it changes nothing
    aten.silu_(x) => no aten.silu_, since PyTorch functionalizes in-place ops
"""


@pytest.mark.parametrize(("name", "pattern", "words"), list(cases(NOTES)))
def test_the_note_has_the_cause_where_no_place_does(explain_on, name, pattern, words):
    assert words in explain_on(name, pattern)["note"]


@pytest.mark.parametrize(
    ("pattern", "body"),
    [
        ("aten.relu(x * 2 + y)", "(x + y).relu()"),
        ("aten.relu(aten.view(x, _))", "x.permute(1, 0).relu()"),
        ("aten.relu(aten.sin(x) + y)", "torch.addmm(x, y, z).relu()"),
        ("x + aten.relu(y)", "x + torch.full([4, 4], 3.0)"),
        ("aten.relu(aten.var(x, ...))", "x.sin().relu()"),
    ],
)
def test_pytorch_is_not_blamed_for_what_the_model_lacks(explain, pattern, body):
    account = explain(pattern, graph(body), "post_grad")
    assert "PyTorch" not in reasons(account)[0]["message"]


def test_a_softmax_that_inductor_has_made_online(explain):
    body = "p = prims.prepare_softmax_online(x, -1); (x - p[0]).exp() / p[1]"
    account = explain("aten.softmax(x, -1)", graph(body), "post_grad")
    assert "one of Inductor's own patterns" in reasons(account)[0]["message"]


def test_hints_that_depend_on_the_cause(explain_on):
    def hint(name, pattern):
        return reasons(explain_on(name, pattern))[0]["hint"]

    assert "rounded" in hint("hand.post_grad", "aten.tanh(x * 0.7978845608)")
    assert "backward pass" in hint("bert_train.joint", "aten.gelu(aten.linear(x, w, b))")
    assert "match aten.scaled_dot_product_attention" in hint(
        "attn.joint", "aten.softmax(x @ k, -1)"
    )


@pytest.mark.parametrize("name", ["custom.pre_grad", "custom.post_grad"])
@pytest.mark.parametrize(
    "pattern",
    [
        "aten.cos(demo.rope(x, k, c).q)",
        "aten.cos(demo.rope(x, x, c).q)",
        "aten.cos(shared(demo.rope(x, k, c).q)) where k is x",
        "aten.relu(demo.rope(x, k, c).q) * y",
        "demo.quant(o, aten.sin(x), s).out",
        "demo.quant(o, x, s).out * 1",
        "(out := demo.quant(o, x, s).out) + 1 where out.rank == 3",
    ],
)
def test_only_nodes_of_the_graph_are_named(explain_on, name, pattern):
    account = explain_on(name, pattern)
    statements = {re.sub(r': "[^"]*"', "", line.strip()) for line in text_of(name).splitlines()}
    assert account["misses"]
    for miss in account["misses"]:
        nodes = [reason[key] for reason in miss["reasons"] for key in ("node", "blame")]
        for text in (node["text"].removesuffix("...") for node in nodes + miss["places"] if node):
            assert any(statement.startswith(text) for statement in statements)
    said = json.dumps(account) + explain_on(name, pattern, "--dot")
    assert not re.search(r"slice_scatter|slice\.Tensor|auto_functionalized\(|%\d", said)


def test_of_several_pairings_the_one_that_got_furthest_is_shown(explain):
    inputs = ", ".join(f'{name}: "f32[4, 8][1, 4]cpu"' for name in ("q0", "k0", "q1", "k1"))
    layers = "".join(
        f"u{i} = c.unsqueeze(0); a{i} = q{i}.sin() * u{i}; b{i} = k{i}.sin() * u{i}; "
        for i in (0, 1)
    )
    rules = """rule r {
        match aten.sin(q) * aten.unsqueeze(c, 0), aten.sin(k) * aten.unsqueeze(c, 0)
        rewrite t.dense(q), t.dense(k)
    }
    op t::dense(Tensor x) -> Tensor { returns tensor(x.shape, x.dtype) }
    """
    text = graph(layers + "a0, b0, a1, b1", f'c: "f32[8][1]cpu", {inputs}')
    (miss,) = explain(rules, text, "post_grad")["misses"]
    assert "strides" in miss["reasons"][0]["message"]
    assert len(miss["places"]) == 2


def test_the_alternative_that_matches_most_is_shown(explain):
    pattern = "-(aten.einsum(_, [x]) | aten.exp(x) / y)"
    text = graph("-torch.where(z > 0, z, x.exp() / y)")
    (reason,) = reasons(explain(pattern, text, "joint"))
    assert reason["message"] == "expected aten.div, found aten.where.self in between"


def test_an_optional_op_is_not_what_is_expected(explain):
    pattern = "-(aten.dropout(aten.tanh(x), ...) | aten.tanh(x) | aten.erf(x))"
    (reason,) = reasons(explain(pattern, graph("-x"), "pre_grad"))
    assert reason["message"] == "expected aten.tanh or aten.erf, found the input x"


def test_an_alternative_whose_name_is_within_another_is_expected_too(explain):
    pattern = "-(aten.sinh(x) | aten.sin(x) | aten.sinh(x) | aten.sinc(x))"
    (reason,) = reasons(explain(pattern, graph("-x"), "pre_grad"))
    assert reason["message"] == "expected aten.sinh or aten.sin or aten.sinc, found the input x"


@pytest.mark.parametrize(
    ("siblings", "body", "hint"),
    [
        ("x @ w for w in ws", "x @ y, y @ z", "no other node matches `x @ w` with the same `x`"),
        ("-w for w in ws", "-(-x).sin()", "one is computed from the other"),
        ("-w for w in ws", "-x, -y.sum(0)", "it gives f32[4]"),
        ("-w for w in ws", "-x", "no other node matches `-w`"),
    ],
)
def test_a_lone_sibling(explain, siblings, body, hint):
    rule = f"[{siblings}] where len(ws) > 1 rewrite [t.f(w) for w in ws]"
    (reason,) = reasons(explain(rule, graph(body), "pre_grad"))
    assert reason["message"].startswith("it has no sibling")
    assert hint in reason["hint"]


@pytest.mark.parametrize(
    ("match", "kind"),
    [("aten.relu(-x) where x.rank == 3", "guard"), ("aten.relu(x * 2)", "pattern")],
)
def test_a_miss_is_told_though_another_rule_took_its_node(explain, match, kind):
    rules = f"rule r {{ match {match} rewrite t.f(x) }}"
    rules += "rule other { match aten.sin(aten.relu(x)) rewrite t.g(x) }"
    first, second = reasons(explain(rules, graph("(-x).relu().sin()"), "pre_grad"))
    assert (first["kind"], second["kind"]) == (kind, "taken")
    assert "the rule other then rewrote" in second["message"]


@pytest.mark.parametrize(
    ("header", "hint"), [("phase -1", "higher `priority`"), ("", "it needs first to fire first")]
)
def test_a_match_that_only_rewriting_made_is_taken(explain, header, hint):
    rules = f"""rule r {{ match aten.relu(t.f(x) + y) rewrite t.h(x) }}
        rule first {header} {{ match -x rewrite t.f(x) }}
        rule other priority 1 {{ match aten.relu(x) rewrite t.g(x) }}
    """
    (reason,) = reasons(explain(rules, graph("r = (-x + y).relu(); r"), "pre_grad"))
    assert reason["message"] == "expected aten.relu, but the rule other rewrote r first"
    assert hint in reason["hint"]


def test_what_pytorch_did_is_nearer_than_a_longer_match_by_chance(explain_on):
    (reason,) = reasons(explain_on("bert_train.joint", "aten.gelu(aten.matmul(x, w) + b)"))
    assert "PyTorch has fused that into aten.addmm" in reason["message"]


def test_no_cause_is_given_for_the_ops_beside_the_true_miss(explain_on):
    pattern = "aten.relu_(aten.batch_norm(aten.conv2d(x, w, ...), ...))"
    (miss,) = explain_on("resnet18.post_grad", pattern)["misses"]
    assert miss["reasons"][0]["message"].endswith("in-place ops: found aten.relu")


def test_optional_views_and_casts_make_no_miss(explain_on):
    account = explain_on(
        "llama_bf16.pre_grad",
        'rule r { match -aten.erf(x) rewrite x }\nimport "std/attention.rw"\nimport "std/norms.rw"',
        "--rule=fuse_attention",
    )
    assert "fired 2 times" in account and "miss at" not in account


def test_a_rule_does_not_miss_at_what_it_made(explain):
    rules = "rule r { match aten.relu(aten.sin(-x)) rewrite aten.relu(aten.sin(x)) }"
    account = explain(rules, graph("(-x).sin().relu()"), "pre_grad")
    assert (len(account["fired"]), account["misses"]) == (1, [])


def test_a_rule_for_another_stage_is_told_only_where_it_would_fire(explain):
    rules = "rule r in joint { match -x where x.rank == 9 rewrite x }"
    assert explain(rules, graph("-x"), "pre_grad")["misses"] == []


def test_a_guard_on_unknown_elements_is_one_miss_and_names_no_number(explain):
    rules = """rule r { match aten.relu(t.f(x)) where all_true(x > 0) rewrite x }
        rule first phase -1 { match aten.sin(x) rewrite t.f(t.g(x)) }
    """
    (miss,) = explain(rules, graph("x.sin().relu(), y.sin().relu()"), "pre_grad")["misses"]
    assert len(miss["places"]) == 2
    assert "the elements of torch.ops.t.g" in miss["reasons"][0]["message"]


def test_an_optional_op_is_not_blamed_where_only_a_guard_fails(explain_on):
    text = explain_on(
        "llama_bf16.joint",
        'rule r { match -aten.erf(x) rewrite x }\nimport "std/weights.rw"',
        "--rule=join_weights",
    )
    assert "is_constant" in text.splitlines()[1] and "expected aten.clone" not in text


def test_written_out_ops_that_end_alike_are_different_misses(explain):
    body = """
        gelu = (x * 0.5) * ((x * 0.7071067811865476).erf() + 1)
        (gelu + z).sin(), (x * y + z).sin()
    """
    misses = explain("aten.sin(aten.relu(x) + z)", graph(body), "post_grad")["misses"]
    assert [(miss["reasons"][0]["message"], len(miss["places"])) for miss in misses] == [
        ("expected aten.relu, found aten.gelu, written out", 1),
        ("expected aten.relu, found aten.mul.Tensor", 1),
    ]
