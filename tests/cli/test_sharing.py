"""Equal nodes that rules make become one, wherever no one can tell."""

import pytest
from language import STAGES

OPS = """
op t::rope(Tensor x, Tensor table) -> Tensor { returns like(x) }
op t::fill(Tensor(a!) out, Tensor x) -> ()
"""
ROPE = OPS + "rule r { match t.f(a) + c rewrite t.rope(a, aten.cat([c, aten.sin(c)], -1)) }"
LAYERS = "a = t.f(x) + z; {}; t.f(a) + z"
NO_GRAD = ", ".join(f'{name}: "f32[4, 4] nograd"' for name in "xyz")
# Each `t.f` becomes the same new node.
EXP = OPS + "rule r { match t.f(a) rewrite aten.exp(a) }"


def count(result, op):
    return sum(call.startswith(f"{op}.") or call == op for call in result.calls)


@pytest.mark.parametrize("stage", STAGES)
def test_layers_share_one_table(engine, stage):
    result = engine.rewrite(ROPE, "a = t.f(x) + z; b = t.f(a) + z; t.f(b) + z", stage=stage)
    assert [count(result, op) for op in ("aten.sin", "aten.cat", "t.rope")] == [1, 1, 3]
    assert (result.fired["r"], any(result.refused.values())) == (3, False)


def test_within_one_rewrite_and_with_several_results(engine):
    result = engine.rewrite(
        "rule r { match t.f(a) rewrite t.two(a)[0] * t.two(a)[0] + t.two(a)[1] }", "t.f(x)"
    )
    assert (count(result, "t.two"), result.text.count("[0]")) == (1, 1)


def test_the_graph_keeps_its_own_equal_nodes(engine):
    result = engine.rewrite(EXP, "aten.exp(x) * aten.exp(x) * t.f(x)")
    assert count(result, "aten.exp") == 3


@pytest.mark.parametrize(
    ("between", "tables"),
    [
        ("z.add_(1)", 2),
        ("y.add_(1)", 2),  # it may be `z`
        ("a.add_(1)", 1),
        ("mystery(a)", 2),
        ("torch._C._set_grad_enabled(False)", 2),
        ("torch.amp.autocast_mode._enter_autocast('cpu', None, False, None)", 2),
        ("torch.rand([4])", 1),
    ],
)
def test_what_lies_between(engine, between, tables):
    result = engine.rewrite(ROPE, LAYERS.format(f"u = {between}"), inputs=NO_GRAD, stage="pre_grad")
    assert (result.fired["r"], count(result, "aten.cat")) == (2, tables)


def test_twins_on_each_side_of_a_write_share_among_themselves(engine):
    body = "a = t.f(x) + z; b = t.f(a) + z; u = z.add_(1); c = t.f(b) + z; t.f(c) + z"
    assert count(engine.rewrite(ROPE, body, inputs=NO_GRAD, stage="pre_grad"), "aten.cat") == 2


@pytest.mark.parametrize(
    ("rest", "nodes"),
    [
        ("a * b", 1),
        ("a, b", 2),
        ("a.t(), b.sin()", 2),
        ("a.clone(), (b * 1).t()", 2),  # Inductor drops both copies
        ("a.double().float(), b.double().float()", 2),
        ("a.long(), b.long()", 1),
        ("a.index_put([y.argmax(0)], b).sin()", 2),  # and runs this in place
        ("a.index_put([y.argmax(0)], b.clone().t()).sin()", 2),
        ("a.index_put([y.argmax(0)], z) + b", 1),
        ("u = a[0].add_(1); a * b", 2),
        ("u = b.add_(1); a * b", 2),
        ("u = a.unsqueeze_(0); a * b", 2),
        ("u = mystery(a); a * b", 2),
        ("u = y.set_(a); v = z.set_(b); x.sin()", 2),
        ("u = t.fill(a, y); v = t.fill(b, z); a * b", 2),
    ],
)
def test_what_is_done_with_the_values(engine, rest, nodes):
    rules = EXP.replace("rule r", "rule r allow unchecked")
    result = engine.rewrite(
        rules, f"a = t.f(x); b = t.f(x); {rest}", inputs=NO_GRAD, stage="pre_grad"
    )
    assert count(result, "aten.exp") + count(result, "t.f") == nodes


@pytest.mark.parametrize(
    ("new", "op"),
    [
        ("a + aten.rand_like(a)", "aten.rand_like"),
        ("a + aten.empty_like(a)", "aten.empty_like"),
        ("t.fill(aten.zeros_like(y), a).out", "aten.zeros_like"),
    ],
)
def test_what_is_never_shared(engine, new, op):
    rules = f"{OPS} rule r allow effect {{ match t.f(a) * y rewrite {new} }}"
    result = engine.rewrite(rules, "(t.f(x) * y) + (t.f(x) * y)")
    assert (result.fired["r"], count(result, op)) == (2, 2)


def test_rules_run_again_on_what_is_shared(engine):
    rules = EXP + "rule square { match a * a rewrite t.g(a) }"
    assert engine.rewrite(rules, "t.f(x) * t.f(x)").outputs == ["t.g(aten.exp(x))"]


def test_a_rule_that_undoes_the_sharing_still_settles(engine):
    rules = "rule r { match a * a rewrite t.g(a) * t.g(a) }"
    assert engine.rewrite(rules, "x * x").fired["r"] == 5


def test_once_holds_for_the_node_that_stays(engine):
    rules = """
        rule first { match t.f(a) rewrite aten.exp(t.h(a)) }
        rule second once { match t.g(a) | aten.exp(shared(t.h(a))) * 2 rewrite aten.cos(t.h(a)) }
    """
    # Only after sharing could `second` not tell that `t.h` is its own.
    rules += (
        "rule pair { match aten.exp(shared(h := t.h(_))) + aten.cos(h) rewrite aten.exp(h) * 2 }"
    )
    result = engine.rewrite(rules, "a = t.f(x); b = t.g(x); a + b")
    assert (result.fired["pair"], result.fired["second"]) == (1, 1)
