"""A call in a pattern also matches what tracing makes of its op, and what the op `means`."""

import re
import subprocess

import pytest
from language import ROOT, STAGES, rule

GATE = """
def half(x) = x.shape[-1] // 2
op demo::gate(Tensor x) -> Tensor {
    means aten.silu(x[..., :half(x)]) * x[..., half(x):] if x.shape[-1] % 2 == 0
}
"""
NORM = """
def normal(x, eps) {
    let wide = aten.to(x, torch.float32)
    return aten.to(wide * aten.rsqrt(aten.mean(wide ** 2, [-1], True) + eps), x.dtype)
}
op demo::norm(Tensor(a!) result, Tensor x, Tensor w, float eps) -> () { means normal(x, eps) * w }
op demo::add_norm(Tensor x, Tensor r, float eps) -> (Tensor, Tensor) {
    means normal(x + r, eps), x + r
}
"""
NORMAL = "s * aten.rsqrt(aten.mean(aten.pow(s, 2), [1], True) + 0.5)"
SILU = "aten.div(x, aten.add(aten.exp(aten.neg(x)), 1))"
LINEAR = "aten.reshape(aten.mm(aten.reshape(x, [6, 4]), aten.permute({}, [1, 0])), [2, 3, 4])"
BATCH = 'x: "f32[2, 3, 4]", y: "f32[4, 4]", z: "f32[4, 4]"'


def saw(pattern, names, header="allow unchecked"):
    return rule(f"match {pattern} rewrite t.saw([{names}])", header)


@pytest.mark.parametrize("stage", STAGES)
def test_a_traced_form_matches_only_after_pre_grad(engine, stage):
    result = engine.rewrite(rule("match aten.silu(a) rewrite t.f(a)"), SILU, stage=stage)
    assert (result.outputs == ["t.f(x)"]) == (stage != "pre_grad")
    assert not result.refused


def test_a_further_root_is_reached_through_a_form(engine):
    rules = rule("match [aten.linear(a, w) for w in ws] where len(ws) > 1 rewrite [a for w in ws]")
    body = f"aten.sin({LINEAR.format('y')}), aten.cos({LINEAR.format('z')})"
    result = engine.rewrite(rules, body, inputs=BATCH, stage="post_grad")
    assert result.outputs == ["aten.sin(x)", "aten.cos(x)"]


def test_a_node_within_a_form_may_have_no_other_user(engine):
    rules = rule("match aten.silu(a) rewrite t.f(a)")
    result = engine.rewrite(rules, "e = aten.exp(-x); x / (e + 1), e", stage="joint")
    assert (result.fired, result.refused) == ({}, {"users": 1})


@pytest.mark.parametrize(
    ("operand", "outputs", "fires"),
    [
        ("aten.sin(a)", "x", True),
        ("aten.sin(a)", "s", False),
        ("aten.sin(a)", "h", False),
        ("shared(aten.sin(a))", "s, h", True),
        ("a", "s, h", True),
    ],
)
def test_a_cast_within_a_form_shares_nothing_beneath_it(engine, operand, outputs, fires):
    body = f"s = x.sin(); h = s.float(); {outputs}, (h * h.sigmoid()).to(torch.bfloat16)"
    rules = saw(f"aten.silu({operand})", "a")
    result = engine.rewrite(rules, body, inputs='x: "bf16[4]"', stage="post_grad")
    assert bool(result.fired) == fires


WIDE = "aten.sin(aten.to(a, torch.float32))"


@pytest.mark.parametrize(
    ("pattern", "replacement", "fires"),
    [
        (f"aten.to({WIDE}, d)", "t.saw([a, d])", True),
        (f"aten.type_as({WIDE}, a)", "t.saw([a, a.dtype])", True),
        (f"aten.to({WIDE}, d)", "t.saw([aten.sin(a), d])", True),  # and it settles
        (f"aten.to({WIDE}, d)", "aten.sin(a)", False),
        (f"aten.to((s := {WIDE}), d)", "t.saw([s])", False),
        (f"aten.to({WIDE}, torch.float32)", "t.saw([a])", False),
        ("aten.to(aten.sin(a), d)", "t.saw([a])", False),
        (WIDE, "t.saw([a])", False),
    ],
)
def test_a_fused_round_trip_matches_without_its_casts(engine, pattern, replacement, fires):
    rules = rule(f"match {pattern} rewrite {replacement}", "allow unchecked")
    result = engine.rewrite(rules, "aten.sin(x)", stage="post_grad")
    assert result.fired == ({"r": 1} if fires else {})
    assert not fires or result.outputs[0].endswith("torch.float32])")
    assert not engine.rewrite(rules, "aten.sin(x)", stage="pre_grad").fired


