"""A rewrite changes no gradient, and leads no backward pass where it cannot go."""

import pytest
from refusals import FIRES, JOINED, NO_CLONE, OFF, ON, outcome


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("match g * t.g(shared(t.f(x))) rewrite g * t.h(x)", "autograd"),
        ("match t.g(shared(t.f(x))) rewrite t.h(x)", "autograd"),
        ("match t.g(shared(n := t.f(x))) rewrite t.h(n)", FIRES),
        ("match t.f(x) rewrite t.h(x)", FIRES),
    ],
)
def test_backward_gains_no_read_through_a_node_without_a_tangent(engine, rule, expected):
    inputs = 'x: "f32[4]", tangents_1: "f32[4]"'
    body = "f = t.f(x); g = t.g(f); m = tangents_1 * g; w = aten.copy_.default(x, -x); f, m"
    assert outcome(engine, rule, body, "off", "joint", inputs=inputs) == expected


def test_a_forward_value_does_not_come_to_need_a_tangent(engine):
    rule = "match t.f(x), x * g  let p = x + g  rewrite t.g(p), t.h(p)"
    inputs = 'x: "f32[4]", tangents_1: "f32[4]"'
    body = "f = t.f(x); m = x * tangents_1; f, m"
    assert outcome(engine, rule, body, "off", "joint", inputs=inputs) == "autograd"


def test_a_new_node_is_known_to_need_no_gradient(engine):
    rules = """
        rule first { match t.f(x) rewrite t.g(t.g(t.g(x))) }
        rule second { match t.h(g), g + y where g.has_tag("made") rewrite g * y, y - g }
        op t::g { tags made }
    """
    inputs = 'x: "f32[4] nograd", y: "f32[4] grad"'
    body = "f = t.f(x); h = t.h(f); s = f + y; h, s"
    result = engine.rewrite(rules, body, inputs=inputs, stage="pre_grad")
    assert result.fired == {"first": 1}


@pytest.mark.parametrize(
    "first",
    [
        "match aten.roll(x, ...) rewrite x",  # its users get other strides
        "match x @ -aten.detach(y) rewrite x @ (aten.detach(y) * -1)",
    ],
)
def test_a_stated_lack_of_gradient_outlives_a_rewrite(engine, first):
    plain, tracked = (f'"f32[4, 4][4, 1]cpu {word}"' for word in ("nograd", "grad"))
    inputs = f'x: {plain}, y: "f32[4, 4][1, 4]cpu grad", z: {tracked}'
    body = f"""
        r: {tracked} = y.roll(4, 0); d: {plain} = r.detach(); u: {plain} = -d
        m: {plain} = x @ u; n: {tracked} = x @ z; a = m.sum(); b = n.sum(); a, b"""
    rules = f"rule first {{ {first} }} rule joined {{ {JOINED} }}"
    assert engine.rewrite(rules, body, stage="pre_grad", inputs=inputs).fired == {"first": 1}


@pytest.mark.parametrize(("mode", "expected"), [(OFF, "type"), ("pass", FIRES)])
@pytest.mark.parametrize(
    ("operand", "new"), [("v", "x"), ("v", "aten.type_as(x, x)"), ("v.contiguous()", "x")]
)
def test_an_output_does_not_become_a_view_that_autograd_never_saw(
    engine, mode, expected, operand, new
):
    body = f"u = -x; {mode}; v = u[1:]; {ON if mode == OFF else 'pass'}; {operand}.t().t()"
    assert outcome(engine, f"match aten.t(aten.t(x)) rewrite {new}", body) == expected


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("u = -y; s = u.sin(); w = u.neg_(); k = -x", "autograd"),
        ("u = -y; r = u.sin(); w = u.neg_(); s = -r; k = -x", "autograd"),
        ("s = y.exp(); v = s[0]; w = v.neg_(); k = -x", "autograd"),
        ("u = y.exp(); w = u.neg_(); s = -z; v = s.t(); e = v.add_(u); k = -x", "autograd"),
        (
            "u = y.exp(); w = u.neg_(); s = -z; k = -x; r = -y; "
            "p = torch.broadcast_tensors(r, s); v = p[1]; e = v.add_(u)",
            "autograd",
        ),
        ("u = -y; s = -u; w = u.neg_(); k = -x", FIRES),  # nothing saves u
        ("u = -y; w = u.neg_(); s = u.sin(); k = -x", FIRES),
        (f"u = -y; {OFF}; r = u.sin(); {ON}; w = u.neg_(); s = r + y; k = -x", FIRES),
        ("u = -x; k = u.sin(); w = u.neg_(); s = -y", FIRES),  # both roots led there already
    ],
)
def test_a_root_is_not_joined_to_a_spoilt_history(engine, start, expected):
    assert (
        outcome(engine, JOINED, f"{start}; m = k @ z; n = k @ s; a = m.sum(); b = n.sum(); a, b")
        == expected
    )


def test_a_spoilt_history_outlives_a_rewrite(engine):
    rules = f"rule joined {{ {JOINED} }} rule tripled {{ match x * 2 + x rewrite x * 3 }}"
    start = "u = y.exp(); w = u.neg_(); d = z * 2; s = d + z; e = s.add_(u)"
    body = f"{start}; m = x @ z; n = x @ s; a = m.sum(); b = n.sum(); a, b"
    result = engine.rewrite(rules, body, stage="pre_grad")
    assert (result.fired, result.refused) == ({"tripled": 1}, {"autograd": 2})


@pytest.mark.parametrize(("options", "fires"), [([], False), (["--static", "z"], True)])
def test_a_write_to_a_buffer_spoils_no_other_input(engine, options, fires):
    body = "s = y.sin(); w = z.add_(1); k = -x; r = -x; m = k @ r; n = k @ s; a = m + n; a"
    result = engine.rewrite(f"rule r {{ {JOINED} }}", body, *options, stage="pre_grad")
    assert bool(result.fired) == fires


@pytest.mark.parametrize(
    ("rule", "rest", "expected"),
    [
        (JOINED, "b = n.sum(); a, b", FIRES),
        (JOINED, "b = n.sum(); a", "autograd"),
        (JOINED, "b = n.detach(); a, b", "autograd"),
        (JOINED, "b = n > 0; a, b", "autograd"),
        ("match x @ p, x @ q  rewrite -(x @ -p), -(x @ -q)", "b = n.detach(); a, b", FIRES),
    ],
)
def test_a_root_without_a_gradient_is_not_joined(engine, rule, rest, expected):
    body = f"s = y.sqrt(); m = x @ z; n = x @ s; a = m.sum(); {rest}"
    result = engine.rewrite(f"rule r once {{ {rule} }}", body, stage="pre_grad")
    assert expected in ([FIRES] if result.fired else result.refused)


@pytest.mark.parametrize(
    ("use", "expected"),
    [("r = m.contiguous()", FIRES), (f"{OFF}; r = m.contiguous(); {ON}", "type")],
)
def test_strides_do_not_decide_whether_a_gradient_passes(engine, use, expected):
    body = f"u = -x; v = u[::2]; m = v.clone(); {use}; s = r.sum(); s"
    assert outcome(engine, NO_CLONE, body) == expected


@pytest.mark.parametrize(
    ("given", "expected"), [("h", "autograd"), ("v", "autograd"), ("y", FIRES)]
)
def test_an_unknown_call_may_write_what_is_saved_through_its_base(engine, given, expected):
    body = f"h = -x; v = h.t(); p = v * 2; u = mystery({given}); p"
    assert outcome(engine, "match x * 2 rewrite x * x", body) == expected
