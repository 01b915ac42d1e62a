"""Rewrites that are right as they stand, and that what a compiler does next would make wrong."""

import pytest
from refusals import COMMON, FIRES, JOINED, NEGATED_SUM, NO_CONTIGUOUS, TIMES_ONE, TURNED, outcome

OPS = "op demo::mix(Tensor src, Tensor(a!) dst) -> ()\n"
TWICE = "match -(-x) rewrite x"
MIX = "torch.ops.demo.mix.default"


def mixed(engine, rule, body, stage="post_grad"):
    result = engine.rewrite(f"{OPS}rule r {{ {rule} }}", body, stage=stage)
    return FIRES if result.fired else " ".join(result.refused)


def version_1(src, dst):
    return f"c = higher_order.auto_functionalized({MIX}, src={src}, dst={dst}); t.g(c[1])"


def version_2(src, dst):
    call = f"auto_functionalized_v2({MIX}, src={src}, _dst_base_index=0, _all_bases=[{dst}])"
    return f"c = higher_order.{call}; t.g(c[1])"


@pytest.mark.parametrize("wrapped", [version_1, version_2])
@pytest.mark.parametrize(
    ("before", "src", "dst", "expected"),
    [
        ("h = t.f(x); n = -(-h)", "h", "n", "alias"),
        ("h = t.f(x); n = -(-h)", "n", "h", "alias"),
        ("h = t.f(x); n = -(-h); v = aten.t(h)", "v", "n", "alias"),
        ("h = t.f(x); n = -(-h); k = aten.clone(n)", "h", "k", "alias"),
        ("h = t.f(x); n = -(-h); k = aten.clone(h)", "k", "n", "alias"),
        ("h = t.f(x); n = -(-h); k = aten.mul(n, 1)", "h", "k", "alias"),
        ("h = t.f(x); n = -(-h); k = aten.mul(n, 2)", "h", "k", FIRES),
        ("h = t.f(x); n = -(-h); k = aten.cat([n, n])", "h", "k", FIRES),
        ("h = t.f(x); n = -(-h)", "y", "n", FIRES),
        ("h = t.f(x); n = -(-h); v = aten.t(n)", "v", "n", FIRES),
        ("n = -(-x)", "x", "n", FIRES),
        ("n = -(-x); u = aten.copy_(x, y)", "x", "n", "alias"),
        ("k = aten.clone(aten.t(x)); n = -(-k)", "k", "n", "alias"),
        ("k = aten.clone(x); n = -(-aten.clone(x))", "k", "n", FIRES),
        ("s = aten.split(t.f(x), 2); a = s[0]; n = -(-s[1])", "a", "n", FIRES),
        ("s = aten.split(t.f(x), 2); a = s[0]; n = -(-s[0])", "a", "n", "alias"),
    ],
)
def test_a_buffer_does_not_come_to_be_read_by_its_own_call(
    engine, wrapped, before, src, dst, expected
):
    assert mixed(engine, TWICE, f"{before}; {wrapped(src, dst)}") == expected


def test_a_new_copy_protects_no_buffer(engine):
    rule = "match -(-x) rewrite aten.clone(x)"
    assert mixed(engine, rule, f"h = t.f(x); n = -(-h); {version_2('h', 'n')}") == "alias"
    body = "h = t.f(x); n = -(-h); m = demo.mix(h, n); t.g(n)"
    assert mixed(engine, rule, body, "pre_grad") == "alias"
    assert mixed(engine, rule, body.replace("mix(h", "mix(y"), "pre_grad") == FIRES


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("demo.mix(x, x)", "alias"),
        ("demo.mix(aten.t(x), aten.clone(x))", "alias"),
        ("demo.mix(x, aten.zeros_like(x))", FIRES),
    ],
)
def test_a_new_call_does_not_read_its_buffer(engine, call, expected):
    assert mixed(engine, f"match t.g(x) rewrite {call}.dst", "t.h(t.g(t.f(x)))") == expected


@pytest.mark.parametrize(("values", "expected"), [("h", "alias"), ("y", FIRES)])
def test_index_put_does_not_come_to_read_what_it_writes(engine, values, expected):
    body = f"h = t.f(x); n = -(-h); p = aten.index_put(n, [z], {values}); t.g(p)"
    assert outcome(engine, TWICE, body, stage="post_grad") == expected


