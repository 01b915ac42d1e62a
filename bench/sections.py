"""The sections of the benchmark. Each checks that the right work was done, then adds its rows."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import zip_longest
from statistics import median

from checked import PER_NODE, check, per_node, run_checked
from growth_sections import blow_up, growth, live_growth
from harness import Bench, BenchError, Command, Output
from report import Report, Row, worst
from tool_sections import scale, startup, whole_job
from torch_sections import live, models, overhead
from workloads import MANY_NODES, NODES, ROOT, RULE_COUNTS

# For each mode of the MLIR harness: its name, and how many times as fast Rewright is to be.
PEERS = {
    "pdl": ("PDL", 10),
    "pdl-once": ("PDL, one sweep", None),
    "applicator": ("PDL, no driver", 8),
}
SAMPLE_RUNS = 6
MUTATION_LIMITS = {"barrier": 1.15, "precise": 1.25}
# With repeats, and a factor for the rounds: a difference of a few percent needs many.
MUTATION_CASES = (
    (NODES, f"{NODES:,} nodes", 3, 8),
    (MANY_NODES, f"{MANY_NODES:,} nodes", 1, 3),
    ("input", "inputs written", 3, 8),
    ("root", "roots written", 3, 8),
)


def check_same_graph(bench: Bench, name: str, modes: list[str]) -> None:
    work = bench.workloads[name]
    ours = bench.listing(bench.rewright(work, 1))
    for mode in modes:
        theirs = bench.listing(bench.mlir(mode, work, 1))
        for index, (our_call, their_call) in enumerate(zip_longest(ours, theirs)):
            if our_call != their_call:
                raise BenchError(f"{name}: call {index} is {our_call}, but {their_call} in {mode}")


def race(bench: Bench, family: str, modes: list[str]) -> dict[str, dict[int, float]]:
    """Nanoseconds a node, by engine and number of rules."""
    names = {count: f"{family}-{count}" for count in RULE_COUNTS}
    commands = {}
    for name in names.values():
        commands[f"rewright {name}"] = bench.rewright(bench.workloads[name], 3)
        commands |= {f"{mode} {name}": bench.mlir(mode, bench.workloads[name], 3) for mode in modes}
    outputs = bench.interleave(commands)
    costs: dict[str, dict[int, float]] = {engine: {} for engine in ["rewright", *modes]}
    for count, name in names.items():
        check(name, bench.workloads[name], outputs[f"rewright {name}"])
        check_same_graph(bench, name, modes)
        nodes = outputs[f"rewright {name}"].median("nodes")
        for engine, curve in costs.items():
            curve[count] = outputs[f"{engine} {name}"].median() * 1e9 / nodes
    return costs


def worst_count(costs: dict[str, dict[int, float]], mode: str, rules: str = "rules") -> Row:
    peer, target = PEERS[mode]
    return worst(
        Row(f"{count:,} {rules}", PER_NODE, ours, peer, costs[mode][count], target)
        for count, ours in costs["rewright"].items()
    )


def against_mlir(bench: Bench, report: Report, family: str, lesser_driver: str) -> None:
    costs = race(bench, family, ["pdl", "native", lesser_driver])
    ours, few, many = costs["rewright"], RULE_COUNTS[0], RULE_COUNTS[-1]
    report.rows += [
        Row(f"{many:,} rules", PER_NODE, ours[many], f"{few} rules", ours[few], times_cost=1.3),
        worst_count(costs, lesser_driver),
        worst_count(costs, "pdl"),
        worst_count(race(bench, f"bare-{family}", ["pdl"]), "pdl", "bare rules"),
    ]
    for engine, mode in (("Rewright", "rewright"), ("PDL", "pdl"), ("native C++", "native")):
        report.curves[engine, family == "fuse"] = costs[mode]


def no_match(bench: Bench, report: Report) -> None:
    against_mlir(bench, report, "miss", "applicator")


def rewriting(bench: Bench, report: Report) -> None:
    against_mlir(bench, report, "fuse", "pdl-once")
    report.rows.append(worst_count(race(bench, "whole", ["pdl"]), "pdl", "rules, whole ops"))


def compiling(bench: Bench, report: Report) -> None:
    work = bench.workloads["fuse-1000"]
    theirs: Command = [
        bench.programs / "mlir_harness",
        "compile",
        bench.files.mlir_path(work.rules),
        3,
    ]
    outputs = bench.interleave({"ours": bench.compile(work, 3), "pdl": theirs})
    ours, pdl = (output.median() * 1e3 for output in outputs.values())
    report.rows.append(Row("1,000 rules", "ms", ours, "PDL", pdl, 10))


def editing(bench: Bench, report: Report) -> None:
    rules = bench.files.path(bench.workloads["fuse-1000"].rules)
    commands: dict[str, Command] = {
        "lsp": [sys.executable, ROOT / "bench" / "editor.py", bench.tool, rules, 3],
        "check": [bench.programs / "rewright_harness", "check", rules, 3],
    }
    answers, check = bench.interleave(commands).values()
    slowest = max(answers.values, key=answers.median)
    work, ours = f"1,000 rules, {slowest}", answers.median(slowest) * 1e3
    report.rows.append(Row(work, "ms", ours, "`check`", check.median() * 1e3, at_most=50))


def memory(bench: Bench, report: Report) -> None:
    work, files = bench.workloads["miss-10"], bench.files
    inputs = files.path(work.rules), files.path(work.graph)
    outputs = bench.interleave(
        {
            "ours": [bench.programs / "rewright_harness", "memory", *inputs],
            "mlir": [bench.programs / "mlir_harness", "memory", files.mlir_path(work.graph)],
        }
    )
    ours, mlir = (output.median("bytes") / NODES for output in outputs.values())
    report.rows.append(Row("a graph without names", "bytes a node", ours, "MLIR", mlir, at_most=96))


def mutation(bench: Bench, report: Report) -> None:
    rows: dict[str, list[Row]] = {mode: [] for mode in MUTATION_LIMITS}
    for case, title, repeats, more_rounds in MUTATION_CASES:
        limits = {m: n for m, n in MUTATION_LIMITS.items() if f"{m}-{case}" in bench.workloads}
        names = [f"{mode}-{case}" for mode in ("off", *limits)]
        off, *costs = map(
            per_node, run_checked(bench, names, repeats, more_rounds=more_rounds).values()
        )
        for (mode, limit), cost in zip(limits.items(), costs, strict=True):
            work = f"`{mode}`, {title}"
            rows[mode].append(Row(work, PER_NODE, cost, "`off`", off, times_cost=limit))
    report.rows += map(worst, rows.values())


def runs_of(output: Output, which: slice) -> float:
    """The median cost of a node in some of each process's SAMPLE_RUNS."""
    seconds = output.values["seconds"]
    processes = [seconds[at : at + SAMPLE_RUNS] for at in range(0, len(seconds), SAMPLE_RUNS)]
    return median(run for runs in processes for run in runs[which]) * 1e9 / output.median("nodes")


