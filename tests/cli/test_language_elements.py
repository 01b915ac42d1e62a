"""What guards can ask of a tensor's elements. tests/torch/test_elements.py checks the answers."""

import subprocess

import pytest
from language import graph

SIZES = 'n: "Sym(s0)", m: "Sym(s1)", x: "f32[s0, s1]", pad: "i64[2, s1]"'
GRID = "i = torch.arange(n).unsqueeze(1); j = torch.arange(m); "
LOWER = "mask = torch.ones(4, 4, dtype=torch.bool); "


def asked(engine, expression, body, before=""):
    """The text of what an expression of `a`, the body's result, gives; None if it is unknown."""
    return engine.bindings(
        "t.f(a)", body, expression, before=before, inputs=SIZES, stage="pre_grad"
    )


@pytest.mark.parametrize(
    ("mask", "answer"),
    [
        ("j <= i", "[None, 0]"),
        ("j > i + 2", "[3, None]"),
        ("(j - i).abs() < 4096", "[-4095, 4095]"),
        ("i + j >= 0", "[None, None]"),
        ("torch.ones(32768, 32768).tril().triu(-32767)", "[None, 0]"),
        ("torch.ones(32768, 32768).tril().triu(-32766)", "[-32766, 0]"),
        ("j <= 2 * i", None),
        ("j.float() <= i.float()", None),
        ("(j <= i) & (x > 0)", None),
        ("(j <= i) & ((x > 0) | (j < m))", "[None, 0]"),
        ("j", None),
    ],
)
def test_diagonals(engine, mask, answer):
    assert asked(engine, "diagonals(a)", f"{GRID}t.f({mask})") == answer


def test_an_edge_may_be_symbolic(engine):
    body = GRID + "t.f(torch.ones(n, m).tril(m).triu(-1) * (j + n <= i + m))"
    edges = "diagonals(a) == [-1, a.shape[1] - a.shape[0]]"
    assert asked(engine, edges, body) == "True"


@pytest.mark.parametrize(
    ("tensor", "answer"),
    [
        ("torch.full([], 0.1, dtype=torch.float16)", "0.0999755859375"),
        ("torch.eye(2) > 0", "[[True, False], [False, True]]"),
        ("torch.arange(5, 0, -2)", "[5, 3, 1]"),
        ("torch.full([1], -65504.0, dtype=torch.float16) * 2", "[-inf]"),
        ("torch.zeros(1) * -inf", "[nan]"),
        ("torch.arange(126, 129).to(torch.int8)", None),
        ("torch.zeros(1025)", None),
        ("torch.zeros(n)", None),
        ("torch.empty(1)", None),
    ],
)
def test_value_of(engine, tensor, answer):
    assert asked(engine, "value_of(a)", f"t.f({tensor})") == answer


def test_what_is_not_proved_is_unknown_and_not_false(engine):
    assert engine.truth("all_true(x)", "torch.ones(2)") is True
    assert engine.truth("all_true(x)", "torch.zeros(2)") is None
    assert engine.truth("all_true(x)", "3") is None


@pytest.mark.parametrize(
    ("body", "claim", "answer"),
    [
        ("t.f((x @ x.t()).t() * 0)", "aten.eq(a, 0)", None),
        ("t.f(pad * 0)", "aten.eq(a, 0)", "True"),
        ("t.f((x > 0).float() * 0)", "aten.eq(a, 0)", "True"),
        ("y = x.sin(); z = y.zero_(); t.f(y.t() * 2)", "aten.eq(a, 0)", "True"),
        ("t.f(x.sin().tril(-1)[0])", "aten.eq(a, 0)", "True"),
        ("t.f(x.sin().nan_to_num())", "aten.eq(a, a)", "True"),
        ("t.f(x.sin())", "aten.ne(a, 0)", None),
        ("t.f(x.sin())", "aten.eq(a, a) | aten.ne(a, a)", "True"),
    ],
)
def test_data_may_be_nan_and_need_not_be(engine, body, claim, answer):
    assert asked(engine, f"all_true({claim})", body) == answer


