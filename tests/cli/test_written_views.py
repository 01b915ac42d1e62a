"""Calls within auto_functionalized_v2 that write a list, or views of a tensor."""

import pytest

OPS = """
op demo::slow(Tensor(a!) out, Tensor x) -> ()
op demo::fast(Tensor(a!) out, Tensor x) -> ()
op demo::pair(Tensor(a!) a, Tensor(b!)? b) -> ()
op demo::fast_pair(Tensor(a!) a, Tensor(b!)? b) -> Tensor { returns like(a) }
op demo::each(Tensor(a!)[] xs) -> ()
"""
PURE = OPS + "rule r allow strides, unchecked { match demo.slow(o, x).out rewrite x + o }\n"
SWAP = OPS + "rule r { match demo.slow(o, x).out rewrite demo.fast(o, x).out }\n"
SWAP_PAIR = (
    OPS
    + """rule r {
    let old = demo.pair(a, b)
    match old.a, old.b
    let new = demo.fast_pair(b, a) if b is not None else demo.fast_pair(a, b)
    rewrite (new.b if b is not None else new.a), new.a
}"""
)
NEVER = (
    OPS
    + """
rule slow { match demo.slow(o, x).out where False rewrite o }
rule pair { match demo.pair(a, b).a where False rewrite a }
rule each { match demo.each(xs).xs where False rewrite xs }
"""
)
UNDO = "rule undo { match -(-x) rewrite x }\n"


def whole(name, base=0):
    return f"_{name}_base_index = {base}"


def strided(name, size, stride, offset=0):
    numbers = f"_{name}_size = {size}, _{name}_stride = {stride}, _{name}_storage_offset = {offset}"
    return f"{whole(name)}, {numbers}"


def sliced(name, dim, start, end):
    numbers = f"_{name}_slice_dim = {dim}, _{name}_slice_start = {start}, _{name}_slice_end = {end}"
    return f"{whole(name)}, {numbers}"


def call(op, *arguments, base="b", name="last"):
    return f"""\
    {name}_call = torch.ops.higher_order.auto_functionalized_v2(torch.ops.demo.{op}.default, \
{", ".join(arguments)}, _all_bases = [{base}])
    {name}: "f32[2, 6][6, 1]cpu" = {name}_call[1]
"""


def write(view, **names):
    return call("slow", "x = x", view, **names)


def graph(body, strides="[6, 1]"):
    return f"""\
def forward(self, b: "f32[2, 6]{strides}cpu", x: "f32[][]cpu"):
{body}    cos: "f32[2, 6][6, 1]cpu" = torch.ops.aten.cos.default(last)
    return (cos,)
"""


VIEWS = {
    strided("out", (3, 4), (4, 1)): "aten.reshape(aten.add(x, aten.reshape(b, [3, 4])), [2, 6])",
    strided("out", (6, 2), (1, 6)): "aten.permute(aten.add(x, aten.permute(b, [1, 0])), [1, 0])",
    sliced("out", 1, 2, 5): "aten.slice_scatter(b, aten.add(x, aten.slice(b, 1, 2, 5)), 1, 2, 5)",
    strided("out", (6,), (1,), 6): (
        "aten.as_strided_scatter(b, aten.add(x, aten.as_strided(b, [6], [1], 6)), [6], [1], 6)"
    ),
}
DISJOINT = [
    (sliced("a", 1, 0, 2), sliced("b", 1, 2, 6)),
    (sliced("a", 0, 1, 2), sliced("b", 0, 0, 1)),
    (strided("a", (6,), (1,)), strided("b", (2, 3), (3, 1), 6)),
    (strided("a", (2, 2, 2), (6, 2, 1)), sliced("b", 1, 4, 6)),
    (strided("a", (6,), (2,)), strided("b", (6,), (2,), 1)),
]
LIST = call("each", "_xs_length = 2", sliced("xs_0", 1, 0, 2), sliced("xs_1", 1, 3, 4))


@pytest.mark.parametrize("view", VIEWS)
def test_a_pattern_sees_the_view(engine, view):
    assert engine.rewrite(PURE, graph(write(view))).outputs == [f"aten.cos({VIEWS[view]})"]


