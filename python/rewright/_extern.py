"""Callbacks that compilation caches can tell apart."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._error import Error


def check_identity(identity: object) -> None:
    if not isinstance(identity, str) or not identity:
        raise Error(f"an identity must be a string that is not empty: {identity!r}")


@dataclass(frozen=True)
class Extern:
    """A function for an `extern`, with an identity that changes whenever its answers may."""

    __module__ = "rewright"

    function: Callable[..., object]
    identity: str

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise Error(f"an extern must be callable, but it is {self.function!r}")
        check_identity(self.identity)

    def __call__(self, *arguments: Any) -> object:
        return self.function(*arguments)
