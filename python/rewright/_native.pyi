from collections.abc import Callable
from typing import Any, final

from torch.fx import Graph, Node

from ._fx.host import Host
from ._fx.inputs import Inputs
from ._ops.names import Names
from ._plan import Plan

VERSION: str
ENGINE_KEY: str

# The RW_ constants of rewright.h: kinds, forms and flags.
DTYPE: int
DEVICE: int
NAME: int
OPAQUE: int
UNKNOWN: int
INPUT: int
ATTRIBUTE: int
FUNCTION: int
METHOD: int
STATIC: int
PARAMETER: int
TOKEN: int
TANGENT: int
CONSTANT: int
DISJOINT: int
CREATED: int
ERASED: int
CHANGED: int
MOVED: int
RETYPED: int
PRESERVED: int
WRITTEN_AROUND: int

@final
class Rules:
    def __new__(
        cls,
        files: tuple[str | tuple[str, bytes], ...],
        directories: tuple[str, ...],
        params: dict[str, object],
        names: Names,
        settings: tuple[tuple[str, str], ...] = (),
        only: str | None = None,
        disabled: tuple[str, ...] = (),
        /,
    ) -> Rules:
        """A file is a path, or a name and a text. `settings` are params as text.

        With `only`, every other rule is left out.
        """

    def describe(self) -> str: ...
    def warnings(self) -> str: ...
    def digest(self) -> str: ...
    def externs(self) -> list[str]: ...
    def have_stage(self, stage: int, /) -> bool: ...
    def have_op(self, name: str, /) -> bool: ...
    def read_meta(self) -> bool: ...
    def op_has_tag(self, target: str, tag: str, /) -> bool: ...

@final
class Mirror:
    """The engine's copy of an FX graph. Its nodes are numbers, from 1."""

    def __new__(cls, names: Names, in_full: bool, /) -> Mirror:
        """Unless `in_full`, it has no names, and an op that binds a symbol is not pinned."""

    def read(
        self, graph: Graph, inputs: Inputs, order: Callable[[Graph], list[Node]], /
    ) -> list[Node]:
        """Replaces the copy, and gives the FX node for each number; for 0, the graph's root.

        `order` is used only if the graph is not sorted.
        """

    def reordered(self) -> bool: ...
    def has_named_tuples(self) -> bool: ...
    def call(
        self, node: int, resolve: Callable[[int], object], /
    ) -> tuple[int, str, tuple[Any, ...], dict[str, Any]]:
        """Form, target, args and kwargs, with `resolve` applied to each node among them."""

    def type(self, node: int, /) -> str: ...
    def bound(self, symbol: str, low: int, high: int, /) -> None: ...
    def origin(self, node: int, /) -> int: ...
    def name(self, node: int, /) -> str | None: ...
    def flags(self, node: int, /) -> int: ...
    def flatten(
        self, node: int, parts: tuple[tuple[str | None, str], ...], rebuild: str | None, /
    ) -> None:
        """Each part has an attribute, if it is no item, and a type."""

    def run(
        self, plan: Plan, host: Host, /
    ) -> tuple[dict[str, int], dict[str, int], int, int, str]:
        """What fired and what was refused, the mutation mode, the cache's use, and any warnings."""

    def explain(self, plan: Plan, host: Host, rule: str | None, format: int, /) -> str: ...
    def record(self, plan: Plan, host: Host, /) -> str: ...
    def order(self) -> list[int]: ...
    def previous(self, node: int, /) -> int: ...
    def edits(self) -> dict[int, int]:
        """The flags of each node that the run edited: the erased, then the rest in their order.

        Those that it both made and erased are left out.
        """
