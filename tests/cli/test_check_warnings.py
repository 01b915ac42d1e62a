"""The warnings of `rewright check`: each is given where it is due, and nowhere else."""

import json
import re
import subprocess

import pytest
from language import OPS, ROOT


@pytest.fixture
def warnings(tool):
    def run(rules, *flags):
        done = subprocess.run(
            [tool, "check", "--json", *flags, "-"],
            input=OPS + rules,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return [d["message"] for d in json.loads(done.stdout)["diagnostics"]]

    return run


def rule(pattern, replacement="t.h(x)", name="r", header=""):
    return f"rule {name} {header} {{ match {pattern} rewrite {replacement} }}\n"


@pytest.mark.parametrize(
    ("rules", "names"),
    [
        (rule("x + y"), ["y"]),
        (rule("(n := aten.relu(x)) * (k: Scalar)"), ["n", "k"]),
        (rule("aten.sum(x, **rest)"), ["rest"]),
        (rule("aten.relu(x) let size = x.numel"), ["size"]),
        (rule("aten.relu(x) let a, b = t.two(x)", "a"), ["b"]),
        ("rule r { let n = aten.neg(x) match aten.relu(x) rewrite x }", ["n"]),
        ("pattern p(x, unused) = aten.add(x, other)", ["unused", "other"]),
        (rule("(x + y) | (x - y)"), ["y"]),
        ("def f(a) { let b = a.rank return a }", ["b"]),
        (rule("(x + y) | (x - y) * y"), []),
        (rule("((x + y) | (x - y)) * y"), []),
        (rule("x + _y"), []),
        (rule("x + x"), []),
        (rule("x + y where y.rank == 1"), []),
        (rule("aten.cat([aten.relu(x) for x in xs])", "t.h(aten.cat(xs))"), []),
        ("param k: int = 2\npattern p(x) = aten.clamp(x, -inf, k) | aten.clamp(x, None, 1)", []),
        ("pattern p(x) { match (y := aten.neg(x)) where y.dtype == torch.float32 }", []),
    ],
)
def test_unused_names(warnings, rules, names):
    found = [re.match(r"'(\w+)' is bound and never used", w)[1] for w in warnings(rules)]
    assert sorted(found) == sorted(names)


@pytest.mark.parametrize(
    ("pattern", "why"),
    [
        ("(x: Tensor) + (x: Scalar)", "both"),
        ("aten.relu(x: Scalar)", "both a Tensor and a number"),
        ("aten.softmax(x, x)", "both a Tensor and a number"),
        ("(x := aten.relu(aten.neg(x)))", "computed from itself"),
        ("aten.relu(aten.max(x, 1))", "several results"),
    ],
)
def test_patterns_that_never_match(warnings, pattern, why):
    (warning,) = warnings(rule(pattern))
    assert "can never match" in warning and why in warning


NEVER = [
    "False",
    "1 > 2",
    "x.rank < 0",
    "x.rank == 2 and x.rank == 3",
    "x.rank == 2 and len(x.shape) == 3",
    "x.rank > 3 where x.rank <= 3",
    "2 < x.rank < 3",
    "x.rank == 2 and not x.rank >= 1",
    "x.rank in [1, 2] and x.rank > 2",
    "(x.rank == 1 or x.rank == 2) and x.rank == 4",
    "x.rank != x.rank",
    "x.dtype == torch.float32 and x.dtype == torch.float16",
    "x.dtype == torch.float32 and x.dtype.is_integer",
    "x.dtype.is_float and x.dtype.is_integer",
    "x.is_contiguous and not x.is_contiguous",
    "x.shape == y.shape and y.shape != x.shape",
    "x.numel < y.numel and y.numel < x.numel",
    "x.shape[0] == 4 and x.shape[0] == 8",
    "x.device.type == 'cpu' and x.device.type == 'cuda'",
    "x is None",
    "x is not x",
    "len(x.shape) == -1",
    "wide(x) and x.shape[-1] < 8",
    "x.shape[0] < 0",
    "x.rank == 2 and x.shape[2] == 4",
    "x.rank < 3 and x.strides[-3] == 1",
    "x.shape == [2, 3] and x.rank == 3",
    "x.shape == [2, 3] and x.shape[-1] == 2",
    "stage == 'postgrad'",
]
SOMETIMES = [
    "True",
    "enabled",
    "enabled and x.rank == 2",
    "x.rank > low and x.rank < high",
    "x.rank == 2 and y.rank == 3",
    "x.rank == 2 or x.rank == 3",
    "x.rank >= 3 and x.rank <= 3",
    "x.rank != 2 and x.rank != 3",
    "x.shape[0] == 4 and x.shape[1] == 8",
    "x.shape == [2, 3] and x.shape != [3, 2]",
    "x.shape and 7 in x.shape",
    "x.numel % 2 == 1 and x.numel > 100",
    "x.dtype.is_float and x.dtype.itemsize == 1",
    "x.dtype != torch.float32 and x.dtype.is_float",
    "x.device.type != 'cpu' and x.device.type != 'cuda'",
    "0 < y < 1",
    "y != y",
    "x.rank < 4 and x.shape[2] == 4",
    "x.rank == 1 and (x.shape[1] == 4 or x.numel == 4)",
    "x.shape != [2, 3] and x.rank == 2 and x.shape[0] == 2",
    "x.shape == [2, 3] and x.shape[1] == 3 and x.strides[1] == 1",
    "x.shape[1:] == [2, 3] and x.rank == 3",
    "x.users == []",
    "stage == 'joint'",
    "(y or 5) == 5",
    "x.shape == y.shape and x is not y",
    "wide(x) and not wide(y)",
    "all([n > 1 for n in x.shape]) and not all([n > 2 for n in x.shape])",
]
PRELUDE = """
param enabled: bool = False
param low: int = 0
param high: int = 0
def wide(t) = t.shape[-1] >= 64
"""


def test_guards(warnings):
    ops = "".join(f"op g::f{i}(Tensor a, Any b) -> Tensor\n" for i in range(len(NEVER + SOMETIMES)))
    guards = dict(enumerate(NEVER + SOMETIMES))
    rules = "".join(
        rule(f"g.f{i}(x, y) where {g}", "t.use([x, y])", f"r{i}") for i, g in guards.items()
    )
    found = [
        re.search(r"can never hold, so the rule 'r(\d+)'", w)
        for w in warnings(PRELUDE + ops + rules)
    ]
    assert [guards[int(match[1])] for match in found] == NEVER


def test_a_guard_is_weighed_with_the_pattern(warnings):
    named = "pattern flat(x) { match aten.relu(x) where x.rank == 1 }\n"
    assert "no value of `x.rank`" in warnings(named + rule("flat(x) where x.rank == 2"))[0]
    assert warnings(named + rule("flat(x) | aten.neg(x) where x.rank == 2")) == []
    assert "never hold" in warnings(rule("x * (k: Scalar) where isinstance(k, Tensor)"))[0]
    assert warnings(rule("x * k | aten.neg(x) where k is None")) == []
    assert "never hold" in warnings(rule("-x where stage == 'joint'", header="in pre_grad"))[0]


def test_a_misspelled_tag(warnings):
    assert "did you mean 'pointwise'" in warnings(rule("-x where x.has_tag('pointwize')"))[0]
    assert "means nothing" in warnings(rule("-x where x.has_tag('engine.absent')"))[0]
    assert "did you mean 'fails'" in warnings("op t::f { tags fail }")[0]
    assert warnings("op t::f { tags composite, quantized }") == []


@pytest.mark.parametrize(
    ("first", "second", "shadowed"),
    [
        ("aten.relu(x)", "aten.relu(x)", True),
        ("aten.relu(x)", "aten.relu(aten.neg(x)) where x.rank == 2", True),
        ("x * _", "x * x", True),
        ("x * 1", "1.0 * x", True),
        ("aten.neg(x) + _", "aten.sin(_) + aten.neg(x)", True),
        ("aten.sin(x) | aten.cos(x)", "aten.cos(x)", True),
        ("aten.relu(aten.sin(x) | aten.cos(x))", "aten.relu((aten.cos | aten.sin)(x))", True),
        ("aten.sum(x, ...)", "aten.sum(x, [0], True)", True),
        ("aten.add(x, _, ...)", "x + 2", True),
        ("x * (_: Scalar)", "x * 2", True),
        ("aten.cat([x, *_])", "aten.cat([x, _])", True),
        ("t.two(x)[_]", "t.two(aten.neg(x))[1]", True),
        ("aten.relu(shared(aten.neg(x)))", "aten.relu(shared(aten.neg(x)))", True),
        ("x @ _", "aten.mm(x, _)", True),
        ("aten.relu(aten.reshape(x, _))", "aten.relu(aten.view(x, [2]))", True),
        ("aten.mm(x, _)", "x @ _", False),
        ("aten.reshape(x, [4])", "aten.view(x, [2])", False),
        ("aten.reshape(x, _)", "aten.view(x, _)", False),
        ("aten.relu(aten.neg(x))", "aten.relu(x)", False),
        ("aten.relu(x) where x.rank == 2", "aten.relu(x)", False),
        ("x * x", "x * _", False),
        ("x - 1", "1 - x", False),
        ("aten.add(aten.neg(x), _, alpha=2)", "aten.add(_, aten.neg(x), alpha=2)", False),
        ("x + _", "aten.add(x, _, ...)", False),
        ("x * (_: Scalar)", "x * _", False),
        ("aten.mul.Scalar(x, _)", "x * _", False),
        ("aten.cos(x)", "aten.sin(x) | aten.cos(x)", False),
        ("aten.cos(x)", "(aten.cos | aten.sin)(x)", False),
        ("aten.cat([x, _])", "aten.cat([x, *_])", False),
        ("t.two(x)[0]", "t.two(x)[1]", False),
        ("aten.relu(aten.neg(x))", "aten.relu(shared(aten.neg(x)))", False),
        ("aten.neg(x) - _", "(n := aten.neg(x)) - n", False),
        ("(f := aten.sin | aten.cos)(f(x))", "aten.sin(aten.cos(x))", False),
    ],
)
def test_shadowing(warnings, first, second, shadowed):
    found = warnings(rule(first, name="a") + rule(second, name="b"))
    assert [w.startswith("the rule 'b' is shadowed") and "'a'" in w for w in found] == [
        True
    ] * shadowed


@pytest.mark.parametrize(
    ("first", "second", "shadowed"),
    [
        ("", "priority 1", "a"),
        ("priority 1", "", "b"),
        ("", "in joint", "b"),
        ("in joint", "", None),
        ("once", "", None),
        ("", "allow dtype", None),
    ],
)
def test_shadowing_follows_the_headers(warnings, first, second, shadowed):
    found = warnings(rule("-x", name="a", header=first) + rule("-x", name="b", header=second))
    assert [w.split("'")[1] for w in found] == ([shadowed] if shadowed else [])


def test_rules_shadow_together(warnings):
    earlier = rule("aten.sin(x)", name="a") + rule("aten.cos(x)", name="b")
    (warning,) = warnings(earlier + rule("aten.cos(x) | aten.sin(x)", name="c"))
    assert "'a'" in warning and "'b'" in warning


def test_shadowing_with_several_roots(warnings):
    both = rule("aten.sin(x), aten.cos(x)", "t.two(x)", "both")
    assert "'again' is shadowed" in warnings(both + both.replace("both", "again"))[0]
    assert "'both' is shadowed" in warnings(rule("aten.sin(x)") + both)[0]
    assert warnings(both + rule("aten.sin(x)")) == []


def rules_of(text):
    """`a: p => q; b once: …` as rules."""
    parts = (re.fullmatch(r"(\w+)(.*?): (.*) => (.*)", part) for part in text.split("; "))
    return "".join(rule(part[3], part[4], part[1], part[2]) for part in parts)


@pytest.mark.parametrize(
    ("rules", "loop"),
    [
        ("a: x * 2 => x + x; b: x + x => x * 2", "a -> b -> a"),
        ("a: t.f(x) => t.g(x); b: t.g(x) => t.h(x); c: t.h(x) => t.f(x)", "a -> b -> c -> a"),
        ("a: x + y => y + x", "a -> a"),
        ("a: aten.relu(x) => t.f(aten.relu(x))", "a -> a"),
        ("a: aten.relu(x) => aten.relu(t.f(x))", "a -> a"),
        ("a: x - y => x + (-y); b: x + (-y) => x - y", "a -> b -> a"),
        ("a: x * 2 where x.dtype.is_float => x + x; b: x + x => x * 2", "a -> b -> a"),
        (
            "a: t.f(x) where x.rank == 4 => t.g(x); b: t.g(x) where x.rank > 2 => t.f(x)",
            "a -> b -> a",
        ),
        ("a: aten.sin(x) | t.f(x) => t.g(x); b: t.g(x) => t.f(x)", "a -> b -> a"),
        ("a in joint: t.f(x) => t.g(x); b: t.g(x) => t.f(x)", "a -> b -> a"),
        ("a: aten.sin(x), aten.cos(x) => aten.sin(x), aten.cos(x)", "a -> a"),
        ("a: aten.cat([t.f(x) for x in xs], d) => aten.cat([t.f(x) for x in xs], d)", "a -> a"),
        ("a: aten.view(x, size) => aten.reshape(x, size)", "a -> a"),
        ("a: aten.sum(x, **rest) => aten.sum(t.f(x), **rest)", "a -> a"),
        ("a: x / (k: Scalar) => x * (1 / k); b: x * (k: Scalar) => x / (1 / k)", "a -> b -> a"),
        ("a: t.two(x)[0] => t.f(x); b: t.f(x) => t.two(x)[0]", "a -> b -> a"),
        ("a: t.f(x) where x.rank == 5 => t.g(x); b: t.g(x) => t.f(x)", "a -> b -> a"),
        (
            "a: t.f(x) where x.dtype == torch.float16 and x.device.type == 'cuda'"
            " and x.shape[-1] % 48 == 0 and x.shape[0] > 100 => t.g(x); b: t.g(x) => t.f(x)",
            "a -> b -> a",
        ),
        ("a once: x + y => y + x", None),
        ("a once: x * 2 => x + x; b: x + x => x * 2", None),
        ("a in joint: t.f(x) => t.g(x); b in post_grad: t.g(x) => t.f(x)", None),
        ("a: t.f(x) where x.rank == 2 => t.g(x); b: t.g(x) where x.rank != 2 => t.f(x)", None),
        ("a: aten.relu(aten.relu(x)) => aten.relu(x)", None),
        ("a: t.f(t.g(x)) => t.g(t.f(x))", None),
        ("a: aten.pow(x, n: int) where n > 1 => aten.pow(x, n - 1) * x", None),
        ("a: x * (j: Scalar) * (k: Scalar) => x * (j * k)", None),
        ("a: (y := aten.relu(x)) where x.rank > 0 => y", None),
    ],
)
def test_loops(warnings, rules, loop):
    found = [w for w in warnings(rules_of(rules)) if " turns " not in w]
    assert [re.match(r"a loop that never ends, in \w+: (.*);", w)[1] for w in found] == [
        loop
    ] * bool(loop)


def test_a_loop_is_spelled_out(warnings):
    assert warnings(rules_of("a: x * 2 => x + x; b: y + y => y * 2"))[1:] == [
        "a turns aten.mul(x, 2) into aten.add(x, x)",
        "then b turns aten.add(x, x) into aten.mul(x, 2)",
        "then a turns aten.mul(x, 2) into aten.add(x, x), and so on",
    ]


def test_the_shipped_rules_are_clean(tool):
    files = sorted([*(ROOT / "rules" / "std").glob("*.rw"), *(ROOT / "examples").rglob("*.rw")])
    assert len(files) > 10
    done = subprocess.run([tool, "check", "--strict", *files], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
