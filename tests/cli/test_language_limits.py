"""Past a limit on rules, the refusal is quick, names the limit, and needs less than 2 GB."""

import itertools
import math
import re

import pytest
from language import rule


def guard(condition):
    return rule(f"match t.f(a) where {condition} rewrite -a")


def chain(declaration, first, count):
    lines = (declaration.format(this=f"n{i + 1}", last=f"n{i}") for i in range(count))
    return "\n".join([first, *lines, ""])


LIMITS = {
    "nesting": (guard("(" * 300 + "-" * 300 + "a.rank" + ")" * 300), 200),
    "chain": (guard(" + ".join(["a.rank"] * 5000)), 200),
    "inlining": (
        chain("pattern {this}(a) = t.f({last}(a))", "pattern n0(a) = t.f(a)", 300),
        400,
    ),
    "defs": (
        chain("def {this}(a) = {last}(a) + 1", "def n0(a) = a", 1000) + guard("n1000(a.rank)"),
        400,
    ),
    "pattern": (
        chain("pattern {this}(a) = {last}(a) + {last}(a)", "pattern n0(a) = -a", 18),
        100000,
    ),
    "roots": (rule(f"match {', '.join(['t.f(a)'] * 33)} rewrite [a] * 33"), 32),
    "variables": (
        rule(f"match aten.cat([{', '.join(f'v{i}' for i in range(10001))}]) rewrite v0"),
        10000,
    ),
    "parameters": (f"op demo::k({', '.join(f'int p{i}' for i in range(257))}) -> Tensor", 256),
    "list": (guard("range(a.rank * 1000000000000)"), 1000000),
    "repeated list": (guard("[0] * (a.rank * 4000000000000000000)"), 1000000),
    "steps": (
        guard("all(all(i >= 0 for _ in range(9999)) for i in range(a.rank * 9999))"),
        20000000,
    ),
    "calls": (
        chain("def {this}(a) = {last}(a) + {last}(a)", "def n0(a) = a", 40) + guard("n40(a.rank)"),
        20000000,
    ),
    "nested lists": (
        chain("def {this}(a) = [{last}(a)]", "def n0(a) = a", 40) + guard("n40(a)"),
        32,
    ),
    "strings": (
        guard(f"len({'twice(' * 40}'a'{')' * 40}) > a.rank") + "def twice(s) = s + s",
        20000000,
    ),
    "comparisons": (
        guard("all(v is v for v in [range(99999)] for _ in range(a.rank * 99999))"),
        20000000,
    ),
    "new nodes": (rule("match t.f(a) rewrite sum(-a for _ in range(999999))"), 20000000),
    "all patterns": (
        chain("pattern {this}(a) = {last}(a) - {last}(a)", "pattern n0(a) = -a", 12)
        + "".join(f"rule r{i} {{ match n12(a) rewrite a }}\n" for i in range(5000)),
        4000000,
    ),
    "all constants": ("".join(f"param p{i}: int[] = range(999999)\n" for i in range(999)), 4000000),
    "failed constants": (
        "".join(f"param p{i}: int = len([range(999999)] * 99)\n" for i in range(999)),
        20000000,
    ),
    "text": (f"param p: int[] = [{'1,' * 4000001}]", 4000000),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_named_when_it_is_hit(engine, name):
    rules, limit = LIMITS[name]
    done = engine.run(rules, "t.f(x)", memory=2 << 30)
    assert done.returncode == 1
    assert re.match(rf"rules\.rw:\d+:\d+: error: .*limit (of|is) {limit}\b", done.stderr)
    assert max(map(len, done.stderr.splitlines())) < 200


def test_the_limit_on_the_automaton(engine):
    """Each rule has 100 items that no other has."""
    rules = f"pattern deep(a) = {'t.f(' * 99}a{')' * 99}\n" + "".join(
        f"rule r{i} {{ match deep(t.use([a, {i}])) rewrite a }}\n" for i in range(10001)
    )
    done = engine.run(rules, "t.f(x)", memory=2 << 30)
    assert done.returncode == 1
    assert "more distinct sub-patterns than the limit of 1000000" in done.stderr


def test_a_long_line_is_shown_around_the_fault(engine):
    padding = ", ".join(["a.rank"] * 5000)
    fault = engine.fault(guard(f"[{padding}, wrong, {padding}]"))
    _, line, caret = fault.messages.splitlines()
    assert fault.text.startswith("wrong")
    assert line[caret.index("^") :].startswith("wrong")
    assert len(line) < 140


def test_lists_may_be_long(engine):
    rules = rule(
        "match aten.cat([*aten.split(a, 1)]) rewrite aten.cat(aten.split(t.f(a), 1)[::-1])"
    )
    items = ", ".join(f"s[{i}]" for i in range(20000))
    done = engine.run(rules, f"s = x.split(1); torch.cat([{items}])", inputs='x: "f32[20000]"')
    assert '"r": 1' in done.stdout


def test_the_limit_on_imports(engine):
    for i in range(70):
        engine.write(f"{i}.rw", f'import "{i + 1}.rw"')
    assert "limit of 64" in engine.fault('import "0.rw"').message


def test_a_search_that_explodes_is_refused_for_its_budget(engine):
    operands = range(24)
    pattern = ", ".join(f"a{i} * b{i}" for i in operands)
    rules = rule(f"match aten.cat([{pattern}]) where a0 is b23 rewrite a0")
    body = f"torch.cat([{', '.join('t.f(x) * t.g(x)' for _ in operands)}])"
    result = engine.rewrite(rules, body)
    assert (result.fired, result.refused) == ({}, {"budget": 1})


def test_out_of_fuel_names_the_rules_that_never_settle(engine):
    rules = """
        rule settles { match t.h(a) rewrite -a }
        rule there { match t.f(a) rewrite t.g(a) }
        rule back { match t.g(a) rewrite t.f(a) }
    """
    fault = engine.fault(rules, "t.h(t.f(x))")
    assert "out of fuel" in fault.message
    assert "still fire: there, back." in fault.message
    assert fault.text.startswith("there")


def test_a_rule_that_grows_the_graph_runs_out_of_fuel(engine):
    fault = engine.fault("rule grows { match t.f(a) rewrite t.f(t.f(a)) }")
    assert "still fire: grows." in fault.message


def test_a_rule_that_grows_the_graph_fast_runs_out_of_fuel_sooner(engine):
    rules = "rule grows { match t.f(a) rewrite sum(t.f(a) for _ in range(30000)) }"
    assert "still fire: grows." in engine.fault(rules, memory=2 << 30).message


EDGES = [0, 1, -1, 2, -3, 62, 63, 64, 2**32, 2**62, 2**63 - 1, -(2**63), 0.0, -0.5, 1e308, 1e-308]


def python_value(a, operator, b):
    """None if Python has no answer that is a finite float or fits 64 bits."""
    if operator in ("**", "<<") and isinstance(a + b, int) and b > 64:
        b = 64 + b % 2  # as good as a larger one, which would fill the memory
    try:
        value = eval(f"({a}) {operator} ({b})")
    except (ArithmeticError, TypeError, ValueError):
        return None
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int) and -(2**63) <= value < 2**63 else None


@pytest.mark.parametrize("operator", ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "<", "=="])
def test_arithmetic_gives_what_python_does_or_nothing(engine, operator):
    pairs = list(itertools.product(EDGES, EDGES))
    rules = rule(f"match t.use([a, b]) rewrite t.saw(a {operator} b)", "allow unchecked")
    outputs = engine.rewrite(rules, ", ".join(f"t.use([{a}, {b}])" for a, b in pairs)).outputs
    for (a, b), output in zip(pairs, outputs, strict=True):
        found = eval(output.removeprefix("t.saw")) if output.startswith("t.saw") else None
        expected = python_value(a, operator, b)
        assert (a, b, type(found), found) == (a, b, type(expected), expected)