@pytest.mark.parametrize(("updated", "expected"), [("x", "alias"), ("z", FIRES)])
def test_a_copy_of_an_updated_input_may_be_dropped(engine, updated, expected):
    body = f"k = aten.clone(-(-x)); n = t.f(z); u = aten.copy_({updated}, n); w = aten.copy_(y, k)"
    assert outcome(engine, TWICE, f"{body}; t.g(n)", "off", "joint") == expected


@pytest.mark.parametrize(("item", "expected"), [(0, "alias"), (1, FIRES)])
def test_a_foreach_op_may_run_in_an_updated_input(engine, item, expected):
    body = f"s = aten._foreach_add.Scalar([x, y], 1); h: 'f32[4, 4]' = s[{item}]; n = -(-h)"
    body += "; u = aten.copy_(x, s[0]); n"
    assert outcome(engine, TWICE, body, "off", "joint") == expected


@pytest.mark.parametrize(("source", "expected"), [("x", "alias"), ("t.f(x)", FIRES)])
def test_a_foreach_op_runs_in_nothing_but_inputs(engine, source, expected):
    body = f"h = {source}; s = aten._foreach_add.List([h, y], [z, -(-h)]); u = aten.copy_(x, s[0])"
    assert outcome(engine, TWICE, f"{body}; t.g(z)", "off", "joint") == expected


@pytest.mark.parametrize(("other", "expected"), [("aten.copy(y, h)", "alias"), ("h", FIRES)])
def test_a_copy_stays_only_if_its_base_is_surely_returned(engine, other, expected):
    rule = "match -(-x) rewrite aten.clone(x)"
    assert outcome(engine, rule, f"h = t.f(x); {other}, -(-h)", "off", "joint") == expected


def test_a_walk_that_runs_out_refuses(engine):
    def through(count):
        views = "; ".join(f"v{i + 1} = aten.clone(v{i})" for i in range(count))
        return mixed(engine, TWICE, f"v0 = -(-t.f(x)); {views}; {version_2('y', f'v{count}')}")

    assert (through(1000), through(1100)) == (FIRES, "alias")


@pytest.mark.parametrize("length", [1, 40, 5000])
@pytest.mark.parametrize(("end", "expected"), [("detach", "autograd"), ("sin", FIRES)])
def test_a_root_is_idle_however_far_its_users_go(engine, length, end, expected):
    chain = "; ".join(f"b{i + 1} = b{i} + b{i}" for i in range(length))
    body = f"a = x @ y; b0 = x @ z; {chain}; e = b{length}.{end}(); a.sin(), e.cos()"
    assert outcome(engine, JOINED, body) == expected


def test_a_region_may_take_a_value_that_nothing_else_holds(engine):
    text = """
        class G(torch.nn.Module):
            def forward(self, x: "f32[4]", y: "f32[4]"):
                body = self.body
                h = x.sin()
                call = torch.ops.higher_order.invoke_subgraph(body, "body", OTHER, h * 1)
                return (call[0],)

            class body(torch.nn.Module):
                def forward(self, a: "f32[4]", b: "f32[4]"):
                    return (a + b,)
    """
    rules = f"rule r {{ {TIMES_ONE} }}"
    for other, fired in (("h", {}), ("y", {"r": 1})):
        assert engine.rewrite(rules, text.replace("OTHER", other), stage="pre_grad").fired == fired


@pytest.mark.parametrize(
    ("rule", "body", "expected"),
    [
        (TWICE, "h = t.f(x); n = -(-h); h.clone(), n.clone()", "alias"),
        (TWICE, "h = t.f(x); n = -(-h); h.t().clone(), n * 1", "alias"),
        (TWICE, "h = t.f(x); n = -(-h); h.sin(), n.clone()", FIRES),
        (TWICE, "n = -(-x); x.clone(), n.clone()", FIRES),  # copies of what the caller has stay
        (TWICE, "h = t.f(x); n = -(-h); h, h.clone(), n.clone()", FIRES),
        (TWICE, "h = t.f(x); n = -(-h); h.clone(), n", FIRES),
        ("match -(-x) rewrite aten.clone(x)", "h = t.f(x); n = -(-h); h.clone(), n", "alias"),
        (COMMON, "a = t.f(x); b = t.f(x); a.clone(), b.clone()", "alias"),
        (COMMON, "a = t.f(x); b = t.f(x); a.clone(), b.sin()", FIRES),
    ],
)
def test_two_outputs_do_not_become_copies_of_one_value(engine, rule, body, expected):
    assert outcome(engine, rule, body, stage="post_grad") == expected


