"""Expressions in `where`, `let`, `def` and `rewrite`."""

import itertools
import math
import re

import pytest
from language import ROOT, STAGES

# Python is the oracle for these.
PYTHON = """
1 + 2 * 3 - 4 | (1 + 2) * 3 | 7 / 2 | 8 / 2 | 7 // 2 | -7 // 2 | 7 // -2 | -7 % 3 | 7 % -3
7.5 // 2 | -7.5 % 2 | 2 ** 10 | 2 ** -1 | -2 ** 2 | 2 ** 3 ** 2 | 64 ** -0.5 | 0 ** 0 | - - 3 | +3
1 << 4 | -17 >> 2 | 6 & 3 | 6 ^ 3 | ~5 | True + True | 1e3 | 1_000 | 0x1f | .5 | 5.
1 < 2 < 3 | 1 < 3 < 2 | 1 == 1.0 | 1 == True | 2 != 2 | 3 >= 3 > 2 | "a" == "a" | "a" < "b"
[1, 2] == [1, 2] | [1, 2] < [1, 3] | [1] == [1, 1] | None is None | [] is not None
not 1 == 2 | not [] | not 0.0 | 0 or 5 | 2 and 3 | None or [1] | [] and 1 | 1 or 0 and 0
2 in [1, 2] | 3 not in [1, 2] | [1] in [[1]] | "b" in "abc" | None in [1, None]
1 if 2 > 1 else 0 | 1 if [] else 2 if None else 3 | "a" + "b" | 'it\\'s'
[1, 2] + [3] | [0] * 3 | 2 * [1, 2] | [1] * -1 | [*[1, 2], 3, *[]] | [1, 2, 3][-1] | [[1, 2]][0][1]
[1, 2, 3][1:] | [1, 2, 3][:-1] | [1, 2, 3][::-1] | [1, 2, 3, 4][1::2] | [1, 2][5:] | [1, 2][-9:9]
[1, 2, 3, 4][3:0:-2] | [i * i for i in range(4)] | [i for i in range(9) if i % 2 if i > 3]
[i + j for i in [10, 20] for j in range(2)] | [a * b for a, b in zip([1, 2], [3, 4, 5])]
[[j for j in range(i)] for i in range(3)] | [i * v for i, v in enumerate([5, 6])]
len([1, 2]) | len([]) | [*range(2, 9, 3)] | [*range(3, 0, -1)] | list(range(3)) | len("abc")
all([]) | any([]) | all(i > 0 for i in [1, 2]) | any(i > 1 for i in [0, 1]) | sum([])
sum(i for i in range(5)) | sum([[1], [2]], []) | prod([2, 3, 4]) | prod([]) | min(3, 1, 2)
max([1, 5, 2]) | max(1, 2.5) | abs(-3) | abs(-2.5) | sorted([2, 0, 1]) | int(-2.7) | float(3)
list(reversed([1, 2])) | bool(2) | math.sqrt(16) | math.pi | math.inf | float("-inf")
9223372036854775807 - 1 | -9223372036854775807 - 1 | 9007199254740993 > 9007199254740992.0
9007199254740993 == 9007199254740992.0 | 9223372036854775807 < 2.0 ** 63 | 1 // 0.1 | 1 % 0.1
-5 >> 99 | 0 << 99 | [1, 2] <= [1, 2] | [2] > [1, 5] | [1] < [1, 0] | round(2.5) | round(-3.6)
math.floor(-2.5) | math.ceil(7 / 2) | math.exp(1) | math.log(math.e) | math.log2(8)
sum([1, 2.5]) | math.prod([2, 3]) | list(accumulate([1, 2, 3.5])) | list(accumulate([]))
"""


@pytest.mark.parametrize("expression", re.split(r" \| |\n", PYTHON.strip()))
def test_python_gives_the_same_value(engine, expression):
    assert repr(engine.value(expression)) == repr(
        eval(expression, {"prod": math.prod, "math": math, "accumulate": itertools.accumulate})
    )


