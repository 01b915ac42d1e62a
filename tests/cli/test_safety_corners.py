"""Sizes of 1, tensors without dimensions, and the state that eager mode keeps beside a tensor."""

import pytest

TIMES_ONE = "rule r { match x * 1 rewrite x }"
DROP_CLONE = "rule r { match aten.clone(x, ...) rewrite x }"
DISTRIBUTE = "rule r { match (a + b) * c rewrite a * c + b * c }"
FIRES = {"r": 1}


def verdict(engine, rules, body, *options, **where):
    result = engine.rewrite(rules, body, *options, stage="pre_grad", **where)
    return result.fired or result.refused


GRAY = 'x: "f32[2, 1, 5, 5][25, 1, 5, 1]cpu", w: "f32[4, 1, 3, 3][9, 9, 3, 1]cpu"'


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("k = torch.conv2d(c, w); v = k.view(2, -1); v", {"type": 1}),
        ("d = c[1:]; k = torch.conv2d(d, w); k", {"type": 1}),
        ("k = torch.conv2d(c, w); s = k.sum(); s", FIRES),
        ("s = c.sin(); s", FIRES),
        ("u = t.use(c); u", FIRES),
    ],
)
def test_the_stride_of_a_size_of_one_counts_where_it_decides_a_layout(engine, rest, expected):
    body = f"c = x.clone(memory_format = torch.contiguous_format); {rest}"
    assert verdict(engine, DROP_CLONE, body, inputs=GRAY) == expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("torch.full_like(x, h)", {"alias": 1}),
        ("x.new_full((2,), h)", {"alias": 1}),
        ("torch.full_like(h, 2)", FIRES),
    ],
)
def test_a_tensor_that_stands_for_a_number_is_read(engine, call, expected):
    body = f"s = x.sum(); h = s * 1; w = s.add_(1); f = {call}; f"
    assert verdict(engine, TIMES_ONE, body) == expected


@pytest.mark.parametrize(
    ("dtype", "grad", "written", "expected"),
    [
        ("bf16", "grad", "w", {"mutation": 1}),
        ("bf16", "grad", "x", FIRES),
        ("bf16", "nograd", "w", FIRES),
        ("f32", "grad", "w", FIRES),
    ],
)
def test_no_rewrite_comes_to_read_a_stale_cast(engine, dtype, grad, written, expected):
    inputs = f'x: "f32[4, 4][4, 1]cpu nograd", w: "f32[4, 4][4, 1]cpu {grad}"'
    product = f'"{dtype}[4, 4][4, 1]cpu" = torch.mm'
    body = f"""
        a: {product}(x, w); d = {written}.detach(); u = d.add_(1)
        m = w * 1; b: {product}(x, m); a, b
    """
    assert verdict(engine, TIMES_ONE, body, inputs=inputs) == expected


ENTER = "m = torch.autograd.grad_mode._enter_inference_mode(True)"
EXIT = "e = torch.autograd.grad_mode._exit_inference_mode(m)"


@pytest.mark.parametrize(
    ("rules", "body", "expected"),
    [
        (DROP_CLONE, "{0}; i = -x; {1}; c = i.clone(); w = c.add_(1); w", {"autograd": 1}),
        (DROP_CLONE, "{0}; i = -x; {1}; v = i.t(); c = v.clone(); c", {"autograd": 1}),
        (DROP_CLONE, "{0}; i = -x; c = i.clone(); {1}; c", FIRES),
        (DROP_CLONE, "{0}; i = -x; {1}; n = -i; c = n.clone(); c, i", FIRES),
        (DISTRIBUTE, "{0}; i = -x; {1}; s = i + y; p = s * z; p", {"autograd": 1}),
        (DISTRIBUTE, "{0}; i = -x; s = i + y; p = s * z; {1}; p", FIRES),
    ],
)
def test_no_inference_tensor_comes_to_be_written_or_saved(engine, rules, body, expected):
    assert verdict(engine, rules, body.format(ENTER, EXIT)) == expected
