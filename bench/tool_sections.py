"""The sections that time the whole of `rewright opt`."""

from __future__ import annotations

import json

from harness import Bench, BenchError, Command, execute
from report import Report, Row
from workloads import MANY_NODES, NODES


def check_tool(bench: Bench, name: str) -> Command:
    """Returns the command to time."""
    work, stats = bench.workloads[name], bench.files.directory / "stats.json"
    command = [*bench.opt(work), "-o", bench.files.directory / "rewritten.py"]
    execute([*command, "--stats", stats])
    fired = json.loads(stats.read_text())["fired"]
    if {rule: count for rule, count in fired.items() if count} != work.fired:
        raise BenchError(f"{name}: fired {fired}, not {work.fired}")
    return command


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
