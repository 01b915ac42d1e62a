"""Finds the rewrite that is to blame, by compiling with only the first so many."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .gate import Rewrite
from .judge import Verdict
from .progress import log


class Prefix(NamedTuple):
    """The first rewrites of a compilation, and what came of making no others."""

    rewrites: list[Rewrite]
    verdict: Verdict


def bisect(whole: Prefix, attempt: Callable[[int], Prefix]) -> list[Rewrite]:
    """The rewrites up to the one that is to blame, or none if the fault needs no rewrite.

    It follows the rise of the error, and not the point where that crosses the tolerance. Where a
    rule is a little wrong in every layer, an innocent rewrite may be what tips it over.
    """
    total = len(whole.rewrites)
    low, low_score = 0, 0.0
    high, bad = total, whole
    while high - low > 1:
        middle = (low + high) // 2
        left = math.ceil(math.log2(high - low))
        log.info("compiling the first %d of %d rewrites; steps left: %d", middle, total, left)
        prefix = attempt(middle)
        score = prefix.verdict.score
        # The first rise that is wrong by itself is taken, or else the greater one.
        rise = score - low_score
        if rise > 1 or rise >= bad.verdict.score - score:
            high, bad = middle, prefix
        else:
            low, low_score = middle, score
    # An extern that raises in a guard does so however few rewrites are made.
    if bad.verdict.has_raised and high == 1 and attempt(0).verdict.has_raised:
        return []
    return bad.rewrites