def test_unique_keeps_the_first_of_each(engine):
    assert engine.value("unique([2, 1, 2.0, None, [1], 'a', [1.0], None])") == [
        2,
        1,
        None,
        [1],
        "a",
    ]
    assert engine.value("[t is x for t in unique([y, x, y, z, x])]") == [False, True, False]
    picks = "s = x.split(2); s[0], s[1], s[-2]"
    assert engine.truth("len(unique([x, y, z])) == 2", picks)


@pytest.mark.parametrize(
    "expression",
    [
        "1 // (x.rank - 2)",
        "1 % (x.rank - 2)",
        "1 / (x.rank - 2)",
        "1.5 // (x.rank - 2)",
        "0 ** -x.rank",
        "9223372036854775807 + x.rank",
        "-9223372036854775807 - x.rank",
        "4611686018427387904 * x.rank",
        "(-9223372036854775807 - 1) // (1 - x.rank)",
        "abs(-9223372036854775806 - x.rank)",
        "x.rank ** 64",
        "x.rank << 63",
        "1 << -x.rank",
        "x.shape[2]",
        "x.shape[-3]",
        "min(x.shape[2:])",
        "math.sqrt(-x.rank)",
        "math.log(x.rank - 2)",
        "math.exp(1000 * x.rank)",
        "1e308 * x.rank",
        "int(1e19 * x.rank)",
        "prod([2 ** 32] * x.rank)",
    ],
)
def test_what_has_no_value_proves_nothing(engine, expression):
    assert engine.truth(f"{expression} > 0") is None
    assert engine.bindings("t.f(x)", "t.f(x)", expression) is None


TYPED = 'x: "bf16[2, 3][1, 2]cuda:1", y: "i64[][]cpu", z: "b8[5][1]cpu"'


@pytest.mark.parametrize(
    "fact",
    [
        "x.shape == [2, 3] and x.shape == (2, 3) and y.shape == []",
        "x.strides == [1, 2] and x.rank == 2 and x.numel == 6 and y.numel == 1",
        "x.dtype == torch.bfloat16 and x.dtype != torch.float16 and y.dtype == torch.long",
        "x.dtype in [torch.float16, torch.bfloat16] and x.dtype is torch.bfloat16",
        'x.device.type == "cuda" and y.device == z.device and x.device != y.device',
        'x.device == torch.device("cuda:1")',
        "z.is_contiguous and not x.is_contiguous",
        "x.dtype.is_float and not y.dtype.is_float and y.dtype.is_integer",
        "not z.dtype.is_integer and not z.dtype.is_float",
        "[v.dtype.itemsize for v in [x, y, z]] == [2, 8, 1] and torch.float32.itemsize == 4",
        "x is x and x is not y and x is not None",
        "broadcasts_to([3], x.shape) and broadcasts_to([2, 1], x.shape)",
        "broadcasts_to(y.shape, x.shape) and not broadcasts_to(x.shape, [3])",
        'x.meta("absent") is None',
    ],
)
def test_facts_of_tensors(engine, fact):
    assert engine.truth(fact, inputs=TYPED) is True


@pytest.mark.parametrize(
    ("operand", "expected"),
    [
        ("x", [True, False, False]),
        ("y", [True, True, False]),
        ("t.f(y)", [False, False, False]),
        ("self.weight", [False, True, True]),
        ("torch.t(self.weight) * 2", [False, False, True]),
        ("self.weight + x", [False, False, False]),
        ("torch.ones(4)", [False, False, True]),
        ("torch.rand(4)", [False, False, False]),
        ("torch.empty(4)", [False, False, False]),
    ],
)
def test_inputs_and_constants(engine, operand, expected):
    shown = "a.is_input, a.is_static, a.is_constant"
    found = engine.bindings("t.f(a)", f"t.f({operand})", shown, "--static", "y")
    assert found == ", ".join(map(str, expected))


