"""Siblings that share no tensor, and the order of roots that have one form."""

import ast
import random

import pytest
from language import INPUTS, rule, statements

# Each sibling becomes a `saw` of its own number and all that its batch collected.
RECORD = "[t.saw([i, xs]) for i in range(len(xs))]"
BATCH = rule(f"match [t.f(x) for x in xs] where len(xs) > 1 rewrite {RECORD}", "allow unchecked")
STACK = rule(
    "match [aten.sin(x) for x in xs] where len(xs) > 1"
    " rewrite aten.unbind(aten.cos(aten.stack(xs)))"
)


def batches(result):
    """The names that each batch collected."""
    calls = [value for _, value in statements(result.text) if "t.saw" in ast.unparse(value)]
    return sorted({tuple(map(ast.unparse, call.args[0].elts[1].elts)) for call in calls})


def test_siblings_come_in_graph_order(engine):
    result = engine.rewrite(BATCH, "a = t.f(z); b = t.f(x); c = t.f(y); t.use([a, b, c])")
    assert batches(result) == [("z", "x", "y")]


def test_each_layer_of_two_towers_is_a_batch(engine):
    body = "a = t.f(x); p = t.g(a); b = t.f(p); c = t.f(y); q = t.g(c); d = t.f(q); t.use([b, d])"
    result = engine.rewrite(BATCH, body)
    assert (batches(result), result.refused) == ([("p", "q"), ("x", "y")], {})


def test_a_chain_is_no_batch(engine):
    assert engine.rewrite(BATCH, "t.use(t.f(t.g(t.f(t.f(x)))))").fired == {}


@pytest.mark.parametrize(
    "other", ["f32[4, 5][5, 1]cpu", "f16[4, 4][4, 1]cpu", "f32[4, 4][4, 1]cuda:0"]
)
def test_a_batch_has_one_type(engine, other):
    inputs = f'{INPUTS}, u: "{other}", v: "{other}"'
    result = engine.rewrite(BATCH, "t.use([t.f(x), t.f(u), t.f(y), t.f(v)])", inputs=inputs)
    assert batches(result) == [("u", "v"), ("x", "y")]


def test_what_is_collected_has_one_type_too(engine):
    rules = BATCH.replace("t.f(x)", "aten.sum(x)")
    inputs = f'{INPUTS}, u: "f32[3][1]cpu"'
    result = engine.rewrite(rules, "t.use([x.sum(), u.sum(), y.sum()])", inputs=inputs)
    assert batches(result) == [("x", "y")]


def test_other_names_and_the_filter_divide_a_batch(engine):
    rules = BATCH.replace("t.f(x) for x in xs", "x * (k: Scalar) for x in xs if x.is_input")
    result = engine.rewrite(rules, "t.use([x * 2, y * 3, z * 2, t.g(x) * 2, x * 3])")
    assert batches(result) == [("x", "z"), ("y", "x")]


def test_a_write_divides_a_batch(engine):
    body = "a = x.sin(); b = y.sin(); _1 = x.add_(1); c = x.sin(); d = z.sin(); a + b, c + d"
    result = engine.rewrite(STACK, body, stage="pre_grad")
    assert (result.fired, result.refused) == ({"r": 2}, {})


def test_forward_and_backward_nodes_are_batched_apart(engine):
    inputs = INPUTS + ', tangents_1: "f32[4, 4][4, 1]cpu", tangents_2: "f32[4, 4][4, 1]cpu"'
    body = "t.use([t.f(x), t.f(y)]), t.use([t.f(tangents_1), t.f(tangents_2)])"
    result = engine.rewrite(BATCH, body, inputs=inputs, stage="joint")
    assert batches(result) == [("tangents_1", "tangents_2"), ("x", "y")]


def test_a_sibling_is_tried_alone_if_its_batch_is_refused(engine):
    rules = BATCH.replace("len(xs) > 1", "len(xs) == 1")
    assert batches(engine.rewrite(rules, "t.use([t.f(x), t.f(y)])")) == [("x",), ("y",)]


def test_nodes_that_rules_make_are_batched_too(engine):
    rules = BATCH + "rule open { match t.g(x) rewrite t.f(x) }"
    result = engine.rewrite(rules, "t.use([t.g(x), t.g(y), t.f(t.h(t.h(z)))])")
    assert [len(batch) for batch in batches(result)] == [3]


@pytest.mark.parametrize("seed", range(10))
def test_the_batches_of_a_random_graph_are_its_depths(engine, seed):
    rng = random.Random(seed)
    depths, lines, expected = dict.fromkeys("xyz", 0), [], {}
    for i in range(40):
        a, b = rng.choices(list(depths), k=2)
        depth = max(depths[a], depths[b])
        lines += [f"s{i} = {a} + {b}", f"v{i} = t.f(s{i})"]
        depths[f"v{i}"] = depth + 1
        expected.setdefault(depth, set()).add(f"s{i}")
    result = engine.rewrite(BATCH, ";".join([*lines, f"t.use([{', '.join(depths)}])"]))
    assert sorted(map(sorted, batches(result))) == sorted(
        sorted(batch) for batch in expected.values() if len(batch) > 1
    )
    assert "cycle" not in result.refused


@pytest.mark.parametrize(("towers", "layers", "fired"), [(2, 4000, 4000), (8000, 1, 63)])
def test_deep_and_wide_graphs_stay_within_the_budget(engine, towers, layers, fired):
    lines = []
    for tower in range(towers):
        lines.append(f"t{tower}_0 = x + {tower}")
        lines += [f"t{tower}_{i + 1} = t{tower}_{i}.sin().neg()" for i in range(layers)]
    ends = ", ".join(f"t{tower}_{layers}" for tower in range(towers))
    result = engine.rewrite(STACK, ";".join([*lines, ends]))
    assert (result.fired, result.refused) == ({"r": fired}, {})


TWINS = "match t.f(q) * c, t.f(k) * c {} rewrite t.saw([0, q, k]), t.saw([1, q, k])"


def test_roots_of_one_form_bind_in_graph_order(engine):
    result = engine.rewrite(rule(TWINS.format(""), "allow unchecked"), "t.f(x) * z, t.f(y) * z")
    assert result.outputs == ["t.saw([0, x, y])", "t.saw([1, x, y])"]


def test_a_guard_may_ask_for_the_other_order(engine):
    rules = rule(TWINS.format("where k.is_input"), "allow unchecked")
    result = engine.rewrite(rules, "t.f(x) * z, t.f(-y) * z")
    assert result.outputs == ["t.saw([1, -y, x])", "t.saw([0, -y, x])"]


@pytest.mark.parametrize("count", [3, 32])
def test_many_roots_of_one_form(engine, count):
    names = ", ".join(f"k{i}" for i in range(count))
    roots = ", ".join(f"x * k{i}" for i in range(count))
    rules = rule(
        f"match {roots} rewrite [t.saw([{names}]) for _ in range({count})]", "allow unchecked"
    )
    result = engine.rewrite(rules, ", ".join(f"x * {i}" for i in range(count)))
    assert result.outputs[0] == f"t.saw({list(range(count))})"


def test_roots_of_one_form_after_a_root_of_another(engine):
    text = "match t.g(x), x - a, x - b rewrite t.saw([a, b]), t.saw(1), t.saw(2)"
    result = engine.rewrite(rule(text, "allow unchecked"), "t.g(x), x - y, x - z")
    assert result.outputs == ["t.saw([y, z])", "t.saw(1)", "t.saw(2)"]
