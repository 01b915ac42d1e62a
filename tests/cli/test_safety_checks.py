"""Each refusal is made where a change could be seen, and only there."""

import pytest
from language import ROOT, graph
from refusals import (
    COMMON,
    FIRES,
    NEGATED_SUM,
    NO_CLONE,
    NO_CONTIGUOUS,
    OFF,
    ON,
    SAME_VIEW,
    TIMES_ONE,
    TURNED,
    outcome,
)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("w = x.add_(1); m = x * 1; s = -m; s", FIRES),
        ("u = -y; m = x * 1; w = u.add_(1); s = m + w; s", FIRES),
        ("m = x * 1; s = -m; w = x.add_(1); s", FIRES),
        ("m = x * 1; w = x.add_(1); s = -m; s", "alias"),
        ("m = x * 1; w = y.add_(1); s = -m; s", "alias"),  # y may be x
        ("m = x * 1; s = m.sin(); w = x.add_(1); s", "alias"),  # sin saves m
        ("m = x * 1; w = x.add_(1); s = torch.zeros_like(m); s", FIRES),
        ("u = -x; m = u * 1; m", FIRES),
        ("u = -x; m = u * 1; m, u", "alias"),
        ("p = t.two(x); a = p[0]; b = p[1]; m = a * 1; m, b", FIRES),
        ("p = t.two(x); a = p[0]; b = p[0]; m = a * 1; m, b", "alias"),
        ("u = -x; v = u[0]; m = u * 1; m, v", "alias"),
        ("u = -x; s = -u; m = u * 1; w = m.add_(1); w, s", FIRES),
        ("u = -x; m = u * 1; w = m.add_(1); s = -u; w, s", "alias"),
        ("u = x.exp(); m = u * 1; w = m.add_(1); w", "alias"),  # exp saves u
        ("u = -x; p = u.split(4); a = p[0]; m = a * 1; w = m.add_(1); w", "alias"),
        (f"{OFF}; u = -x; {ON}; w = u.add_(y); {OFF}; m = u * 1; {ON}; s = m + z; s", "type"),
        (f"{OFF}; u = -x; p = u.split(4); a = p[0]; m = a * 1; w = m.add_(1); w", FIRES),
        ('m = x * 1; k: "f32[4]" = mystery(m); k', "alias"),
    ],
)
def test_a_copy_goes_unless_sharing_would_show(engine, body, expected):
    assert outcome(engine, TIMES_ONE, body) == expected


@pytest.mark.parametrize(
    ("rule", "body", "expected"),
    [
        (NO_CONTIGUOUS, "c = x.contiguous(); c", FIRES),
        (NO_CONTIGUOUS, "c = x.contiguous(); w = c.add_(1); s = -x; s", FIRES),
        ("match aten.dropout(x, _, False) rewrite x", "d = torch.dropout(x, 0.5, False); d", FIRES),
        ("match aten.contiguous(x) rewrite aten.alias(x)", "c = x.contiguous(); c", "alias"),
        ("match aten.alias(x) rewrite aten.contiguous(x)", "v = x[...]; v", "alias"),
        ("match aten.flatten(x) rewrite aten.view(x, [-1])", "v = x.flatten(); v", FIRES),
        ("match aten.flatten(x, 1) rewrite aten.alias(x)", "v = x.flatten(1); v", "alias"),
        (SAME_VIEW, "v = x.view(4, 4); v", "alias"),
        (SAME_VIEW, "v = x.view(4, 4); c = v.float(); c", "alias"),
        (SAME_VIEW, "v = x.view(4, 4); u = v.t(); u", FIRES),
        (SAME_VIEW, "v = x.view(4, 4); w = v.add_(1); s = -x; s", FIRES),
        (SAME_VIEW, "u = -x; c = u.float(); v = c.view(4, 4); v, u", "alias"),
        (SAME_VIEW, "u = -x; v = u.view(4, 4); w = u.t_(); s = -v; s", "alias"),
        (SAME_VIEW, "u = -x; o = u.t(); w = o.t_(); v = u.view(4, 4); s = -v; s, w", FIRES),
        (SAME_VIEW, 'v = x.view(4, 4); w: "f32[4]" = torch.sum(y, 0, out = v); s = -x; s', "alias"),
        (NEGATED_SUM, "u = -z; e = -u; s = e + y; w = u.t_(); s", "type"),
        (NEGATED_SUM, "e = -x; s = e + y; w = s.t_(); w", "type"),
    ],
)
def test_identity_changes_only_unseen(engine, rule, body, expected):
    assert outcome(engine, rule, body) == expected


