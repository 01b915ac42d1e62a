"""Small models of real architectures, with random weights, and inputs for them."""

import math

import torch
import transformers
from torch import nn

LAYERS = 2
VOCABULARY = 50
# Weights this large make attention far from uniform, so that a wrong scale or mask shows.
COMMON = {"attn_implementation": "eager", "initializer_range": 0.2}
TEXT = {
    **COMMON,
    "vocab_size": VOCABULARY,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "use_cache": False,
}
SIZES = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": LAYERS}
ENCODER = {**SIZES, "intermediate_size": 32}
DECODER = {**TEXT, **ENCODER, "num_key_value_heads": 2}
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
CONFIGS = {
    "llama": DECODER,
    "mistral": {**DECODER, "sliding_window": 4},
    "qwen2": DECODER,
    "bert": {**TEXT, **ENCODER, **NO_DROPOUT},
    "distilbert": {**TEXT, **SIZES, "hidden_dim": 32},
    "gpt2": {**TEXT, **SIZES, "attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0},
    "t5": {**TEXT, **SIZES, "d_kv": 8, "d_ff": 32},
    "vit": {**COMMON, **ENCODER, "image_size": 32, "patch_size": 8},
    # ResNet-18, but narrow.
    "resnet": {
        "layer_type": "basic",
        "depths": [2, 2, 2, 2],
        "hidden_sizes": [4, 8, 8, 16],
        "embedding_size": 4,
    },
}


def tiny_model(name, dtype=torch.float32, **changes):
    config = transformers.AutoConfig.for_model(name, **CONFIGS.get(name, {}) | changes)
    build = transformers.T5EncoderModel if name == "t5" else transformers.AutoModel.from_config
    model = build(config)
    with torch.no_grad():
        # A new model has zeros and ones here, which would hide a rule that lost them.
        for tensor in model.state_dict().values():
            if tensor.dim() == 1 and tensor.is_floating_point():
                tensor.add_(torch.rand_like(tensor) / 4)
    return model.to(dtype).eval()


def batch_for(model, rows=3, length=7):
    """Text is padded on both sides. In a causal model, padding on the left sees nothing at all."""
    if model.main_input_name == "pixel_values":
        return {"pixel_values": torch.randn(rows, 3, 32, 32, dtype=model.dtype)}
    mask = torch.ones(rows, length, dtype=torch.long)
    mask[0, -2:] = mask[1, :2] = 0
    return {"input_ids": torch.randint(VOCABULARY, (rows, length)), "attention_mask": mask}


class CausalAttention(nn.Module):
    """As small GPTs write it: one projection, and a triangle in a buffer."""

    def __init__(self, width=32, heads=4, context=16):
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * width)
        self.dropout = nn.Dropout(0.1)
        self.register_buffer("seen", torch.ones(1, 1, context, context).tril())

    def forward(self, x):
        rows, length, width = x.shape
        pieces = self.project(x).split(width, dim=2)
        q, k, v = (t.view(rows, length, self.heads, -1).transpose(1, 2) for t in pieces)
        scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        scores = scores.masked_fill(self.seen[:, :, :length, :length] == 0, float("-inf"))
        mixed = self.dropout(scores.softmax(dim=-1)) @ v
        return mixed.transpose(1, 2).contiguous().view(rows, length, width)


def results_and_gradients(function, leaves, *arguments, **keywords):
    """The first result, and the gradients of a fixed random sum of its elements."""
    result = function(*arguments, **keywords)
    result = result if isinstance(result, torch.Tensor) else result[0]
    weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    total = (result * weights).sum()
    return result, *torch.autograd.grad(total, list(leaves), materialize_grads=True)


def frozen(program):
    """The module of an exported program, with its weights marked as Inductor's freezing does."""
    module = program.module()
    for tensor in *module.parameters(), *module.buffers():
        tensor._is_frozen_param = True
    return module
