"""The library's attention rules on real models, through the hooks of torch.compile."""

import functools
import math

import pytest
import torch
import torch.nn.functional as F
import transformers
from functorch.compile import make_boxed_func
from inductor_stages import staged
from tiny_models import LAYERS, CausalAttention, batch_for, results_and_gradients, tiny_model
from torch._inductor.compile_fx import compile_fx

import rewright

aten = torch.ops.aten
LIBRARY = ["std/all.rw", "std/attention.rw"]
RULES = {"pre_grad": "fuse_attention", "joint": "fuse_traced_attention"}
HOOKS = {"pre_grad": "pre_grad_custom_pass", "joint": "joint_custom_pre_pass"}
TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 8e-2}
FLASH = aten._scaled_dot_product_flash_attention_for_cpu.default


@pytest.fixture(autouse=True)
def fresh_compiler():
    """A cache hit would run no pass."""
    torch.compiler.reset()
    torch.manual_seed(0)
    with (
        torch._inductor.config.patch(fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield


def without_kernels(function, stage, params=None, **settings):
    """Compiles as Inductor does up to its kernels, and runs the graphs that it would lower."""
    graph_pass, graphs = rewright.Pass(LIBRARY, stage, params=params), []

    def keep(module, _inputs, **_):
        graphs.append(module.graph)
        return make_boxed_func(module.forward)

    # Inductor's own attention patterns must not get the credit.
    patches = {HOOKS[stage]: graph_pass, "pattern_matcher": False}
    backend = functools.partial(compile_fx, inner_compile=keep, config_patches=patches)
    return torch.compile(function, backend=backend, fullgraph=True, **settings), graph_pass, graphs


def in_pre_grad(function):
    graph_pass = rewright.Pass("std/attention.rw", "pre_grad")
    return staged(graph_pass, "pre_grad", function)[0], graph_pass


def count(graph, op):
    return len(graph.find_nodes(op="call_function", target=op))


def assert_agree(found, wanted, dtype=torch.float32):
    torch.testing.assert_close(found, wanted, atol=TOLERANCES[dtype], rtol=TOLERANCES[dtype])


def assert_keeps_the_numbers(compiled, model, dynamic=False):
    with torch.no_grad():
        for shape in [(3, 7), (5, 11)] if dynamic else [(3, 7)]:
            batch = batch_for(model, *shape)
            assert_agree(compiled(**batch)[0], model(**batch)[0], model.dtype)


def fired_in_pre_grad(model, dynamic=False):
    graph_pass = rewright.Pass(LIBRARY, "pre_grad")
    compiled, modules = staged(graph_pass, "pre_grad", model, dynamic)
    assert_keeps_the_numbers(compiled, model, dynamic)
    assert len(modules) == 1
    return graph_pass.fired


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
@pytest.mark.parametrize("name", ["llama", "bert", "gpt2"])
def test_fires_in_every_layer(name, dtype, dynamic):
    fired = fired_in_pre_grad(tiny_model(name, dtype), dynamic)
    assert fired["fuse_attention"] == LAYERS
    assert fired.get("share_attention_heads") == (LAYERS if name == "llama" else None)


@pytest.mark.parametrize(
    ("dtype", "dynamic"),
    [(torch.float32, False), (torch.bfloat16, True)],
    ids=["f32-static", "bf16-dynamic"],
)
@pytest.mark.parametrize("name", ["llama", "bert", "gpt2"])
def test_fires_in_every_layer_of_the_joint_graph(name, dtype, dynamic):
    model = tiny_model(name, dtype)
    compiled, _, graphs = without_kernels(model, "joint", dynamic=dynamic)
    assert_keeps_the_numbers(compiled, model, dynamic)
    (graph,) = graphs
    assert (count(graph, FLASH), count(graph, aten.amax.default)) == (LAYERS, 0)


@pytest.mark.parametrize("name", ["mistral", "qwen2", "distilbert", "t5", "vit"])
def test_fires_in_other_architectures(name):
    assert fired_in_pre_grad(tiny_model(name))["fuse_attention"] == LAYERS


@pytest.mark.parametrize("stage", RULES)
def test_fires_in_a_layer_that_is_written_by_hand(stage):
    layer, x = CausalAttention().eval(), torch.randn(3, 7, 32) * 3
    compiled, graph_pass, _ = without_kernels(layer, stage)
    with torch.no_grad():
        assert_agree(compiled(x), layer(x))
    assert graph_pass.fired[RULES[stage]] == 1


def test_fires_under_autocast():
    model = tiny_model("llama")
    compiled, _, graphs = without_kernels(model, "joint")
    batch = batch_for(model)
    with torch.no_grad(), torch.autocast("cpu"):
        assert_agree(compiled(**batch)[0], model(**batch)[0], torch.bfloat16)
    assert count(graphs[0], FLASH) == LAYERS


@pytest.mark.parametrize(("name", "stage"), [("llama", "pre_grad"), ("gpt2", "joint")])
def test_keeps_the_gradients_of_a_padded_batch(name, stage):
    model = tiny_model(name).train()
    compiled, _, graphs = without_kernels(model, stage)
    batch = batch_for(model)
    found = results_and_gradients(compiled, model.parameters(), **batch)
    assert_agree(found, results_and_gradients(model, model.parameters(), **batch))
    # In the joint graph, the backward pass reads the weights.
    assert count(graphs[0], FLASH) == (LAYERS if stage == "pre_grad" else 0)


def lowest(scores):
    return torch.finfo(scores.dtype).min


MASKS = {
    "added": lambda s, hidden: s + torch.where(hidden, lowest(s), 0).to(s.dtype),
    "added-twice": lambda s, hidden: s + hidden[0, 0] + hidden.to(s.dtype) * lowest(s),
    "added-and-filled": lambda s, hidden: torch.where(torch.arange(6) > 0, s + hidden, -math.inf),
    "filled": lambda s, hidden: s.masked_fill(hidden, lowest(s)),
    "selected": lambda s, hidden: torch.where(~hidden, s, -1e4),
}


def operands(dtype=torch.float32, gradients=False):
    """Queries, keys, values, and a mask in which one row hides everything."""
    shapes = [(2, 3, length, 8) for length in (5, 6, 6)]
    hidden = torch.rand(2, 1, 5, 6) < 0.4
    hidden[1, 0, 2] = True
    return *(torch.randn(shape, dtype=dtype, requires_grad=gradients) for shape in shapes), hidden


@pytest.mark.parametrize("dtype", TOLERANCES, ids=["f32", "f16", "bf16"])
@pytest.mark.parametrize("mask", MASKS)
def test_keeps_results_and_gradients_in_rows_that_are_fully_masked(mask, dtype):
    def attention(q, k, v, hidden):
        scores = MASKS[mask](q @ k.mT / math.sqrt(8), hidden)
        return F.softmax(scores.float(), -1).type_as(scores) @ v

    inputs = operands(dtype, gradients=True)
    compiled, _, graphs = without_kernels(attention, "pre_grad", {"std_max_mask_fill": -1e4})
    found = results_and_gradients(compiled, inputs[:3], *inputs)
    assert_agree(found, results_and_gradients(attention, inputs[:3], *inputs), dtype)
    assert count(graphs[0], FLASH) == 1


def left_padded(fill, causal_fill):
    """The first rows of one sequence are hidden, and some of their keys twice."""
    padding = torch.zeros(2, 1, 1, 6)
    padding[0, ..., :3] = fill
    return torch.full((5, 6), causal_fill).triu(1), padding


def all_padding(fill, _):
    """One row of masks for all queries, which hides a whole sequence, and some keys twice."""
    first, second = torch.zeros(2, 2, 1, 1, 6)
    first[0] = second[:, ..., 4:] = fill
    return first, second


@pytest.mark.parametrize("learnt", [(0, 1, 2), (0,), (1,), (2,)], ids=["all", "q", "k", "v"])
@pytest.mark.parametrize(
    ("masks", "fill", "causal_fill"),
    [
        (left_padded, torch.finfo().min, torch.finfo().min),
        (left_padded, -1e9, -1e9),
        (left_padded, -1e9, -math.inf),
        (all_padding, -1e9, None),
    ],
)
@pytest.mark.parametrize("is_summed", [False, True], ids=["apart", "summed"])
def test_keeps_the_gradients_of_hidden_rows_that_are_not_level(
    masks, fill, causal_fill, is_summed, learnt
):
    def attention(q, k, v, *masks):
        return sum(masks, q @ k.mT / math.sqrt(8)).softmax(-1) @ v

    biases = masks(fill, causal_fill)
    inputs = (*operands()[:3], *([sum(biases)] if is_summed else biases))
    leaves = [inputs[index].requires_grad_() for index in learnt]
    compiled, graph_pass = in_pre_grad(attention)
    found = results_and_gradients(compiled, leaves, *inputs)
    assert_agree(found, results_and_gradients(attention, leaves, *inputs))
    assert graph_pass.fired["fuse_attention"] == 1


def in_place(q, k, v, bias, hidden):
    scores = q @ k.mT
    scores /= 3
    scores += bias
    return scores.masked_fill_(hidden, -math.inf).softmax(-1) @ v


def in_three_dimensions(q, k, v, bias, hidden):
    q, k, v, bias = (t.flatten(0, 1) for t in (q, k, v, bias.expand(2, 3, 1, 6)))
    scores = MASKS["added"](bias.baddbmm(q, k.mT, alpha=0.3).view(2, 3, 5, 6), hidden)
    return scores.view(6, 5, 6).softmax(-1).bmm(v)


def of_scores(function):
    def attention(q, k, v, bias, hidden):
        return function(q @ k.mT, bias, hidden).softmax(-1).to(v.dtype) @ v

    return attention


def widened(q, k, v, _, hidden):
    mask = torch.where(hidden, lowest(v), 0).to(v.dtype)
    return (q.float() @ k.float().mT + mask).softmax(-1).to(v.dtype) @ v


ADDED, FILLED = MASKS["added"], MASKS["filled"]
FORMS = {
    "in-place": lambda *inputs: in_place(*inputs[:4], inputs[4] & (torch.arange(6) > 0)),
    "three-dimensions": in_three_dimensions,
    "widened-operands": widened,
    "wider-queries": lambda q, k, *rest: widened(q.float() * 0.3, k, *rest),
    "one-head-of-keys": lambda q, k, v, *_: (q @ k[:, :1].mT).softmax(-1) @ v[:, :1],
    "scaled-keys": lambda q, k, v, *_: (q @ (k.mT / 3)).softmax(-1) @ v,
    "two-scales": of_scores(lambda s, b, h: ADDED(s * 0.5 / 2, h)),
    "scaled-after-the-mask": of_scores(lambda s, b, h: ADDED(s, h) / 3),
    "scaled-between-biases": of_scores(lambda s, b, h: ADDED((s + b) * 0.3, h)),
    "wider-bias": of_scores(lambda s, b, h: s + (b.float() + 300)),
    "fill-then-mask": of_scores(lambda s, b, h: ADDED(FILLED(s.float(), h[:1, :, :1]), h)),
    "bias-then-fill": of_scores(lambda s, b, h: FILLED(s.float() + b, h)),
    "two-fills": of_scores(lambda s, b, h: FILLED(FILLED(s.float(), h[:1, :, :1]), h)),
}
FILLS_BESIDE_A_BIAS = ("fill-then-mask", "bias-then-fill", "two-fills")


@pytest.mark.parametrize(
    ("dtype", "training"),
    [(torch.float32, True), (torch.float16, False), (torch.bfloat16, False)],
    ids=["f32-training", "f16", "bf16"],
)
@pytest.mark.parametrize("form", FORMS)
def test_fuses_other_forms(form, dtype, training):
    *qkv, hidden = operands(dtype, gradients=training)
    inputs = (*qkv, torch.randn(3, 1, 6, dtype=dtype), hidden)
    compiled, graph_pass = in_pre_grad(FORMS[form])
    if training:
        found = results_and_gradients(compiled, qkv, *inputs)
        assert_agree(found, results_and_gradients(FORMS[form], qkv, *inputs))
    else:
        assert_agree(compiled(*inputs), FORMS[form](*inputs), dtype)
    is_left = training and form in FILLS_BESIDE_A_BIAS
    assert graph_pass.fired.get("fuse_attention", 0) == (0 if is_left else 1)


@pytest.mark.parametrize("mask", ["added", "added-twice", "filled"])
def test_keeps_the_gradients_under_autocast(mask):
    def attention(q, k, v, hidden):
        with torch.autocast("cpu"):
            return MASKS[mask]((q @ k.mT / math.sqrt(8)).float(), hidden).softmax(-1) @ v

    inputs = operands(gradients=True)
    compiled, _, graphs = without_kernels(attention, "pre_grad")
    found = results_and_gradients(compiled, inputs[:3], *inputs)
    assert_agree(found, results_and_gradients(attention, inputs[:3], *inputs), torch.bfloat16)
    (call,) = graphs[0].find_nodes(op="call_function", target=FLASH)
    assert call.args[0].meta["val"].dtype == torch.bfloat16


def test_knows_a_mask_that_absorbed_the_scores_before_it_was_scaled():
    def attention(q, k, v, hidden):
        return ((q @ k.mT + hidden * -1e9) / 64).softmax(-1) @ v

    inputs = operands(gradients=True)
    compiled, graph_pass = in_pre_grad(attention)
    found = results_and_gradients(compiled, inputs[:3], *inputs)
    assert_agree(found, results_and_gradients(attention, inputs[:3], *inputs))
    assert graph_pass.fired["fuse_attention"] == 1


@pytest.mark.parametrize("stage", RULES)
def test_differs_only_in_rows_that_are_nan_as_written(stage):
    def attention(q, k, v, hidden):
        return (q @ k.mT).masked_fill(hidden, -math.inf).softmax(-1) @ v

    inputs = operands()
    wanted = attention(*inputs)
    assert wanted.isnan().any()
    assert_agree(without_kernels(attention, stage)[0](*inputs), wanted.nan_to_num(0))


def test_gives_a_learnt_scale_its_gradient():
    def attention(q, k, v, hidden, scale):
        return MASKS["added"](q @ k.mT * scale, hidden).softmax(-1) @ v

    inputs = (*operands(), torch.tensor(-0.5, requires_grad=True))
    compiled, graph_pass, _ = without_kernels(attention, "pre_grad")
    found = results_and_gradients(compiled, inputs[-1:], *inputs)
    assert_agree(found, results_and_gradients(attention, inputs[-1:], *inputs))
    assert graph_pass.fired["fuse_attention"] == 1


NEAR_MISSES = {
    "dropout": lambda s, v: F.dropout(s.softmax(-1), 0.5, training=True) @ v,
    "returned-weights": lambda s, v: ((weights := s.softmax(-1)) @ v, weights),
    "softmax-over-queries": lambda s, v: s.softmax(-2) @ v,
    "mild-fill": lambda s, v: s.masked_fill(s > 0, -5.0).softmax(-1) @ v,
    "capped-scores": lambda s, v: s.tanh().softmax(-1) @ v,
}


@pytest.mark.parametrize("stage", RULES)
@pytest.mark.parametrize("miss", NEAR_MISSES)
def test_leaves_alone(miss, stage):
    def attention(q, k, v):
        return NEAR_MISSES[miss](q @ k.mT, v)

    compiled, graph_pass, graphs = without_kernels(attention, stage)
    compiled(*operands()[:3])
    assert RULES[stage] not in graph_pass.fired
    assert count(graphs[0], aten.bmm.default) == 2


def with_inductor(model, **settings):
    options = rewright.options(LIBRARY)
    return torch.compile(model, options=options, **settings), options[HOOKS["pre_grad"]]


def test_inductor_runs_llama_with_dynamic_shapes():
    model = tiny_model("llama", torch.bfloat16, num_hidden_layers=1)
    compiled, graph_pass = with_inductor(model, dynamic=True)
    assert_keeps_the_numbers(compiled, model, dynamic=True)
    assert graph_pass.fired["fuse_attention"] >= 1


def test_inductor_gives_the_logits_of_pretrained_distilgpt2():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    texts = ["A compiler turns a program into another that does the same.", "It rained."]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    compiled, graph_pass = with_inductor(model)
    with torch.no_grad():
        found, wanted = (run(**batch, use_cache=False).logits for run in (compiled, model))
    assert graph_pass.fired["fuse_attention"] == model.config.n_layer
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=1e-4)
