"""Programs that rewrite engines have got wrong, each with its right answer."""

import pytest

NEGATED_SUM = "rule r { match -x + y rewrite y - x }"
TIMES_ONE = "rule r { match x * 1 rewrite x }"
ADDMM = "rule r { match a @ b + c rewrite aten.addmm(c, a, b) }"
TWO_SUMS = """
    op t::sums(Tensor a, Tensor b, Tensor c) -> (Tensor, Tensor) { returns like(a), like(a) }
    rule r { let s = a + b  match s, s + c  let both = t.sums(a, b, c)  rewrite both[0], both[1] }
"""
MUTATING_OP = "op t::bump(Tensor(a!) x) -> ()"
GRAD_OFF = "off = torch._C._set_grad_enabled(False)"
GRAD_ON = "on = torch._C._set_grad_enabled(True)"

WRITES = [
    "{0} *= 3; w = {0}",
    "{0}[0] = 9; w = {0}",
    "w = torch.nn.functional.relu({0}, inplace = True)",
    "v = {0}.view(-1); w = v.mul_(3)",
    "w = torch.mul({0}, 3, out = {0})",
    "w = t.bump({0})",
]


def refusal(engine, rules, body, *options, stage="pre_grad", **where):
    result = engine.rewrite(rules, body, *options, stage=stage, **where)
    assert result.fired == {}
    (reason,) = result.refused
    return reason


@pytest.mark.parametrize("mode", ["barrier", "precise", "off"])
@pytest.mark.parametrize("write", WRITES)
def test_a_read_does_not_move_across_a_write(engine, write, mode):
    body = f"e = -x; {write.format('x')}; s = e + y; s"
    assert refusal(engine, NEGATED_SUM + MUTATING_OP, body, "--mutation", mode) == "mutation"


@pytest.mark.parametrize("write", WRITES)
def test_only_precise_mode_spans_an_unrelated_write(engine, write):
    body = f"u = z.sin(); e = -x; {write.format('u')}; s = e + y; s, u"
    assert refusal(engine, NEGATED_SUM + MUTATING_OP, body) == "mutation"
    result = engine.rewrite(
        NEGATED_SUM + MUTATING_OP, body, "--mutation", "precise", stage="pre_grad"
    )
    assert result.fired == {"r": 1}


def test_a_functional_graph_never_reads_the_updated_input(engine):
    body = "e = aten.neg.default(x); c = aten.copy_.default(x, z); s = aten.add.Tensor(e, y); s"
    result = engine.rewrite(NEGATED_SUM, body)
    assert (result.refused, result.stats["mutation"]) == ({"mutation": 1}, "off")


def test_an_argument_that_is_left_out_must_have_its_default(engine):
    result = engine.rewrite(NEGATED_SUM, "e = -x; s = torch.add(e, y, alpha = 2); s")
    assert (result.fired, result.refused) == ({}, {})


@pytest.mark.parametrize(
    "body",
    [
        "m = x * 1; m",
        "m = 1 * x; w = m.add_(1); s = x.sin(); s",
        "v = x.t(); m = v * 1; u = m.unsqueeze(0); u",
    ],
)
def test_a_copy_stays_where_sharing_would_show(engine, body):
    assert refusal(engine, TIMES_ONE, body) == "alias"


@pytest.mark.parametrize(
    ("inputs", "product"),
    [
        ('x: "i64[4]"', "m = x * 1.0"),
        ('x: "b8[4]"', "m = x * 1"),
        ('x: "f32[4]"', f"{GRAD_OFF}; m = x * 1; {GRAD_ON}"),
        ('x: "f32[4]"', f"m = x * 1; {GRAD_ON}"),
    ],
)
def test_a_product_that_changes_the_type_stays(engine, inputs, product):
    assert refusal(engine, TIMES_ONE, f"{product}; s = m.flip(0); s", inputs=inputs) == "type"


@pytest.mark.parametrize("annotation", ["", ': "f32[2]"', ': "f32[2, 1]"'])
def test_a_view_stays_if_its_shape_is_changed(engine, annotation):
    rule = "rule r { match aten.view(x, size) where size == x.shape rewrite x }"
    body = f"v{annotation} = x.view(2); u = v.unsqueeze_(1); s = x + v; s"
    assert refusal(engine, rule, body, inputs='x: "f32[2]"') == "alias"


def test_a_clone_stays_if_its_storage_is_read(engine):
    body = "v = x[2:]; c = v.clone(); a = c.as_strided((2,), (1,), 1); s = a.sin(); s"
    assert refusal(engine, "rule r { match aten.clone(x) rewrite x }", body) == "type"


def test_a_write_to_an_input_is_not_lost(engine):
    rule = "rule r { match aten.sum(aten.relu_(v)) rewrite aten.sum(aten.relu(v)) }"
    assert refusal(engine, rule, "v = x.view(-1); w = v.relu_(); s = w.sum(); s") == "mutation"


def test_a_new_op_does_not_save_what_is_then_written(engine):
    rule = "rule r { match aten.clamp(h, min=0) rewrite aten.relu(h) }"
    body = "c = x.clamp(min = 0); w = c.add_(1); w"
    assert refusal(engine, rule, body) == "autograd"
    assert engine.rewrite(rule, f"{GRAD_OFF}; {body}", stage="pre_grad").fired == {"r": 1}


def test_a_match_does_not_cross_a_change_of_grad_mode(engine):
    body = f"{GRAD_OFF}; m = x * 2; {GRAD_ON}; s = m + x; s"
    assert refusal(engine, "rule r { match x * 2 + x rewrite x * 3 }", body) == "effect"