def test_a_view_outlives_the_rebinding_of_its_input(engine):
    body = "v = aten.view.default(x, [4, 4]); w = aten.set_.source_Tensor(x, y); s = -v; s"
    assert outcome(engine, SAME_VIEW, body, "off", "post_grad") == "alias"


@pytest.mark.parametrize(
    ("rule", "body", "expected"),
    [
        (COMMON, "a = t.f(x); b = t.f(x); s = a + b; s, a", FIRES),
        (COMMON, "a = t.f(x); b = t.f(x); a, b", "alias"),
        (COMMON, "a = t.f(x); b = t.f(x); w = b.add_(1); s = a + w; s", "alias"),
        (COMMON, "a = t.f(x); w = a.add_(1); b = t.f(x); s = a + b; s", "mutation"),
        (
            "match t.two(x) rewrite [t.f(x), t.g(x)]",
            "p = t.two(x); a = p[0]; b = p[1]; a, b",
            FIRES,
        ),
        (
            "let f = t.f(x)  match f, aten.t(f)  let g = t.g(x)  rewrite g, aten.t(g)",
            "a = t.f(x); b = a.t(); a, b",
            FIRES,
        ),
        (
            "let f = t.f(x)  match f, aten.t(f)  rewrite t.g(x), aten.t(t.h(x))",
            "a = t.f(x); b = a.t(); a, b",
            "alias",
        ),
        (
            "let f = t.f(x)  match f, aten.alias(f)  let g = t.g(x)  rewrite g, g",
            "a = t.f(x); b = a[...]; a, b",
            "alias",
        ),
        (
            "match (x + y) * 1, aten.sub(x, y) * 1 rewrite x, y",
            "u = -x; v = u[...]; s = u + v; d = u - v; a = s * 1; b = d * 1; a, b",
            "alias",
        ),
    ],
)
def test_roots_share_storage_as_they_did(engine, rule, body, expected):
    assert outcome(engine, rule, body) == expected


@pytest.mark.parametrize(
    ("rule", "body", "expected"),
    [
        (NO_CLONE, "u = -x; v = u[2:]; c = v.clone(); c", "type"),
        (NO_CLONE, "u = -x; v = u[:2]; c = v.clone(); c", FIRES),
        (NO_CLONE, "u = -x; p = u.split(2); v = p[1]; c = v.clone(); c", "type"),
        (NO_CLONE, "u = -x; v = u[2:]; c = v.clone(); s = -c; s", FIRES),
        (NO_CLONE, "v = x[2:]; c = v.clone(); c", "alias"),
        (NO_CLONE, "v = x[0, 1:3]; c = v.clone(); k = torch.view_as_complex(c); s = -k; s", "type"),
        (TURNED, "f = t.f(x); f", "type"),
        (NO_CLONE, "v = x[2:]; c = v.clone(); s = c.slice_scatter(v); s", "type"),
        (NO_CLONE, "v = x[2:]; c = v.clone(); s = v.slice_scatter(c); s", FIRES),
        (TURNED, 'f = t.f(x); n: "f32[4, 4][1, 4]cpu" = -f; w = n.t_(); w', "type"),
        (TURNED, "f = t.f(x); s = -f; s", "type"),
        (TURNED, "f = t.f(x); v = f[0]; e = v[1]; e", "type"),
        (TURNED, "f = t.f(x); s = t.sink(f); s", FIRES),
        (TURNED, f"{OFF}; f = t.f(x); w = f.add_(1); s = t.sink(w); s", FIRES),
        (TURNED, "f = t.f(x); v = f.view(16); s = t.sink(v); s", "type"),
        (TURNED, "f = t.f(x); r = torch.rand_like(f); s = t.sink(r); s", "type"),
        (TURNED, f"{OFF}; f = t.f(x); w = f.bernoulli_(0.5); s = t.sink(w); s", "type"),
        (TURNED, "f = t.f(x); c = f.contiguous(); c", FIRES),
        (TURNED, "f = t.f(x); c = f.contiguous(); d = f.contiguous(); c, d", "alias"),
        (TURNED, "f = t.f(x); c = f.contiguous(); w = c.add_(1); s = t.sink(f); s", "type"),
        (
            "match aten.repeat(x, [4, 1]) rewrite aten.expand(-x, [4, 4])",
            "v = x[0]; r = v.repeat(4, 1); o = r[0]; w = o.add_(1); s = t.sink(r); s",
            "type",
        ),
    ],
)
def test_layout_changes_only_unseen(engine, rule, body, expected):
    assert outcome(engine, rule, body) == expected


