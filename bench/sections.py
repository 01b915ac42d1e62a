"""The sections of the benchmark. Each checks that the right work was done, then adds its rows."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import zip_longest

from checked import PER_NODE, check, describe, per_node, run_checked
from growth_sections import blow_up
from harness import Bench, BenchError, Command
from report import Report, Row
from tool_sections import scale, startup, whole_job
from torch_sections import live, models, overhead
from workloads import MANY_NODES, NODES, ROOT, RULE_COUNTS

MUTATION_LIMITS = {"barrier": 1.15, "precise": 1.25}
# With repeats, and a factor for the rounds: a difference of a few percent needs many.
MUTATION_CASES = (
    (NODES, f"{NODES:,} nodes of which a tenth write", 3, 8),
    (MANY_NODES, f"{MANY_NODES:,} nodes of which a tenth write", 1, 3),
    ("input", f"{NODES:,} nodes of which a tenth write an input", 3, 8),
    ("root", f"{NODES:,} nodes of which a tenth write, each root among them", 3, 8),
)


def check_same_graph(bench: Bench, name: str, modes: list[str]) -> None:
    work = bench.workloads[name]
    ours = bench.listing(bench.rewright(work, 1))
    for mode in modes:
        theirs = bench.listing(bench.mlir(mode, work, 1))
        for index, (our_call, their_call) in enumerate(zip_longest(ours, theirs)):
            if our_call != their_call:
                raise BenchError(f"{name}: call {index} is {our_call}, but {their_call} in {mode}")


def race(bench: Bench, fires: bool) -> dict[str, dict[int, float]]:
    """Nanoseconds a node, by engine and number of rules."""
    names = {count: f"{'fuse' if fires else 'miss'}-{count}" for count in RULE_COUNTS}
    modes = ["pdl", "native", "pdl-once" if fires else "applicator"]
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


def against_mlir(bench: Bench, report: Report, fires: bool) -> None:
    costs = race(bench, fires)
    ours, what = costs["rewright"], "5% rewritten" if fires else "no match"

    def add(count: int, peer: str, mode: str, times_faster: float | None = None) -> None:
        work = f"{count:,} rules, {what}"
        report.rows.append(Row(work, PER_NODE, ours[count], peer, costs[mode][count], times_faster))

    few, many = RULE_COUNTS[0], RULE_COUNTS[-1]
    for count in RULE_COUNTS:
        add(count, "PDL", "pdl", 10)
    if fires:
        for count in RULE_COUNTS:
            add(count, "PDL, one sweep", "pdl-once")
    else:
        add(many, "PDL's applicator alone", "applicator", 8)
    for count in RULE_COUNTS:
        add(count, "native C++", "native")
    work = f"{many:,} rules, {what}"
    report.rows.append(Row(work, PER_NODE, ours[many], f"{few} rules", ours[few], times_cost=1.3))
    for engine, mode in (("Rewright", "rewright"), ("PDL", "pdl"), ("native C++", "native")):
        report.curves[engine, fires] = costs[mode]


def no_match(bench: Bench, report: Report) -> None:
    against_mlir(bench, report, fires=False)


def rewriting(bench: Bench, report: Report) -> None:
    against_mlir(bench, report, fires=True)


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
    report.rows.append(Row("parsing and compiling 1,000 rules", "ms", ours, "PDL", pdl, 10))


def checking(bench: Bench, report: Report) -> None:
    work = bench.workloads["fuse-1000"]
    harness = bench.programs / "rewright_harness"
    command: Command = [harness, "check", bench.files.path(work.rules), 3]
    outputs = bench.interleave({"check": command, "compile": bench.compile(work, 3)})
    checked, compiled = (output.median() * 1e3 for output in outputs.values())
    row = Row("`check` on 1,000 rules", "ms", checked, "compiling them", compiled, times_cost=20)
    report.rows.append(row)


def editing(bench: Bench, report: Report) -> None:
    rules = bench.files.path(bench.workloads["fuse-1000"].rules)
    commands: dict[str, Command] = {
        "lsp": [sys.executable, ROOT / "bench" / "editor.py", bench.tool, rules, 3],
        "check": [bench.programs / "rewright_harness", "check", rules, 3],
    }
    answers, check = bench.interleave(commands).values()
    slowest = max(answers.values.keys() - {"completion", "diagnostics"}, key=answers.median)
    for key, what in (
        ("completion", "completion"),
        (slowest, f"the slowest other request ({slowest})"),
        ("diagnostics", "diagnostics"),
    ):
        work, ours = f"`lsp` on 1,000 rules, {what}", answers.median(key) * 1e3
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
    report.rows.append(Row("memory, without names", "bytes a node", ours, "MLIR", mlir, at_most=96))


def mutation(bench: Bench, report: Report) -> None:
    for case, title, repeats, more_rounds in MUTATION_CASES:
        limits = {m: n for m, n in MUTATION_LIMITS.items() if f"{m}-{case}" in bench.workloads}
        names = [f"{mode}-{case}" for mode in ("off", *limits)]
        off, *costs = map(
            per_node, run_checked(bench, names, repeats, more_rounds=more_rounds).values()
        )
        for (mode, limit), cost in zip(limits.items(), costs, strict=True):
            work = f"`{mode}`, {title}"
            report.rows.append(Row(work, PER_NODE, cost, "`off`, no writes", off, times_cost=limit))


def samples(bench: Bench, report: Report) -> None:
    names = sorted(name for name in bench.workloads if name.startswith("sample-"))
    for name, output in run_checked(bench, names, 50).items():
        facts = f"{output.median('nodes'):,.0f} nodes, {describe(output)}"
        work = f"`{name.removeprefix('sample-')}` ({facts})"
        report.rows.append(Row(work, PER_NODE, per_node(output)))


SECTIONS: dict[str, Callable[[Bench, Report], None]] = {
    "no-match": no_match,
    "rewrite": rewriting,
    "compile": compiling,
    "check": checking,
    "lsp": editing,
    "memory": memory,
    "whole-job": whole_job,
    "scale": scale,
    "startup": startup,
    "mutation": mutation,
    "blow-up": blow_up,
    "live": live,
    "samples": samples,
    "models": models,
    "overhead": overhead,
}
NEED_MLIR = {"no-match", "rewrite", "compile", "memory"}
