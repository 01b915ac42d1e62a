"""The attention rules keep clear of the faults of CUDA's kernels, which are imitated on the CPU."""

import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from fx_graphs import rewritten
from torch.overrides import TorchFunctionMode

import rewright

LIBRARY = Path(__file__).resolve().parents[2] / "rules" / "std"
KEYS = 9


@pytest.fixture(scope="module")
def with_cudnn(tmp_path_factory):
    """A copy of the library that takes the CPU for a GPU, and its fused kernel for cuDNN's."""
    folder = shutil.copytree(LIBRARY, tmp_path_factory.mktemp("rules") / "library")
    for path in (folder / "sdpa.rw", folder / "kernels.rw"):
        text = path.read_text().replace("std_on_gpu(", "std_on_cpu(")
        path.write_text(text.replace('["math", "flash",', '["math", "cudnn",'))
    return folder / "speed.rw"


class AsOnCuda(TorchFunctionMode):
    """What Hopper cards do with PyTorch 2.11, where Inductor has dropped the idle clones."""

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        name = function.__name__.partition(".")[0]
        if name == "scaled_dot_product_attention":
            args = (*args[:3], bias_for_cudnn(args[3], args[0].dtype), *args[4:])
        result = function(*args, **kwargs or {})
        if name == "clone" and result.stride() == args[0].stride():
            return args[0]
        if name == "where":
            most = torch.finfo(result.dtype).max
            beyond = [x for x in args if isinstance(x, float) and most < abs(x) < torch.inf]
            assert not beyond, "value cannot be converted without overflow"
        return result


def bias_for_cudnn(mask, dtype):
    if mask.dtype == torch.bool:
        return torch.where(mask, 0.0, -65504.0).to(dtype)
    rows = [step for step, size in zip(mask.stride()[:-1], mask.shape, strict=False) if size > 1]
    reads_singly = any(step % 2 for step in rows)
    assert reads_singly or mask.storage_offset() % 2 == 0, "misaligned address"
    return mask


def fired(rules, function, *inputs):
    """Asserts that the rewritten graph gives, as on CUDA, what the function gives on the CPU."""
    graph_pass = rewright.Pass(rules, "pre_grad", params={"std_min_fused_keys": 0})

    def backend(module, _):
        def run(*given):
            with AsOnCuda():
                return module(*given)

        rewritten(module, graph_pass)
        return run

    torch.compiler.reset()
    found = torch.compile(function, backend=backend, fullgraph=True)(*inputs)
    torch.testing.assert_close(found, function(*inputs), atol=2e-2, rtol=2e-2)
    return graph_pass.fired


def operands(dtype):
    torch.manual_seed(0)
    return [torch.randn(1, 2, KEYS, 8, dtype=dtype) / 2 for _ in range(3)]


def causal():
    return torch.ones(KEYS, KEYS, dtype=torch.bool).tril()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("is_filled_first", [False, True])
def test_a_fill_beyond_the_dtype_becomes_infinite(with_cudnn, dtype, is_filled_first):
    def attend(q, k, v, shown, bias):
        fill = torch.full([], -3.4e38)
        if is_filled_first:
            return (torch.where(shown, q @ k.mT, fill) + bias).softmax(-1) @ v
        return torch.where(shown, q @ k.mT + bias, fill).softmax(-1) @ v

    inputs = *operands(dtype), causal(), torch.randn(KEYS, KEYS, dtype=dtype)
    assert fired(with_cudnn, attend, *inputs)["fuse_attention"] == 1


@pytest.mark.parametrize("hides_a_row", [False, True])
def test_a_large_score_stays_hidden(with_cudnn, hides_a_row):
    def attend(q, k, v, shown):
        return (q @ k.mT).masked_fill(~shown, -3e38).softmax(-1) @ v

    q, k, v = operands(torch.bfloat16)
    q[..., 0], k[..., 0], shown = 512, 0, causal()
    k[..., -1, 0] = 512
    shown[0, 0] = not hides_a_row
    assert fired(with_cudnn, attend, q, k, v, shown)["fuse_attention"] == 1


@pytest.mark.parametrize(("index", "fires"), [(1, 0), (2, 1)])
def test_one_query_is_not_given_a_row_of_the_mask_at_an_odd_place(with_cudnn, index, fires):
    def attend(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2)[:, index].sin()

    inputs = *operands(torch.float16), torch.randn(KEYS, KEYS, dtype=torch.float16)
    assert fired(with_cudnn, attend, *inputs).get("narrow_attention", 0) == fires


@pytest.mark.parametrize(("start", "fires"), [(1, 0), (2, 1)])
def test_a_padding_mask_at_an_odd_place_keeps_its_rows(with_cudnn, start, fires):
    def attend(q, k, v, row):
        mask = row.expand(1, 1, KEYS, -1).contiguous()[..., start : start + KEYS]
        return F.scaled_dot_product_attention(q, k, v, mask).sin()

    inputs = *operands(torch.float16), torch.randn(KEYS + 2, dtype=torch.float16)
    assert fired(with_cudnn, attend, *inputs).get("narrow_attention_mask", 0) == fires


def test_a_bias_at_an_odd_place_is_really_copied(with_cudnn):
    def attend(q, k, v, bias):
        return (q @ k.mT + bias[1:]).softmax(-1) @ v

    inputs = [t.requires_grad_() for t in operands(torch.float16)]
    bias = torch.randn(KEYS + 1, dtype=torch.float16)
    assert fired(with_cudnn, attend, *inputs, bias)["fuse_attention"] == 1