def test_the_argument_of_an_elided_cast_may_have_other_users(engine):
    body = "let h = aten.to(a, torch.float32) match aten.to(h * aten.sin(h), _) rewrite t.f(a)"
    result = engine.rewrite(rule(body), "s = x + y; s * s.sin(), s.cos()", stage="post_grad")
    assert result.fired == {"r": 1}


@pytest.mark.parametrize("order", [1, -1])
def test_round_trips_of_several_roots_match_without_their_casts(engine, order):
    roots = ", ".join(["aten.to(aten.sin(s), d)", "aten.to(s, d)"][::order])
    body = "let s = aten.to(a, torch.float32) + aten.to(b, torch.float32)"
    rules = rule(f"{body} match {roots} rewrite t.f(a), t.g(b)")
    result = engine.rewrite(rules, "s = x + y; s.sin(), s", stage="post_grad")
    assert result.outputs[::order] == ["t.f(x)", "t.g(y)"]


def test_the_shipped_op_files_give_no_name_twice():
    text = "\n".join(path.read_text() for path in ROOT.glob("rules/torch/*.rw"))
    names = re.findall(r"^(?:def|pattern) (\w+)", text, re.M)
    assert "traced_silu" in names
    assert len(set(names)) == len(names)


def test_a_rule_that_writes_an_op_out_leaves_its_own_output(engine):
    rules = rule("match aten.silu(a) rewrite a * aten.sigmoid(a)")
    result = engine.rewrite(rules, "aten.silu(x), y * aten.sigmoid(y)", stage="post_grad")
    assert result.fired == {"r": 1}


def test_rules_that_write_an_op_out_between_them_settle(engine):
    rules = """
    rule first { match aten.silu(a) rewrite t.f(a) }
    rule second { match t.f(a) rewrite a * aten.sigmoid(a) }
    """
    assert engine.rewrite(rules, SILU, stage="post_grad").fired == {"first": 1, "second": 1}


@pytest.mark.parametrize(
    ("body", "stage", "fires"),
    [
        ("demo.gate(x)", "pre_grad", True),
        ("F.silu(x[..., :2]) * x[..., 2:]", "pre_grad", True),
        (
            "g = aten.slice(x, 1, 0, 2); aten.slice(x, 1, 2, 4) * (g * aten.sigmoid(g))",
            "joint",
            True,
        ),
        ("F.silu(x[..., 2:]) * x[..., :2]", "pre_grad", False),
        ("F.silu(x[..., :2]) * y[..., 2:]", "pre_grad", False),
        ("F.silu(x[:2]) * x[2:]", "pre_grad", False),
    ],
)
def test_an_op_matches_as_it_means(engine, body, stage, fires):
    result = engine.rewrite(GATE + saw("demo.gate(a)", "a"), body, stage=stage)
    assert (result.outputs == ["t.saw([x])"]) == fires


def test_the_condition_of_a_meaning_holds(engine):
    body = "F.silu(x[..., :1]) * x[..., 1:]"
    rules = GATE + saw("demo.gate(a)", "a")
    assert engine.rewrite(rules, body, inputs='x: "f32[4, 2]"').fired
    assert not engine.rewrite(rules, body, inputs='x: "f32[4, 3]"').fired


@pytest.mark.parametrize(
    ("dtype", "body"),
    [
        ("f32", f"s = x.sin(); ({NORMAL}) * w"),
        ("bf16", f"s = x.sin().float(); ({NORMAL}).to(torch.bfloat16) * w"),
    ],
)
def test_a_written_argument_matches_with_casts_and_without(engine, dtype, body):
    rules = NORM + saw("demo.norm(buffer, a, b, eps).result", "buffer, a, b, eps")
    result = engine.rewrite(rules, body, inputs=f'x: "{dtype}[2, 4]", w: "{dtype}[4]"')
    assert result.outputs == ["t.saw([None, x.sin(), w, 0.5])"]


