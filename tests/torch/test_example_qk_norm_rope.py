"""The example that fuses the norms of queries and keys with the rotary embedding."""

import pytest
import server_ops as ops
import torch
from inductor_stages import EXAMPLES, apply
from server_ops import kernel_rms_norm

RULES = EXAMPLES / "qk_norm_rope.rw"
FIRED = {"fuse_qk_norm_rope": 1}
HEAD = 8
SIZES = [4 * HEAD, 2 * HEAD, 2 * HEAD]


def normed(norm, flat, weight, eps):
    return norm(flat.view(flat.shape[0], -1, HEAD), weight, eps).view(flat.shape)


def block(norm, *, splits=1, early_v=False, k_eps=1e-6, is_neox=True):
    def run(qkv, positions, q_weight, k_weight, cache):
        qkv = qkv.neg()
        pieces = [qkv.split(SIZES, -1) for _ in range(splits)]
        q, k, v = [pieces[i % splits][i] for i in range(3)]
        v = v * 2 if early_v else v
        q, k = normed(norm, q, q_weight, 1e-6), normed(norm, k, k_weight, k_eps)
        ops.rotary_embedding(positions, q, k, HEAD, cache, is_neox)
        return torch.cat([q, k, v], -1)

    return run


def inputs(dtype=torch.bfloat16):
    torch.manual_seed(0)
    shapes = [(5, sum(SIZES)), (HEAD,), (HEAD,), (16, HEAD)]
    qkv, *others = [torch.randn(shape, dtype=dtype) for shape in shapes]
    return qkv, torch.tensor([3, 1, 4, 1, 5]), *others


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("norm", [kernel_rms_norm, ops.native_rms_norm])
def test_fuses_for_any_number_of_tokens(norm, version):
    outcome = apply(RULES, block(norm), *inputs(), dynamic=[0, 1], version=version)
    assert outcome.fired == FIRED
    (fused,) = outcome.nodes(torch.ops._C.fused_qk_norm_rope.default)
    assert [fused.kwargs[f"num_heads_{name}"] for name in "qkv"] == [4, 2, 2]


@pytest.mark.parametrize(
    "settings", [{"splits": 3}, {"early_v": True}, {"is_neox": False}], ids=str
)
def test_fuses_in_any_arrangement(settings):
    outcome = apply(RULES, block(kernel_rms_norm, **settings), *inputs(torch.float16), version=1)
    assert outcome.fired == FIRED
    assert len(outcome.nodes(torch.ops.aten.split_with_sizes.default)) == 1


def test_norms_with_two_epsilons_stay():
    assert not apply(RULES, block(kernel_rms_norm, k_eps=1e-2), *inputs(), version=1).fired


def test_float32_stays():
    outcome = apply(RULES, block(kernel_rms_norm), *inputs(torch.float32), version=1)
    assert (outcome.fired, outcome.refused) == ({}, {"guard": 1})