def test_a_wrapped_call_does_not_come_to_write_overlapping_elements(engine):
    rules = """
        op t::bump(Tensor(a!) x) -> ()
        rule r allow strides { match aten.repeat(x, [4, 1]) rewrite aten.expand(-x, [4, 4]) }
    """
    body = """
        r = aten.repeat.default(x, [4, 1])
        w = higher_order.auto_functionalized(t.bump.default, x = r); g = w[1]; g
    """
    assert engine.rewrite(rules, body, inputs='x: "f32[4][1]"').refused == {"type": 1}


RESIDUAL = "match aten.relu_(aten.add_(t.f(x), y)) rewrite aten.relu(t.g(x) + y)"
PURE_RELU = "match aten.relu_(f := t.f(x)) rewrite aten.relu(f)"
REUSE = "match aten.relu(n := aten.neg(x) | aten.exp(x)) rewrite aten.relu_(n)"


@pytest.mark.parametrize(
    ("rule", "body", "expected"),
    [
        (RESIDUAL, "f = t.f(x); f += y; a = f; r = a.relu_(); r", FIRES),
        (RESIDUAL, "f = t.f(x); a = f.add_(y); r = a.relu_(); r, f", "users"),
        (RESIDUAL, "u = -z; f = t.f(x); a = f.add_(y); w = u.neg_(); r = a.relu_(); r", "mutation"),
        (PURE_RELU, "f = t.f(x); r = torch.nn.functional.relu(f, inplace = True); r", FIRES),
        ("match aten.relu(x) rewrite t.f(x)", "u = -x; r = u.relu_(); r", ""),
        ("match aten.relu_(x) rewrite aten.relu(x)", "u = -x; r = u.relu_(); r", "mutation"),
        (
            "match shared(aten.add_(x, 1)) * 2 rewrite x * 2 + 2",
            "w = x.add_(1); m = w * 2; m, w",
            "mutation",
        ),
        ("match (r := aten.relu_(-x)) * 1 rewrite r", "n = -x; r = n.relu_(); m = r * 1; m", FIRES),
        (
            "match (r := aten.relu_(n := -x)) * 1 rewrite r + n",
            "n = -x; r = n.relu_(); m = r * 1; m",
            "mutation",
        ),
        ("match aten.relu(x) rewrite aten.relu_(x)", "r = x.relu(); r", "mutation"),
        ("match t.f(x) rewrite aten.relu_(-x)", "f = t.f(x); f", FIRES),
        ("match t.f(x) rewrite aten.neg_(aten.exp(x))", "f = t.f(x); f", "autograd"),
        ("match t.f(x) rewrite aten.exp(x)", 'f = t.f(x); k: "f32[4]" = mystery(f); k', "autograd"),
        ("match t.f(x) rewrite aten.sin(x)", 'f = t.f(x); k: "f32[4]" = mystery(f); k', FIRES),
        (REUSE, "n = -x; r = n.relu(); r", FIRES),
        (REUSE, "n = x.exp(); r = n.relu(); r", "autograd"),
        (
            "match aten.relu(n := -x) + n rewrite aten.relu_(n) + n",
            "n = -x; r = n.relu(); s = r + n; s",
            "mutation",
        ),
        (
            "match -x rewrite aten.unbind(aten.stack([x]))[0]",
            "n = -x; w = n.add_(1); w",
            "autograd",
        ),
        (
            "match -x rewrite aten.alias(x * -1)",
            f"{OFF}; n = -x; {ON}; w = n.add_(y); w",
            "autograd",
        ),
        ("match -x rewrite aten.alias(x * -1)", f"{OFF}; n = -x; w = n.add_(y); w", FIRES),
    ],
)
def test_rules_that_name_writes(engine, rule, body, expected):
    assert outcome(engine, rule, body, "barrier") == expected