@pytest.mark.parametrize(
    ("dtype", "start"),
    [
        ("bf16", "n = z.sin()"),
        ("f32", "n = torch.amp.autocast_mode._enter_autocast('cpu', torch.bfloat16, True, None)"),
        ("f32", "n = z.sin()"),  # the caller is under autocast
    ],
)
def test_addmm_is_not_made_of_mixed_dtypes(engine, dtype, start):
    inputs = f'x: "{dtype}[4, 4]", y: "{dtype}[4, 4]", z: "f32[4, 4]"'
    body = f'{start}; m: "bf16[4, 4]" = x @ y; s: "f32[4, 4]" = m + z; s'
    assert refusal(engine, ADDMM, body, inputs=inputs) == "type"


@pytest.mark.parametrize(("device", "fires"), [("cpu", True), ("cuda", False)])
def test_autocast_is_turned_off_for_one_device(engine, device, fires):
    enter = "torch.amp.autocast_mode._enter_autocast"
    body = f"""
        on = {enter}('cpu', torch.bfloat16, True, None)
        off = {enter}('{device}', torch.bfloat16, False, None)
        p = x * y; s: "f32[4, 4][4, 1]cpu" = t.f(p); s"""
    rule = "rule r { match t.f(a * b) rewrite aten.mm(a, b) }"
    assert bool(engine.rewrite(rule, body, stage="pre_grad").fired) == fires


def test_random_ops_keep_their_order(engine):
    rule = "rule r { match aten.rand(s) - aten.rand(u) rewrite -aten.rand(u) + aten.rand(s) }"
    assert refusal(engine, rule, "a = torch.rand(4); b = torch.rand(4); d = a - b; d") == "effect"


@pytest.mark.parametrize(("pieces", "fired"), [("a, b", {"r": 1}), ("b, a", {})])
def test_a_split_is_undone_only_in_order(engine, pieces, fired):
    rule = "rule r { match aten.cat([*aten.split(x, n, d)], d) rewrite x }"
    body = f"p = x.split(2); a = p[0]; b = p[1]; c = torch.cat([{pieces}]); s = c.sin(); s"
    result = engine.rewrite(rule, body, stage="pre_grad")
    assert (result.fired, result.refused) == (fired, {})


def test_a_symbolic_size_is_not_judged_by_its_example(engine):
    rule = "rule r { match (p := aten.pad(x, ...)) where p.shape == x.shape rewrite x }"
    body = (
        'k: "Sym(Mod(-s0, 8))" = -n % 8;'
        'p: "f32[s0 + (Mod(-s0, 8))]" = torch.nn.functional.pad(x, (0, k)); s = p.sin(); s'
    )
    assert refusal(engine, rule, body, inputs='n: "Sym(s0)", x: "f32[s0]"') == "guard"


def test_nodes_move_to_make_room(engine):
    result = engine.rewrite(TWO_SUMS, "s = x + y; u = t.f(s); c = t.g(z); r = s + c; u, r")
    assert result.calls == ["t.g", "t.sums.default", "t.f"]
    assert result.outputs == ["t.f(t.sums(x, y, t.g(z))[0])", "t.sums(x, y, t.g(z))[1]"]


def test_a_replacement_cannot_need_itself(engine):
    assert refusal(engine, TWO_SUMS, "s = x + y; c = s.relu(); r = s + c; r") == "cycle"


@pytest.mark.parametrize(("order", "fired"), [("0, 1, 3, 2", 1), ("0, 2, 3, 1", 0)])
def test_attention_needs_the_right_transpose(engine, order, fired):
    rule = """rule r {
        match aten.softmax(q @ aten.permute(k, [0, 1, 3, 2]), -1) @ v
        rewrite aten.scaled_dot_product_attention(q, k, v, scale=1.0)
    }"""
    inputs = ", ".join(f'{name}: "f32[2, 4, 4, 4]"' for name in "qkv")
    body = f"p = k.permute({order}); s = q @ p; w = s.softmax(-1); o = w @ v; n = o.sum(); n"
    result = engine.rewrite(rule, body, inputs=inputs, stage="pre_grad")
    assert (sum(result.fired.values()), result.refused) == (fired, {})


@pytest.mark.parametrize(("update", "refused"), [(True, {"autograd": 1}), (False, {})])
def test_the_backward_pass_does_not_come_to_read_a_written_input(engine, update, refused):
    rule = """rule r once {
        match g @ aten.t(shared(a @ b))
        rewrite (g @ aten.t(b)) @ aten.t(a)
    }"""
    inputs = ", ".join(f'{name}: "f32[4, 4]"' for name in ("w", "buf", "v", "tangents_1"))
    body = f"""
        h = aten.mm.default(buf, v); y = aten.mm.default(w, h); n = aten.add.Tensor(buf, 1)
        ht = aten.t.default(h); grad = aten.mm.default(tangents_1, ht)
        {"c = aten.copy_.default(buf, n);" * update} y, grad
    """
    result = engine.rewrite(rule, body, inputs=inputs, stage="joint")
    assert (result.refused, bool(result.fired)) == (refused, not update)


@pytest.mark.parametrize(("saved", "refused"), [("y", {"autograd": 1}), ("w", {})])
def test_the_backward_pass_gets_nothing_new_to_compute_from_a_written_input(engine, saved, refused):
    inputs = ", ".join(f'{name}: "f32[4, 4]"' for name in ("w", "buf", "tangents_1"))
    body = f"""
        h = aten.mul.Tensor(buf, 2); y = aten.sin.default(h)
        grad = aten.mul.Tensor(tangents_1, {saved}); c = aten.copy_.default(buf, w); y, grad
    """
    rule = "rule r { match x * 2 rewrite x + x }"
    result = engine.rewrite(rule, body, inputs=inputs, stage="joint")
    assert (result.refused, bool(result.fired)) == (refused, not refused)
