"""Rules as a whole: headers, order, several roots, siblings, and ops that write."""

import re

import pytest
from language import STAGES, graph

OPENING = '''
# Comments run to the end of the line. Line breaks and indentation carry no meaning.
import "norms.rw"                      # beside this file, then on the -I path

op demo::add_norm(Tensor x, Tensor residual, Tensor weight, float eps) -> (Tensor, Tensor) {
    returns like(x), like(x)
}
op demo::quant(Tensor(a!) result, Tensor input, Tensor scale) -> ()

param min_width: int = 64              # set by the host, or with -D min_width=128
extern supports(layer: str) -> bool    # a host callback
def width(t) = t.shape[-1]

pattern cast(x) = prims.convert_element_type(x, _) | x

pattern norm(x, w, eps) {
    let wide = cast(x)
    match w * cast(wide * aten.rsqrt(aten.mean(aten.pow(wide, 2), [-1], True) + (eps: Scalar)))
    where wide.dtype == torch.float32
}

rule drop_mul_one {
    match x * 1
    rewrite x
}

rule fuse_add_norm in joint, post_grad priority 10 {
    let total = residual + x
    match norm(total, w, eps), total
    where x.shape == residual.shape and x.dtype == w.dtype and width(w) >= min_width
    let fused = demo.add_norm(x, residual, w, eps)
    rewrite fused[0], fused[1]
}

test "keeps a product that is written later" in pre_grad {
    graph """
    def forward(self, x: "f32[4]"):
        y: "f32[4]" = 1 * x
        add_: "f32[4]" = y.add_(1)
        return (y,)
    """
    expect drop_mul_one fires 0
}
'''


def test_a_file_with_every_kind_of_declaration(engine):
    engine.write("norms.rw", "")
    inputs = 'x: "f32[2, 64]", r: "f32[2, 64]", w: "f32[64]"'
    body = "s = r + x; t.f(s), w * (s * torch.rsqrt(s.pow(2).mean(-1, keepdim=True) + 1e-06))"
    fused = "demo.add_norm(x, r, w, 1e-06)"
    result = engine.rewrite(OPENING, body, inputs=inputs)
    assert result.outputs == [f"t.f({fused}[1])", f"{fused}[0]"]
    assert result.calls == ["demo.add_norm.default", "t.f"]
    assert engine.rewrite(OPENING, body, "-D", "min_width=128", inputs=inputs).fired == {}
    assert engine.rewrite(OPENING, body, inputs=inputs, stage="pre_grad").fired == {}
    assert engine.rewrite(OPENING, OPENING.split('"""')[1], stage="pre_grad").fired == {}


def test_layout_carries_no_meaning(engine):
    words = "rule r in post_grad { match t . f ( a ) where a . rank == 2 rewrite t . g ( a ) }"
    for gap in (" ", "\n", "  # rewrite }\n\t"):
        assert engine.rewrite(words.replace(" ", gap), "t.f(x)").outputs == ["t.g(x)"]


def test_a_keyword_is_a_name_after_a_dot_and_as_an_argument(engine):
    rules = """
        op demo::where(Tensor x, int priority=0) -> Tensor { returns like(x) }
        rule r { match aten.where(_, a, a) rewrite demo.where(a, priority=1) }
    """
    assert engine.rewrite(rules, "torch.where(x > 0, y, y)").outputs == ["demo.where(y, 1)"]


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("listed", [[], ["joint"], ["post_grad", "pre_grad"]])
def test_stages(engine, stage, listed):
    header = f"in {', '.join(listed)}" if listed else ""
    result = engine.rewrite(
        f"rule r {header} {{ match t.f(a) rewrite t.g(a) }}", "t.f(x)", stage=stage
    )
    assert bool(result.fired) == (stage in listed or not listed)


@pytest.mark.parametrize(
    ("first", "second", "winner"),
    [
        ("", "", "a"),
        ("", "priority 1", "b"),
        ("priority -1", "", "b"),
        ("priority 2", "priority 2", "a"),
    ],
)
def test_priority_then_the_order_in_the_files(engine, first, second, winner):
    engine.write("first.rw", f"rule a {first} {{ match t.f(v) rewrite t.g(v) }}")
    rules = f'import "first.rw" rule b {second} {{ match t.f(-v) rewrite t.h(v) }}'
    assert engine.rewrite(rules, "t.f(-x)").fired == {winner: 1}