@pytest.mark.parametrize("wrapped", [version_1, version_2])
@pytest.mark.parametrize(("src", "dst", "expected"), [("y", "f", "type"), ("f", "y", FIRES)])
def test_no_rule_may_give_a_wrapped_call_a_buffer_of_other_strides(
    engine, wrapped, src, dst, expected
):
    rules = f"{OPS}rule r allow strides {{ {TURNED} }}"
    result = engine.rewrite(rules, f"f = t.f(x); {wrapped(src, dst)}")
    assert (FIRES if result.fired else " ".join(result.refused)) == expected


@pytest.mark.parametrize(
    ("target", "stage", "first", "expected"),
    [
        ("aten.clone(x)", "pre_grad", "x", FIRES),
        ("aten.clone(x)", "post_grad", "x", "alias"),
        ("aten.t(aten.t(x) * 1)", "joint", "x", "alias"),
        ("aten.neg(-x)", "joint", "x", FIRES),
        ("aten.neg(-x)", "joint", "tangents_1", "alias"),
        ("aten.neg(-x)", "post_grad", "tangents_1", FIRES),
    ],
)
def test_a_new_op_writes_nothing_that_the_compiler_may_merge(
    engine, target, stage, first, expected
):
    rule = f"match x * 2 rewrite aten.mul_({target}, 2)"
    inputs = f'{first}: "f32[4, 4][4, 1]cpu"'
    assert outcome(engine, rule, f"({first} * 2).sin()", stage=stage, inputs=inputs) == expected


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("w = f.fill_diagonal_(0)", "type"),
        ("w = f.as_strided([4], [5]).zero_()", "type"),
        ("w = f[0].zero_()", FIRES),
    ],
)
def test_a_tensor_that_is_written_by_its_strides_does_not_become_a_view(engine, then, expected):
    rule = "match -x rewrite aten.view(aten.view(x, [16]) * -1, [4, 4])"
    assert outcome(engine, rule, f"f = -x; {then}; f.sin()") == expected


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("aten.index_put(f, [y.argmax(0)], z)", "type"),
        ("aten.copy(f, y)", "type"),
        ("f * 1", "type"),
        ("f.clone()", "type"),
        ("aten.copy(f.double().float(), y)", "type"),
        ("f * 2", FIRES),
    ],
)
def test_an_output_that_may_lie_where_its_operand_does_keeps_its_offset(engine, result, expected):
    rule = "match t.f(x) rewrite aten.select(t.g(aten.stack([x, x])), 0, 1)"
    assert outcome(engine, rule, f"f = t.f(x); {result}", stage="joint") == expected


@pytest.mark.parametrize(("index", "expected"), [(0, FIRES), (1, "type")])
@pytest.mark.parametrize("new", ["y", "-(-y)"])
def test_a_scatter_begins_where_its_operand_does(engine, index, new, expected):
    rule = f"match aten.slice_scatter(x, y, 0, 0, 4) rewrite {new}"
    body = f"p = aten.stack([x, x])[{index}]; aten.slice_scatter(p, t.f(y), 0, 0, 4)"
    assert outcome(engine, rule, body, stage="post_grad") == expected


@pytest.mark.parametrize(
    ("copy", "expected"), [("1 * x", "alias"), ("0 + x", "alias"), ("2 * x", FIRES)]
)
def test_an_idle_number_may_come_first(engine, copy, expected):
    assert mixed(engine, TWICE, f"-(-({copy}))", stage="pre_grad") == expected


