"""What the engine is asked to run."""

from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, get_args

from . import _native
from ._error import Error

Stage = Literal["pre_grad", "joint", "post_grad"]
Mutation = Literal["barrier", "precise", "off"]
CacheUse = Literal["off", "hit", "miss", "bypass"]
# In the order of rw_stage, rw_mutation and rw_cache_use.
STAGES: tuple[Stage, ...] = get_args(Stage)
MUTATIONS: tuple[Mutation | None, ...] = (None, *get_args(Mutation))
CACHE_USES: tuple[CacheUse, ...] = get_args(CacheUse)

# Asked whether a rewrite may be made. It is given the host, the rule's name and the node's number.
Gate = Callable[[Any, str, int], bool]
# It is found here, and not passed, so that it reaches a pass that a user's own function calls.
current_gate: ContextVar[Gate | None] = ContextVar("rewright.gate", default=None)


class Step(NamedTuple):
    """One step of the engine's pipeline. `identity` is what the cache knows a function by."""

    stage: int
    # Rules, a built-in pass's name, or a function that says whether the run may be stored.
    action: _native.Rules | str | Callable[[], bool]
    identity: str | None = None


class CacheSettings(NamedTuple):
    folder: bytes
    max_bytes: int
    host_identity: str | None


class Plan(NamedTuple):
    """One run: the stage to run, its mutation mode, and the steps. native/plan.c reads it."""

    stage: int
    mutation: int
    steps: tuple[Step, ...]
    cache: CacheSettings | None = None
    for_inference: bool = False

    @property
    def gate(self) -> Gate | None:
        return current_gate.get()


class Report(NamedTuple):
    """What a run did."""

    fired: dict[str, int]
    refused: dict[str, int]
    mutation: Mutation | None
    cache: CacheUse
    warnings: str

    def adding(self, other: "Report") -> "Report":
        """With the other's counts too."""
        return self._replace(
            fired=dict(Counter(self.fired) + Counter(other.fired)),
            refused=dict(Counter(self.refused) + Counter(other.refused)),
        )

    def summary(self) -> str:
        fired, refused = _listing(self.fired), _listing(self.refused)
        return f"(mutation {self.mutation}): fired {fired}; refused {refused}"


def stage_number(stage: Stage) -> int:
    if stage not in STAGES:
        raise Error(f"{stage!r} is not a stage: use one of {', '.join(STAGES)}")
    return STAGES.index(stage)


def default_mutation(stage: Stage) -> Mutation:
    """What RW_MUTATION_DEFAULT stands for. A pass's identity needs it before anything has run."""
    return "barrier" if stage == "pre_grad" else "off"


def _listing(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items()) or "nothing"