def test_a_later_node_comes_before_a_higher_priority(engine):
    rules = """
        rule inner priority 9 { match t.g(a) rewrite aten.sin(a) }
        rule outer { match t.f(t.g(a)) rewrite t.h(a) }
    """
    assert engine.rewrite(rules, "t.f(t.g(x))").fired == {"outer": 1}


def test_a_refusal_lets_the_next_rule_try(engine):
    rules = """
        rule wrong_type priority 1 { match t.f(a) rewrite aten.sum(a) }
        rule right { match t.f(a) rewrite t.g(a) }
    """
    result = engine.rewrite(rules, "t.f(x)")
    assert (result.fired, result.refused) == ({"right": 1}, {"type": 1})


def test_rewriting_repeats_until_nothing_fires(engine):
    rules = """
        rule pair { match t.g(t.g(a)) rewrite t.h(a) }
        rule single { match t.f(a) rewrite t.g(a) }
    """
    result = engine.rewrite(rules, "t.f(t.f(t.f(t.f(x))))")
    assert (result.outputs, result.fired) == (["t.h(t.h(x))"], {"pair": 2, "single": 4})


@pytest.mark.parametrize(
    ("rule", "body", "expected"),
    [
        ("match t.f(a) rewrite t.g(t.f(a))", "t.f(t.f(x))", "t.g(t.f(t.g(t.f(x))))"),
        ("match n := t.f(a) rewrite t.g(n)", "t.f(x)", "t.g(t.f(x))"),
        ("match a * b rewrite b * a", "x * y", "aten.mul(y, x)"),
        ("match t.f(t.g(a)) rewrite t.f(t.g(t.g(a)))", "t.f(t.g(x))", "t.f(t.g(t.g(x)))"),
    ],
)
def test_once(engine, rule, body, expected):
    assert engine.rewrite(f"rule r once {{ {rule} }}", body).outputs == [expected]


def test_once_follows_the_rewrites_of_other_rules(engine):
    rules = """
        rule there once { match t.f(a) rewrite t.g(a) }
        rule back { match t.g(a) rewrite t.f(a) }
    """
    assert engine.rewrite(rules, "t.f(x)").fired == {"there": 1, "back": 1}


@pytest.mark.parametrize(
    ("what", "replacement"),
    [
        ("shape", "aten.sum(a, [0], True)"),
        ("dtype", "prims.convert_element_type(a, torch.float16)"),
        ("strides", "aten.permute(t.g(a), [1, 0])"),
        ("unchecked", "t.saw(a)"),
    ],
)
def test_allow_waives_one_check(engine, what, replacement):
    for allowed in ("shape", "dtype", "strides", "effect", "unchecked", "fastmath"):
        rule = f"rule r allow {allowed} {{ match t.f(a) rewrite {replacement} }}"
        result = engine.rewrite(rule, "t.f(x)")
        waived = allowed == what or (what == "strides" and allowed in ("shape", "dtype"))
        assert (result.fired, result.refused) == (({"r": 1}, {}) if waived else ({}, {"type": 1}))


def test_allow_effect(engine):
    body = "{ match aten.rand_like(a) rewrite t.f(a) }"
    assert engine.rewrite(f"rule r {body}", "torch.rand_like(x)").refused == {"effect": 1}
    assert engine.rewrite(f"rule r allow effect {body}", "torch.rand_like(x)").fired == {"r": 1}


def test_an_inner_node_with_other_users_needs_shared(engine):
    body = "v = t.g(t.h(x)); t.f(v), v"
    assert engine.rewrite("rule r { match t.f(t.g(a)) rewrite -a }", body).refused == {"users": 1}
    result = engine.rewrite("rule r { match t.f(shared(t.g(t.h(a)))) rewrite -a }", body)
    assert result.outputs == ["aten.neg(x)", "t.g(t.h(x))"]


