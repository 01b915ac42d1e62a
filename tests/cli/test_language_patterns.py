"""What each form of pattern matches, and what it binds."""

import pytest
from language import STAGES

TIMES_ONE = "rule drop_mul_one { match x * 1 rewrite x }"


@pytest.mark.parametrize("stage", STAGES)
def test_one_rule_removes_every_spelling_of_times_one(engine, stage):
    spellings = [
        "x * 1",
        "1 * x",
        "x * 1.0",
        "x.mul(1)",
        "x.mul(other=1)",
        "x.multiply(1)",
        "torch.mul(x, 1)",
        "torch.mul(1, x)",
        "torch.mul(input=x, other=1)",
        "torch.multiply(x, 1)",
        "torch.Tensor.mul(x, 1)",
        "operator.mul(x, 1)",
        "aten.mul.Tensor(x, 1)",
        "torch.ops.aten.mul(x, 1)",
        "torch.ops.aten.mul.Tensor(x, 1)",
        "torch.ops.aten.mul.Scalar(x, 1)",
    ]
    result = engine.rewrite(TIMES_ONE, ", ".join(f"t.f({s})" for s in spellings), stage=stage)
    assert result.outputs == ["t.f(x)"] * len(spellings)
    assert result.fired == {"drop_mul_one": len(spellings)}


@pytest.mark.parametrize("call", ["x * 2", "x * True", "x * -1", "x / 1", "x * y", "x + 1"])
def test_times_one_leaves_other_calls(engine, call):
    assert engine.rewrite(TIMES_ONE, f"t.f({call})").fired == {}


def test_times_one_keeps_a_promotion(engine):
    result = engine.rewrite(TIMES_ONE, "t.f(x * 1.0)", inputs='x: "i64[4]"')
    assert (result.fired, result.refused) == ({}, {"type": 1})


@pytest.mark.parametrize("argument", ["x", "2", "2.5", "[1, x]", "'text'", "None", "torch.float16"])
def test_a_variable_takes_any_argument(engine, argument):
    assert engine.bindings("t.use([a, _])", f"t.use([{argument}, y])", "a") == argument


@pytest.mark.parametrize(
    ("pattern", "body", "expected"),
    [
        ("a - a", "x - x", True),
        ("a - a", "x - y", False),
        ("a - a", "t.f(x) - t.f(x)", False),
        ("_ - _", "x - y", True),
        ("a * k - b * k", "x * 2 - y * 2.0", True),
        ("a * k - b * k", "x * 2 - y * 3", False),
        ("aten.sum(a, d) - aten.mean(a, d)", "x.sum([1]) - x.mean(-1)", True),
        ("aten.sum(a, d) - aten.mean(a, d)", "x.sum([1]) - x.mean([0])", False),
    ],
)
def test_a_repeated_variable_is_the_same_argument(engine, pattern, body, expected):
    assert engine.matches(pattern, body) == expected


