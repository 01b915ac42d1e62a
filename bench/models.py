"""Times models with eager attention under torch.compile, with and without the rule library.

    models.py SEED ROUNDS

Each line of output is a key and a value, as from the other harnesses.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.utils import counters
from transformers import AutoConfig, AutoModel

import rewright

LIBRARY = ["std/all.rw", "std/attention.rw"]
LAYERS, VOCABULARY = 4, 1000
# The sequence length, and what differs from the default configuration. The layers are those of
# SmolLM2-135M, BERT-base and GPT-2.
MODELS: dict[str, tuple[int, dict[str, int]]] = {
    "llama": (
        2048,
        {
            "hidden_size": 576,
            "intermediate_size": 1536,
            "num_attention_heads": 9,
            "num_key_value_heads": 3,
        },
    ),
    "bert": (512, {}),
    "gpt2": (1024, {}),
}


def build(name: str, sizes: dict[str, int]) -> Any:
    config = AutoConfig.for_model(name, num_hidden_layers=LAYERS, use_cache=False, **sizes)
    from_config: Callable[..., Any] = AutoModel.from_config
    return from_config(config, attn_implementation="eager").train(False)


def padded_sequence(length: int) -> dict[str, torch.Tensor]:
    mask = torch.ones(1, length, dtype=torch.int64)
    mask[:, -length // 16 :] = 0
    return {"input_ids": torch.randint(VOCABULARY, (1, length)), "attention_mask": mask}


def race(name: str, rounds: int) -> None:
    length, sizes = MODELS[name]
    model, inputs = build(name, sizes), padded_sequence(length)
    options = rewright.options(LIBRARY)
    torch.compiler.reset()
    counters.clear()
    runs = {
        "without": torch.compile(model, fullgraph=True),
        "with": torch.compile(model, fullgraph=True, options=options),
    }

    wanted = runs["without"](**inputs)[0]
    print(f"{name}-fused-by-inductor", counters["inductor"]["fuse_attention"])
    torch.testing.assert_close(runs["with"](**inputs)[0], wanted, atol=1e-3, rtol=1e-3)
    fused = options["pre_grad_custom_pass"].fired.get("fuse_attention", 0)
    if fused != LAYERS:
        sys.exit(f"the library fused attention in {fused} of the {LAYERS} layers of {name}")

    print(f"{name}-length", length)
    for _ in range(rounds):
        for key, run in runs.items():
            start = time.perf_counter()
            run(**inputs)
            print(f"{name}-{key}", time.perf_counter() - start)


def main(seed: int, rounds: int) -> None:
    torch.manual_seed(seed)
    print("layers", LAYERS)
    # A cache hit would run no pass, and so count no fusion.
    with (
        torch.no_grad(),
        torch._inductor.config.patch(fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        for name in MODELS:
            race(name, rounds)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