def test_each_result_has_its_meaning(engine):
    body = "let n, s = demo.add_norm(a, b, eps) match n, s rewrite t.f(a), t.g(b * eps)"
    result = engine.rewrite(NORM + rule(body), f"s = x + y; {NORMAL}, s")
    assert result.outputs == ["t.f(x)", "t.g(aten.mul(y, 0.5))"]


MEANINGS = """
def gated(x, fast) {
    let gate, up = aten.chunk(x, 2, -1)
    return (aten.relu(gate) if fast else aten.tanh(gate)) * up
}
def both(x) = [aten.sin(x), aten.cos(x)]
def turned(x) {
    let sine, cosine = both(x)
    return sine - cosine
}
def paired(x, halves) {
    let first, second = aten.chunk(x, 2, -1) if halves else (x[..., ::2], x[..., 1::2])
    return first - second
}
op demo::paired(Tensor x, bool halves) -> Tensor { means paired(x, halves) }
op demo::gated(Tensor x, bool fast) -> Tensor { means gated(x, fast) }
op demo::biased(Tensor x, Tensor? b) -> Tensor { means -x if b is None else -x + b }
op demo::act(Tensor x, str kind) -> Tensor {
    means aten.sin(x) if kind == "sin"
    means aten.cos(x) if kind == "cos" and x.rank == 2
}
op demo::join(Tensor[] xs) -> Tensor { means aten.cat([-x for x in xs]) }
op demo::top(Tensor x) -> Tensor { means -aten.max(x, 0).values }
op demo::turn(Tensor x) -> Tensor { means turned(x) }
op demo::back(Tensor x) -> Tensor { means aten.type_as(aten.sin(aten.to(x, torch.float32)), x) }
op demo::half(Tensor x, int times=1) -> Tensor { means -x[..., :x.shape[-1] // 2] }
"""


@pytest.mark.parametrize(
    ("call", "body", "seen"),
    [
        ("gated(a, b)", "p, q = x.chunk(2, -1); p.relu() * q", "x, True"),
        ("gated(a, b)", "p, q = x.chunk(2, -1); p.tanh() * q", "x, False"),
        ("gated(a, b)", "p, q = x.chunk(2, -1); q.tanh() * p", None),
        ("gated(a, (b := True))", "p, q = x.chunk(2, -1); p.tanh() * q", None),
        ("paired(a, b)", "p, q = x.chunk(2, -1); p - q", "x, True"),
        ("paired(a, b)", "x[..., ::2] - x[..., 1::2]", "x, False"),
        ("paired(a, b)", "x.chunk(2, -1)[0] - x[..., 1::2]", None),
        ("biased(a, b)", "-x + y", "x, y"),
        ("biased(a, b)", "-x", "x, None"),
        ("act(a, b)", "x.cos()", "x, 'cos'"),
        ("join([a, b])", "torch.cat([-x, -y])", "x, y"),
        ("join([a, b])", "torch.cat([-x, y])", None),
        ("top((b := a))", "-x.max(0)[0]", "x, x"),
        ("turn((b := a))", "x.sin() - x.cos()", "x, x"),
        ("back((b := a))", "x.sin()", "x, x"),
        ("half(a, b)", "-x[..., :2]", "x, 1"),
        ("half((b := a), 2)", "-x[..., :2]", None),
    ],
)
def test_a_meaning_may_branch_unpack_and_take_a_list(engine, call, body, seen):
    result = engine.rewrite(MEANINGS + saw(f"demo.{call}", "a, b"), body)
    assert result.outputs == [f"t.saw([{seen}])"] if seen else not result.fired


@pytest.mark.parametrize(
    ("meaning", "message"),
    [
        ("aten.cat([x * i for i in range(3)])", "cannot follow how this makes a tensor"),
        ("aten.cat([-t for t in xs if t.rank == 2])", "cannot follow how this makes a tensor"),
        ("aten.cat([t * t.rank for t in xs])", "an item of a list cannot compute"),
        ("x * (1 / k)", "no op here takes 'k'"),
        ("x if k == 1 else x * k", "no op to match"),
        ("aten.reshape(x * k, [len(xs), *[n for n in x.shape]]) + aten.cat(xs)", None),
    ],
)
def test_check_says_when_a_meaning_cannot_be_matched(tool, tmp_path, meaning, message):
    path = tmp_path / "rules.rw"
    op = f"op demo::k(Tensor x, Tensor[] xs, int k) -> Tensor {{ means {meaning} }}\n"
    path.write_text(op + rule("match demo.k(a, _, _) rewrite a"))
    result = subprocess.run([tool, "check", path], capture_output=True, text=True, check=True)
    said = result.stdout + result.stderr
    assert message in said if message else "written out" not in said


