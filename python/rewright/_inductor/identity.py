"""What PyTorch's caches know a PatternMatcherPass by."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import ModuleType

from rewright._error import Error
from rewright._extern import Extern
from rewright._ops.code import digest_of_code
from rewright._rules import RuleSet
from rewright._text import Text

from .export import rules_text
from .sweep import Outline


def identity_of(outlines: Sequence[Outline]) -> str | None:
    """It covers the traces of the examples, and the code that may trace otherwise elsewhere."""
    parts: list[object] = []
    for outline in outlines:
        each = outline.registration
        if each.extra_check is not None and not isinstance(each.extra_check, Extern):
            warnings.warn(
                f"rewright: no identity is given for the extra_check of {outline.name}, so caches "
                "are bypassed; use rewright.Extern(function, identity)",
                stacklevel=3,
            )
            return None
        functions = (each.search_fn, each.replace_fn, each.trace_fn)
        parts += [list(_reached(function)) for function in functions]
        parts += [getattr(each.extra_check, "identity", None), each.exclusive]
    try:
        text = rules_text(outlines)
    except Error:
        return None
    checks = {f"{outline.name}_check": Extern(bool, "in the digest") for outline in outlines}
    return RuleSet(Text(text), (), {}, checks).identity(digest_of_code(parts))


def _reached(function: object) -> Iterator[object]:
    """The function, and the attributes and methods of the objects that it holds, such as `self`."""
    code = getattr(function, "__func__", function)
    yield code
    held = [getattr(function, "__self__", function)]
    for cell in getattr(code, "__closure__", None) or ():
        with suppress(ValueError):  # it is still empty
            held.append(cell.cell_contents)
    for owner in held:
        if isinstance(owner, dict):
            yield list(owner.items())
        elif isinstance(owner, list):
            yield owner
        elif hasattr(owner, "__dict__") and not _is_covered(owner):
            yield list(vars(owner).items())
            yield [list(vars(base).values()) for base in type(owner).__mro__]


def _is_covered(owner: object) -> bool:
    """The digest follows modules itself, and PyTorch's own objects hold caches that fill."""
    return isinstance(owner, ModuleType) or type(owner).__module__.partition(".")[0] == "torch"