def test_a_write_that_goes_is_no_barrier_any_more(engine):
    rules = f"rule pure {{ {PURE_RELU} }} rule sum {{ {NEGATED_SUM} }}"
    body = "e = -x; f = t.f(z); r = f.relu_(); s = e + y; s, r"
    assert engine.rewrite(rules, body, stage="pre_grad").fired == {"pure": 1, "sum": 1}


@pytest.mark.parametrize("start", ["u = z.sin()", "u = z.sin(); w = u.neg_()"])
def test_a_write_that_comes_is_a_barrier(engine, start):
    rules = """
        rule reuse { match t.f(x * y) rewrite aten.relu_(x + 1) }
        rule sum { match -x + y where len(y.users) == 1 rewrite y - x }
    """
    body = f"{start}; e = -x; m = z * y; f = t.f(m); s = e + y; s, f, u"
    barrier = engine.rewrite(rules, body, stage="pre_grad")
    assert barrier.fired == {"reuse": 1}
    precise = engine.rewrite(rules, body, "--mutation", "precise", stage="pre_grad")
    assert precise.fired == {"reuse": 1, "sum": 1}


def test_sharing_that_one_rewrite_starts_is_known_to_the_next(engine):
    body = "u = -x; a = u * 1; b = a * 1; w = b.add_(1); s = -u; s, w"
    result = engine.rewrite(f"rule r {{ {TIMES_ONE} }}", body, stage="pre_grad")
    assert (result.fired, result.refused) == ({"r": 1}, {"alias": 1})


DRAW = "match aten.rand(s) + 1 rewrite aten.rand(s) - -1"


@pytest.mark.parametrize(
    ("rule", "body", "expected"),
    [
        (DRAW, "r = torch.rand(4); s = r + 1; s", FIRES),
        (DRAW, "r = torch.rand(4); o = torch.rand(4); s = r + 1; s, o", "effect"),
        (NEGATED_SUM, "e = -x; r = torch.rand(4, 4); s = e + r; s", FIRES),
        (NEGATED_SUM, 'e = -x; k: "f32[4]" = mystery(); s = e + y; s, k', "mutation"),
        (
            "match aten.rand(s) * 0 rewrite aten.zeros(s)",
            "r = torch.rand(4); m = r * 0; m",
            "effect",
        ),
        (
            "match -shared(aten.rand(s)) rewrite aten.rand(s) * -1",
            "r = torch.rand(4); n = -r; n, r",
            "effect",
        ),
        ("match t.f(x) rewrite aten.rand_like(x)", "f = t.f(x); f", "effect"),
    ],
)
def test_effects_keep_their_number_and_order(engine, rule, body, expected):
    assert outcome(engine, rule, body) == expected


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ("u = t.sink(s)", FIRES),
        ("u = torch.rand_like(s)", FIRES),
        ("u = torch.rand_like(s); o = torch.rand(4)", "effect"),
        ("u = -s; w = u.add_(1)", "mutation"),
        ("v = -z; u = s * v; w = v.add_(1)", "mutation"),
    ],
)
def test_a_node_moves_only_past_what_it_cannot_notice(engine, between, expected):
    rule = "let s = t.f(a)  match s, s + c  let g = t.g(a) - c  rewrite g + 0, g * 1"
    body = f"s = t.f(x); {between}; c = t.h(z); r = s + c; u, r"
    assert outcome(engine, rule, f"{OFF}; {body}") == expected


