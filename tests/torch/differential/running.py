"""Tries programs on a route: one, or a range that may be long, shared and stopped."""

import gc
import logging
import multiprocessing
import os
import resource
import sys
import time
import warnings
from contextlib import contextmanager
from unittest import mock

from torch._logging._internal import trace_log

from . import observe, ops
from .programs import generate
from .report import Report

# PyTorch keeps something of each graph that it has seen, so a process ends after this many.
BATCH = 1000
_SAVE_EVERY = 10
_WARM_UP = 5


@contextmanager
def prepared():
    """What programs need around them."""
    with (
        ops.process_groups(),
        warnings.catch_warnings(action="ignore"),  # PyTorch frowns on some of these programs
        # PyTorch notes a stack trace for much that it makes, which takes a fifth of the time.
        mock.patch.object(trace_log, "handlers", []),  # with pytest's, it prints each graph
        mock.patch.object(sys, "tracebacklimit", 0, create=True),
    ):
        logging.disable(logging.ERROR)  # and it logs each fake call that fails
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)


def try_program(route, program):
    start = _cpu_seconds()
    try:
        route.run(program)
    finally:
        observe.leave_modes()  # a capture that fails may not
    route.report.counts["programs"] += 1
    route.report.counts["CPU ms"] += round(1000 * (_cpu_seconds() - start))


def _cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def try_seeds(make_route, seeds, path):
    """Goes on from the report at `path`, and gives it back complete."""
    warming = make_route(Report())
    for seed in range(_WARM_UP):  # so that no batch need load what PyTorch loads on first use
        try_program(warming, generate(seed))
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000)
    processes = multiprocessing.get_context("fork")
    current = processes.Value("q")
    while left := seeds[Report.load(path).counts["programs"] :]:
        batch = processes.Process(target=_try_batch, args=(make_route, left[:BATCH], path, current))
        batch.daemon = True
        batch.start()
        batch.join()
        if batch.exitcode:
            sys.exit(f"the process ended with {batch.exitcode} at seed {current.value}")
    return Report.load(path)


def _try_batch(make_route, seeds, path, current):
    parent = os.getppid()
    route = make_route(Report.load(path))
    for count, seed in enumerate(seeds, 1):
        current.value = seed
        try_program(route, generate(seed))
        if os.getppid() != parent:  # the run was stopped, and another may have the report by now
            return
        if count % _SAVE_EVERY == 0 or count == len(seeds):
            route.report.save(path)
