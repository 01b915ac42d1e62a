"""Runs jobs in other processes, since a kernel may crash or hang on an odd argument."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Generic, NamedTuple, TypeVar, cast

from .common import devices

T = TypeVar("T")
_MAX_WORKERS = 8
_MAX_GPU_WORKERS = 4  # each has a context of its own on the one GPU


class Death(NamedTuple):
    """In place of a job's result."""

    cause: str  # completes "its process ..."


class Workers(Generic[T]):
    """`work` takes the number of a job.

    Workers are forked where the device allows it. Others start afresh, and unpickle `work`.
    """

    def __init__(self, work: Callable[[int], T], seconds: int, device: str = "cpu") -> None:
        self._device = device
        self._work = work
        self._seconds = seconds
        self._processes: dict[Connection, BaseProcess] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_processes": {}}

    def results(self, jobs: list[int]) -> Iterator[tuple[int, T | Death]]:
        """In the order in which they finish."""
        most = _MAX_WORKERS if self._device == "cpu" else _MAX_GPU_WORKERS
        waiting = jobs[::-1]
        busy: dict[Connection, int] = {}
        while waiting or busy:
            while waiting and len(busy) < min(len(os.sched_getaffinity(0)), most):
                line = self._start(list(busy))
                line.send(busy.setdefault(line, waiting.pop()))
            for line in cast(list[Connection], wait(list(busy))):
                job = busy.pop(line)
                try:
                    result, is_sound = line.recv()
                except (EOFError, OSError):
                    result, is_sound = self._death(self._processes[line]), False
                if waiting and is_sound:
                    line.send(busy.setdefault(line, waiting.pop()))
                else:
                    line.close()
                yield job, result
        for process in multiprocessing.active_children():
            process.join()

    def _death(self, process: BaseProcess) -> Death:
        process.join()
        status = process.exitcode or 0
        if status == -signal.SIGALRM:
            return Death(f"was stopped after {self._seconds} seconds")
        if status < 0:
            return Death(f"was killed by signal {-status} ({signal.strsignal(-status)})")
        return Death(f"exited with status {status}")

    def _start(self, others: list[Connection]) -> Connection:
        ours, theirs = multiprocessing.Pipe()
        if devices.may_fork(self._device):
            forking = multiprocessing.get_context("fork")
            self._processes[ours] = forking.Process(
                target=self._serve, args=(theirs, [ours, *others])
            )
        else:
            spawning = multiprocessing.get_context("spawn")
            self._processes[ours] = spawning.Process(target=self._serve, args=(theirs, []))
        self._processes[ours].start()
        theirs.close()
        return ours

    def _serve(self, line: Connection, inherited: list[Connection]) -> None:
        for other in inherited:
            other.close()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        devices.prepare(self._device)
        try:
            is_sound = True
            while is_sound:
                job = line.recv()
                signal.alarm(self._seconds)
                result = self._outcome(job)
                is_sound = not devices.fault_of(devices.named(self._device))
                line.send((result, is_sound))
                signal.alarm(0)
        except (EOFError, BrokenPipeError, ConnectionResetError):
            pass
        sys.stdout.flush()
        os._exit(0)  # unloading PyTorch is slow, and with a poisoned GPU it may raise

    def _outcome(self, job: int) -> T | Death:
        try:
            return self._work(job)
        except devices.Poisoned as fault:
            return Death(f"lost the GPU to a fault: {fault}")
