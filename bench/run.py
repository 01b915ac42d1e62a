#!/usr/bin/env python3
"""Builds and runs the benchmarks, and prints a table. docs/performance.md has the method."""

from __future__ import annotations

import argparse
import math
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from checked import check, describe, per_node
from harness import Bench, BenchError, Output, execute
from report import Report, figure, table, write_page, write_plot
from sections import MANY_CASES, NEED_MLIR, SECTIONS
from tool_sections import MLIR_OPT
from workloads import ROOT

LLVM = Path("/usr/lib/llvm-19/lib")
# A profile ends at either; the second bounds the time spent on reading graphs.
PROFILE_SECONDS, PROFILE_NODES = 1.0, 4_000_000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)")
    add("--write", action="store_true", help="replace their rows in docs/performance.md")
    add("--time", nargs="+", metavar="WORKLOAD", help="time Rewright alone on these workloads")
    add("--profile", metavar="WORKLOAD", help="show where Rewright's time goes, with perf")
    add("--rounds", type=int, default=5, help="how often each program runs (default: 5)")
    add("--seed", type=int, default=1, help="picks the rules that nearly match (default: 1)")
    add("--build", type=Path, default=ROOT / "build-bench", help="the build directory")
    add("--python", type=Path, default=sys.executable, help="for `live`: a Python with PyTorch")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]}; there are {', '.join(SECTIONS)}")
    if arguments.write and (arguments.time or arguments.profile):
        parser.error("--write is for sections, not for --time or --profile")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def install_missing(present: dict[str, bool]) -> None:
    """Installs Debian packages if it has the right to, and names them if not."""
    missing = [package for package, found in present.items() if not found]
    if not missing:
        return
    install = ["apt-get", "install", "-y", "--no-install-recommends", *missing]
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise BenchError(f"packages are missing. On Debian: sudo {shlex.join(install)}")
    print(f"installing {', '.join(missing)}", file=sys.stderr)
    execute(["apt-get", "update"])
    execute(install)


def build(directory: Path, with_mlir: bool) -> None:
    """The engine is built as it is released, with debugging information for perf."""
    needed = {"cmake": bool(shutil.which("cmake")), "ninja-build": bool(shutil.which("ninja"))}
    targets = ["rewright_tool", "rewright_harness", "launch", "empty"]
    if with_mlir:
        needed["g++"] = bool(shutil.which("c++"))
        needed["libmlir-19-dev"] = (LLVM / "libMLIR.so").exists()
        needed["llvm-19-dev"] = (LLVM / "libLLVM.so").exists()
        targets.append("mlir_harness")
    install_missing(needed)
    print("building", file=sys.stderr)
    settings = ["CMAKE_BUILD_TYPE=Release", "CMAKE_C_FLAGS=-g", "REWRIGHT_BENCH=ON"]
    options = [f"-D{setting}" for setting in [*settings, "REWRIGHT_TESTS=OFF"]]
    execute(["cmake", "-S", ROOT, "-B", directory, "-G", "Ninja", *options])
    execute(["cmake", "--build", directory, "--target", *targets])


def time_alone(bench: Bench, names: list[str]) -> dict[str, Output]:
    if unknown := [name for name in names if name not in bench.workloads]:
        raise BenchError(f"no workload {unknown[0]}; there are {', '.join(bench.workloads)}")
    outputs = bench.interleave({name: bench.rewright(bench.workloads[name], 3) for name in names})
    for name, output in outputs.items():
        check(name, bench.workloads[name], output)
        print(f"{name}: {figure(per_node(output))} ns a node, {describe(output)}", flush=True)
    return outputs


def profile(bench: Bench, name: str) -> None:
    install_missing({"linux-perf": bool(shutil.which("perf"))})
    if name == "compile":
        command = bench.compile(bench.workloads["fuse-1000"], 100)
    else:
        output = time_alone(bench, [name])[name]
        repeats = min(PROFILE_SECONDS / output.median(), PROFILE_NODES / output.median("nodes"))
        command = bench.rewright(bench.workloads[name], math.ceil(repeats))
    data = bench.programs / "perf.data"
    with tempfile.TemporaryDirectory() as directory:
        control, ack = Path(directory, "control"), Path(directory, "ack")
        os.mkfifo(control)
        os.mkfifo(ack)
        record = ["perf", "record", "-F", "20000", "-D", "-1", f"--control=fifo:{control},{ack}"]
        execute(
            ["env", f"PERF_CONTROL={control}", f"PERF_ACK={ack}", *record, "-o", data, *command]
        )
    summary = execute(["perf", "report", "-i", data, "-q", "--sort=dso,sym", "--percent-limit=0.5"])
    print(f"{summary.rstrip()}\n\nFor more: perf annotate -i {shlex.quote(str(data))}")


def run_sections(bench: Bench, names: list[str]) -> tuple[Report, bool]:
    """A section that fails does not stop the others. Also says whether all of them finished."""
    report, whole = Report(), True
    for name in names:
        print(f"running {name}", file=sys.stderr)
        try:
            SECTIONS[name](bench, report)
        except BenchError as error:
            print(f"error in {name}: {error}", file=sys.stderr)
            whole = False
        if name in MANY_CASES:
            report.keep_worst()
        report.end_section(name)
    return report, whole


def main(arguments: argparse.Namespace) -> bool:
    alone = arguments.time or arguments.profile
    names = [] if alone else arguments.sections or list(SECTIONS)
    directory = arguments.build.resolve()
    if "whole-job" in names:
        install_missing({"mlir-19-tools": MLIR_OPT.exists()})
    build(directory, with_mlir=not NEED_MLIR.isdisjoint(names))
    bench = Bench(directory, arguments.seed, arguments.rounds, arguments.python)
    if arguments.time:
        time_alone(bench, arguments.time)
    if arguments.profile:
        profile(bench, arguments.profile)
    report, whole = run_sections(bench, names)
    if names:
        print(table(report.sections))
    if arguments.write and whole:
        options = f"--write --rounds {arguments.rounds} --seed {arguments.seed}"
        command = " ".join(["./run bench", options, *arguments.sections])
        write_page(report, ROOT / "docs" / "performance.md", command, SECTIONS)
    elif report.curves:
        write_plot(report, bench.programs / "performance.svg")
        print(f"the plot is in {bench.programs / 'performance.svg'}", file=sys.stderr)
    return whole


if __name__ == "__main__":
    try:
        sys.exit(0 if main(parse_arguments()) else 1)
    except BenchError as error:
        sys.exit(f"error: {error}")
