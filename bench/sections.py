"""The sections of the benchmark. Each checks that the right work was done, then adds its rows."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable
from itertools import zip_longest

from harness import Bench, BenchError, Command, Output, TooSlowError, execute
from report import Report, Row
from workloads import MANY_NODES, NODES, ROOT, RULE_COUNTS, STRESS_SIZES, Workload

PER_NODE = "ns a node"
STRESS_LIMIT = 30  # seconds
STRESS_CASES = {
    "swapped": "16 commutative ops, all swapped; {} nodes",
    "wrong-leaf": "16 commutative ops, one leaf wrong; {} nodes",
    "siblings": "three roots, siblings match; {} users",
    "no-partner": "three roots, a partner missing; {} users",
    "mm-siblings": "three roots, each over an `mm`, siblings match; {} users",
    "mm-no-partner": "three roots, each over an `mm`, a partner missing; {} users",
}
MUTATION_LIMITS = {"barrier": 1.15, "precise": 1.25}
# With repeats, and a factor for the rounds: a difference of a few percent needs many.
MUTATION_CASES = (
    (NODES, f"{NODES:,} nodes of which a tenth write", 3, 8),
    (MANY_NODES, f"{MANY_NODES:,} nodes of which a tenth write", 1, 3),
    ("input", f"{NODES:,} nodes of which a tenth write an input", 3, 8),
    ("root", f"{NODES:,} nodes of which a tenth write, each root among them", 3, 8),
)


def check(name: str, work: Workload, output: Output) -> None:
    fired, mode = output.counts("fired"), output.counts("mutation")
    if work.fired is not None and fired != work.fired:
        refused = output.counts("refused")
        raise BenchError(f"{name}: fired {fired}, not {work.fired}; refused {refused}")
    if work.mutation not in ("default", *mode):
        raise BenchError(f"{name}: ran in mode {', '.join(mode)}, not {work.mutation}")


def check_same_graph(bench: Bench, name: str, modes: list[str]) -> None:
    work = bench.workloads[name]
    ours = bench.listing(bench.rewright(work, 1))
    for mode in modes:
        theirs = bench.listing(bench.mlir(mode, work, 1))
        for index, (our_call, their_call) in enumerate(zip_longest(ours, theirs)):
            if our_call != their_call:
                raise BenchError(f"{name}: call {index} is {our_call}, but {their_call} in {mode}")


def check_tool(bench: Bench, name: str) -> Command:
    """Returns the command to time."""
    work, stats = bench.workloads[name], bench.files.directory / "stats.json"
    command = [*bench.opt(work), "-o", bench.files.directory / "rewritten.py"]
    execute([*command, "--stats", stats])
    fired = json.loads(stats.read_text())["fired"]
    if {rule: count for rule, count in fired.items() if count} != work.fired:
        raise BenchError(f"{name}: fired {fired}, not {work.fired}")
    return command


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


def samples(bench: Bench, report: Report) -> None:
    names = sorted(name for name in bench.workloads if name.startswith("sample-"))
    for name, output in run_checked(bench, names, 50).items():
        facts = f"{output.median('nodes'):,.0f} nodes, {describe(output)}"
        work = f"`{name.removeprefix('sample-')}` ({facts})"
        report.rows.append(Row(work, PER_NODE, per_node(output)))


def run_in_torch(bench: Bench, script: str, *arguments: object) -> Output:
    try:
        execute([bench.torch_python, "-c", "import rewright, torch, transformers"])
    except BenchError as error:
        raise BenchError(f"--python needs rewright, torch and transformers: {error}") from None
    settings = ["OMP_NUM_THREADS=1", "TORCHINDUCTOR_COMPILE_THREADS=1"]
    command: Command = [bench.torch_python, ROOT / "bench" / script, *map(str, arguments)]
    output = Output()
    output.read(execute(["env", *settings, *command]))
    return output


def live(bench: Bench, report: Report) -> None:
    output = run_in_torch(bench, "live.py", bench.files.directory, bench.seed, bench.rounds * 3)
    nodes, fusions = output.median("nodes"), output.median("fusions")
    work, ours = f"live FX, {nodes:,.0f} nodes, {fusions:.0f} fusions", output.median("pass") * 1e3
    for peer, key, target in (
        ("Inductor, hand-written handlers", "handlers", 4),
        ("Inductor, `register_replacement`", "replacement", 60),
    ):
        report.rows.append(Row(work, "ms", ours, peer, output.median(key) * 1e3, target))
    peer, layers = "Inductor, `register_replacement`", output.median("attention")
    for work, key, peer_key, target in (
        (f"`rewright.inductor`, those {fusions:.0f} fusions", "stand-in", "replacement", 50),
        ("the same, in a pass's first call", "stand-in-first", "replacement", 10),
        (f"its attention patterns, {layers:.0f} fusions", "attention-ours", "attention-theirs", 10),
    ):
        ours, theirs = output.median(key) * 1e3, output.median(peer_key) * 1e3
        report.rows.append(Row(work, "ms", ours, peer, theirs, target))
    ours, theirs = (output.median(key) * 1e6 / nodes for key in ("pass-misses", "handlers-misses"))
    work = "live FX, 100 rules that nearly match"
    report.rows.append(Row(work, "µs a node", ours, "Inductor", theirs, 100))
    report.rows.append(Row("making a `Pass` of those 100 rules", "ms", output.median("new") * 1e3))


def models(bench: Bench, report: Report) -> None:
    output = run_in_torch(bench, "models.py", bench.seed, bench.rounds)
    for key, name in (("llama", "Llama"), ("bert", "BERT"), ("gpt2", "GPT-2")):
        tokens, fused = output.median(f"{key}-length"), output.median(f"{key}-fused-by-inductor")
        work = (
            f"{name}, {output.median('layers'):.0f} layers, {tokens:,.0f} tokens, with the library"
        )
        peer = f"`torch.compile` alone ({fused:.0f} layers fused)"
        ours, theirs = (output.median(f"{key}-{side}") * 1e3 for side in ("with", "without"))
        report.rows.append(Row(work, "ms", ours, peer, theirs))


SECTIONS: dict[str, Callable[[Bench, Report], None]] = {
    "no-match": no_match,
    "rewrite": rewriting,
    "compile": compiling,
    "check": checking,
    "lsp": editing,
    "memory": memory,
    "scale": scale,
    "startup": startup,
    "mutation": mutation,
    "blow-up": blow_up,
    "live": live,
    "samples": samples,
    "models": models,
}
NEED_MLIR = {"no-match", "rewrite", "compile", "memory"}