def test_requires_grad(engine):
    inputs = 'x: "f32[4][1]cpu grad", y: "f32[4][1]cpu"'
    assert engine.truth("x.requires_grad", "x", inputs=inputs) is True
    assert engine.truth("x.requires_grad", "y", inputs=inputs) is None


def test_users_are_distinct_nodes(engine):
    assert engine.truth("len(x.users) == 2", "v = x * x; x") is True
    pointwise = 'all(u.has_tag("pointwise") for u in n.users)'
    rule = f"rule r {{ match n := t.f(a) where {pointwise} rewrite t.g(a) }}"
    result = engine.rewrite(rule, "a = t.f(x); b = t.f(y); a.sin(), a + 1, b.sin(), b.sum()")
    assert result.outputs == ["t.g(x).sin()", "t.g(x) + 1", "t.f(y).sin()", "t.f(y).sum()"]


SYMBOLIC = 'x: "f32[s0, 8]", y: "f32[s1, 2*s0]", z'


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("x.shape[0] == x.shape[0]", True),
        ("x.shape[0] == y.shape[0]", None),
        ("x.shape[0] != y.shape[0]", None),
        ("x.shape[0] == 4", None),
        ("x.shape[0] >= 0", True),
        ("x.shape[0] + 1 > x.shape[0]", True),
        ("y.shape[1] == 2 * x.shape[0]", True),
        ("y.shape[1] // 2 == x.shape[0]", True),
        ("y.shape[1] % 2 == 0", True),
        ("x.numel % 16 == 0", None),
        ("x.numel >= 4096", None),
        ("x.shape[0] / 2 > 1", None),
        ("x.shape == y.shape", None),
        ("x.shape == [y.shape[0], 9]", False),
        ("x.shape[0] in [y.shape[0], x.shape[0]]", True),
        ("x.shape[0] in [2, 3]", None),
        ("z.rank == 2", None),
        ("z.dtype == z.dtype", None),
        ("z.rank == 2 or x.rank == 2", True),
        ("z.rank == 2 or x.rank == 3", None),
        ("z.rank == 2 and x.rank == 3", False),
        ("z.rank == 2 and x.rank == 2", None),
        ("any(v.rank == 2 for v in [z, x])", True),
        ("all(v.rank == 2 for v in [z, x])", None),
        ("all(v.rank == 3 for v in [z, x])", False),
        ("(1 if z.rank == 2 else 2) == 1", None),
        ("len([v for v in [x, z] if v.rank == 2]) == 1", None),
        ("x.is_contiguous", None),
        ('x.device.type == "cpu"', None),
        ("broadcasts_to([1, 8], x.shape)", True),
        ("broadcasts_to([y.shape[0], 8], x.shape)", None),
        ("provable(x.shape[0] == 4)", False),
    ],
)
def test_logic_has_three_values(engine, condition, expected):
    assert engine.truth(condition, inputs=SYMBOLIC) is expected


def gpt2(stage):
    return (ROOT / "tests" / "graphs" / f"gpt2_dynamic.{stage}.py").read_text()


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    ("guard", "fires"),
    [
        ("a.shape[1:] == [8, 256]", 2),
        ("a.numel == 2048 * a.shape[0] and a.numel % 8 == 0", 2),
        ("a.shape[0] == 2", 0),
        ("a.shape[0] != 3", 0),
        ("not (a.shape[0] == 3)", 0),
        ("a.shape[0] == 3 or a.rank == 3", 2),
    ],
)
def test_guards_on_a_dynamic_batch(engine, stage, guard, fires):
    rule = f"rule r {{ match aten.tanh(a) where {guard} rewrite t.f(a) }}"
    result = engine.rewrite(rule, gpt2(stage), stage=stage)
    assert (result.fired.get("r", 0), result.refused.get("guard", 0)) == (fires, 2 - fires)


