"""Memory that nothing has written. PyTorch fills it with NaN here, but it may hold anything."""

import re
from typing import Any

from rewright._check.common.example import invoke, word_of

from .program import Program, ProgramStep

_ALLOCATES = re.compile(r"(new_)?empty(_like|_strided|_permuted)?")


def allocates(program: Program) -> bool:
    return any(map(_is_allocation, program.steps))


def with_memory(program: Program, fill: int) -> Program:
    """The program in which each new buffer holds this number."""

    def filling(step: ProgramStep) -> ProgramStep:
        def call(*args: Any, **kwargs: Any) -> Any:
            return invoke(step.target, args, kwargs).fill_(fill)

        return step._replace(target=call)

    return program.with_steps([filling(s) if _is_allocation(s) else s for s in program.steps])


def _is_allocation(step: ProgramStep) -> bool:
    return bool(_ALLOCATES.fullmatch(word_of(step.target)))
