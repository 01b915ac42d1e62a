#!/usr/bin/env python3
"""Times models on a GPU: with the rules, with stock torch.compile, and not compiled.

It needs PyTorch for CUDA, transformers, timm and the rewright package. Each case compiles in a
process of its own, and is timed while all the others wait. docs/performance.md has the method.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import torch
import transformers
from torch import Tensor

import rewright
from gpu_cases import CASES, GROUPS, Outputs, Work

EAGER, STOCK = "not compiled", "stock"
FLOOR = 0.97
ROUND_MS = 40.0
# The rules may be this much further from the uncompiled result than stock compiling is.
ERROR_FACTOR, ERROR_SLACK = 2.0, 0.005

Results = list[list[Tensor]]  # the outputs, and in training the gradients


@dataclass
class Outcome:
    """Milliseconds a step, by side. `launched` is without CUDA graphs."""

    replayed: dict[str, float] = field(default_factory=dict)
    launched: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def speedup(self, side: str) -> float:
        times = self.launched if side == EAGER else self.replayed
        return times[STOCK] / times[side]


def run_step(work: Work, step: Callable[[], Outputs]) -> Results:
    with torch.set_grad_enabled(bool(work.parameters)):
        result = step()
    work.rewind()
    outputs = list(result) if isinstance(result, tuple) else [result]
    if not work.parameters:
        return [outputs]
    gradients = torch.autograd.grad(result, work.parameters, materialize_grads=True)
    return [[output.detach() for output in outputs], list(gradients)]


def distance(got: list[Tensor], wanted: list[Tensor]) -> float:
    """Relative, in the 2-norm over all the tensors."""
    apart = [(a - b).norm(dtype=torch.float32) for a, b in zip(got, wanted, strict=True)]
    sizes = [b.norm(dtype=torch.float32) for b in wanted]
    return float(torch.stack(apart).norm() / torch.stack(sizes).norm())


def milliseconds(run: Callable[[], object], repeats: int) -> float:
    start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(repeats):
        run()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / repeats


def race(runs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median of rounds in which the sides take turns."""
    repeats = {side: 1 + int(ROUND_MS / milliseconds(run, 2)) for side, run in runs.items()}
    times: dict[str, list[float]] = {side: [] for side in runs}
    for _ in range(rounds):
        for side, run in runs.items():
            times[side].append(milliseconds(run, repeats[side]))
    return {side: statistics.median(values) for side, values in times.items()}


