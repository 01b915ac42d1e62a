"""Runs workloads, and checks that the right work was done."""

from __future__ import annotations

from harness import Bench, BenchError, Output
from workloads import Workload

PER_NODE = "ns a node"


def check(name: str, work: Workload, output: Output) -> None:
    fired, mode = output.counts("fired"), output.counts("mutation")
    if work.fired is not None and fired != work.fired:
        refused = output.counts("refused")
        raise BenchError(f"{name}: fired {fired}, not {work.fired}; refused {refused}")
    if work.mutation not in ("default", *mode):
        raise BenchError(f"{name}: ran in mode {', '.join(mode)}, not {work.mutation}")


def run_checked(
    bench: Bench, names: list[str], repeats: int, limit: float = 300, more_rounds: int = 1
) -> dict[str, Output]:
    commands = {name: bench.rewright(bench.workloads[name], repeats) for name in names}
    outputs = bench.interleave(commands, limit, more_rounds)
    for name, output in outputs.items():
        check(name, bench.workloads[name], output)
    return outputs


def per_node(output: Output) -> float:
    return output.median() * 1e9 / output.median("nodes")


def describe(output: Output) -> str:
    refused = [f"{count:,} `{reason}`" for reason, count in output.counts("refused").items()]
    return ", ".join([f"{sum(output.counts('fired').values()):,} rewrites", *refused])
