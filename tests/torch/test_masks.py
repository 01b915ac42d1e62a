"""std/masks.rw on masks in many spellings, and on masks that are nearly those."""

import math

import pytest
import torch
import torch.nn.functional as F
from inductor_stages import staged

import rewright

INF = math.inf
MIN = torch.finfo(torch.float32).min


def grid(n, m, dtype=None):
    return torch.arange(n, dtype=dtype)[:, None], torch.arange(m, dtype=dtype)[None]


def offsets(n, m):
    i, j = grid(n, m)
    return j - i


def lower(n, m, diagonal=0):
    return torch.ones(n, m, dtype=torch.bool).tril(diagonal)


def filled_in_place(n, m):
    mask = torch.full((n, m), MIN)
    mask.masked_fill_(torch.arange(m) < (torch.arange(n) + 1).view(n, 1), 0)
    return mask.to(torch.float32)[None, None].expand(2, 1, n, m)


def multiplied_in_place(n, m):
    mask = torch.full((n, m), MIN)
    mask *= torch.arange(m) > torch.arange(n).reshape(-1, 1)
    mask = mask[None, None].expand(2, 1, -1, -1).clone()
    padding = mask[..., :m] + torch.ones(2, m)[:, None, None, :] == 0
    mask[:, :, :, :m] = mask[:, :, :, :m].masked_fill(padding, MIN)
    return mask.mul(~torch.all(mask == MIN, dim=-1, keepdim=True))


def assigned(mask, index, value):
    mask[index] = value
    return mask


def through_a_view(n, m, change):
    mask = lower(n, m)
    seen = mask[None]
    change(mask)
    return seen


def added_to_a_part(n, m):
    mask = torch.zeros(n, m)
    mask[1:] += torch.full((n, m), -INF).triu(1)[1:]
    mask[0, 1:] = -INF
    return mask


def packed(n, m, restart=None):
    places = torch.arange(m)[None].expand(2, -1)
    places = places if restart is None else places % restart
    which = (torch.diff(places, prepend=places[:, :1] - 1, dim=-1) != 1).cumsum(-1)
    batch, (i, j) = torch.arange(2)[:, None, None, None], grid(m, m)
    return (lower(m, m) & (which[batch, i] == which[batch, j]))[:, :, :n]


def by_vmap(n, m, shows):
    return torch.vmap(torch.vmap(shows, (None, 0)), (0, None))(torch.arange(n), torch.arange(m))


