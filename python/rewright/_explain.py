"""The explanations of a graph and of the graphs within it, as one."""

import json
from typing import Any, Literal

Format = Literal["text", "json", "dot"]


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


def _within(path: str, text: str) -> Any:
    return json.loads(
        text, object_hook=lambda item: item | {"graph": path} if "graph" in item else item
    )
