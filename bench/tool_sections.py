"""The sections that time the whole of `rewright opt`."""

from __future__ import annotations

import json
from pathlib import Path

from harness import Bench, BenchError, Command, execute
from report import Report, Row
from workloads import MANY_NODES, NODES

MLIR_OPT = Path("/usr/lib/llvm-19/bin/mlir-opt")


def check_tool(bench: Bench, name: str) -> Command:
    """Returns the command to time."""
    work, stats = bench.workloads[name], bench.files.directory / "stats.json"
    command = [*bench.opt(work), "-o", bench.files.directory / "rewritten.py"]
    execute([*command, "--stats", stats])
    fired = json.loads(stats.read_text())["fired"]
    if {rule: count for rule, count in fired.items() if count} != work.fired:
        raise BenchError(f"{name}: fired {fired}, not {work.fired}")
    return command


def check_mlir_opt(bench: Bench, name: str) -> Command:
    """Returns the command to time, which runs no pass."""
    graph = bench.files.mlir_path(bench.workloads[name].graph)
    written = bench.files.directory / "written.mlir"
    options = "--allow-unregistered-dialect", "--mlir-disable-threading"
    command: Command = [MLIR_OPT, *options, graph, "-o", written]
    execute(command)
    if written.read_text().count(' = "') != graph.read_text().count(' = "'):
        raise BenchError(f"{name}: mlir-opt did not write the ops that it read")
    return command


def whole_job(bench: Bench, report: Report) -> None:
    name = f"scale-{NODES}"
    commands = {"tool": check_tool(bench, name), "mlir": check_mlir_opt(bench, name)}
    outputs = bench.interleave({side: bench.launch(words, 3) for side, words in commands.items()})
    work, peer = f"`rewright opt` on {NODES:,} nodes", "`mlir-opt`, only reading and writing"
    ours, theirs = (output.median() * 1e3 for output in outputs.values())
    report.rows.append(Row(f"{work}, time", "ms", ours, peer, theirs, times_faster=8))
    ours, theirs = (output.median("bytes") / 1e6 for output in outputs.values())
    report.rows.append(Row(f"{work}, peak", "MB", ours, peer, theirs, times_cost=0.333))


def scale(bench: Bench, report: Report) -> None:
    names = [f"scale-{nodes}" for nodes in (NODES, MANY_NODES)]
    commands = {name: bench.launch(check_tool(bench, name), 1) for name in names}
    small, large = bench.interleave(commands).values()
    for what, key, unit, size in (("time", "seconds", "ms", 1e-3), ("peak", "bytes", "MB", 1e6)):
        work = f"`rewright opt` on {MANY_NODES:,} nodes, {what}"
        ours, theirs = large.median(key) / size, small.median(key) / size
        report.rows.append(Row(work, unit, ours, f"{NODES:,} nodes", theirs, times_cost=12))


def startup(bench: Bench, report: Report) -> None:
    commands = {"tool": check_tool(bench, "ten-nodes"), "empty": [bench.programs / "empty"]}
    outputs = bench.interleave({name: bench.launch(words, 50) for name, words in commands.items()})
    ours, empty = (output.median() * 1e3 for output in outputs.values())
    work = "`rewright opt` on ten nodes, whole process"
    report.rows.append(Row(work, "ms", ours, "an empty C program", empty, times_cost=5))