# fmt: off
CAUSAL = {
    "tril": lower,
    "not triu": lambda n, m: ~torch.ones(n, m, dtype=torch.bool).triu(1),
    "transposed": lambda n, m: torch.triu(torch.ones(m, n)).T == 1,
    "flipped": lambda n, m: torch.ones(n, m).triu(m - n).flip(0, 1).bool(),
    "compared": lambda n, m: torch.ge(*grid(n, m, torch.int32)),
    "meshgrid": lambda n, m: torch.ge(
        *torch.meshgrid(torch.arange(n), torch.arange(m), indexing="ij")),
    "clamped": lambda n, m: offsets(n, m).clamp(0, 1) * MIN,
    "absolute": lambda n, m: offsets(n, m).abs() == -offsets(n, m),
    "maximum": lambda n, m: torch.maximum(*grid(n, m)) == grid(n, m)[0],
    "scaled": lambda n, m: 2 * grid(n, m)[1] < 2 * grid(n, m)[0] + 1,
    "counted": lambda n, m: torch.ones(n, m).long().cumsum(0) >= torch.ones(n, m).long().cumsum(1),
    "summed eye": lambda n, m: torch.eye(n, m).cumsum(0).bool(),
    "eye or below": lambda n, m: torch.eye(n, m, dtype=torch.bool) | lower(n, m, -1),
    "flat": lambda n, m: (torch.arange(n * m) % m <= torch.arange(n * m) // m).view(n, m),
    "repeated": lambda n, m: torch.arange(m).repeat(n, 1) <= torch.arange(n).unsqueeze(1),
    "sliced": lambda n, m: lower(n + 3, m + 3)[None, None, 2 : n + 2, 2 : m + 2],
    "padded": lambda n, m: F.pad(lower(n, m - 1, -1), (1, 0), value=True),
    "joined": lambda n, m: torch.cat([lower(n, 1), lower(n, m - 1, -1)], -1),
    "reshaped": lambda n, m: lower(n, m).repeat(8, 1, 1).view(2, 4, n, m),
    "triu of -inf": lambda n, m: torch.full((n, m), -INF).triu_(1),
    "where": lambda n, m: torch.where(lower(n, m), torch.tensor(0.0), MIN),
    "one minus": lambda n, m: (1.0 - lower(n, m).float()) * MIN,
    "half the minimum": lambda n, m: (~lower(n, m)) * MIN / 2,
    "twice the minimum": lambda n, m: (~lower(n, m)) * MIN + (offsets(n, m) > 1) * MIN,
    "log": lambda n, m: torch.ones(n, m).tril().log(),
    "mended NaN": lambda n, m: (torch.ones(n, m).triu(1) * -INF).nan_to_num(),
    "filled in place": filled_in_place,
    "multiplied in place": multiplied_in_place,
    "assigned": lambda n, m: assigned(torch.zeros(n, m), ~lower(n, m), -INF),
    "assigned the diagonal": lambda n, m: lower(n, m, -1).fill_diagonal_(True),
    "added to a part": added_to_a_part,
    "written to no effect": lambda n, m: through_a_view(n, m, lambda mask: mask[0, 0].fill_(True)),
    "one packed sequence": packed,
    "a wide window": lambda n, m: (offsets(n, m) <= 0) & (offsets(n, m) > -n),
    "vmap": lambda n, m: by_vmap(n, m, lambda i, j: j <= i),
    "one hot": lambda n, m: F.one_hot(torch.arange(n), m).cumsum(0) > 0,
}
ALL_TRUE = {
    "ones": lambda n, m: torch.ones(2, 1, 1, m, dtype=torch.bool),
    "not negative": lambda n, m: (grid(n, m)[0] >= 0).expand(2, 1, n, m),
    "zeros": lambda n, m: torch.zeros(n, m),
    "one minus": lambda n, m: (1 - torch.ones(2, m))[:, None, None] * MIN,
    "indexed": lambda n, m: torch.ones(2, m).bool()[
        torch.arange(2)[:, None, None, None], grid(n, m)[1]],
    "either": lambda n, m: lower(n, m) | (offsets(n, m) > 0),
    "a wide band": lambda n, m: offsets(n, m).abs() < n + m,
}
KEPT = {
    "one more": lambda n, m: lower(n, m, 1),
    "strict": lambda n, m: lower(n, m, -1),
    "from the last key": lambda n, m: lower(n, m, m - n),
    "the future": lambda n, m: ~lower(n, m, -1),
    "a window": lambda n, m: lower(n, m).triu(2 - n),
    "a prefix": lambda n, m: lower(n, m) | (grid(n, m)[1] < 2),
    "blocks": lambda n, m: grid(n, m)[1] // 2 <= grid(n, m)[0] // 2,
    "one corner": lambda n, m: assigned(lower(n, m), (-1, 0), False),
    "one head": lambda n, m: assigned(lower(n, m).repeat(4, 1, 1), 3, True),
    "written after the view": lambda n, m: through_a_view(n, m, lambda mask: mask[1].fill_(True)),
    "written through .data": lambda n, m: through_a_view(n, m, lambda mask: mask.data.T[0].zero_()),
    "one row for all": lambda n, m: lower(1, m),
    "ones that are added": lambda n, m: torch.ones(n, m).tril(),
    "a weak fill": lambda n, m: torch.full((n, m), -3.0).triu(1),
    "a bias": lambda n, m: torch.where(lower(n, m), offsets(n, m) * 0.5, -INF),
    "zero times infinity": lambda n, m: (~lower(n, m)) * -INF,
    "rounded": lambda n, m: torch.ge(*[(each + 254).bfloat16() for each in grid(n, m)]),
    "wrapped": lambda n, m: torch.ge(*[(each + 125).to(torch.int8) for each in grid(n, m)]),
    "two packed sequences": lambda n, m: packed(n, m, restart=3),
    "vmap of sines": lambda n, m: by_vmap(n, m, lambda i, j: (j <= i) & (j.sin() < 0.5)),
    "all but the last key": lambda n, m: (torch.arange(m) < m - 1).expand(n, m),
}
# fmt: on
CASES = [
    pytest.param(mask, rule, id=f"{rule}: {name}")
    for rule, masks in [
        ("use_causal_attention", CAUSAL),
        ("drop_attention_mask", ALL_TRUE),
        (None, KEPT),
    ]
    for name, mask in masks.items()
]


def operands(n, m, heads=4):
    return [
        torch.randn(2, *shape, 16, requires_grad=True) for shape in [(4, n), (heads, m), (heads, m)]
    ]


def seeded(function, inputs):
    torch.manual_seed(0)
    return function(*inputs)


def fired(function, inputs, dynamic=False):
    """What fires, once the result and the gradients have been found to be right."""
    graph_pass = rewright.Pass("std/masks.rw", "pre_grad")
    compiled, _ = staged(graph_pass, "pre_grad", function, dynamic)
    for given in inputs:
        results = [seeded(each, given) for each in (compiled, function)]
        assert results[0].stride() == results[1].stride()
        ours, theirs = [(r, torch.autograd.grad(r.sum(), given)) for r in results]
        torch.testing.assert_close(ours, theirs, equal_nan=True, atol=1e-4, rtol=1e-4)
    return set(graph_pass.fired)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("mask", "rule"), CASES)