def samples(bench: Bench, report: Report) -> None:
    names = ["large", *sorted(name for name in bench.workloads if name.startswith("sample-"))]
    commands = {name: bench.rewright(bench.workloads[name], SAMPLE_RUNS) for name in names}
    outputs = bench.interleave(commands, more_rounds=3)
    for name, output in outputs.items():
        check(name, bench.workloads[name], output)
    large = runs_of(outputs.pop("large"), slice(1, None))
    for what, which, limit in ("later runs", slice(1, None), 3), ("first run", slice(1), None):
        rows = (
            Row(
                f"`{name.removeprefix('sample-')}`, {what}",
                PER_NODE,
                runs_of(output, which),
                f"{NODES:,} nodes",
                large,
                times_cost=limit,
            )
            for name, output in outputs.items()
        )
        report.rows.append(worst(rows))


SECTIONS: dict[str, Callable[[Bench, Report], None]] = {
    "no-match": no_match,
    "rewrite": rewriting,
    "compile": compiling,
    "lsp": editing,
    "memory": memory,
    "whole-job": whole_job,
    "scale": scale,
    "startup": startup,
    "mutation": mutation,
    "blow-up": blow_up,
    "growth": growth,
    "live-growth": live_growth,
    "live": live,
    "samples": samples,
    "models": models,
    "overhead": overhead,
}
MANY_CASES = {"blow-up", "growth", "models"}  # the table has only their worst
NEED_MLIR = {"no-match", "rewrite", "compile", "memory"}
