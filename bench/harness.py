"""Runs the measuring programs, in turns, and reads what they print."""

from __future__ import annotations

import os
import signal
import statistics
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workloads import Files, Workload, all_workloads

Command = Sequence[str | int | Path]


class BenchError(Exception):
    """A program failed, or did other work than it should have."""


class TooSlowError(BenchError):
    """A program passed its time limit."""


@dataclass
class Output:
    """The values printed for each key, over all runs of one command."""

    values: dict[str, list[float]] = field(default_factory=dict)

    def read(self, text: str) -> None:
        for line in text.splitlines():
            key, value = line.split()
            self.values.setdefault(key, []).append(float(value))

    def median(self, key: str = "seconds") -> float:
        return statistics.median(self.values[key])

    def counts(self, kind: str) -> dict[str, int]:
        """The keys `kind:NAME`, by name."""
        return {
            key.removeprefix(f"{kind}:"): round(self.median(key))
            for key in self.values
            if key.startswith(f"{kind}:")
        }


def execute(command: Command, limit: float | None = None) -> str:
    words = [str(word) for word in command]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            out, errors = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            raise TooSlowError(f"over {limit} s: {' '.join(words)}") from None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise BenchError(f"status {process.returncode}: {' '.join(words)}\n{out[-4000:]}{errors}")
    return out


class Bench:
    def __init__(self, build: Path, seed: int, rounds: int, torch_python: Path) -> None:
        self.programs = build / "bench"
        self.tool = build / "rewright"
        self.files = Files(self.programs / "inputs", seed)
        self.workloads = all_workloads(seed)
        self.seed = seed
        self.rounds = rounds
        self.torch_python = torch_python

    def interleave(
        self, commands: Mapping[str, Command], limit: float = 300, more_rounds: int = 1
    ) -> dict[str, Output]:
        """Each round runs every command once, so a slow spell falls on all of them alike."""
        outputs = {name: Output() for name in commands}
        for _ in range(self.rounds * more_rounds):
            for name, command in commands.items():
                outputs[name].read(execute(command, limit))
        return outputs

    def rewright(self, work: Workload, repeats: int) -> Command:
        inputs = self.files.path(work.rules), self.files.path(work.graph)
        harness = self.programs / "rewright_harness"
        return [harness, "rewrite", *inputs, work.stage, work.mutation, repeats]

    def compile(self, work: Workload, repeats: int) -> Command:
        return [self.programs / "rewright_harness", "compile", self.files.path(work.rules), repeats]

    def mlir(self, mode: str, work: Workload, repeats: int) -> Command:
        inputs = self.files.mlir_path(work.rules), self.files.mlir_path(work.graph)
        return [self.programs / "mlir_harness", mode, *inputs, repeats]

    def opt(self, work: Workload) -> Command:
        inputs = "-r", self.files.path(work.rules), self.files.path(work.graph)
        return [self.tool, "opt", *inputs, "--stage", work.stage]

    def launch(self, command: Command, repeats: int) -> Command:
        return [self.programs / "launch", repeats, *command]

    def listing(self, command: Command) -> list[str]:
        """The graph that a harness ends with, in one spelling for both."""
        path = self.files.directory / "listing.txt"
        execute([*command, path])
        return path.read_text().replace("::", ".").replace(".default", "").splitlines()
