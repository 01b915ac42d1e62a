"""A guard can ask which kernel a call of SDPA gets, and the library's rules keep to fused ones."""

import contextlib
import math

import pytest
import torch
import torch.nn.functional as F
from inductor_stages import staged
from torch._subclasses import FakeTensorMode
from torch.distributed.tensor import DTensor, Shard, init_device_mesh
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing._internal.distributed.fake_pg import FakeStore

import rewright

FLASH, EFFICIENT, MATH = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH
# Each rule fires if the kernel is that of its name. The values are a node that it would make.
ASKING = 'import "std/sdpa.rw"' + "".join(
    f"""
    rule is_{str(kernel).lower()} {{
        match aten.sum(aten.addcmul(q, k, v)) + mask
        where std_attention_kernel(q, k, -v, mask) == {kernel!r}
        rewrite aten.sum(q + k * v) + mask
    }}"""
    for kernel in ("flash", "efficient", "math", None)
)


def marker(q, k, v, mask):
    return torch.addcmul(q, k, v).sum() + mask


def kernel_that_runs(q, k, v, mask):
    with torch.profiler.profile() as profile:
        try:
            F.scaled_dot_product_attention(q, k, -v, mask)
        except RuntimeError:
            return "none"
    names = {event.name for event in profile.events()}
    return "flash" if "aten::_scaled_dot_product_flash_attention_for_cpu" in names else "math"


@pytest.fixture
def asking(tmp_path):
    (tmp_path / "asking.rw").write_text(ASKING)
    return rewright.Pass(tmp_path / "asking.rw", "pre_grad")


def operands(value_width=8):
    return [torch.randn(2, 2, 6, width) for width in (8, 8, value_width)]


def plain():
    return *operands(), torch.randn(6, 6)


def strided_keys():
    q, _, v, mask = plain()
    return q, torch.randn(2, 2, 6, 16)[..., ::2], v, mask


def learnt_mask():
    return *operands(), torch.randn(6, 6, requires_grad=True)


def mixed_dtypes():
    q, k, v, mask = plain()
    return q.bfloat16(), k, v, mask


