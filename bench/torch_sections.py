"""The sections that run within PyTorch."""

from __future__ import annotations

from harness import Bench, BenchError, Command, Output, execute
from report import Report, Row
from workloads import ROOT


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
        ("Inductor, hand-written handlers", "handlers", 10),
        ("Inductor, `register_replacement`", "replacement", 60),
        ("FX's bare calls for those edits", "floor", None),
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


def overhead(bench: Bench, report: Report) -> None:
    """One cold compilation takes minutes, so there is one round."""
    output = run_in_torch(bench, "overhead.py", "prefill")
    for state, limit in (("cold", 0.01), ("warm", 0.05)):
        work = (
            f"`options()` in a {state} compilation of Llama, {output.median('layers'):.0f} layers"
        )
        ours, rest = (output.median(f"prefill-{state}-{part}") * 1e3 for part in ("ours", "rest"))
        report.rows.append(Row(work, "ms", ours, "the rest of it", rest, times_cost=limit))