@pytest.mark.parametrize("view", VIEWS)
def test_a_new_call_writes_the_base_as_the_old_one_did(engine, view):
    text = graph(write(view, name="first") + write(view, base="first"))
    result = engine.rewrite(SWAP, text)
    assert result.fired == {"r": 2}
    expected = text.replace(f"x = x, {view}", f"{view}, x = x").replace("slow", "fast")
    assert result.outputs == engine.rewrite(OPS, expected).outputs


@pytest.mark.parametrize(("a", "b"), DISJOINT)
def test_disjoint_views_of_one_base(engine, a, b):
    result = engine.rewrite(SWAP_PAIR, graph(call("pair", a, b)))
    exchanged = call("fast_pair", b.replace("_b_", "_a_"), a.replace("_a_", "_b_"))
    assert result.outputs == engine.rewrite(OPS, graph(exchanged)).outputs


def test_an_argument_that_is_none_has_a_result(engine):
    arguments = whole("a"), whole("b", None)
    result = engine.rewrite(SWAP_PAIR, graph(call("pair", *arguments)))
    assert result.outputs == engine.rewrite(OPS, graph(call("fast_pair", *arguments))).outputs


def test_a_list(engine):
    rule = "rule r allow strides { match demo.each(xs).xs rewrite [-x for x in xs] }"
    first = "aten.slice_scatter(b, aten.neg(aten.slice(b, 1, 0, 2)), 1, 0, 2)"
    second = f"aten.slice_scatter({first}, aten.neg(aten.slice(b, 1, 3, 4)), 1, 3, 4)"
    assert engine.rewrite(OPS + rule, graph(LIST)).outputs == [f"aten.cos({second})"]


@pytest.mark.parametrize(
    "text",
    [
        graph(write(strided("out", (2, 6), (0, 1)))),
        graph(write(strided("out", (3, 4), (4, 1))), strides=""),
        graph(write(strided("out", (3, 4), (1,)))),
        graph(write(whole("out") + ", _out_size = (12,)")),
        graph(write(whole("out", 1))),
        graph(call("pair", whole("a"), whole("b"))),
        graph(call("pair", whole("a"), sliced("b", 1, 2, 6))),
        graph(call("pair", sliced("a", 1, 0, 3), sliced("b", 1, 2, 6))),
        graph(call("pair", sliced("a", 0, 0, 1), sliced("b", 1, 2, 6))),
        graph(call("pair", sliced("a", 1, 0, 2), strided("b", (5,), (1,), 2))),
        graph(call("each", "_xs_length = 2", whole("xs_0"))),
        graph(call("each", "_xs_length = 10000000000", whole("xs_0"))),
    ],
)
def test_views_that_overlap_or_are_not_known_match_nothing(engine, text):
    result = engine.rewrite(NEVER, text)
    assert (result.fired, result.refused) == ({}, {})


@pytest.mark.parametrize("body", [*map(write, VIEWS), call("pair", *DISJOINT[0]), LIST])
def test_calls_that_no_rule_replaces_keep_their_text(engine, body):
    text = graph(write(sliced("out", 0, 0, 1), name="first") + body.replace("[b]", "[first]"))
    result = engine.rewrite(NEVER, text)
    assert result.refused == {"guard": 2}
    assert result.text == engine.rewrite(OPS, text).text
    assert result.stats["nodes_out"] == result.stats["nodes_in"]


@pytest.mark.parametrize("view", list(VIEWS)[:3])
def test_a_call_that_stays_reads_a_replaced_base(engine, view):
    twice = (
        "    once = torch.ops.aten.neg.default(b)\n    same = torch.ops.aten.neg.default(once)\n"
    )
    result = engine.rewrite(NEVER + UNDO, graph(twice + write(view, base="same")))
    assert result.fired == {"undo": 1}
    assert result.outputs == engine.rewrite(OPS, graph(write(view))).outputs


def test_a_call_stays_after_one_that_is_replaced(engine):
    rules = PURE.replace("rewrite", "where o.rank == 1 rewrite")
    first = write(strided("out", (12,), (1,)), name="first")
    result = engine.rewrite(rules, graph(first + write(sliced("out", 1, 2, 5), base="first")))
    assert result.fired == {"r": 1}
    (output,) = result.outputs
    assert "_out_slice_end=5, _all_bases=[aten.reshape(aten.add(x, aten.reshape(b, " in output