def test_shared_covers_all_beneath_it_and_keeps_only_what_is_used(engine):
    rule = "rule r { match t.f(shared(t.g(t.h(a)))) rewrite -a }"
    assert engine.rewrite(rule, "v = t.h(x); t.f(t.g(v)), v").calls == ["t.h", "aten.neg.default"]
    assert engine.rewrite(rule, "t.f(t.g(t.h(x)))").calls == ["aten.neg.default"]


def test_a_let_may_be_shared_at_a_later_use(engine):
    rule = "rule r { let n = t.g(t.h(a)) match t.f(n) - shared(n) rewrite -a }"
    assert engine.rewrite(rule, "v = t.h(x); n = t.g(v); t.f(n) - n, v").fired == {"r": 1}


PAIR = "rule r { match t.f(a), t.g(a) let both = t.two(a) rewrite both[0], both[1] }"


@pytest.mark.parametrize(
    "body", ["p = t.f(x); u = -p; q = t.g(x)", "q = t.g(x); p = t.f(x); u = -p"]
)
def test_roots_that_share_a_variable(engine, body):
    result = engine.rewrite(PAIR, f"{body}; u, q, t.f(y), t.g(z)")
    assert result.outputs == ["-t.two(x)[0]", "t.two(x)[1]", "t.f(y)", "t.g(z)"]


def test_roots_are_different_nodes(engine):
    rule = "rule r { match t.f(a), t.f(a) rewrite t.two(a) }"
    assert engine.rewrite(rule, "t.f(x)").fired == {}
    assert engine.rewrite(rule, "t.f(x), t.f(x), t.f(x)").fired == {"r": 1}


def test_users_move_below_a_later_operand(engine):
    rule = "rule r { match t.f(a), a - b rewrite t.two(a * b) }"
    result = engine.rewrite(rule, "p = t.g(t.f(x)); v = t.h(y); p, x - v")
    assert result.calls == ["t.h", "aten.mul.Tensor", "t.two.default", "t.g"]
    assert engine.rewrite(rule, "x - t.g(t.f(x))").refused == {"cycle": 1}


def test_a_root_replaced_by_itself_stays_and_may_be_read(engine):
    rule = """
        rule reuse {
            let partial = (f := aten.amax | aten.amin)(a, dims, _)
            match partial, f(a)
            where dims != [] and a.numel >= 16
            rewrite partial, f(partial)
        }
    """
    result = engine.rewrite(rule, "x.amin(), x.amax(), x.amin([1])")
    assert result.outputs == ["aten.amin(x.amin([1]))", "x.amax()", "x.amin([1])"]


def test_a_rule_that_changes_nothing_does_not_fire(engine):
    assert engine.rewrite("rule r { match n := t.f(a) rewrite n }", "t.f(x)").fired == {}


def test_a_root_within_another_may_have_users(engine):
    rule = "rule r { match t.f(n := t.g(a)), n rewrite t.two(a) }"
    result = engine.rewrite(rule, "v = t.g(x); u = -v; t.f(v), u")
    assert result.outputs == ["t.two(x)[0]", "-t.two(x)[1]"]


def test_a_root_with_several_results_takes_a_list(engine):
    body = "v = t.two(x); v[1], v[0]"
    result = engine.rewrite("rule r { match t.two(a) rewrite [t.f(a), t.g(a)] }", body)
    assert result.outputs == ["t.g(x)", "t.f(x)"]
    rule = "rule r { match aten.split(aten.cat(xs), _) rewrite [t.f(v) for v in xs] }"
    assert engine.rewrite(rule, "-torch.cat([x, y]).split(4)[1]").outputs == ["-t.f(y)"]


@pytest.mark.parametrize(
    "roots",
    [
        "let v = t.two(a) match v[0], v[1]",
        "let p, q = t.two(a) match p, q",
        "match t.two(a)[0], t.two(a)[1]",
    ],
)
@pytest.mark.parametrize(("read", "call"), [(0, "t.f.default"), (1, "t.g.default")])
def test_a_result_that_is_never_read_still_matches(engine, roots, read, call):
    result = engine.rewrite(f"rule r {{ {roots} rewrite t.f(a), t.g(a) }}", f"t.two(x)[{read}]")
    assert result.calls == [call]