KINDS = {
    "Tensor": ["x"],
    "Scalar": ["2", "2.5", "True", "n"],
    "int": ["2", "n"],
    "float": ["2.5"],
    "bool": ["True"],
    "str": ["'a'"],
    "list": ["[1]"],
    "dtype": ["torch.float16"],
    "device": ["device(type='cpu')"],
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds(engine, kind):
    arguments = sorted({"None", *(argument for some in KINDS.values() for argument in some)})
    rule = f"rule r allow unchecked {{ match t.use(a: {kind}) rewrite t.saw(a) }}"
    body = ", ".join(f"t.use({argument})" for argument in arguments)
    outputs = engine.rewrite(rule, body, inputs='x: "f32[s0]", n: "Sym(s0)"').outputs
    assert sorted(o for o in outputs if "saw" in o) == sorted(f"t.saw({a})" for a in KINDS[kind])


def test_a_kind_chooses_the_order(engine):
    assert engine.bindings("(k: Scalar) * a", "x * 2", "k, a") == "2, x"
    assert engine.bindings("aten.mul(a: Tensor, k: Scalar)", "2 * x", "k, a") == "2, x"
    assert engine.bindings("aten.mul(a, other=k: Scalar)", "x * 2", "k") == "2"
    assert not engine.matches("a * (b: Tensor) where isinstance(a, Tensor)", "x * 2")


@pytest.mark.parametrize(
    ("constant", "same", "others"),
    [
        ("1", ["1", "1.0"], ["True", "2", "'1'", "[1, 1]", "x"]),
        ("1.0", ["1", "1.0"], ["True", "1.0000001"]),
        ("0", ["0", "0.0"], ["False", "None"]),
        ("1e-5", ["1e-05", "0.00001"], ["1e-06"]),
        ("-inf", ["-inf"], ["inf", "-3.4028234663852886e+38"]),
        ("nan", ["nan"], ["inf"]),
        ("True", ["True"], ["1", "1.0", "False"]),
        ("None", ["None"], ["0", "False", "[]"]),
        ('"sum"', ["'sum'"], ["'Sum'", "'summary'"]),
        ("torch.float16", ["torch.float16", "torch.half"], ["torch.bfloat16"]),
        ("[0, -1]", ["[0, -1]", "(0, -1)"], ["[0]", "[-1, 0]"]),
        ("1 / 8", ["0.125"], ["0"]),
        ("math.sqrt(2 / math.pi)", ["0.7978845608028654"], ["0.79788456"]),
        ("9007199254740993", ["9007199254740993"], ["9007199254740992", "9007199254740992.0"]),
    ],
)
def test_constants(engine, constant, same, others):
    rule = f"rule r allow unchecked {{ match t.use({constant}) rewrite t.saw(0) }}"
    outputs = engine.rewrite(rule, ", ".join(f"t.use({a})" for a in same + others)).outputs
    assert ["saw" in o for o in outputs] == [True] * len(same) + [False] * len(others)


@pytest.mark.parametrize(
    "call",
    [
        "torch.relu(x)",
        "x.relu()",
        "F.relu(x)",
        "torch.nn.functional.relu(x, inplace=False)",
        "torch.ops.aten.relu(x)",
        "torch.ops.aten.relu.default(x)",
    ],
)
def test_an_op_matches_every_spelling(engine, call):
    assert engine.bindings("aten.relu(a)", call, "a", stage="pre_grad") == "x"


def test_an_op_does_not_match_its_in_place_form(engine):
    for call in ("t.f(x).relu_()", "F.relu(t.f(x), inplace=True)"):
        assert not engine.matches("aten.relu(a)", call, stage="pre_grad")


def test_an_overload_matches_only_itself(engine):
    assert engine.matches("aten.add.Tensor(a, b)", "aten.add.Tensor(x, 1)")
    assert engine.matches("aten.add.Tensor(a, b)", "x + y")
    assert not engine.matches("aten.add.Tensor(a, b)", "aten.add.Scalar(x, 1)")
    assert engine.matches("aten.add(a, b)", "aten.add.Scalar(x, 1)")
    assert engine.matches("torch.ops.aten.sum.default(a)", "x.sum()")
    assert not engine.matches("aten.sum.default(a, ...)", "x.sum(1)")


@pytest.mark.parametrize(
    ("pattern", "call"),
    [
        ("a + b", "aten.add.Tensor(x, y)"),
        ("a - b", "aten.sub.Tensor(x, y)"),
        ("a * b", "aten.mul.Tensor(x, y)"),
        ("a / b", "aten.div.Tensor(x, y)"),
        ("a @ b", "aten.matmul.default(x, y)"),
        ("a @ b", "aten.mm.default(x, y)"),
        ("a @ b", "aten.bmm.default(x, y)"),
        ("a @ b", "x @ y"),
        ("-a - b", "aten.neg.default(x) - y"),
        ("a ** b", "aten.pow.Tensor_Tensor(x, y)"),
    ],
)
def test_operators(engine, pattern, call):
    assert engine.bindings(pattern, call, "a, b") == "x, y"


def test_a_number_may_stand_left_of_an_operator(engine):
    for call in ("1 - x", "aten.sub.Tensor(1, x)", "aten.rsub.Scalar(x, 1)"):
        assert engine.bindings("1 - a", call, "a") == "x"
    assert engine.bindings("1 / a", "1 / x", "a") == "x"
    assert not engine.matches("1 - a", "x - 1")
    assert engine.bindings("0 < a", "x > 0", "a") == "x"
    assert not engine.matches("0 < a", "x < 0")


def test_operators_never_match_arithmetic_on_sizes(engine):
    body = 'm: "Sym(s0)" = n * 1; k = x.size(0) * 1; t.f(x.view(m)), t.f(x.view(k))'
    result = engine.rewrite(TIMES_ONE, body, inputs='n: "Sym(s0)", x: "f32[s0]"')
    assert (result.fired, result.refused) == ({}, {})


@pytest.mark.parametrize(
    ("pattern", "call", "expected"),
    [
        ("aten.sum(a, dim=d)", "x.sum([0])", "[0]"),
        ("aten.sum(a, d)", "torch.sum(x, dim=[0])", "[0]"),
        ("aten.sum(dim=d, self=a)", "aten.sum.dim_IntList(x, [0], False, dtype=None)", "[0]"),
        ("aten.sum(a, d)", "x.sum([0], keepdim=True)", None),
        ("aten.sum(a, d)", "x.sum([0], dtype=torch.float64)", None),
        ("aten.sum(a, _, d)", "x.sum([0])", "False"),
        ("aten.sum(a, dim=d, ...)", "x.sum([0], True, dtype=torch.float64)", "[0]"),
        ("aten.sum(d, ...)", "x.sum()", "x"),
        ("aten.sum(d, ...)", "x.sum(0, True)", "x"),
        ("aten.sum(a, ..., keepdim=d)", "x.sum(0, True)", "True"),
        ("a + d", "torch.add(x, y, alpha=1)", "y"),
        ("a + d", "torch.add(x, y, alpha=2)", None),
        ("aten.add(a, b, alpha=d)", "x + y", "1"),
        ("a / d", "torch.div(x, y, rounding_mode='floor')", None),
        ("aten.gelu(d)", "F.gelu(x, approximate='tanh')", None),
        ('aten.gelu(d, approximate="tanh")', "F.gelu(x, approximate='tanh')", "x"),
    ],
)
def test_arguments_bind_by_the_schema(engine, pattern, call, expected):
    assert engine.bindings(pattern, call, "d") == expected


def test_rest_passes_arguments_on(engine):
    rule = "rule r { match aten.sum(a, **rest) rewrite aten.mean(a, **rest) }"
    body = "x.sum(), x.sum([1], True), x.sum(0, dtype=torch.float64)"
    assert engine.rewrite(rule, body).outputs == [
        "aten.mean(x)",
        "aten.mean(x, [1], True)",
        "aten.mean(x, [0], dtype=torch.float64)",
    ]


def test_a_star_passes_positional_arguments_on(engine):
    rule = "rule r { match aten.amax(-a, *rest) rewrite -aten.amin(a, *rest) }"
    result = engine.rewrite(rule, "torch.amax(-x, keepdim=True, dim=[1])")
    assert result.outputs == ["aten.neg(aten.amin(x, [1], True))"]


def test_a_repeated_rest_is_the_same_arguments(engine):
    pattern = "aten.amax(a, **rest) - aten.amin(a, **rest)"
    assert engine.matches(pattern, "x.amax([1], True) - x.amin([1], keepdim=True)")
    assert engine.matches(pattern, "x.amax([1], True) - x.amin([-1], True)")
    assert not engine.matches(pattern, "x.amax([1], True) - x.amin([1])")


def test_alternatives(engine):
    assert engine.bindings("t.f(t.g(a) | a)", "t.f(t.g(x))", "a") == "x"
    assert engine.bindings("t.f(a | t.g(a))", "t.f(t.g(x))", "a") == "t.g(x)"
    assert engine.bindings("t.f(a) | t.g(b)", "t.g(x)", "a, b") == "None, x"
    assert engine.bindings("t.f(a + b | a)", "t.f(x)", "a, b") == "x, None"
    assert engine.bindings("a * (k := 2 | 3)", "x * 3", "k") == "3"
    assert not engine.matches("a * (2 | 3)", "x * 4")


def test_a_failed_alternative_leaves_no_binding(engine):
    assert engine.bindings("(a - t.f(b)) | (c - t.g(b))", "x - t.g(y)", "a, c") == "None, x"


def test_a_name_for_a_part(engine):
    assert engine.bindings("t.f(n := t.g(a))", "t.f(t.g(x))", "n, a") == "t.g(x), x"
    assert engine.matches("(n := t.g(a)) - n", "v = t.g(x); v - v")
    assert engine.matches("n - (n := t.g(a))", "v = t.g(x); v - v")
    assert not engine.matches("(n := t.g(a)) - n", "t.g(x) - t.g(x)")


def test_an_op_variable(engine):
    rule = "rule r { match (f := aten.amax | aten.amin)(t.f(a), d) rewrite f(a, d) }"
    result = engine.rewrite(rule, "t.f(x).amax([0]), t.f(x).amin([1])")
    assert result.outputs == ["aten.amax(x, [0])", "aten.amin(x, [1])"]


def test_an_op_variable_is_one_op_throughout(engine):
    pattern = "(f := t.f | t.g)(f(a))"
    assert engine.matches(pattern, "t.g(t.g(x))")
    assert not engine.matches(pattern, "t.f(t.g(x))")


@pytest.mark.parametrize("test", ["f == t.g", "f is t.g", "f in [t.g, t.h]", "f != t.f"])
def test_a_guard_sees_an_op_variable(engine, test):
    assert engine.matches(f"(f := t.f | t.g)(a) where {test}", "t.g(x)")
    assert not engine.matches(f"(f := t.f | t.g)(a) where {test}", "t.f(x)")


def test_ops_may_be_chosen_without_a_name(engine):
    assert engine.bindings("(aten.sin | aten.cos)(a)", "x.cos()", "a") == "x"


def test_a_result_may_be_picked_by_its_name(engine):
    rule = "rule r { match aten.max(-a, 1).indices rewrite aten.min(a, 1).indices }"
    assert engine.rewrite(rule, "(-x).max(1)[1]").outputs == ["aten.min(x, 1)[1]"]
    assert engine.rewrite(rule, "(-x).max(1)[0]").fired == {}


def test_an_optional_argument(engine):
    assert engine.bindings("t.use(optional(t.f(a)))", "t.use(None)", "a") == "None"
    assert engine.bindings("t.use(optional(t.f(a)))", "t.use(t.f(x))", "a") == "x"
    assert not engine.matches("t.use(optional(t.f(a)))", "t.use(x)")


def test_zero_is_not_negative_zero(engine):
    assert engine.matches("a + -0.0", "x + -0.0")
    assert not engine.matches("a + 0", "x + -0.0")


def test_results(engine):
    assert engine.bindings("t.f(t.two(a)[1])", "t.f(t.two(x)[1])", "a") == "x"
    assert not engine.matches("t.f(t.two(a)[0])", "t.f(t.two(x)[1])")
    assert engine.bindings("t.f(aten.split(a, 1)[i])", "t.f(x.split(1)[2])", "i") == "2"
    assert engine.matches("t.f(aten.split(a, 1)[-1])", "t.f(x.split(1)[3])")
    assert engine.matches("t.f(aten.split(a, 1)[3])", "t.f(x.split(1)[-1])")
    assert engine.matches("t.f(aten.max(a, 1)[0])", "t.f(x.max(1)[0])")


@pytest.mark.parametrize(
    ("pattern", "shown", "items", "expected"),
    [
        ("[a, b]", "a, b", "x, y", "x, y"),
        ("[a, b]", "a", "x, y, z", None),
        ("[a, b, *rest]", "a, rest", "x, y", "x, []"),
        ("[a, *rest]", "a, rest", "x, y, z", "x, [y, z]"),
        ("[*rest, t.f(a)]", "a, rest", "x, y, t.f(z)", "z, [x, y]"),
        ("[a, *_, b]", "a, b", "x, y, y, z", "x, z"),
        ("[a, *_, b]", "a", "x", None),
        ("[a, ...]", "a", "x, y, z", "x"),
        ("[t.f(a) for a in xs]", "xs", "t.f(x), t.f(y), t.f(x)", "[x, y, x]"),
        ("[t.f(a) for a in xs]", "xs", "t.f(x), y", None),
        ("[t.f(a) | a for a in xs]", "xs", "t.f(x), y", "[x, y]"),
        ("[a * k for a in xs]", "xs, k", "x * z, z * y", "[x, y], z"),
        ("[a * (k: Scalar) for a in xs]", "k", "x * 2, y * 3", None),
        ("[a - k for a, k in zip(xs, ks)]", "xs, ks", "x - 2, y - 3", "[x, y], [2, 3]"),
        ("[t.f(a) for a in xs if a.is_input]", "xs", "t.f(x), t.f(y)", "[x, y]"),
        ("[t.f(a) for a in xs if a.is_input]", "xs", "t.f(x), t.f(-y)", None),
        ("[a, *[t.f(b) for b in bs]]", "a, bs", "x, t.f(y), t.f(z)", "x, [y, z]"),
        ("[t.f(a) for a in [b, *_]]", "b", "t.f(x), t.f(y)", "x"),
    ],
)
def test_lists(engine, pattern, shown, items, expected):
    assert engine.bindings(f"aten.cat({pattern})", f"torch.cat([{items}])", shown) == expected


@pytest.mark.parametrize(
    ("items", "expected"),
    [("s[0], s[1]", "x, 2"), ("s[1], s[0]", None), ("s[0],", None), ("s[0], s[1], y", None)],
)
def test_all_results_in_order(engine, items, expected):
    body = f"s = x.split(2, 1); torch.cat(({items}), -1)"
    assert engine.bindings("aten.cat([*aten.split(a, n, d)], d)", body, "a, n") == expected


@pytest.mark.parametrize(("sizes", "expected"), [("[2, 2]", True), ("[2, 2, 1]", False)])
def test_a_list_of_sizes_counts_the_results_of_an_untyped_split(engine, sizes, expected):
    body = f"s = x.split({sizes}); torch.cat([s[0], s[1]])"
    assert engine.matches("aten.cat([*aten.split(a, _)])", body, inputs="x") == expected


def test_all_results_among_other_items(engine):
    body = "s = x.split(2); torch.cat([y, s[0], s[1]])"
    assert engine.bindings("aten.cat([b, *aten.split(a, _)])", body, "a, b") == "x, y"


def test_commutative_ops_try_the_written_order_first(engine):
    assert engine.bindings("a * b", "x * y", "a, b") == "x, y"
    assert engine.bindings("t.f(a) + b", "y + t.f(x)", "a, b") == "x, y"
    assert engine.bindings("aten.maximum(t.f(a), b)", "torch.maximum(y, t.f(x))", "a") == "x"
    assert not engine.matches("t.f(a) - b", "y - t.f(x)")
    assert not engine.matches("aten.add(t.f(a), b, ...)", "torch.add(y, t.f(x), alpha=2)")


def test_matching_backtracks_after_a_guard(engine):
    assert engine.bindings("a * b where a.is_input", "t.f(x) * y", "a") == "y"
    pattern = "(a + b) * (c + d) where a is c and not b.is_input"
    assert engine.bindings(pattern, "(y + z) * (t.f(x) + z)", "a, d") == "z, y"


def test_matching_backtracks_after_a_refusal(engine):
    result = engine.rewrite(
        "rule r { match t.f(a) + b rewrite a - b }", "v = t.f(x); v + t.f(y), v"
    )
    assert result.outputs == ["aten.sub(y, t.f(x))", "t.f(x)"]
    assert result.refused == {}


def test_a_part_written_twice_matches_one_node_or_two(engine):
    assert engine.matches("t.f(a) - t.f(a)", "t.f(x) - t.f(x)")
    assert engine.matches("t.f(a) - t.f(a)", "v = t.f(x); v - v")


def test_a_let_before_match_is_one_node(engine):
    rule = "rule r { let n = t.f(a) match n - n rewrite t.g(a) }"
    result = engine.rewrite(rule, "v = t.f(x); v - v, t.f(y) - t.f(y)")
    assert result.outputs == ["t.g(x)", "t.f(y) - t.f(y)"]


def test_a_named_pattern_has_fresh_locals_at_each_use(engine):
    before = "pattern scaled(a) = a * (k: Scalar)"
    assert engine.matches("scaled(a) - scaled(k)", "x * 2 - y * 3", before=before)


def test_a_named_pattern_has_lets_and_guards(engine):
    before = """
        pattern square(a) {
            let n = t.f(a)
            match n * n
            let input = a.is_input
            where input
        }
    """
    assert engine.bindings("-square(b)", "v = t.f(x); -(v * v)", "b", before=before) == "x"
    assert not engine.matches("-square(b)", "v = t.f(-x); -(v * v)", before=before)
    assert engine.matches("-(square(b) | b)", "v = t.f(-x); -(v * v)", before=before)


def test_a_named_pattern_takes_patterns_keywords_defaults_and_ops(engine):
    before = "pattern times(a, k=2) = a * k\npattern twice(f, a) = f(f(a))"
    assert engine.bindings("times(t.f(b))", "t.f(x) * 2", "b", before=before) == "x"
    assert engine.bindings("times(k=n, a=b)", "x * 3", "n", before=before) == "3"
    assert not engine.matches("times(b)", "x * 3", before=before)
    assert engine.bindings("twice(t.f, b)", "t.f(t.f(x))", "b", before=before) == "x"


def test_each_wildcard_given_to_a_named_pattern_is_one_value(engine):
    before = "pattern square(a) = a * a"
    assert engine.matches("square(_) - square(_)", "x * x - y * y", before=before)
    assert not engine.matches("square(_)", "x * y", before=before)


@pytest.mark.parametrize(
    ("pattern", "call", "expected"),
    [
        ("aten.softmax(a, -1)", "x.softmax(1)", True),
        ("aten.softmax(a, 1)", "F.softmax(x, dim=-1)", True),
        ("aten.softmax(a, -1)", "x.softmax(0)", False),
        ("aten.unsqueeze(a, -1)", "x.unsqueeze(2)", True),
        ("aten.unsqueeze(a, -1)", "x.unsqueeze(1)", False),
        ("aten.permute(a, [-1, -2])", "x.permute(1, 0)", True),
        ("aten.sum(a, -1)", "x.sum([-1])", True),
        ("aten.sum(a, [-1])", "x.sum(1)", True),
        ("aten.sum(a, [d])", "x.sum(1)", True),
        ("aten.sum(a, -1)", "x.sum([0, 1])", False),
        ("aten.slice(a, 0, 1, None)", "aten.slice.Tensor(x, 0, 1, 4)", True),
        ("aten.slice(a, 0, 1)", "aten.slice.Tensor(x, 0, 1, 9223372036854775807)", True),
        ("aten.slice(a, 0, 1, 9223372036854775807)", "x[1:]", True),
        ("aten.slice(a, 0, 1, None)", "aten.slice.Tensor(x, 0, 1, 3)", False),
        ("aten.slice(a, -1, 0, n)", "x[..., :2]", True),
        ("aten.reshape(a, s)", "x.view(16)", True),
        ("aten.view(a, [2, 8])", "torch.reshape(x, (2, 8))", True),
        ("prims.convert_element_type(a, torch.float16)", "x.to(torch.float16)", True),
        ("prims.convert_element_type(a, torch.float16)", "x.to(dtype=torch.float16)", True),
        ("prims.convert_element_type(a, torch.float32)", "x.float()", True),
        ("prims.convert_element_type(a, torch.float32)", "x.half()", False),
        ("prims.convert_element_type(a, _)", "x.to('cuda', torch.float16)", False),
    ],
)
def test_equal_things_match(engine, pattern, call, expected):
    assert engine.matches(pattern, call, stage="pre_grad") == expected


def test_a_spelling_has_its_own_signature(engine):
    inputs = 'x: "f32[2, 4]", mean: "f32[4]", var: "f32[4]", w: "f32[4]", b: "f32[4]"'
    pattern = "aten.batch_norm(a, weight, bias, m, v, False, _, eps, _)"
    call = "F.batch_norm(x, mean, var, w, b, False, 0.1, 0.001)"
    found = engine.bindings(
        pattern, call, "weight, bias, m, v, eps", inputs=inputs, stage="pre_grad"
    )
    assert found == "w, b, mean, var, 0.001"


@pytest.mark.parametrize(
    ("rule", "call", "result"),
    [
        ("match a * 0.5 rewrite t.f(a)", "x * e", "t.f(x)"),
        ("match a * 0.25 rewrite t.f(a)", "x * e", None),
        ("match aten.dropout(a, 0, _) + 1 rewrite t.f(a)", "F.dropout(x, p) + 1", "t.f(x)"),
        ("match aten.dropout(a, _, _) + 1 rewrite t.f(a)", "F.dropout(x, e) + 1", None),
        ("match a + k rewrite t.kernel(a, k)", "x + e", "t.kernel(x, 0.5)"),
        ("match a + k rewrite t.kernel(a, k)", "x + free", None),
        ("match a * 0.5 rewrite t.f(a)", "x * free", None),
    ],
)
def test_a_guarded_float_is_its_number(engine, rule, call, result):
    kernel = "op t::kernel(Tensor x, float k) -> Tensor { returns like(x) }\n"
    inputs = 'x: "f32[4]", e: "Sym(0.5)", p: "Sym(0.0)", free: "Sym(zf0)"'
    done = engine.rewrite(f"{kernel}rule r {{ {rule} }}", call, inputs=inputs, stage="pre_grad")
    assert (done.outputs[0] if done.fired.get("r") else None) == result
