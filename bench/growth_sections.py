"""The sections that look for work that grows faster than the graph."""

from __future__ import annotations

import math

from checked import PER_NODE, describe, per_node, run_checked
from harness import Bench, TooSlowError
from report import Report, Row
from workloads import STRESS_SIZES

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
    command = bench.compile(bench.workloads[f"swapped-{STRESS_SIZES[0]}"], 5)
    [compiled] = bench.interleave({"ours": command}).values()
    report.rows.append(Row("compiling 16 commutative ops", "ms", compiled.median() * 1e3))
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
