"""Calls within auto_functionalized_v2 that write a view of a tensor."""

import pytest

OPS = """
op demo::slow(Tensor(a!) out, Tensor x) -> ()
op demo::fast(Tensor(a!) out, Tensor x) -> ()
"""
SWAP = OPS + "rule swap { match demo.slow(o, x).out where o.shape == x.shape rewrite x + o }\n"
NEVER = OPS + "rule never { match demo.slow(o, x).out where False rewrite demo.fast(o, x).out }\n"
UNDO = "rule undo { match -(-x) rewrite x }\n"


def write(name, base, size, stride, offset=0):
    return f"""\
    {name}_call = torch.ops.higher_order.auto_functionalized_v2(torch.ops.demo.slow.default, x = x, \
_out_base_index = 0, _out_size = {size}, _out_stride = {stride}, _out_storage_offset = {offset}, \
_all_bases = [{base}])
    {name}: "f32[2, 6][6, 1]cpu" = {name}_call[1]
"""


def graph(size, body, strides="[6, 1]"):
    x = f"f32{list(size)}cpu"
    return f"""\
def forward(self, b: "f32[2, 6]{strides}cpu", x: "{x}"):
{body}    cos: "f32[2, 6][6, 1]cpu" = torch.ops.aten.cos.default(last)
    return (cos,)
"""


@pytest.mark.parametrize(
    ("size", "stride", "expected"),
    [
        ((3, 4), (4, 1), "aten.reshape(aten.add(x, aten.reshape(b, [3, 4])), [2, 6])"),
        ((6, 2), (1, 6), "aten.permute(aten.add(x, aten.permute(b, [1, 0])), [1, 0])"),
    ],
)
def test_a_pattern_sees_the_view(engine, size, stride, expected):
    rules = SWAP.replace("rule swap", "rule swap allow strides")
    result = engine.rewrite(rules, graph(size, write("last", "b", size, stride)))
    assert result.outputs == [f"aten.cos({expected})"]


@pytest.mark.parametrize(
    ("size", "stride", "offset", "strides"),
    [
        ((6,), (1,), 0, "[6, 1]"),
        ((3, 4), (4, 1), 1, "[6, 1]"),
        ((3, 4), (1, 3), 0, "[6, 1]"),
        ((2, 6), (0, 1), 0, "[6, 1]"),
        ((3, 4), (4, 1), 0, "[1, 2]"),
        ((3, 4), (4, 1), 0, ""),
    ],
)
def test_any_other_view_matches_nothing(engine, size, stride, offset, strides):
    result = engine.rewrite(SWAP, graph(size, write("last", "b", size, stride, offset), strides))
    assert (result.fired, result.refused) == ({}, {})


def test_calls_that_no_rule_replaces_keep_their_text(engine):
    text = graph((12,), write("first", "b", (12,), (1,)) + write("last", "first", (6, 2), (1, 6)))
    result = engine.rewrite(NEVER, text)
    assert result.refused == {"guard": 2}
    assert result.text == engine.rewrite(OPS, text).text
    assert result.stats["nodes_out"] == result.stats["nodes_in"]


def test_a_call_that_stays_reads_a_replaced_base(engine):
    twice = "    once = torch.ops.aten.neg.default(b)\n    same = torch.ops.aten.neg.default(once)\n"
    result = engine.rewrite(NEVER + UNDO, graph((12,), twice + write("last", "same", (12,), (1,))))
    assert result.fired == {"undo": 1}
    assert result.outputs == engine.rewrite(OPS, graph((12,), write("last", "b", (12,), (1,)))).outputs


def test_a_call_stays_after_one_that_is_replaced(engine):
    body = write("first", "b", (12,), (1,)) + write("last", "first", (3, 4), (4, 1))
    result = engine.rewrite(SWAP, graph((12,), body))
    assert result.fired == {"swap": 1}
    (output,) = result.outputs
    assert "_out_size=(3, 4)" in output
    assert "_all_bases=[aten.reshape(aten.add(x, aten.reshape(b, " in output