def captured(run: Callable[[], object]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    return graph.replay


def slowest_kernels(run: Callable[[], object], count: int) -> Iterator[str]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
        torch.cuda.synchronize()
    events = sorted(profile.key_averages(), key=lambda event: -event.device_time_total)
    for event in events[:count]:
        yield f"  {event.device_time_total:8.0f} us {event.count:4} x {event.key[:130]}"


class Contest:
    """One case, compiled on every side and checked against the uncompiled result."""

    def __init__(self, name: str, libraries: list[str]) -> None:
        torch.manual_seed(0)
        with torch.device("cuda"):
            work = CASES[name]()
        torch._inductor.config.freezing = work.freezing
        self.outcome = Outcome()
        self.runs: dict[str, Callable[[], Results]] = {EAGER: partial(run_step, work, work.step)}
        wanted = self.runs[EAGER]()
        errors = {}
        for side in [STOCK, *libraries]:
            passes = {} if side == STOCK else rewright.options(side)
            step = torch.compile(work.step, options=passes, dynamic=work.dynamic)
            self.runs[side] = partial(run_step, work, step)
            errors[side] = list(map(distance, self.runs[side](), wanted))
            self._judge(side, errors[side], errors[STOCK], passes)
            torch.cuda.empty_cache()

    def _judge(self, side: str, errors: list[float], stock: list[float], passes: Any) -> None:
        fired = sum((Counter(each.fired) for each in passes.values()), Counter())
        shown = ", ".join(f"{error:.2g}" for error in errors)
        self.outcome.notes.append(f"{side}: error {shown}; fired {dict(fired)}")
        for what, ours, theirs in zip(("outputs", "gradients"), errors, stock, strict=False):
            if not ours <= ERROR_FACTOR * theirs + ERROR_SLACK:
                self.outcome.faults.append(f"{side}: {what} off by {ours:.2g}, stock {theirs:.2g}")

    def time(self, rounds: int, kernels: int) -> Outcome:
        self.outcome.launched = race({side: self.runs[side] for side in (EAGER, STOCK)}, rounds)
        replays: dict[str, Callable[[], object]] = {
            side: captured(run) for side, run in self.runs.items() if side != EAGER
        }
        self.outcome.replayed = race(replays, rounds)
        for side, replay in replays.items() if kernels else ():
            self.outcome.notes += [f"{side}:", *slowest_kernels(replay, kernels)]
        return self.outcome


def serve(name: str, arguments: argparse.Namespace, parent: Connection) -> None:
    """Says when it has compiled, waits for its turn, and sends its outcome."""
    # A cache hit would run no pass, and so count no rewrite.
    torch._inductor.config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = False
    try:
        contest = Contest(name, arguments.rules)
        print(f"compiled {name}", file=sys.stderr)
        parent.send(None)
        parent.recv()
        parent.send(contest.time(arguments.rounds, arguments.kernels))
    except Exception:
        parent.send(Outcome(faults=[traceback.format_exc()[-3000:]]))


def reply(child: Connection, deadline: float) -> Any:
    if not child.poll(max(0.0, deadline - time.monotonic())):
        return Outcome(faults=["it ran out of time"])
    try:
        return child.recv()
    except EOFError:
        return Outcome(faults=["the process died"])


def run_together(names: list[str], arguments: argparse.Namespace) -> dict[str, Outcome]:
    context = multiprocessing.get_context("spawn")
    workers = {}
    for name in names:
        ours, theirs = context.Pipe()
        process = context.Process(target=serve, args=(name, arguments, theirs))
        process.start()
        theirs.close()
        workers[name] = process, ours
    deadline = time.monotonic() + arguments.limit
    outcomes = {name: reply(child, deadline) for name, (_, child) in workers.items()}
    for name, (process, _) in workers.items():
        if outcomes[name] is not None:
            process.kill()  # or it might disturb the timing of the others
    for name, (process, child) in workers.items():
        if outcomes[name] is None:
            child.send("your turn")
            outcomes[name] = reply(child, time.monotonic() + arguments.limit)
        process.kill()  # frees the GPU's memory at once
        process.join()
        print(name, *outcomes[name].notes, *outcomes[name].faults, sep="\n  ", file=sys.stderr)
    return outcomes


def table(outcomes: dict[str, Outcome], libraries: list[str]) -> Iterator[str]:
    sides = [*libraries, EAGER]
    timed = {name: outcome for name, outcome in outcomes.items() if outcome.replayed}
    yield f"| Case | Stock, ms | {' | '.join(sides)} |"
    yield "|---" * (2 + len(sides)) + "|"
    for name, outcome in timed.items():
        cells = [f"{outcome.speedup(side):.2f}" for side in sides]
        if outcome.speedup(libraries[0]) < FLOOR:
            cells[0] += " **missed**"
        yield f"| {name} | {outcome.replayed[STOCK]:.3g} | {' | '.join(cells)} |"
    if timed:
        means = (statistics.geometric_mean(o.speedup(s) for o in timed.values()) for s in sides)
        yield f"| Geometric mean | | {' | '.join(f'{mean:.2f}' for mean in means)} |"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} (default: all)")
    add("--only", nargs="+", default=[""], metavar="TEXT", help="the cases whose names have one")
    add("--rules", nargs="+", default=["std/speed.rw"], metavar="FILE", help="a column for each")
    add("--rounds", type=int, default=7, help="how often each side is timed (default: 7)")
    add("--kernels", type=int, default=0, metavar="N", help="list each side's N slowest kernels")
    add("--jobs", type=int, default=os.cpu_count(), help="how many cases share the GPU's memory")
    add("--limit", type=float, default=900, metavar="SECONDS", help="for compiling one case")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.groups if name not in GROUPS]:
        parser.error(f"no group {unknown[0]}; there are {', '.join(GROUPS)}")
    if not torch.cuda.is_available():
        parser.error("this PyTorch finds no GPU")
    return arguments


def main(arguments: argparse.Namespace) -> bool:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    groups = {
        group: [name for name in GROUPS[group] if any(text in name for text in arguments.only)]
        for group in arguments.groups or GROUPS
    }
    names = [name for group in groups.values() for name in group]
    outcomes: dict[str, Outcome] = {}
    for first in range(0, len(names), arguments.jobs):
        outcomes |= run_together(names[first : first + arguments.jobs], arguments)
    versions = f"PyTorch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{torch.cuda.get_device_name()}, {versions}. Each figure is a speed-up over stock.")
    for group in filter(None, groups.values()):
        print("", *table({name: outcomes[name] for name in group}, arguments.rules), sep="\n")
    faulty = [name for name, outcome in outcomes.items() if outcome.faults]
    for name in faulty:
        print(f"error in {name}: {outcomes[name].faults[0].splitlines()[-1]}")
    return not faulty


if __name__ == "__main__":
    sys.exit(0 if main(parse_arguments()) else 1)