@pytest.mark.parametrize("stage", STAGES)
def test_a_size_of_a_dynamic_batch_becomes_a_node(engine, stage):
    rule = """
        rule flat {
            match aten.tanh(a)
            rewrite aten.reshape(t.f(aten.reshape(a, [prod(a.shape[:-1]), a.shape[-1]])), a.shape)
        }
    """
    result = engine.rewrite(rule, gpt2(stage), stage=stage)
    assert result.fired == {"flat": 2}
    sizes = re.findall(r'"f32\[8\*s52, 256\]\S* \S*" = .*reshape.*\[(\w+), 256\]', result.text)
    assert len(sizes) == 2
    for size in sizes:
        assert re.search(rf'\b{size}: "Sym\(8\*s52\)" = ', result.text)


@pytest.mark.parametrize(
    "size",
    [
        "a.shape[0]",
        "a.numel",
        "2 * a.shape[0] + 1",
        "a.shape[0] // 2",
        "a.shape[0] % 3",
        "a.shape[0] * a.shape[1] - a.shape[1]",
        "max(a.shape[0], 6)",
        "min(a.shape)",
        "1 / a.shape[0]",
        "2 * a.shape[1] ** -0.5",
        "-float(a.numel)",
    ],
)
def test_the_node_of_a_size_computes_it(engine, size):
    node = engine.bindings("t.f(a)", "t.f(x)", size, inputs='x: "f32[s0, s1]"')
    node = re.sub(r"aten\.sym_size\(x, (\d)\)", r"shape[\1]", node).replace("torch.sym_", "")
    for shape in ([5, 7], [8, 3]):
        expected = eval(size.replace("a.numel", "shape[0] * shape[1]").replace("a.shape", "shape"))
        assert eval(node, {"shape": shape}) == expected


def test_a_size_that_is_an_input_is_used(engine):
    inputs = 'n: "Sym(s0)", x: "f32[s0, 4]"'
    assert engine.bindings("t.f(a)", "t.f(x)", "a.shape", inputs=inputs) == "[n, 4]"


def test_a_bound_size_is_a_number(engine):
    inputs = 'n: "Sym(s0)", x: "f32[s0, 4]"'
    pattern = "aten.reshape(a, s) where s == a.shape and s[0] * 4 == a.numel"
    assert engine.matches(pattern, "x.view(n, 4)", inputs=inputs)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a * (2 + 3)", "aten.mul(x, 5)"),
        ("a + a @ a", "aten.add(x, aten.mm(x, x))"),
        ("-a / 2", "aten.div(aten.neg(x), 2)"),
        ("a ** 2", "aten.pow(x, 2)"),
        ("sum([a, a, a])", "aten.add(aten.add(x, x), x)"),
        ("aten.add(*[a, a], alpha=2)", "aten.add(x, x, alpha=2)"),
        ("aten.where(a > 0, a, -a)", "aten.where(aten.gt(x, 0), x, aten.neg(x))"),
        ("aten.cat([-v for v in aten.split(a, 4)])", "aten.cat([aten.neg(aten.split(x, 4)[0])])"),
        ("aten.cat(aten.split(a, 2))", "aten.cat([aten.split(x, 2)[0], aten.split(x, 2)[1]])"),
        ("t.two(a)[1]", "t.two(x)[1]"),
        ("(t.g if a.rank == 2 else t.h)(a)", "t.g(x)"),
    ],
)
def test_arithmetic_on_tensors_makes_nodes(engine, expression, expected):
    rule = f"rule r {{ match t.f(a) rewrite {expression} }}"
    assert engine.rewrite(rule, "t.f(x)").outputs == [expected]