def test_a_call_whose_view_a_rule_has_changed_stays_open(engine):
    rule = "rule r { match aten.cos(aten.reshape(x, s)) rewrite aten.reshape(aten.cos(x), s) }"
    result = engine.rewrite(NEVER + rule, graph(write(strided("out", (12,), (1,)))))
    (output,) = result.outputs
    assert output.startswith("aten.reshape(aten.cos(higher_order.auto_functionalized_v2(demo.slow,")
    assert output.endswith("_all_bases=[aten.reshape(b, [12])])[1]), [2, 6])")


def bare(engine, rules, body):
    return engine.rewrite(rules, body, stage="pre_grad")


def test_a_bare_call_matches_as_a_wrapped_one(engine):
    body = "o = t.f(y); early = t.g(o); _1 = demo.slow(o, x); _2 = demo.slow(o, z); early, t.h(o)"
    result = bare(engine, PURE, body)
    assert result.outputs == ["t.g(t.f(y))", "t.h(aten.add(z, aten.add(x, t.f(y))))"]


def test_a_bare_call_that_writes_a_list(engine):
    rule = "rule r { match demo.each(xs).xs rewrite [-x for x in xs] }"
    result = bare(engine, OPS + rule, "a = t.f(x); b = t.g(y); _1 = demo.each([a, b]); a, t.h(b)")
    assert result.outputs == ["aten.neg(t.f(x))", "t.h(aten.neg(t.g(y)))"]


@pytest.mark.parametrize(
    "body",
    [
        "_1 = demo.slow(y, x); t.h(y)",
        "o = y.t(); _1 = demo.slow(o, x); t.h(o)",
        "o = t.f(y); view = o.t(); _1 = demo.slow(o, x); t.h(view)",
        "o = t.f(y); _1 = demo.slow(o, o); t.h(o)",
        "o = t.f(y); nothing = demo.slow(o, x); item = nothing[1]; t.h(item)",
        "two = t.two(y); o = two[0]; same = two[0]; _1 = demo.slow(o, x); t.h(same)",
    ],
)
def test_a_bare_call_whose_write_shows_elsewhere_stays(engine, body):
    assert bare(engine, PURE, body).text == bare(engine, OPS, body).text


def test_bare_calls_that_no_rule_replaces_keep_their_text(engine):
    body = "o = t.f(y); _1 = demo.slow(o, x); mid = t.g(o); _2 = demo.pair(o, None); mid, t.h(o)"
    result = bare(engine, NEVER, body)
    assert result.refused == {"guard": 2}
    assert result.text == bare(engine, OPS, body).text


def test_a_bare_call_writes_a_replaced_tensor(engine):
    result = bare(engine, NEVER + UNDO, "o = -(-(y + 1)); _1 = demo.slow(o, x); t.h(o)")
    assert (result.fired, result.calls) == ({"undo": 1}, ["demo.slow", "t.h"])
    assert result.outputs == ["t.h(y + 1)"]


@pytest.mark.parametrize(
    ("rule", "body", "reason"),
    [
        ("-x + y rewrite y - x", "e = -x; o = z + 1; _1 = demo.slow(o, z); e + y, o", "mutation"),
        ("-x + y rewrite y - x", "o = z + 1; e = -o; _1 = demo.slow(o, z); e + y, o", "mutation"),
        ("x * 1 rewrite x", "o = y * 1; _1 = demo.slow(o, x); t.h(o)", "alias"),
        ("x * 1 rewrite x", "o = -y; c = o * 1; _1 = demo.slow(o, x); t.h(c), t.h(o)", "alias"),
        ("x * 1 rewrite x", "o = y.exp() * 1; _1 = demo.slow(o, x); t.h(o)", "alias"),
        ("t.f(x) rewrite t.g(x)", "o = t.f(y); _1 = demo.slow(o, x); t.h(o)", "autograd"),
    ],
)
def test_a_bare_call_is_still_a_write_to_other_rules(engine, rule, body, reason):
    rule = f"rule r {{ match {rule} }}"
    named, unnamed = bare(engine, NEVER + rule, body), bare(engine, OPS + rule, body)
    assert (unnamed.fired, unnamed.refused) == ({}, {reason: 1})
    assert (named.text, named.refused) == (unnamed.text, {reason: 1, "guard": 1})


