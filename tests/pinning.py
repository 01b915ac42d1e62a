"""Compares a part of the public surface with its committed list, which has one item a line.

A release may add lines, but never remove one, or change it other than to give an argument a
default.
"""


def assert_pinned(items, path):
    pinned = set(path.read_text().splitlines())
    gone, new = sorted(pinned - set(items)), sorted(set(items) - pinned)
    parts = []
    if gone:
        parts += [f"Users rely on these lines of {path.name}, which no longer hold:", *gone]
    if new:
        parts += [f"These are new. If they are to be public for good, add them to {path}:", *new]
    if parts:
        raise AssertionError("\n".join(parts))


JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def json_types(value, path=""):
    """A line for each place in a JSON document, with the type that it has there."""
    if isinstance(value, list):
        parts = [(f"{path}[]", item) for item in value]
    elif isinstance(value, dict):
        keys_are_data = path.endswith((".fired", ".refused"))
        parts = [(f"{path}.{'*' if keys_are_data else key}", item) for key, item in value.items()]
    else:
        parts = []
    for place, item in parts:
        yield f"{place}: {JSON_TYPES[type(item)]}"
        yield from json_types(item, place)