@pytest.mark.parametrize(
    ("copy", "expected"),
    [
        ("x + torch.zeros(4, 4)", "alias"),
        ("torch.ones_like(y) * x", "alias"),
        ("x / (y.new_zeros([4]).unsqueeze(0) + 1)", "alias"),
        ("x[0] + torch.zeros(4, 4)", FIRES),
        ("x + torch.rand(4, 4)", FIRES),
        ("x + (torch.zeros(4, 4) + y)", FIRES),
        ("x.sin() + torch.zeros(4, 4)", FIRES),
    ],
)
def test_an_idle_number_may_fill_a_tensor(engine, copy, expected):
    assert mixed(engine, TWICE, f"-(-({copy}))", stage="pre_grad") == expected


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ("h.double().float(), n.double().float()", "alias"),
        ("h.long(), n.long()", FIRES),
        ("p = y.sin(); q = z.sin(); v = p.copy_(h); w = q.copy_(n); p, q", "alias"),
        ("p = y.sin(); q = z.sin(); v = p.copy_(h); w = q.copy_(n); p, q.sin()", FIRES),
    ],
)
def test_casts_that_cancel_and_copies_in_place_may_be_dropped(engine, results, expected):
    assert mixed(engine, TWICE, f"h = x.sin(); n = -(-h); {results}", stage="pre_grad") == expected


@pytest.mark.parametrize(
    ("before", "also", "expected"),
    [
        ("h = x.t()", "y", FIRES),
        ("h = x.sin()", "h", FIRES),
        ('h: "f32[4, 4]" = mystery(x, y)', "y", "alias"),
        ("h = x.sin(); m = mystery(h)", "y", "alias"),
    ],
)
def test_copies_stay_only_of_what_the_caller_surely_has(engine, before, also, expected):
    rule = "match -(-x) rewrite aten.clone(x)"
    assert mixed(engine, rule, f"{before}; -(-h), h.clone(), {also}", stage="pre_grad") == expected


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ("y + d", "alias"),
        ("(d + 1).t() * y", "alias"),
        ("h = y.sin(); h, h - d", "alias"),
        ("y.sin() + d", FIRES),
        ("(y + d).sin()", FIRES),
        ("d", FIRES),
        ("(d + d)[1:3]", "alias"),
        ("(d + d)[:3]", FIRES),
    ],
)
def test_a_value_that_comes_to_be_uniform_is_folded(engine, results, expected):
    rule = "match x - x rewrite aten.zeros_like(x)"
    assert mixed(engine, rule, f"d = x - x; {results}", stage="joint") == expected


@pytest.mark.parametrize(
    ("results", "expected"), [("y + d", "alias"), ("d[1:]", "alias"), ("d", FIRES)]
)
def test_a_constant_that_the_compiler_cannot_fold_is_not_uniform(engine, results, expected):
    body = f"d = aten.where(aten.arange(4) < 0, aten.ones_like(x), aten.zeros_like(x)); {results}"
    assert mixed(engine, "match aten.where(_, _, z) rewrite z", body, stage="joint") == expected


@pytest.mark.parametrize("product", ["x * {}", "{} * x", "aten.mul.Scalar(x, {})"])
@pytest.mark.parametrize(("factor", "expected"), [(0, "alias"), (False, "alias"), (2, FIRES)])
def test_a_product_with_zero_is_uniform(engine, product, factor, expected):
    product = product.format(factor)
    assert mixed(engine, NEGATED_SUM, f"d = {product}; -d + y", stage="joint") == expected
    assert mixed(engine, f"match x - x rewrite {product}", "y + (x - x)", "joint") == expected


