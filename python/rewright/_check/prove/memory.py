"""Tables that last for one proof.

Terms are ordered by when they were first made, and that order steers the solver. So each proof
starts with empty tables, or its verdict could depend on the rules that came before it.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
_erasers: list[Callable[[], None]] = []


def table() -> dict[Any, Any]:
    made: dict[Any, Any] = {}
    _erasers.append(made.clear)
    return made


def remembered(function: F) -> F:
    cached = lru_cache(maxsize=None, typed=True)(function)
    _erasers.append(cached.cache_clear)
    return cast(F, cached)


def forget() -> None:
    for erase in _erasers:
        erase()
