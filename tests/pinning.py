"""Compares a part of the public surface with its committed list, which has one item a line."""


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