def test_a_mask_is_known_by_what_it_holds(mask, rule, dynamic):
    def attention(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, mask(q.shape[2], k.shape[2]))

    torch.manual_seed(0)
    inputs = [operands(5, 7), operands(9, 12)][: 1 + dynamic]
    assert fired(attention, inputs, dynamic) & {"use_causal_attention", "drop_attention_mask"} == {
        rule
    } - {None}


@pytest.mark.parametrize(("n", "m"), [(7, 5), (1, 5), (6, 6)])
def test_the_other_arguments_stay(n, m):
    def attention(q, k, v):
        mask = lower(n, m)
        with torch.no_grad():
            factor = torch.arange(16).cos()
        q = (q * factor).transpose(1, 2).contiguous().transpose(1, 2)
        return F.scaled_dot_product_attention(q, k, v, mask, scale=0.3, enable_gqa=True)

    assert fired(attention, [operands(n, m, heads=2)]) == {"use_causal_attention"}


@pytest.mark.parametrize("shape", [(5, 7), (1, 5, 7), (2, 1, 5, 7)])
def test_the_result_keeps_its_layout(shape):
    def attention(q, k, v):
        q = q.transpose(1, 2).contiguous().transpose(1, 2)
        return F.scaled_dot_product_attention(q, k, v, lower(5, 7).expand(shape))

    assert fired(attention, [operands(5, 7)]) == {"use_causal_attention"}


def test_a_mask_that_is_written_row_by_row():
    def attention(q, k, v):
        mask = torch.full((32, 32), -INF)
        for i in range(32):
            mask[i, : i + 1] = 0
        return F.scaled_dot_product_attention(q, k, v, mask)

    assert fired(attention, [operands(32, 32)]) == {"use_causal_attention"}


def test_dropout_and_autocast_stay():
    def attention(q, k, v):
        with torch.autocast("cpu"):
            return F.scaled_dot_product_attention(q, k, v, filled_in_place(5, 7), dropout_p=0.3)

    assert fired(attention, [operands(5, 7)]) == {"use_causal_attention"}


@pytest.mark.parametrize("scale", [0.0, -0.5])
def test_a_mask_stays_unless_the_scale_is_positive(scale):
    def attention(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, lower(5, 7), scale=scale)

    assert fired(attention, [operands(5, 7)]) == set()


def test_a_mask_that_needs_a_gradient_stays():
    def attention(q, k, v, bias):
        return F.scaled_dot_product_attention(q, k, v, bias.masked_fill(lower(5, 7, 7), 0.0))

    assert fired(attention, [[*operands(5, 7), torch.randn(5, 7, requires_grad=True)]]) == set()