@pytest.mark.parametrize(("rest", "expected"), [("", FIRES), ("w = b.add_(1);", "alias")])
def test_strides_are_assumed_only_where_nothing_writes(engine, rest, expected):
    rule = "match aten.reshape(aten.reshape(x, _), size) rewrite aten.reshape(x, size)"
    body = f"a = x.reshape(16); b = a.reshape(2, 8); {rest} b"
    assert outcome(engine, rule, body, inputs='x: "f32[4, 4]"') == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("v = x.unbind()[0]; w = y.neg_(); v.flatten().sin()", "autograd"),
        ("v = x.unbind()[0].float(); w = y.neg_(); v.flatten().sin()", "autograd"),
        ("w = y.neg_(); v = x.unbind()[0]; v.flatten().sum()", FIRES),
        ("v = x[0]; w = y.neg_(); v.flatten().sin()", FIRES),
        ("v = (-x).unbind()[0]; w = y.neg_(); v.flatten().sin()", FIRES),
    ],
)
def test_no_new_op_reads_a_view_that_a_write_has_invalidated(engine, body, expected):
    assert outcome(engine, "match aten.flatten(x) rewrite -(-x)", body) == expected


def test_a_returned_copy_does_not_go_on_assumed_strides(engine):
    assert (
        outcome(engine, NO_CONTIGUOUS, "c = x.contiguous(); c", inputs='x: "f32[4, 4]"') == "alias"
    )


@pytest.mark.parametrize(
    ("replacement", "outputs", "expected"),
    [
        ("aten.flatten(t.g(x))", "v", FIRES),
        ("aten.flatten(t.g(x))", "v, m", "users"),
        ("aten.view(t.g(x), s)", "v", "users"),
    ],
)
def test_a_size_that_only_the_match_reads_goes_with_it(engine, replacement, outputs, expected):
    rule = f"match aten.view(t.f(x), s) rewrite {replacement}"
    body = f"""
        f = t.f(x); n: "Sym(s0)" = aten.sym_size.int(f, 0); m: "Sym(4*s0)" = n * 4
        v: "f32[4*s0]" = aten.view.default(f, [m]); {outputs}
    """
    assert outcome(engine, rule, body, stage="post_grad", inputs='x: "f32[s0, 4]"') == expected


def test_a_long_chain_of_views_is_taken_to_escape(engine):
    views = "; ".join(f"v{i + 1} = v{i}.t()" for i in range(1100))
    assert outcome(engine, TIMES_ONE, f"v0 = x * 1; {views}; v1100") == "alias"


@pytest.mark.parametrize("stage", ["pre_grad", "joint", "post_grad"])
def test_every_run_gives_the_same_bytes(engine, stage):
    text = (ROOT / "tests" / "graphs" / f"llama_bf16.{stage}.py").read_text()
    first, *others = (
        engine.rewrite('import "std/all.rw"', text, "--mutation", "precise", stage=stage)
        for _ in range(3)
    )
    assert first.fired
    assert all((run.text, run.refused) == (first.text, first.refused) for run in others)


@pytest.mark.parametrize(
    ("outputs", "expected"), [("r", FIRES), ("r, m", "alias"), ("r, q", "alias"), ("k, m", FIRES)]
)
def test_a_later_view_does_not_become_a_copy_in_sight_of_the_caller(engine, outputs, expected):
    rules = f"rule r allow strides {{ {TURNED} }}"
    body = f"f = t.f(x); m = f * 2; r = m.view(16); q = m[0]; k = m.reshape(4, 4, 1); {outputs}"
    result = engine.rewrite(rules, body, stage="pre_grad")
    assert (FIRES if result.fired else " ".join(result.refused)) == expected


@pytest.mark.parametrize(
    ("inner", "expected"),
    [
        ("aten.mm(x, x)", FIRES),
        ("aten.mm(x, aten.reshape(x, [16, 1]))", "type"),
        ("t.use(x)", FIRES),  # its declaration says nothing of types
        ("t.picky(x, 0)", FIRES),
        ("t.picky(x, 1)", "type"),
    ],
)
def test_an_inner_new_node_must_be_able_to_run(engine, inner, expected):
    rules = f"""
        op t::picky(Tensor x, int k) -> Tensor {{ returns like(x) tags fails if k == 1 }}
        op t::first(Tensor x, Tensor y) -> Tensor {{ returns like(x) }}
        rule r {{ match t.f(x) rewrite t.first(x, {inner}) }}"""
    result = engine.rewrite(rules, "t.f(x)")
    assert (FIRES if result.fired else " ".join(result.refused)) == expected


