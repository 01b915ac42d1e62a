"""The library's attention rules on real models, through the hooks of torch.compile."""

import functools
import math

import pytest
import torch
import transformers
from functorch.compile import make_boxed_func
from torch._inductor.compile_fx import compile_fx

import rewright

LIBRARY = ["std/all.rw", "std/attention.rw"]
LAYERS = 2
RULES = {"pre_grad": "fuse_attention", "joint": "fuse_traced_attention"}
HOOKS = {"pre_grad": "pre_grad_custom_pass", "joint": "joint_custom_pre_pass"}
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 8e-2}
FLASH = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default

# Weights this large make attention far from uniform, so that a wrong scale or mask shows.
COMMON = {"vocab_size": 50, "initializer_range": 0.2, "attn_implementation": "eager"}
SIZES = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": LAYERS}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(
        **COMMON, **SIZES, intermediate_size=32, num_key_value_heads=2, use_cache=False
    ),
    "bert": lambda: transformers.BertConfig(**COMMON, **SIZES, intermediate_size=32),
    "gpt2": lambda: transformers.GPT2Config(
        **COMMON, **SIZES, use_cache=False, bos_token_id=0, eos_token_id=0
    ),
}


@pytest.fixture(autouse=True)
def fresh_compiler():
    """A cache hit would run no pass."""
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch._inductor.config.patch(force_disable_caches=True):
        yield


def tiny_model(name, dtype=torch.float32):
    return transformers.AutoModel.from_config(CONFIGS[name]()).to(dtype).eval()


def padded_batch(rows, length):
    mask = torch.ones(rows, length, dtype=torch.long)
    mask[0, -2:] = 0
    return {"input_ids": torch.randint(50, (rows, length)), "attention_mask": mask}


def without_kernels(function, stage, **settings):
    """Compiles as Inductor does up to its kernels, and runs the graphs that it would lower."""
    graph_pass, graphs = rewright.Pass(LIBRARY, stage), []

    def keep(module, _inputs, **_):
        graphs.append(module.graph)
        return make_boxed_func(module.forward)

    # Inductor's own attention patterns must not get the credit.
    patches = {HOOKS[stage]: graph_pass, "pattern_matcher": False}
    backend = functools.partial(compile_fx, inner_compile=keep, config_patches=patches)
    return torch.compile(function, backend=backend, fullgraph=True, **settings), graph_pass, graphs


def count(graph, op):
    return len(graph.find_nodes(op="call_function", target=op))


def assert_agree(found, wanted):
    tolerance = TOLERANCES[wanted.dtype]
    torch.testing.assert_close(found, wanted, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("stage", RULES)
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("dtype", TOLERANCES, ids=["f32", "bf16"])
@pytest.mark.parametrize("name", CONFIGS)
def test_fires_in_every_layer(name, dtype, dynamic, stage):
    model = tiny_model(name, dtype)
    compiled, graph_pass, graphs = without_kernels(model, stage, dynamic=dynamic)
    with torch.no_grad():
        for shape in [(3, 7), (5, 11)] if dynamic else [(3, 7)]:
            batch = padded_batch(*shape)
            assert_agree(compiled(**batch)[0], model(**batch)[0])
    assert graph_pass.fired.get(RULES[stage], 0) >= LAYERS, graph_pass.refused
    (graph,) = graphs
    assert (count(graph, FLASH), count(graph, torch.ops.aten.amax.default)) == (LAYERS, 0)