def test_a_value_that_was_as_uniform_is_folded_anyway(engine):
    assert mixed(engine, TWICE, "y + -(-aten.zeros_like(x))", stage="joint") == FIRES


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ("v, v / 1", "alias"),
        ("v.clone(), v.clone()", "alias"),
        ("v, v.clone()", FIRES),
        ("v / 1", FIRES),
        ("v, v / 2", FIRES),
    ],
)
def test_other_strides_do_not_make_a_returned_copy_idle(engine, results, expected):
    rule = "rule r allow strides { match aten.select(-x, 1, 0) rewrite -aten.select(x, 1, 0) }"
    result = engine.rewrite(rule, f"v = (-x).select(1, 0); {results}", stage="pre_grad")
    assert (FIRES if result.fired else " ".join(result.refused)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("h: {type} = {reduce}(x, 'sum', '0'); n = -(-h); w = {wait}(h)", "alias"),
        ("n: {type} = {reduce}(x, 'sum', '0'); w = {wait}(-(-n))", "alias"),
        ("w: {type} = {wait}({reduce}(x, 'sum', '0')); n = -(-w)", FIRES),
        ("w = {wait}({reduce}(-(-x), 'sum', '0')); n = x", FIRES),
    ],
)
def test_nothing_comes_to_read_the_operand_of_a_wait(engine, body, expected):
    body += "; r = {wait}({reduce}(w, 'sum', '0')); r, n.sum()"
    ops = "torch.ops._c10d_functional"
    names = {"reduce": f"{ops}.all_reduce.default", "wait": f"{ops}.wait_tensor.default"}
    text = body.format(type='"f32[4, 4][4, 1]cpu"', **names)
    assert mixed(engine, TWICE, text) == expected


PUT = "h = aten.index_put(x, [aten.argmax(y, 0)], z)"
PUT_COPY = "h = aten.index_put(-(-x), [aten.argmax(y, 0)], z)"
WRAPPED = f"c = higher_order.auto_functionalized({MIX}, src=y, dst=x); h = c[1]"


@pytest.mark.parametrize(
    ("rule", "body", "expected"),
    [
        (TWICE, "-(-(x * 1))", "alias"),
        (TWICE, "h = t.f(x); h, (-(-h)).t() + 0", "alias"),
        (TWICE, "-(-(t.f(x) * 1))", FIRES),
        (TWICE, "(-(-(x * 1))).clone()", FIRES),
        ("match -(-x) rewrite x * 1", "-(-x)", "alias"),
        (COMMON, "a = t.f(x); b = t.f(x); a * 1, b", "alias"),
        (TWICE, f"{PUT}; u = aten.copy_(x, h); -(-h)", "alias"),
        (TWICE, f"{WRAPPED}; u = aten.copy_(x, h); (-(-h)).clone()", "alias"),
        (
            TWICE,
            f"{PUT}; p = aten.slice_scatter(h, y[:2], 0, 0, 2); u = aten.copy_(x, p); -(-p)",
            "alias",
        ),
        (TWICE, f"{PUT_COPY}; u = aten.copy_(x, y); h", "alias"),
        (TWICE, f"{PUT_COPY}; u = aten.copy_(x, y); v = aten.copy_(z, h); y.sin()", "alias"),
        (TWICE, f"{PUT_COPY}; u = aten.copy_(x, h); y.sin()", FIRES),
        (TWICE, f"{PUT}; u = aten.copy_(x, h); (-(-h)).sin()", FIRES),
        (TWICE, f"{PUT}; u = aten.copy_(y, h); -(-h)", FIRES),
        (TWICE, "h = x + y; u = aten.copy_(x, h); -(-h)", FIRES),
    ],
)
def test_no_output_comes_to_lie_in_what_the_caller_has(engine, rule, body, expected):
    assert mixed(engine, rule, body) == expected


@pytest.mark.parametrize(
    "call", ["all_reduce(n, 'sum', '0')", "all_reduce_coalesced([z, n], 'sum', '0')[1]"]
)
@pytest.mark.parametrize(("updated", "expected"), [("x", "alias"), ("y", FIRES)])
def test_a_reduction_may_be_computed_in_an_updated_input(engine, call, updated, expected):
    body = f"n = -(-x); r = torch.ops._c10d_functional.{call}; u = aten.copy_({updated}, z); r"
    assert mixed(engine, TWICE, body) == expected