@pytest.mark.parametrize("stage", ["joint", "post_grad"])
@pytest.mark.parametrize(
    ("expression", "calls"),
    [
        ("a + 1", ["aten.add.Tensor"]),
        ("2 * a", ["aten.mul.Tensor"]),
        ("1 - a", ["aten.sub.Tensor"]),
        ("aten.div(a, 2)", ["aten.div.Tensor"]),
        ("aten.pow(a, 2)", ["aten.pow.Tensor_Scalar"]),
        ("aten.pow(2, a)", ["aten.pow.Scalar"]),
        ("aten.pow(a, a)", ["aten.pow.Tensor_Tensor"]),
        ("a @ a", ["aten.mm.default"]),
        ("aten.sum(a)", ["aten.sum.default"]),
        ("aten.sum(a, 1)", ["aten.sum.dim_IntList"]),
        ("aten.gt(a, 0)", ["aten.gt.Scalar"]),
        ("aten.add.Scalar(a, 1)", ["aten.add.Scalar"]),
    ],
)
def test_a_new_node_has_the_traced_overload(engine, stage, expression, calls):
    rule = f"rule r allow shape, dtype {{ match t.f(a) rewrite {expression} }}"
    assert engine.rewrite(rule, "t.f(x)", stage=stage).calls == calls


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (":2", "aten.slice(x, 0, None, 2)"),
        ("-1", "aten.select(x, 0, -1)"),
        (":", "x"),
        ("..., 1::2", "aten.slice(x, -1, 1, None, 2)"),
        ("0, 1", "aten.select(aten.select(x, 1, 1), 0, 0)"),
        ("None, :, 2", "aten.unsqueeze(aten.select(x, 1, 2), 0)"),
        ("..., 3, None", "aten.unsqueeze(aten.select(x, -1, 3), -1)"),
        ("[0, 1]", None),
        ("a", None),
    ],
)
def test_an_index_of_a_tensor_makes_views(engine, index, expected):
    assert engine.bindings("t.f(a)", "t.f(x)", f"a[{index}]") == expected


def test_an_unused_let_and_an_untaken_branch_make_no_node(engine):
    rule = """
        rule r {
            match t.f(a)
            let unused = aten.sin(a)
            let other = aten.cos(a)
            rewrite t.g(a) if a.rank == 2 else other + aten.tan(a)
        }
    """
    assert engine.rewrite(rule, "t.f(x)").calls == ["t.g.default"]


def test_a_let_is_one_node_however_often_it_is_used(engine):
    rule = "rule r { match t.f(a) let n = t.g(a) rewrite n * n }"
    assert engine.rewrite(rule, "t.f(x)").calls == ["t.g.default", "aten.mul.Tensor"]


def test_a_guard_sees_the_type_of_a_new_node(engine):
    rule = "rule r { match t.f(a) let n = a * 0.5 where n.dtype == a.dtype rewrite n }"
    result = engine.rewrite(rule, "t.f(x), t.f(y)", inputs='x: "f32[4]", y: "i64[4]"')
    assert result.calls == ["aten.mul.Tensor", "t.f"]


def test_let_unpacks(engine):
    assert engine.bindings("t.f(a) let m, n = a.shape", "t.f(x[1:])", "n, m") == "4, 3"
    assert engine.bindings("t.f(a) let m, n = 1, 2", "t.f(x)", "n, m") == "2, 1"
    assert engine.bindings("t.f(a) let _, n = t.two(a)", "t.f(x)", "n") == "t.two(x)[1]"
    assert engine.bindings("t.f(a) let m, n, k = a.shape", "t.f(x)", "m") is None


def test_a_later_let_may_reuse_a_name(engine):
    assert engine.bindings("t.f(a) let a = t.g(a) let a = t.h(a)", "t.f(x)", "a") == "t.h(t.g(x))"


def test_defs(engine):
    before = """
        def area(t) = height(t) * t.shape[-1]
        def height(t) = t.shape[0]
        def scaled(t, k=2) = t * k
        def both(t) {
            let n = scaled(t)
            return n, scaled(n, k=area(t))
        }
    """
    found = engine.bindings("t.f(a)", "t.f(x)", "both(a)[1]", before=before)
    assert found == "aten.mul(aten.mul(x, 2), 16)"


def test_every_where_must_hold(engine):
    assert engine.matches("t.f(a) where a.rank == 2 let n = a.numel where n == 16", "t.f(x)")
    assert not engine.matches("t.f(a) where a.rank == 2 where a.numel == 15", "t.f(x)")