def test_a_meaning_may_lead_back_to_its_op(engine):
    ops = "op demo::k(Tensor x) -> Tensor { means t.f(demo.k(x)) }\n"
    assert engine.rewrite(ops + saw("demo.k(a)", "a"), "t.f(demo.k(x))").outputs == ["t.saw([x])"]


@pytest.mark.parametrize(
    ("clause", "message"),
    [("means x, x", "which is 1, but this gives 2"), ("emits t.f(t.g(x))", "takes one call")],
)
def test_a_faulty_clause_is_an_error(engine, clause, message):
    assert message in engine.fault(f"op demo::k(Tensor x) -> Tensor {{ {clause} }}").message


@pytest.mark.parametrize(
    ("call", "header", "warns"),
    [
        ("aten.logit(a)", "in post_grad", True),
        ("aten.ravel(a)", "in joint", True),
        ("aten.logit(a)", "", False),
        ("aten.logit(a) | aten.sin(a)", "in post_grad", False),
        ("aten.concat([a, a])", "in post_grad", False),
        ("aten.to(a, torch.float16)", "in post_grad", False),
        ("aten.gelu(a)", "in post_grad", False),
        ("aten.reshape(a, [16])", "in post_grad", False),
    ],
)
def test_check_says_when_an_op_is_gone(tool, tmp_path, call, header, warns):
    path = tmp_path / "rules.rw"
    path.write_text(rule(f"match aten.neg({call}) rewrite a", header))
    result = subprocess.run([tool, "check", path], capture_output=True, text=True, check=True)
    assert ("decomposes after pre_grad" in result.stdout + result.stderr) == warns


@pytest.mark.parametrize(
    ("header", "guard", "fired", "refused"),
    [
        ("", "True", {"own": 1}, {}),
        ("priority 1", "True", {"written": 1}, {}),
        ("", "False", {}, {"guard": 1}),
    ],
)
def test_a_rule_for_the_graphs_own_ops_goes_first(engine, header, guard, fired, refused):
    rules = f"""
        rule written {header} {{ match aten.square(a) where {guard} rewrite t.f(a) }}
        rule own {{ match aten.pow(a, 2) where {guard} rewrite t.g(a) }}
    """
    result = engine.rewrite(rules, "aten.pow.Tensor_Scalar(x, 2)")
    assert (result.fired, result.refused) == (fired, refused)


def test_a_rule_with_no_room_for_its_forms_loads_with_a_warning(engine):
    products = ", ".join(f"aten.linear(a, w{i})" for i in range(300))
    rules = rule(f"match aten.cat([{products}]) rewrite a") + saw("aten.silu(a)", "a").replace(
        " r ", " s "
    )
    result = engine.rewrite(rules, SILU, stage="post_grad")
    assert result.fired == {"s": 1}
    assert "the rule 'r' has no room" in result.messages


@pytest.mark.parametrize(("power", "fires"), [("-0.5", True), ("0.5", False)])
def test_floats_that_are_made_alike_from_a_size_are_equal(engine, power, fires):
    rules = rule(
        f"match a * (k: Scalar) where k == float(a.shape[0]) ** {power} rewrite t.f(a)",
        "allow unchecked",
    )
    body = "k = torch.sym_float(n) ** -0.5; x * k"
    result = engine.rewrite(rules, body, inputs='n: "Sym(s0)", x: "f32[s0]"')
    assert bool(result.fired) == fires


@pytest.mark.parametrize(("op", "matches"), [("reshape", True), ("reshape.default", False)])
def test_a_reshape_takes_in_its_copy_unless_it_names_its_overload(engine, op, matches):
    copy = "aten.clone(aten.permute(x, [1, 0]), memory_format=torch.contiguous_format)"
    pattern = f"aten.{op}(aten.permute(a, _), _)"
    assert engine.matches(pattern, f"aten.reshape({copy}, [16])") == matches
