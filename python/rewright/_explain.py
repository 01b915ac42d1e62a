"""The explanations of a graph and of the graphs within it, as one."""

import json
from typing import Any, Literal, get_args

Format = Literal["text", "json", "dot"]
FORMATS: tuple[Format, ...] = get_args(Format)
# In the order of rw_format. The last is for the report.
ENGINE_FORMATS = (*FORMATS, "html")

_OPENING, _CLOSING = '<script type="application/json">', "</script>\n"


def joined(outer: str, nested: dict[str, str], format: Format) -> str:
    """`nested` has the explanation of each nested graph, by its path."""
    if format == "dot" or not nested:
        return "".join((outer, *nested.values()))
    if format == "text":
        parts = (f"\nIn the nested graph {path}:\n\n{text}" for path, text in nested.items())
        return "".join((outer, *parts))
    whole = json.loads(outer)
    for path, text in nested.items():
        for rule, part in zip(whole["rules"], _within(path, text)["rules"], strict=True):
            rule["fired"] += part["fired"]
            rule["misses"] += part["misses"]
            if part["note"] is None:
                rule["note"] = None
    return json.dumps(whole) + "\n"


def split_page(page: str) -> tuple[str, dict[str, Any]]:
    """The page without its graph, and the graph's data. See check/explain/page.c."""
    empty, _, data = page.removesuffix(_CLOSING).rpartition(_OPENING)
    return empty, json.loads(data)


def page_line(data: dict[str, Any]) -> str:
    escaped = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return f"{_OPENING}{escaped}{_CLOSING}"


def _within(path: str, text: str) -> Any:
    return json.loads(
        text, object_hook=lambda item: item | {"graph": path} if "graph" in item else item
    )
