"""Measures rewright.Pass on the programs of unrolled.py, at two sizes.

    live_growth.py STEPS ROUNDS CASE...

Each line of output is a key, as `seconds:cats:200`, and a value.
"""

from __future__ import annotations

import gc
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.passes.fake_tensor_prop import FakeTensorProp

import rewright
from unrolled import CASES, Case, Program


def define_ops() -> torch.library.Library:
    library = torch.library.Library("bench", "DEF")
    for name in ("put", "relu_put"):
        library.define(f"{name}(Tensor(a!) buffer, Tensor x) -> ()")
        torch.library.register_fake(f"bench::{name}", lambda *_: None, lib=library)
    library.define("total(Tensor[] xs) -> Tensor")
    torch.library.register_fake("bench::total", lambda xs: xs[0].new_empty(4), lib=library)
    return library


def trace(program: Program) -> fx.GraphModule:
    """The program's constants become frozen weights."""
    module, graph = torch.nn.Module(), fx.Graph()
    tracer, mode = fx.proxy.GraphAppendingTracer(graph), FakeTensorMode(allow_non_fake_inputs=True)
    frozen = set(program.constants)
    given = [name for name in program.inputs if name not in frozen]
    names: dict[str, Any] = {name: fx.Proxy(graph.placeholder(name), tracer) for name in given}
    for name in program.constants:
        weight = torch.ones(program.inputs[name])
        weight._is_frozen_param = True  # type: ignore[attr-defined]
        module.register_buffer(name, weight)
        names[name] = fx.Proxy(graph.get_attr(name), tracer)
    exec("\n".join(program.statements), {"torch": torch, "aten": torch.ops.aten}, names)
    graph.output([names[name].node for name in program.outputs])
    traced = fx.GraphModule(module, graph)
    FakeTensorProp(traced, mode).propagate(*(torch.empty(program.inputs[name]) for name in given))
    return traced


def rewrite_copy(
    case: Case, steps: int, traced: fx.GraphModule, meter: Callable[[], float]
) -> float:
    """By how much the meter rises in one call of a new pass."""
    graph = fx.Graph()
    graph.output(graph.graph_copy(traced.graph, {}))
    module = fx.GraphModule(traced, graph)
    rewrite = rewright.Pass(rewright.Text(case.rules), case.stages[-1])  # type: ignore[arg-type]
    gc.collect()
    gc.freeze()
    start = meter()
    rewrite(module.graph)
    end = meter()
    gc.unfreeze()
    if not case.is_right(steps, sum(rewrite.fired.values())):
        sys.exit(f"{case.name}, {steps} steps: fired {rewrite.fired}, refused {rewrite.refused}")
    return end - start


def peak_bytes() -> float:
    """Of what Python allocates between one reading and the next."""
    if not tracemalloc.is_tracing():
        tracemalloc.start()
        return 0
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def main(steps: int, rounds: int, names: list[str]) -> None:
    _library = define_ops()
    for case in (CASES[name] for name in names):
        rewrite_copy(case, 3, trace(case.make(3)), time.process_time)  # loads what any call needs
        sizes = {size: trace(case.make(size)) for size in (steps, 10 * steps)}
        for key, meter in [("seconds", time.process_time)] * rounds + [("bytes", peak_bytes)]:
            for size, traced in sizes.items():
                print(f"{key}:{case.name}:{size}", rewrite_copy(case, size, traced, meter))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