@pytest.mark.parametrize(("dim", "answer"), [(2, "True"), (3, None), (0, None)])
def test_a_mask_of_data_may_be_the_same_along_a_dimension(engine, dim, answer):
    body = (
        "inverse = 1.0 - pad[(slice(None), None, None)].expand(2, 1, n, m).to(torch.bfloat16);"
        "t.f(inverse.masked_fill(inverse.to(torch.bool), -1e30))"
    )
    question = f"std_is_same_along(a, {dim})"
    assert asked(engine, question, body, 'import "std/common.rw"') == answer


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        ("seen = t.f(mask); later = mask.zero_(); t.g(seen)", True),
        ("row = mask[1]; early = row.zero_(); t.f(mask)", False),
        ("row = mask[1]; early = row.zero_(); t.f(mask[2:])", True),
        ("copy = mask.clone(); early = mask.zero_(); t.f(copy)", True),
        ("early = unknown(mask.t()); t.f(mask)", False),
        ("early = unknown(x); t.f(mask)", True),
        ("kept = unknown(mask); a = mask.fill_(True); b = unknown(); t.f(mask)", False),
        ("wide = mask[0].expand(4, 4); early = wide[1].zero_(); t.f(wide[2])", False),
        ("early = mask.as_strided([2], [5]).zero_(); t.f(mask[1])", False),
        ("early = torch.lt(x, x, out=mask); t.f(mask)", False),
        ("early = mask.logical_and_(mask.t().logical_not()); t.f(mask)", False),
    ],
)
def test_a_tensor_is_read_as_the_match_reads_it(engine, body, answer):
    rules = "rule r { match t.f(a) where all_true(a) rewrite t.h(a) }"
    assert bool(engine.rewrite(rules, LOWER + body, stage="pre_grad").fired) == answer


def test_a_write_within_the_match_has_not_happened(engine):
    rules = """
        rule ones { match t.f(aten.add_(a := aten.zeros(_), 1)) where all_true(a) rewrite t.g(a) }
        rule zeros {
            match t.f(aten.add_(a := aten.zeros(_), 1)) where all_true(a < 1) rewrite t.g(a + 1)
        }"""
    fired = engine.rewrite(rules, "t.f(torch.zeros([2]).add_(1))", stage="pre_grad").fired
    assert fired == {"zeros": 1}


def test_a_rewrite_changes_what_is_known(engine):
    rules = """
        rule early priority 1 { match t.f(a) where all_true(a) rewrite t.g(a) }
        rule opened { match t.h(a) rewrite aten.ones_like(a) }"""
    assert engine.rewrite(rules, "t.f(t.h(x) * 2)").fired == {"early": 1, "opened": 1}


def test_a_long_chain_is_unknown_and_no_error(engine):
    steps = "".join(f"v{i + 1} = v{i}.flip(0); " for i in range(5000))
    rules = "rule r { match t.f(a) where all_true(a) rewrite t.g(a) }"
    assert engine.rewrite(rules, f"v0 = torch.ones(4); {steps}t.f(v5000)").refused == {"guard": 1}


def test_explain_names_what_is_not_known(engine):
    engine.write("rules.rw", "rule r { match t.f(a) where all_true(a) rewrite t.g(a) }")
    text = graph("noise = torch.ones(4).sin(); t.f(noise.t() > 0)")
    command = [engine.tool, "explain", "-r", "ops.rw", "-r", "rules.rw", "--stage", "pre_grad", "-"]
    done = subprocess.run(command, cwd=engine.folder, input=text, capture_output=True, text=True)
    assert "the elements of noise are not known" in done.stdout


def test_the_names_are_still_the_users(engine):
    rules = """
        def all_true(a) = a.rank == 2
        pattern diagonals(value_of) = t.f(value_of)
        rule r { match diagonals(value_of) where all_true(value_of) rewrite t.g(value_of) }"""
    assert engine.rewrite(rules, "t.f(x)").outputs == ["t.g(x)"]


def test_the_clause_and_its_functions_are_private(engine):
    assert "no clause of an op" in engine.fault("op t::f { elements 0 }").message
    assert "unknown name" in engine.fault("def d(a) = choose(a, 1, 2)").message
