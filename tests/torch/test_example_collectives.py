"""The examples that move collectives, on traced graphs that then run on two ranks."""

import pytest
import server_ops as ops
import torch
from inductor_stages import EXAMPLES, Outcome, assert_same, copied
from server_ops import GROUP, WORLD_SIZE
from torch._inductor.decomposition import select_decomp_table
from torch._subclasses.functional_tensor import dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx

import rewright

OVERLAP = EXAMPLES / "matmul_collective.rw"
AS_IN_VLLM = EXAMPLES / "sequence_parallel.rw"
SAFE = EXAMPLES / "sequence_parallel_safe.rw"
vllm = torch.ops.vllm


def apply(rules, function, own, common=(), **params):
    """Rewrites the function, and asserts that it keeps each rank's results.

    `own` has the shapes of the inputs that differ between ranks, and `common` those of the others.
    """
    torch.manual_seed(0)
    alike = [torch.randn(shape) for shape in common]
    inputs = [[*map(torch.randn, own), *alike] for _ in range(WORLD_SIZE)]
    functional = dispatch_functionalize(function)
    module = make_fx(functional, select_decomp_table(), tracing_mode="fake")(*inputs[0])
    module.graph.eliminate_dead_code()
    graph_pass = rewright.Pass(rules, "post_grad", params=params)
    graph_pass(module.graph)
    module.graph.lint()
    module.recompile()
    assert_same(ops.on_all_ranks(module, copied(inputs)), ops.on_all_ranks(function, inputs))
    return Outcome(graph_pass.fired, graph_pass.refused, module)


def scattered_product(x, w, dim=0, group=GROUP):
    return ops.reduce_scatter(x @ w, dim, WORLD_SIZE, group)


def gathered_product(x, w):
    return ops.all_gather(x, 0, WORLD_SIZE, GROUP) @ w


def test_products_overlap_their_collectives():
    def mlp(x, up, down):
        return scattered_product(gathered_product(x, up).relu(), down)

    outcome = apply(OVERLAP, mlp, [(2, 4), (4, 6), (6, 4)], device_group="7")
    assert outcome.fired == {"fuse_all_gather_matmul": 1, "fuse_matmul_reduce_scatter": 1}
    (fused,) = outcome.nodes(torch.ops.overlap.fused_matmul_reduce_scatter.default)
    assert fused.args[2:] == ("sum", 0, "7")


@pytest.mark.parametrize("settings", [{"dim": 1}, {"group": "dp:0"}], ids=str)
def test_another_collective_stays(settings):
    assert not apply(
        OVERLAP, lambda x, w: scattered_product(x, w, **settings), [(4, 4), (4, 6)]
    ).fired


def test_gathered_value_that_is_also_returned_stays():
    def layer(x, w):
        whole = ops.all_gather(x, 0, WORLD_SIZE, GROUP)
        return whole @ w, whole

    outcome = apply(OVERLAP, layer, [(2, 4), (4, 6)])
    assert (outcome.fired, outcome.refused) == ({}, {"users": 1})


def test_collectives_keep_their_order():
    def layer(x, w):
        whole = ops.all_gather(x, 0, WORLD_SIZE, GROUP)
        return whole @ ops.all_reduce(w, GROUP)

    outcome = apply(OVERLAP, layer, [(2, 4), (4, 6)])
    assert (outcome.fired, outcome.refused) == ({}, {"effect": 1})


def decoder(norm=ops.kernel_rms_norm, add_norm=ops.kernel_add_rms_norm):
    def run(x, w, weight):
        residual = ops.all_reduce(x, GROUP)
        hidden = norm(residual, weight, 1e-6)
        for _ in range(3):
            hidden, residual = add_norm(ops.all_reduce(hidden @ w, GROUP), residual, weight, 1e-6)
        return hidden

    return run


def apply_to_decoder(rules, model, tokens=6, **params):
    return apply(rules, model, [(tokens, 8), (8, 8)], [(8,)], **params)


both_forms = pytest.mark.parametrize("rules", [AS_IN_VLLM, SAFE], ids=lambda path: path.stem)


@both_forms
@pytest.mark.parametrize(
    "model",
    [decoder(), decoder(ops.native_rms_norm, ops.native_add_rms_norm)],
    ids=["kernel", "native"],
)
def test_each_rank_normalizes_its_share(rules, model):
    outcome = apply_to_decoder(rules, model)
    assert (outcome.fired["scatter_first_norm"], outcome.fired["scatter_add_norm"]) == (1, 3)
    gone = [vllm.all_reduce.default, vllm.own_share.default, torch.ops.aten.slice.Tensor]
    counts = [
        len(outcome.nodes(op))
        for op in [vllm.reduce_scatter.default, vllm.all_gather.default, *gone]
    ]
    assert counts == [4, 4, 0, 0, 0]


@both_forms
@pytest.mark.parametrize("settings", [{"tokens": 5}, {"least_shared_tokens": 64}], ids=str)
def test_tokens_that_are_not_to_be_shared_stay(rules, settings):
    assert not apply_to_decoder(rules, decoder(), **settings).fired


def test_only_the_safe_form_survives_a_site_that_does_not_match():
    model = decoder(norm=lambda x, weight, eps: x * weight)
    assert apply_to_decoder(SAFE, model).fired == {"scatter_add_norm": 3, "keep_own_share": 2}
    with pytest.raises(AssertionError, match="not close"):
        apply_to_decoder(AS_IN_VLLM, model)
