"""Checks that the source folders include each other in one direction only."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each may include those before it, and the public header.
ENGINE = ("base", "grammar", "graph", "dsl", "matcher", "rewrite", "passes", "check", "api")
# These see the engine through the public header alone.
HOSTS = ("include", "cli", "python")
SUFFIXES = (".c", ".h", ".re", ".y")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def faults(root: Path, folder: str) -> Iterator[str]:
    allowed = ENGINE[: ENGINE.index(folder) + 1] if folder in ENGINE else (folder,)
    forbidden = {*ENGINE, "cli", "python", "tools", "tests", "bench", ".."} - set(allowed)
    for path in sorted((root / folder).rglob("*")):
        if path.suffix not in SUFFIXES:
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            included = INCLUDE.match(line)
            if included and forbidden.intersection(Path(included[1]).parent.parts):
                place = f"{path.relative_to(root)}:{number}"
                yield f"{place}: error: {folder}/ may not include {included[1]}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent
    found = [fault for folder in ENGINE + HOSTS for fault in faults(root, folder)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
