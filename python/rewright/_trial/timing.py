"""Times functions against each other, on a machine that may be busy with other things.

They take turns, one step each, in an order that is drawn anew for every round. Whatever slows the
machine then falls on all alike, and the ratios within rounds are compared by a sign test, which
assumes nothing about their distribution.
"""

import math
import random
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from rewright._error import Error
from rewright._torch import counters

from .workload import Function, Workload

# Two compilations of one graph can differ by this much for good, by the places of their buffers.
_NOISE = 1.03
# The chance that a bound on a median is wrong.
_RISK = 0.001
# A race goes on in laps until it is decided, or has had its time or its rounds.
_ROUNDS_PER_LAP = 15
_FEWEST_SECONDS, _MOST_SECONDS = 0.5, 5.0
_MOST_LAPS = 30
_WARM_UP_STEPS = 3  # a CUDA graph is recorded in the second


class Recompiles(Error):
    """A step cannot be timed, since it never runs without compiling."""


def typical(times: Sequence[float]) -> float:
    """The lower quartile, since a disturbance only ever adds time."""
    return statistics.quantiles(times, n=4)[0]


class Speedup(NamedTuple):
    """The ratio of typical times, and a confidence interval for the median ratio in a round."""

    ratio: float
    low: float
    high: float

    @classmethod
    def of(cls, times: Sequence[float], *, over: Sequence[float]) -> "Speedup":
        ratios = sorted(theirs / ours for ours, theirs in zip(times, over, strict=True))
        rank = _rank_of_bound(len(ratios))
        return cls(typical(over) / typical(times), ratios[rank], ratios[-1 - rank])

    @property
    def is_gain(self) -> bool:
        return self.low > _NOISE

    @property
    def is_loss(self) -> bool:
        return self.high < 1 / _NOISE

    @property
    def is_decided(self) -> bool:
        is_even = 1 / _NOISE <= self.low <= self.high <= _NOISE
        return is_even or self.is_gain or self.is_loss

    def __str__(self) -> str:
        return f"{self.ratio:.2f}x" + ("" if self.is_gain or self.is_loss else ", within noise")


def _rank_of_bound(count: int) -> int:
    """The greatest rank, from 0, whose sample is above the true median only with the given risk."""
    ways = 0
    for rank in range(count):
        ways += math.comb(count, rank)
        if ways / 2**count > _RISK:
            return max(rank - 1, 0)
    return 0


def race(workload: Workload, functions: Sequence[Function]) -> list[list[float]]:
    """For each function, the seconds of its step in each round. The last two are rivals."""
    times: list[list[float]] = [[] for _ in functions]
    order = list(range(len(functions)))
    shuffler = random.Random(0)
    try:
        for function in functions:
            _warm_up(workload, function)
        start = time.monotonic()
        for _ in range(_MOST_LAPS):
            for _ in range(_ROUNDS_PER_LAP):
                shuffler.shuffle(order)
                for index in order:
                    times[index].append(workload.seconds(functions[index]))
            if _is_over(times, time.monotonic() - start):
                break
    finally:
        workload.snapshot.restore()
    return times


def _warm_up(workload: Workload, function: Function) -> None:
    for _ in range(_WARM_UP_STEPS):
        compiled = counters["stats"]["unique_graphs"]
        workload.seconds(function)
    if counters["stats"]["unique_graphs"] != compiled:
        raise Recompiles(
            "the model compiles again in every step, and cannot be timed. If its first call sets "
            "something up, as an optimizer's does, make that call beforehand"
        )


def _is_over(times: list[list[float]], elapsed: float) -> bool:
    if elapsed < _FEWEST_SECONDS:
        return False
    if elapsed > _MOST_SECONDS or len(times) == 1:
        return True
    return Speedup.of(times[-1], over=times[-2]).is_decided