@pytest.mark.parametrize(
    ("call", "fires"),
    [('invoke_subgraph(body, "body", f)', False), ("flex_attention(f, f, f, body)", True)],
)
def test_no_rule_may_give_a_traced_body_other_strides(engine, call, fires):
    text = f"""
        class G(torch.nn.Module):
            def forward(self, x: "f32[4, 4][4, 1]cpu"):
                body = self.body
                f = torch.ops.t.f.default(x)
                call = torch.ops.higher_order.{call}
                return (call[0],)

            class body(torch.nn.Module):
                def forward(self, a: "f32[4, 4][4, 1]cpu"):
                    return (a.view(-1).sin(),)
    """
    result = engine.rewrite(f"rule r allow strides, unchecked {{ {TURNED} }}", text)
    assert (result.fired, result.refused) == (({"r": 1}, {}) if fires else ({}, {"type": 1}))


@pytest.mark.parametrize(
    ("results", "stage", "expected"),
    [
        ("f, f[2:]", "post_grad", "alias"),
        ("f[:2], f[2:]", "joint", "alias"),
        ("n, n[1]", "post_grad", "alias"),
        ("f, n", "post_grad", FIRES),
        ("f[2:], f.sum()", "post_grad", FIRES),
        ("f, f[2:]", "pre_grad", FIRES),
    ],
)
def test_outputs_that_share_storage_keep_their_strides(engine, results, stage, expected):
    """Inductor restores the strides of each by a copy."""
    text = f"""
        def forward(self, x: "f32[4, 4][4, 1]cpu"):
            f = torch.ops.t.f.default(x)
            n = torch.ops.aten.neg.default(f)
            return ({results})
    """
    result = engine.rewrite(f"rule r allow strides {{ {TURNED} }}", text, stage=stage)
    assert (FIRES if result.fired else " ".join(result.refused)) == expected


@pytest.mark.parametrize(
    ("rule", "first", "second", "stage", "expected"),
    [
        (TWICE, "x", "-(-x)", "pre_grad", "effect"),
        (TWICE, "x * 1", "(-(-x)).clone()", "joint", "effect"),
        (TWICE, "(x @ y).sin()", "(-(-x) @ y).sin()", "joint", "effect"),
        (NEGATED_SUM, "y - x", "-x + y", "joint", "effect"),
        (NEGATED_SUM, "z - x", "-x + y", "joint", FIRES),
        (TWICE, "(x @ z).sin()", "(-(-x) @ y).sin()", "joint", FIRES),
        (TWICE, "x.cos()", "(-(-x)).sin()", "joint", FIRES),
        (TWICE, "x", "-(-x)", "post_grad", FIRES),
    ],
)
def test_two_collectives_do_not_become_equal(engine, rule, first, second, stage, expected):
    """PyTorch merges equal nodes before post-grad."""
    calls = [f"torch.ops._c10d_functional.all_reduce({v}, 'sum', '0')" for v in (first, second)]
    assert mixed(engine, rule, " + ".join(calls), stage) == expected


@pytest.mark.parametrize(
    ("start", "results", "stage", "expected"),
    [
        ("k = (-x).clone()", "k[0], v.clone()", "joint", "alias"),
        ("k = aten.copy(x, -y)", "k[0], aten.cat([v])", "joint", "alias"),
        ("k = -x; u = k.copy_(-y)", "k[0], v.clone()", "pre_grad", "alias"),
        ("k = -x", "k[0], v.clone()", "joint", FIRES),
        ("k = (-x).clone()", "k.sum(), v.clone()", "joint", FIRES),
    ],
)
def test_a_returned_copy_keeps_the_view_that_protects_it(engine, start, results, stage, expected):
    body = f"{start}; v = k.t().t(); {results}"
    assert mixed(engine, "match aten.t(aten.t(x)) rewrite x", body, stage) == expected


@pytest.mark.parametrize(
    ("written", "copied", "result", "expected"),
    [
        ("x", "aten.clone(x)", "v", "alias"),
        ("x", "x", "aten.clone(v)", "alias"),
        ("x", "aten.clone(x)", "aten.sum(v)", FIRES),
        ("x", "aten.neg(x)", "v", FIRES),
        ("aten.neg(x)", "aten.clone(x)", "v", FIRES),
    ],
)
def test_the_way_from_a_written_input_to_a_returned_copy_stays(
    engine, written, copied, result, expected
):
    body = f"u = {MIX}(y, {written}); k = {copied}; v = aten.t(aten.t(k)); {result}"
    assert mixed(engine, "match aten.t(aten.t(x)) rewrite x", body, "pre_grad") == expected


