"""The sections that look for work that grows faster than the graph."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from functools import partial

from checked import PER_NODE, describe, per_node, run_checked
from harness import Bench, BenchError, Output, TooSlowError
from report import Report, Row
from torch_sections import run_in_torch
from unrolled import GROUPS, Case
from workloads import STRESS_SIZES

TEXT_STEPS, LIVE_STEPS = 1_000, 100  # and ten times as many
LIVE_GROUPS = ("lists that grow", "wide calls", "chains of aliases")
STRESS_LIMIT = 30  # seconds
STRESS_CASES = {
    "swapped": "16 commutative ops, all swapped; {} nodes",
    "wrong-leaf": "16 commutative ops, one leaf wrong; {} nodes",
    "siblings": "three roots, siblings match; {} users",
    "no-partner": "three roots, a partner missing; {} users",
    "mm-siblings": "three roots, each over an `mm`, siblings match; {} users",
    "mm-no-partner": "three roots, each over an `mm`, a partner missing; {} users",
}


def blow_up(bench: Bench, report: Report) -> None:
    for case, title in STRESS_CASES.items():
        work = title.format(f"{STRESS_SIZES[1]:,}")
        names = [f"{case}-{size}" for size in STRESS_SIZES]
        try:
            small, large = run_checked(bench, names, 1, STRESS_LIMIT).values()
        except TooSlowError:
            report.rows.append(Row(work, PER_NODE, math.inf))
            continue
        work, peer = f"{work} ({describe(large)})", "a tenth of the size"
        report.rows.append(
            Row(work, PER_NODE, per_node(large), peer, per_node(small), times_cost=3)
        )


# By the name of a case, and then by "seconds" or "bytes": the figures at the two sizes.
Figures = dict[str, dict[str, list[float]]]


def worst_rows(work: str, figures: Figures, steps: int) -> Iterator[Row]:
    for what, key, unit, size in (("time", "seconds", "ms", 1e-3), ("peak", "bytes", "MB", 1e6)):
        ratios = {name: both[key][1] / both[key][0] for name, both in figures.items()}
        worst = max(ratios, key=ratios.__getitem__)
        small, large = (figure / size for figure in figures[worst][key])
        title = f"{work}, {10 * steps:,} steps, {what} (worst: {worst})"
        yield Row(title, unit, large, f"{steps:,} steps", small, times_cost=12)


def run_tool(bench: Bench, case: Case, stage: str) -> list[Output]:
    """At each of the two sizes, which take turns."""
    rules = bench.files.write(f"{case.name}.rw", case.rules.splitlines)
    folder, commands = bench.files.directory, {}
    for steps in (TEXT_STEPS, 10 * TEXT_STEPS):
        graph = bench.files.write(f"{case.name}-{steps}.py", partial(lines_of, case, steps))
        stats, written = folder / f"{steps}.json", folder / "written.py"
        words = ["opt", "-r", rules, graph, "--stage", stage, "--stats", stats, "-o", written]
        commands[str(steps)] = bench.launch([bench.tool, *map(str, words)], 1)
    outputs = bench.interleave(commands, STRESS_LIMIT)
    for name in outputs:
        fired = json.loads((folder / f"{name}.json").read_text())["fired"]
        if not case.is_right(int(name), sum(fired.values())):
            raise BenchError(f"{case.name} in {stage}, {name} steps: fired {fired}")
    return list(outputs.values())


def lines_of(case: Case, steps: int) -> Iterator[str]:
    return case.make(steps).lines()


def growth(bench: Bench, report: Report) -> None:
    for group, cases in GROUPS.items():
        figures: Figures = {}
        for case, stage in [(each, stage) for each in cases for stage in each.stages]:
            runs = run_tool(bench, case, stage)
            figures[f"`{case.name}` in `{stage}`"] = {
                key: [run.median(key) for run in runs] for key in ("seconds", "bytes")
            }
        report.rows += worst_rows(f"`rewright opt`, {group}", figures, TEXT_STEPS)


def live_growth(bench: Bench, report: Report) -> None:
    names = [case.name for group in LIVE_GROUPS for case in GROUPS[group] if not case.is_text_only]
    output = run_in_torch(bench, "live_growth.py", LIVE_STEPS, bench.rounds, *names)
    sizes = LIVE_STEPS, 10 * LIVE_STEPS
    figures: Figures = {
        f"`{name}`": {
            key: [output.median(f"{key}:{name}:{steps}") for steps in sizes]
            for key in ("seconds", "bytes")
        }
        for name in names
    }
    report.rows += worst_rows("a live `Pass`, lists and chains", figures, LIVE_STEPS)