def test_another_result_is_a_user(engine):
    rule = "rule r { match t.two(a)[0] rewrite t.f(a) }"
    assert engine.rewrite(rule, "v = t.two(x); v[0], v[1]").refused == {"users": 1}
    assert engine.rewrite(rule, "v = t.two(x); unread = v[1]; v[0]").calls == ["t.f.default"]


def test_an_optional_root(engine):
    rule = "rule r { match t.f(a), optional(a - b) rewrite t.h(a) if b is None else t.g(a), a * b }"
    result = engine.rewrite(rule, "t.f(x), x - z, t.f(y)")
    assert result.outputs == ["t.g(x)", "aten.mul(x, z)", "t.h(y)"]


def test_a_named_pattern_with_several_roots(engine):
    pattern = """
        pattern halves(a) {
            let n = t.g(a)
            match t.f(n), n
        }
    """
    body = "v = t.g(x); t.h(t.f(v)), v"
    result = engine.rewrite(pattern + "rule r { match halves(a) rewrite -a, a * 2 }", body)
    assert result.outputs == ["t.h(aten.neg(x))", "aten.mul(x, 2)"]
    rule = "rule r { let p, q = halves(a) match t.h(p), q rewrite -a, a * 2 }"
    assert engine.rewrite(pattern + rule, body).outputs == ["aten.neg(x)", "aten.mul(x, 2)"]


def test_alternatives_of_several_roots_go_together(engine):
    rules = """
        pattern either(a) = (t.f(a), t.g(a)) | (aten.sin(a), aten.cos(a))
        rule r { match either(a) rewrite t.two(a) }
    """
    result = engine.rewrite(rules, "t.f(x), x.cos(), y.cos(), y.sin()")
    assert result.outputs == ["t.f(x)", "x.cos()", "t.two(y)[1]", "t.two(y)[0]"]


SIBLINGS = """
    rule join allow strides {
        match [aten.mm(x, w) for w in ws if w.is_constant]
        where len(ws) > 1
        rewrite aten.split(aten.mm(x, aten.cat(ws, 1)), [w.shape[1] for w in ws], 1)
    }
"""


@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_siblings_are_gathered_in_graph_order(engine, count):
    weights = [f"w{i}" for i in range(count)]
    inputs = ", ".join(f'{name}: "f32[4, {i + 1}]"' for i, name in enumerate(weights))
    inputs += ', x: "f32[4, 4]", y: "f32[4, 4]"'
    body = ", ".join(["t.f(x.mm(y))", *(f"t.f(x.mm({w}))" for w in weights), "t.f(y.mm(w0))"])
    text = f"# rewright: constant={','.join(weights)}\n" + graph(body, inputs)
    result = engine.rewrite(SIBLINGS, text)
    product = f"aten.mm(x, aten.cat([{', '.join(weights)}], 1))"
    pieces = f"aten.split_with_sizes({product}, {list(range(1, count + 1))}, 1)"
    joined = [f"t.f({pieces}[{i}])" for i in range(count)] if count > 1 else ["t.f(x.mm(w0))"]
    assert result.outputs == ["t.f(x.mm(y))", *joined, "t.f(y.mm(w0))"]


def test_siblings_beside_another_root(engine):
    rule = """
        rule r {
            match t.f(a), [a - (k: Scalar) for k in ks]
            rewrite a * sum(ks), [a + k for k in ks]
        }
    """
    result = engine.rewrite(rule, "x - 1, t.f(x), x - 2, y - 3")
    assert result.outputs == ["aten.add(x, 1)", "aten.mul(x, 3)", "aten.add(x, 2)", "y - 3"]


WRITERS = """
    op demo::quant(Tensor(a!) result, Tensor input, Tensor scale) -> ()
    op demo::norm(Tensor(a!) input, Tensor(b!) residual, float eps=0.5) -> Tensor {
        returns like(input)
    }
    op demo::fused(Tensor(a!) out, Tensor input, Tensor scale) -> ()
"""
QUANT = [
    "higher_order.auto_functionalized(demo.quant.default, result=e, input=v, scale=y)",
    "higher_order.auto_functionalized_v2(demo.quant.default, input=v, scale=y, "
    "_result_base_index=0, _all_bases=[e])",
]
FUSED = [
    "higher_order.auto_functionalized(demo.fused, out=torch.empty_like(x), input=x, scale=y)",
    "higher_order.auto_functionalized_v2(demo.fused, _out_base_index=0, input=x, scale=y, "
    "_all_bases=[torch.empty_like(x)])",
]
NORM = [
    "higher_order.auto_functionalized(demo.norm.default, input=x, residual=y, eps=0.5)",
    "higher_order.auto_functionalized_v2(demo.norm.default, _input_base_index=0, "
    "_residual_base_index=1, _all_bases=[x, y])",
]


