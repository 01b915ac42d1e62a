"""What PyTorch's caches know a PatternMatcherPass by."""

import warnings
from collections.abc import Sequence

from rewright._error import Error
from rewright._extern import Extern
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
        parts += [each.search_fn, each.replace_fn, each.trace_fn]
        parts += [getattr(each.extra_check, "identity", None), each.exclusive]
    try:
        text = rules_text(outlines)
    except Error:
        return None
    checks = {f"{outline.name}_check": Extern(bool, "in the digest") for outline in outlines}
    return RuleSet(Text(text), (), {}, checks).identity(code=parts)