def test_results_that_are_picked_twice_share_storage_whichever_is_asked_about_first(engine):
    norm = "torch.ops.aten.native_batch_norm.default(x, None, None, m, v, True, 0.1, 1e-05)"
    body = f"p = {norm}; a = p[0]; b = p[0]; e = -b; w = a.add_(1); s = e + y; k = p[1] * 1; s, -k"
    inputs = 'x: "f32[4, 4]cpu", y: "f32[4, 4]cpu", m: "f32[4]cpu", v: "f32[4]cpu"'
    rules = f"rule first {{ {TIMES_ONE} }} rule second {{ {NEGATED_SUM} }}"
    result = engine.rewrite(rules, body, "--mutation", "precise", stage="pre_grad", inputs=inputs)
    assert (result.fired, result.refused) == ({"first": 1}, {"mutation": 1})


@pytest.mark.parametrize(
    ("rule", "last", "expected"),
    [
        (TIMES_ONE, "p * 1", "type"),
        (TIMES_ONE, "-(p * 1)", FIRES),
        ("match aten.t(aten.t(x)) rewrite x", "p.t().t()", FIRES),
    ],
)
def test_an_offset_that_is_not_known_is_not_taken_for_zero(engine, rule, last, expected):
    body = f'u = -x\nall = u.tensor_split(2)\np: "f32[2, 4][4, 1]cpu" = all[1]\nr = {last}\nr'
    assert outcome(engine, rule, body) == expected


PLAIN = ", ".join(f'{name}: "f32[4][1]cpu nograd"' for name in "xyz")


@pytest.mark.parametrize(
    ("between", "fires"), [('k: "f32[4]" = mystery(-y)', False), ("k = y.add_(1)", True)]
)
def test_an_unknown_call_may_write_a_disjoint_input(engine, between, fires):
    rules = "rule r { match aten.positive(x) rewrite aten.neg(aten.neg(x)) }"
    text = "# rewright: disjoint=x,y\n" + graph(f"p = x.positive(); {between}; s = -p; s, k", PLAIN)
    result = engine.rewrite(rules, text, stage="pre_grad")
    assert (result.fired, result.refused) == (({"r": 1}, {}) if fires else ({}, {"alias": 1}))


def test_a_view_that_has_become_a_copy_is_no_longer_reached_by_writes(engine):
    rules = f"""
        rule copy {{ match aten.alias(x) rewrite x * -1 * -1 }}
        rule sum {{ {NEGATED_SUM} }}"""
    body = "k = z.sin(); v = x[...]; e = -v; w = x.add_(1); s = e + k; s"
    result = engine.rewrite(rules, body, "--mutation", "precise", stage="pre_grad", inputs=PLAIN)
    assert result.fired == {"copy": 1, "sum": 1}


def test_idle_views_go_however_far_they_lie_from_their_base(engine):
    views = "; ".join(f"v{i + 1} = v{i}.view(4, 4)" for i in range(1100))
    result = engine.rewrite(f"rule r {{ {SAME_VIEW} }}", f"v0 = -x; {views}; v1100")
    assert (result.fired, result.refused) == ({"r": 1100}, {})


@pytest.mark.parametrize("operand", ["v.t().t()", "v.t().t().float()"])
@pytest.mark.parametrize(
    ("target", "expected"), [("v", "alias"), ("v.float()", "alias"), ("y", FIRES)]
)
def test_a_write_does_not_come_to_read_the_tensor_that_it_writes(engine, target, operand, expected):
    """PyTorch raises for that, but not for another view with the same gaps."""
    body = f"v = (-x)[::2]; w = aten.index_put_({target}, [z.argmax(0)], {operand}); w.sum()"
    assert outcome(engine, "match aten.t(aten.t(x)) rewrite x", body) == expected