def test_a_guard_on_an_absent_name(engine):
    pattern = "t.f(a + b | a) where b is None or b.rank == 1"
    assert engine.matches(pattern, "t.f(x)")
    assert engine.bindings(pattern, "t.f(x + y)", "b") == "None"
    assert engine.bindings("t.f(a + b | a)", "t.f(x)", "b or 0") == "0"
    assert engine.bindings("t.f(a + b | a)", "t.f(x + y)", "b or 0") == "y"


def test_a_list_is_constant_if_its_items_are(engine):
    assert engine.truth("[1, [2.5, None]].is_constant") is True
    assert engine.truth("[1, x].is_constant") is False


def test_an_attribute_that_may_be_written_is_no_constant(engine):
    assert engine.truth("x.is_constant", "b = self.running; b") is True
    written = "b = self.running; c = torch.ops.aten.copy_.default(b, y); b"
    assert engine.truth("x.is_constant", written) is False


def test_in_looks_at_the_names_of_collected_keywords(engine):
    shown = '"alpha" in rest, "beta" in rest, 2 in rest'
    found = engine.bindings("aten.add(a, b, **rest)", "torch.add(x, y, alpha=2)", shown)
    assert found == "True, False, False"


def test_a_call_that_is_made_again_keeps_its_operands_apart(engine):
    rules = "rule r { match t.use([a, b, k]) rewrite aten.sub(b, a, alpha=k) }"
    made = [("x", "x", 2), ("x", "y", 2), ("z", "x", 2), ("y", "y", 2), ("y", "z", 3), ("x", 5, 2)]
    for order in (made, made[::-1]):
        body = ", ".join(f"t.use([{b}, {a}, {k}])" for a, b, k in order)
        outputs = engine.rewrite(rules, body, "--unchecked").outputs
        assert outputs == [f"aten.sub({a}, {b}, alpha={k})" for a, b, k in order]


# Each condition holds for the first arguments alone, though the second look much the same.
@pytest.mark.parametrize(
    ("condition", "holds", "fails"),
    [
        ("a.rank == 2", "x, y", "v, y"),
        ("rank_of(a) == 2", "x, y", "v, y"),
        ("same(a).rank == 2", "x, y", "v, y"),
        ("second.rank == 2", "y, x", "y, v"),
        ("a.rank == 2 and a is b", "x, x", "x, y"),
        ("a.rank == 2 and are_one(a, b)", "x, x", "x, y"),
        ("a.rank == 2 and a.is_input", "x, y", "t.f(x), y"),
        ("all([item.rank == 2 for item in [a, b]])", "x, y", "x, v"),
        ("aten.sin(a).rank == 2", "x, y", "v, y"),
        ("b is None", "x, None", "x, y"),
        ("isinstance(b, int)", "x, 1", "x, 1.0"),
        ("isinstance(b, tuple)", "x, (1, 2)", "x, [1, 2]"),
        ("b[-1] == 2", "x, [1, 2]", "x, [1, 3]"),
        ("b[0].rank == 2", "x, [y]", "x, [v]"),
    ],
)
def test_a_guard_tells_matches_apart_by_all_that_it_reads(engine, condition, holds, fails):
    rules = f"""op t::pair(Tensor a, Any b) -> Tensor {{ returns like(a) }}
        def rank_of(tensor) = tensor.rank
        def same(value) = value
        def are_one(one, other) = one is other
        rule r {{ match t.pair(a, b) let second = b where {condition} rewrite t.g(a) }}"""
    body = ", ".join(f"t.pair({arguments})" for arguments in [holds, fails] * 2)
    inputs = 'x: "f32[4, 4][4, 1]cpu", y: "f32[4, 4][4, 1]cpu", v: "f32[4][1]cpu"'
    outputs = engine.rewrite(rules, body, inputs=inputs).outputs
    assert [output.partition("(")[0] for output in outputs] == ["t.g", "t.pair"] * 2