@pytest.mark.parametrize("passed", ["v", "aten.clone(v)"])
@pytest.mark.parametrize(("values", "expected"), [("k", "alias"), ("y", FIRES)])
def test_a_value_that_leaves_an_input_may_be_written_in_place(engine, passed, values, expected):
    body = f"v = aten.alias(x); k = {passed}; aten.index_put(k, [z.argmax(0)], {values})"
    assert mixed(engine, "match aten.alias(x) rewrite -aten.neg(x)", body, "pre_grad") == expected


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("aten.t(aten.clone(-(-x)))", FIRES),
        ("aten.t(-(-aten.clone(x)))", FIRES),
        ("aten.clone(aten.t(aten.clone(-(-x))))", "alias"),
        ("aten.clone(-(-aten.t(aten.clone(x))))", "alias"),
        ("-(-aten.clone(aten.t(aten.clone(x))))", "alias"),
    ],
)
def test_only_one_copy_of_an_input_is_sure_to_stay(engine, result, expected):
    assert mixed(engine, TWICE, f"{result}, y") == expected


@pytest.mark.parametrize(
    ("copy", "expected"),
    [
        ("aten.pad(n, [0, 0])", "alias"),
        ("aten.pad(n, [0, 1])", FIRES),
        ("aten.tile(n, [1, 1])", "alias"),
        ("aten.rot90(n, 4)", "alias"),
        ("aten.rot90(n, 2)", FIRES),
        ("aten.stack([n])", "alias"),
        ("aten.stack([n, n])", FIRES),
        ("aten.view_copy(n, [-1])", "alias"),
    ],
)
def test_a_call_that_is_traced_as_an_idle_copy_counts_as_one(engine, copy, expected):
    body = f"h = x + y; n = -(-h); aten.clone(h), {copy}"
    assert mixed(engine, TWICE, body, "pre_grad") == expected


@pytest.mark.parametrize(
    ("rule", "body", "expected"),
    [
        (TWICE, "v = aten.t(x); aten.cat([v, -(-v){}])", "alias"),
        (NO_CONTIGUOUS, "v = aten.contiguous(aten.t(x)); aten.cat([v{}])", "type"),
    ],
)
def test_a_cat_of_one_tensor_follows_its_strides(engine, rule, body, expected):
    assert mixed(engine, rule, body.format(""), "pre_grad") == expected
    assert mixed(engine, rule, body.format(", y"), "pre_grad") == FIRES


@pytest.mark.parametrize(
    ("copy", "expected"),
    [
        ("(x + y)[2:].clone()", "alias"),
        ("(x + y)[2:].double().float()", "alias"),
        ("(x + y)[:2].clone()", FIRES),
        ("(x + y)[:, 1:].clone()", FIRES),
        ("(x + y)[2:].half()", FIRES),
        ("x[2:].clone()", FIRES),
    ],
)
def test_an_output_does_not_come_to_be_an_idle_copy_at_an_offset(engine, copy, expected):
    assert mixed(engine, TWICE, f"k = {copy}; -(-k)", "pre_grad") == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("h.t().tril_()", "y + y", "type"),
        ("h.t().tril_().t().neg_()", "h.neg_()", "type"),
        ("h.tril_()", "y + y", FIRES),
        ("y + y", "h.t().tril_()", FIRES),
    ],
)
def test_a_write_to_a_strided_tensor_may_be_traced_to_other_strides(
    engine, before, after, expected
):
    body = f"h = -x; u = {before}; c = h.contiguous(); w = {after}; c"
    assert outcome(engine, NO_CONTIGUOUS, body) == expected


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        ("v.fill_diagonal_(3)", "type"),
        ("v.as_strided([2], [5]).neg_()", "type"),
        ("v.diagonal().neg_()", FIRES),
    ],
)
def test_a_write_does_not_come_to_go_through_as_strided_of_a_view(engine, write, expected):
    body = f"h = -x; v = aten.positive(h); w = {write}; h.sum()"
    assert outcome(engine, "match aten.positive(x) rewrite aten.alias(x)", body) == expected
