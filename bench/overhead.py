#!/usr/bin/env python3
"""Times Rewright's share of a torch.compile of Llama with `rewright.options()`, cold and warm.

Two compilations differ by more than that share. So the clock is read within one: the time in
Rewright's entry points stands against all the rest. Each line of output is a key and a value, as
from the other harnesses.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch._dynamo.utils import counters

from gpu_cases import LLAMA, Model, Work, decode, prefill, train

STEPS: dict[str, Callable[[Model], Work]] = {
    "prefill": partial(prefill, batch=1, length=4096),
    "decode": partial(decode, batch=16, length=4096),
    "training": lambda model: train(model.but(use_cache=False), 1, 4096),
}
# The same graph, in sizes that a CPU runs in a moment.
NARROW = LLAMA.but(hidden_size=64, intermediate_size=256, num_attention_heads=4).but(
    num_key_value_heads=1, vocab_size=1024
)


class Stopwatch:
    """Seconds of wall time, by name."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start


def timed_options(watch: Stopwatch) -> dict[str, Any]:
    """The default options, with the clock on all that PyTorch calls of them."""
    with watch.timing("import"):
        from rewright import Pass, options
    with watch.timing("rules"):
        made = options()
    for method, name in (("uuid", "keys"), ("__call__", "passes")):
        setattr(Pass, method, watch.timing(name)(getattr(Pass, method)))
    return made


def run_step(work: Work, step: Callable[[], Any]) -> None:
    with torch.set_grad_enabled(bool(work.parameters)):
        result = step()
    if work.parameters:
        torch.autograd.grad(result, work.parameters)
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def compile_once(name: str, layers: int) -> dict[str, float]:
    """The first step includes compiling, and a second shows how much of it was not."""
    device, model = ("cuda", LLAMA) if torch.cuda.is_available() else ("cpu", NARROW)
    with torch.device(device):
        work = STEPS[name](model.but(num_hidden_layers=layers))
    ours, whole = Stopwatch(), Stopwatch()
    with whole.timing("first"):
        options = timed_options(ours)
        step = torch.compile(work.step, options=options)
        run_step(work, step)
    with whole.timing("second"):
        run_step(work, step)
    total = sum(ours.seconds.values())
    return ours.seconds | {
        "ours": total,
        "rest": whole.seconds["first"] - whole.seconds["second"] - total,
        "rewrites": sum((Counter(each.applied) for each in options.values()), Counter()).total(),
        "misses": counters["inductor"]["fxgraph_cache_miss"],
        "hits": counters["inductor"]["fxgraph_cache_hit"],
    }


def in_new_process(name: str, layers: int) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(compile_once, name, layers).result()


def measure(name: str, layers: int) -> None:
    with tempfile.TemporaryDirectory() as caches:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = caches
        cold, warm = in_new_process(name, layers), in_new_process(name, layers)
    if cold["hits"] or warm["misses"] or not warm["hits"]:
        sys.exit(f"{name}: the first compilation must miss the caches, and the second hit them")
    if not cold["rewrites"] or warm["rewrites"] != cold["rewrites"]:
        sys.exit(f"{name}: {cold['rewrites']} rewrites when cold, and {warm['rewrites']} when warm")
    for state, figures in (("cold", cold), ("warm", warm)):
        for key, value in figures.items():
            print(f"{name}-{state}-{key}", value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=list(STEPS), help="what is compiled")
    parser.add_argument("--layers", type=int, default=32, help="(default: 32)")
    arguments = parser.parse_args()
    print("layers", arguments.layers)
    measure(arguments.step, arguments.layers)


if __name__ == "__main__":
    main()
