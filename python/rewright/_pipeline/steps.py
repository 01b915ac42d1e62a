"""The steps of a pipeline that are written in Python."""

from collections.abc import Callable
from dataclasses import dataclass

from torch.fx import Graph

from rewright._error import Error
from rewright._extern import check_identity
from rewright._torch import CustomGraphPass


@dataclass(frozen=True)
class CustomPass(CustomGraphPass):
    """A function that edits a graph in place, with an identity that changes whenever it does."""

    __module__ = "rewright"

    function: Callable[[Graph], object]
    identity: str

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise Error(f"a custom pass must be callable, but it is {self.function!r}")
        check_identity(self.identity)

    def __call__(self, graph: Graph) -> None:
        self.function(graph)

    def uuid(self) -> str:
        return self.identity


@dataclass(frozen=True)
class Flatten:
    """Makes an input of each item of a list or tuple, or of each part of a tensor subclass."""

    __module__ = "rewright"

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise Error(f"Flatten takes the name of an input, not {self.name!r}")


def identity_of(step: Callable[[Graph], object]) -> str | None:
    uuid = step.uuid() if isinstance(step, CustomGraphPass) else None
    return ascii(uuid) if uuid else None
