"""The whole library on whole models: it ends, and keeps the numbers."""

import functools

import pytest
import torch
from functorch.compile import make_boxed_func
from fx_graphs import calls, rewritten
from tiny_models import LAYERS, batch_for, frozen, results_and_gradients, tiny_model
from torch._inductor.compile_fx import compile_fx
from torch._inductor.fx_passes.post_grad import view_to_reshape

import rewright

EVERYTHING = [f"std/{name}.rw" for name in ("all", "fastmath", "softmax", "attention", "frozen")]


def assert_agree(found, wanted):
    for ours, theirs in zip(found, wanted, strict=True):
        tolerance = 1e-4 * max(1, theirs.abs().max().item())
        torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)


def at_every_stage(model):
    """Compiles as Inductor does up to its kernels, with a pass in each stage."""
    passes = [rewright.Pass(EVERYTHING, stage) for stage in ("pre_grad", "joint", "post_grad")]

    def last_stage(module, _inputs, **_):
        view_to_reshape(module)
        return make_boxed_func(rewritten(module, passes[2]).forward)

    patches = {
        "pre_grad_custom_pass": passes[0],
        "joint_custom_pre_pass": passes[1],
        "fx_graph_cache": False,
    }
    backend = functools.partial(compile_fx, inner_compile=last_stage, config_patches=patches)
    torch.compiler.reset()
    return torch.compile(model, backend=backend, fullgraph=True), passes


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("gpt2", {"num_hidden_layers": 1}),
        ("t5", {"num_hidden_layers": 1}),
        ("resnet", {"depths": [1, 1], "hidden_sizes": [4, 8]}),
    ],
)
def test_keeps_results_and_gradients(name, changes):
    torch.manual_seed(0)
    model = tiny_model(name, **changes)
    compiled, passes = at_every_stage(model)
    batch = batch_for(model)
    found = results_and_gradients(compiled, model.parameters(), **batch)
    assert_agree(found, results_and_gradients(model, model.parameters(), **batch))
    assert passes[0].fired


def count(module, *names):
    return sum(any(name in str(target) for name in names) for target in calls(module))


@functools.cache
def exported(name):
    torch.manual_seed(0)
    model = tiny_model(name).requires_grad_(False)
    batch = batch_for(model)
    return model, batch, torch.export.export(model, (), batch)


@pytest.mark.parametrize("stage", ["pre_grad", "post_grad"])
@pytest.mark.parametrize(
    ("name", "ops", "saved"),
    [
        ("resnet", ["batch_norm"], 20),
        ("bert", ["aten.linear", "aten.addmm"], 2 * LAYERS),
        # The gate and the up projection are siblings too.
        ("llama", ["aten.linear", "aten.mm"], 3 * LAYERS),
    ],
)
def test_frozen_rules_match_an_export_before_and_after_decomposition(name, ops, saved, stage):
    model, batch, program = exported(name)
    module = frozen(program if stage == "pre_grad" else program.run_decompositions())
    before = count(module, *ops)
    graph_pass = rewright.Pass("std/frozen.rw", stage)
    assert_agree(rewritten(module, graph_pass)(**batch)[:1], model(**batch)[:1])
    assert before - count(module, *ops) == saved, (graph_pass.fired, graph_pass.refused)