def test_a_bare_call_gives_way_though_its_tensor_is_written_again(engine):
    result = bare(engine, SWAP, "o = y + 1; _1 = demo.slow(o, x); _2 = o.add_(1); t.h(o)")
    assert result.fired == {"r": 1}


def test_an_op_of_the_host_is_never_wrapped(engine):
    rules = "rule never { match aten._foreach_neg_(xs) where False rewrite xs }" + UNDO
    result = bare(engine, rules, "o = -(-y); _1 = torch.ops.aten._foreach_neg_([o]); t.h(o)")
    assert (result.fired, result.calls[0]) == ({}, "aten._foreach_neg_")


@pytest.mark.parametrize(
    ("layout", "refused"),
    [
        ("[4, 6][0, 1]", True),
        ("[s0, 6][0, 1]", True),
        ("[4, 3][2, 1]", True),
        ("[1, 6][0, 1]", False),
        ("[4, 3][5, 2]", False),
        ("[s0, s1][1, s0]", False),
    ],
)
def test_a_new_call_writes_no_tensor_whose_elements_overlap(engine, layout, refused):
    rule = "rule r allow strides { match t.f(x) rewrite demo.fast(x, x).out }"
    result = engine.rewrite(OPS + rule, "t.g(t.f(x))", inputs=f'x: "f32{layout}cpu"')
    assert (result.fired, result.refused) == (({}, {"type": 1}) if refused else ({"r": 1}, {}))


CHAIN = (
    OPS + "rule r { match demo.slow(demo.slow(o, x).out, y).out rewrite demo.fast(o, x + y).out }"
)
READ = """rule r allow strides {
    let written = demo.slow(o, x).out
    match aten.sin(written), written
    let new = demo.fast(o, x).out
    rewrite aten.tan(new), new
}"""
COLUMNS = sliced("out", 1, 2, 5)


def reading(start):
    return f"""\
def forward(self, b: "f32[2, 6][6, 1]cpu", x: "f32[][]cpu"):
{write(COLUMNS)}    part = torch.ops.aten.slice.Tensor(last, 1, {start}, {start + 3})
    sin = torch.ops.aten.sin.default(part)
    return (sin, last)
"""


@pytest.mark.parametrize("view", VIEWS)
def test_two_writes_to_one_view_match_as_if_to_a_whole_tensor(engine, view):
    text = graph(write(view, name="first") + write(view, base="first"))
    (output,) = engine.rewrite(CHAIN, text).outputs
    assert output.count("auto_functionalized_v2") == 1
    assert output.endswith("x=aten.add(x, x), _all_bases=[b])[1])")
    refused = engine.rewrite(CHAIN.replace("rewrite", "where False rewrite"), text)
    assert (refused.refused, refused.text) == ({"guard": 1}, engine.rewrite(OPS, text).text)


def test_a_reader_of_the_written_view_matches(engine):
    tan, whole = engine.rewrite(OPS + READ, reading(2)).outputs
    assert whole.endswith("_out_slice_end=5, x=x, _all_bases=[b])[1]")
    assert tan == f"aten.tan(aten.slice({whole}, 1, 2, 5))"
    assert engine.rewrite(OPS + READ, reading(1)).fired == {}


def test_a_pattern_that_spells_out_the_detour_keeps_it(engine):
    detour = "aten.slice(shared(aten.slice_scatter(_, demo.slow(o, x).out, ...)), ...)"
    body = f"match aten.sin(p := {detour}) rewrite aten.cos(p)"
    rule = f"rule spelt priority 1 allow strides {{ {body} }}"
    assert engine.rewrite(OPS + READ + rule, reading(2)).fired == {"spelt": 1}


@pytest.mark.parametrize(("start", "bases"), [(2, "[aten.sin(b)]"), (1, "[aten.slice(")])
def test_a_new_call_takes_the_buffer_of_views_that_are_apart(engine, start, bases):
    rule = """rule r allow strides { match aten.maximum(a, b)
        let new = demo.pair(a, b) rewrite new.a + new.b }"""
    body = f"""s = aten.sin(b); p = aten.slice(s, 1, 0, 2)
        q = aten.slice(s, 1, {start}, {start + 2})
        aten.maximum(p, q)""".replace("aten.", "torch.ops.aten.")
    (output,) = engine.rewrite(OPS + rule, body, inputs='b: "f32[2, 6][6, 1]cpu"').outputs
    assert f"_all_bases={bases}" in output