@pytest.mark.parametrize("version", [0, 1])
def test_a_written_argument_on_both_sides(engine, version):
    rule = """
        rule r {
            match demo.quant(result=buffer, input=t.f(a), scale=s).result
            rewrite demo.fused(out=buffer, input=a, scale=s).out
        }
    """
    body = f"v = t.f(x); e = torch.empty_like(x); t.g({QUANT[version]}[1])"
    assert engine.rewrite(WRITERS + rule, body).outputs == [f"t.g({FUSED[version]}[1])"]


@pytest.mark.parametrize("version", [0, 1])
def test_a_buffer_that_the_rule_ignores_goes(engine, version):
    rule = "rule r { match demo.quant(_, a, s).result rewrite a * s }"
    body = f"v = t.f(x); e = torch.empty_like(x); {QUANT[version]}[1]"
    result = engine.rewrite(WRITERS + rule, body)
    assert (result.outputs, result.stats["nodes_out"]) == (["aten.mul(t.f(x), y)"], 6)


@pytest.mark.parametrize("call", NORM)
def test_results_and_written_arguments_of_one_call(engine, call):
    rule = """
        rule r {
            let n = demo.norm(a, b)
            match n[0], n.input, n.residual
            rewrite -a, t.f(a), t.g(b)
        }
    """
    result = engine.rewrite(WRITERS + rule, f"n = {call}; n[2], n[0], n[1]")
    assert result.outputs == ["t.g(y)", "aten.neg(x)", "t.f(x)"]
    assert engine.rewrite(WRITERS + rule, f"{call}[2]").outputs == ["t.g(y)"]


def test_version_2_may_list_its_bases_in_any_order(engine):
    call = NORM[1].replace("=0", "=2").replace("=1", "=0").replace("=2", "=1")
    pattern = "t.f(demo.norm(a, b).input)"
    assert engine.bindings(pattern, f"t.f({call}[2])", "a, b", before=WRITERS) == "y, x"
    assert not engine.matches(pattern, f"t.f({call}[1])", before=WRITERS)


def test_a_written_view_of_a_base_is_left_alone(engine):
    view = "_result_size=(2, 4), _result_stride=(4, 1), _result_storage_offset=0, _all_bases"
    body = f"v = t.f(x); e = torch.empty_like(x); {QUANT[1].replace('_all_bases', view)}[1]"
    assert not engine.matches("demo.quant(_, a, s).result", body, before=WRITERS)


@pytest.mark.parametrize("stage", STAGES)
def test_a_new_call_that_writes_is_wrapped(engine, stage):
    rule = "rule r { match t.f(a) rewrite demo.quant(aten.empty_like(a), a, a).result }"
    result = engine.rewrite(WRITERS + rule, "t.f(x)", stage=stage)
    assert result.calls == ["aten.empty_like.default", "higher_order.auto_functionalized_v2"]


@pytest.mark.parametrize("call", [f"{NORM[0]}[0]", f"{NORM[1]}[0]"])
def test_a_wrapped_call_stands_for_its_one_result(engine, call):
    rule = "rule r { match t.f(demo.norm(a, b)) rewrite t.g(demo.norm(b, a)) }"
    (output,) = engine.rewrite(WRITERS + rule, f"t.f({call})").outputs
    assert re.fullmatch(
        r"t\.g\(higher_order.*(input=y, residual=x|bases=\[y, x\]).*\)\[0\]\)", output
    )


def test_a_written_argument_that_is_none_stays_none(engine):
    before = "op demo::k(Tensor(a!) a, Tensor(b!)? b) -> ()"
    assert engine.bindings("t.f(v)", "t.f(x)", "demo.k(v, None).b", before=before) == "None"