CASES = {
    "plain": (plain, contextlib.nullcontext, "flash"),
    "strided": (strided_keys, contextlib.nullcontext, "math"),
    "learnt-mask": (learnt_mask, contextlib.nullcontext, "math"),
    "autocast": (mixed_dtypes, lambda: torch.autocast("cpu"), "flash"),
    "only-math": (plain, lambda: sdpa_kernel(MATH), "math"),
    "no-kernel": (strided_keys, lambda: sdpa_kernel(FLASH), "none"),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("case", CASES)
def test_a_guard_is_told_the_kernel_that_runs(asking, case, dynamic):
    make_inputs, setting, kernel = CASES[case]
    inputs, guards = make_inputs(), []

    def watched(graph):
        environment = torch._guards.TracingContext.get().fake_mode.shape_env
        before = len(environment.guards)
        asking(graph)
        guards.extend(environment.guards[before:])

    with setting():
        staged(watched, "pre_grad", marker, dynamic)[0](*inputs)
        assert kernel_that_runs(*inputs) == kernel
    assert (asking.fired, guards) == ({f"is_{kernel}": 1}, [])


def test_the_answer_follows_the_blocks_within_a_graph(asking, capfd):
    def function(*inputs):
        before = marker(*inputs)
        with sdpa_kernel([MATH, EFFICIENT], set_priority=True):
            with sdpa_kernel(EFFICIENT):
                inner = marker(*inputs)
            outer = marker(*inputs)
        return before, inner, outer, marker(*inputs)

    order = torch._C._get_sdp_priority_order()
    staged(asking, "pre_grad", function)[0](*plain())
    assert asking.fired == {"is_flash": 2, "is_none": 1, "is_math": 1}
    assert capfd.readouterr().err == ""
    assert torch.backends.cuda.flash_sdp_enabled()
    assert torch._C._get_sdp_priority_order()[:3] == order[:3]


@pytest.mark.parametrize(("width", "kernel"), [(64, "efficient"), (20, "math")])
def test_a_gpu_that_is_not_there_is_taken_to_be_a_usual_one(asking, width, kernel, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with FakeTensorMode():
        shapes = [(2, 2, 6, width)] * 3 + [(6, 6)]
        inputs = [torch.empty(shape, device="cuda", dtype=torch.float16) for shape in shapes]
        module = make_fx(marker)(*inputs)
    asking(module.graph)
    assert asking.fired == {f"is_{kernel}": 1}


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def test_the_settings_are_in_the_identity_of_rules_that_depend_on_them(asking):
    kernels = [FLASH, EFFICIENT]
    settings = [
        contextlib.nullcontext,
        deterministic,
        lambda: sdpa_kernel(kernels),
        lambda: sdpa_kernel(kernels[::-1], set_priority=True),
    ]
    passes = [asking, *(rewright.Pass(f"std/{name}.rw", "joint") for name in ("attention", "all"))]
    identities = []
    for setting in settings:
        with setting():
            identities.append([each.uuid() for each in passes])
    assert [len(set(column)) for column in zip(*identities, strict=True)] == [4, 4, 1]


def attention(q, k, v):
    return (q @ k.mT * 0.35).softmax(-1) @ v


@pytest.mark.parametrize("is_inside", [False, True], ids=["outside", "inside"])
@pytest.mark.parametrize(
    ("kernel", "value_width", "fires"),
    [(FLASH, 8, 1), (FLASH, 2, 1), (EFFICIENT, 8, 0), (MATH, 8, 0)],
)
def test_fuses_only_for_a_kernel_that_is_allowed(kernel, value_width, fires, is_inside):
    def within(*inputs):
        with sdpa_kernel(kernel):
            return attention(*inputs)

    graph_pass, inputs = rewright.Pass("std/attention.rw", "pre_grad"), operands(value_width)
    compiled, _ = staged(graph_pass, "pre_grad", within if is_inside else attention)
    with contextlib.nullcontext() if is_inside else sdpa_kernel(kernel):
        torch.testing.assert_close(compiled(*inputs), attention(*inputs))
    assert graph_pass.fired.get("fuse_attention", 0) == fires


@pytest.mark.parametrize(("value_width", "fires"), [(2, 0), (4, 1), (16, 1), (24, 0)])
def test_pads_a_head_to_at_most_twice_its_width(value_width, fires):
    graph_pass, inputs = rewright.Pass("std/attention.rw", "pre_grad"), operands(value_width)
    compiled, _ = staged(graph_pass, "pre_grad", attention)
    torch.testing.assert_close(compiled(*inputs), attention(*inputs))
    assert graph_pass.fired.get("fuse_attention", 0) == fires


@pytest.mark.parametrize(("step", "fires"), [(1, 1), (2, 0)])
def test_shares_heads_only_where_the_kernel_stays(step, fires):
    """The kernels disagree on a row whose scores are all -inf or NaN."""

    def grouped(q, k, v):
        k, v = (t[:, :, None].expand(2, 2, 2, 6, 8).reshape(2, 4, 6, 8) for t in (k, v))
        return F.scaled_dot_product_attention(q, k, v).contiguous()

    q, k = torch.randn(2, 4, 6, 8), torch.randn(2, 2, 6, 8 * step)[..., ::step]
    q[0, :, :3, 0], k[0, 0, :, 0], k[0, 1, 2] = -math.inf, 1, math.nan
    inputs, graph_pass = (q, k, operands()[2]), rewright.Pass("std/attention.rw", "pre_grad")
    found = staged(graph_pass, "pre_grad", grouped)[0](*inputs)
    torch.testing.assert_close(found, grouped(*inputs), equal_nan=True)
    assert graph_pass.fired.get("share_attention_heads", 0) == fires


def test_leaves_attention_on_tensors_that_are_sharded_over_cpus():
    """DTensor has no rule for the CPU's kernel, and its search for one takes minutes."""
    graph_pass = rewright.Pass("std/attention.rw", "pre_grad")
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        mesh = init_device_mesh("cpu", (2,))
        inputs = [DTensor.from_local(local[:1], mesh, [Shard(1)]) for local in operands()]
        found = staged(graph_pass, "pre_grad", attention)[0](*inputs)
        torch.testing.assert_close(found.to_local(), attention(*inputs).to_local())
    finally:
        torch.distributed.destroy_process_group()
    assert (graph_pass.fired, graph_pass.refused) == ({}, {"guard": 1})
