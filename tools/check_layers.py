"""Checks that the source folders depend on each other in one direction only.

A folder depends on another if it includes a file there, or calls a function that is defined there.
So a declaration that is put in a lower folder's header does not get round the check.
The parts of the Python package have an order too, which its imports must keep, and PyTorch's
private names enter it only through _torch.py.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each may use those on earlier lines, and the public header. Those on one line are strangers.
LAYERS = (
    ("base",),
    ("grammar",),
    ("graph",),
    ("graph/text",),
    ("ops",),
    ("elements/formula",),
    ("eval",),
    ("elements",),
    ("dsl",),
    ("matcher", "rewrite/memory"),
    ("rewrite/functionalize",),
    ("rewrite/plan",),
    ("rewrite/safety",),
    ("rewrite",),
    ("passes/builtin",),
    ("passes/cache",),
    ("passes",),
    ("check/common",),
    ("check/test", "check/explain", "check/export"),
    ("check/lint",),
    ("api", "format"),
    ("editor",),
)
RANK = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer}
# These see the engine through the public header alone.
HOSTS = ("include", "cli", "cli/lsp", "python/native")
# The tool also has these, which show none of the engine's types.
SHARED_WITH_CLI = ("api/tool.h", "base/characters.h", "editor/editor.h")
TOPS = {folder.split("/")[0] for folder in (*RANK, *HOSTS)}
SUFFIXES = (".c", ".h", ".re", ".y")

# The modules and subpackages of python/rewright, in the same way.
PACKAGE_LAYERS = (
    ("_native", "_error"),
    ("_torch",),
    ("_extern", "_text", "_plan", "_ops"),
    ("_rules",),
    ("_fx",),
    ("_audit", "_counts", "_dump", "_explain", "_specialize"),
    ("_cached", "_report"),
    ("_pass",),
    ("_options", "_pipeline", "_inductor", "_check.common"),
    ("inductor", "_check.generate", "_check.compare"),
    ("_check.verdict", "_trial"),
    ("_check.findings",),
    ("_check.prove",),
    ("_check",),
    ("__init__",),
)
PACKAGE_RANK = {part: rank for rank, layer in enumerate(PACKAGE_LAYERS) for part in layer}

# What has an underscore in Python's own library.
PYTHONS_OWN = {"_asdict", "_exit", "_fields", "_make", "_replace"}
PRIVATE_PART = re.compile(r"_(?!_)\w+|experimental")

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
DEFINITION = re.compile(r"^(?!static\b)\w[\w *]*?\b(\w+)\([^;{]*\) \{$", re.M)
STATIC = re.compile(r"^static\b[^;{(]*?\b(\w+)\(", re.M)
CALL = re.compile(r"(?<![\w.>])(\w+)\(")
COMMENT_OR_STRING = re.compile(r'//.*|"(?:\\.|[^"\\\n])*"')


def may_use(folder: str, other: str) -> bool:
    if folder == other or (folder, other) == ("cli/lsp", "cli"):
        return True
    return folder in RANK and other in RANK and RANK[other] < RANK[folder]


def file_faults(folder: str, text: str, homes: dict[str, str]) -> Iterator[tuple[int, str]]:
    own = set(STATIC.findall(text))
    for number, line in enumerate(text.splitlines(), 1):
        if included := INCLUDE.match(line):
            other = Path(included[1]).parent
            ours = {*TOPS, "tools", "tests", "bench", ".."}.intersection(other.parts[:1])
            shared = folder.startswith("cli") and included[1] in SHARED_WITH_CLI
            if ours and not shared and not may_use(folder, other.as_posix()):
                yield number, f"{folder}/ may not include {included[1]}"
        for name in CALL.findall(COMMENT_OR_STRING.sub("", line)):
            home = homes.get(name)
            if folder in RANK and home and name not in own and not may_use(folder, home):
                yield number, f"{folder}/ may not use {name}, which is in {home}/"


def faults(root: Path) -> Iterator[str]:
    sources = {
        path.relative_to(root): path.read_text(encoding="utf-8")
        for top in sorted(TOPS)
        for path in sorted((root / top).rglob("*"))
        if path.suffix in SUFFIXES
    }
    homes = {
        name: path.parent.as_posix()
        for path, text in sources.items()
        if path.parent.as_posix() in RANK
        for name in DEFINITION.findall(text)
    }
    for path, text in sources.items():
        folder = path.parent.as_posix()
        if folder not in RANK and folder not in HOSTS:
            yield f"{path}:1: error: {folder}/ has no place among the layers"
            continue
        for number, message in file_faults(folder, text, homes):
            yield f"{path}:{number}: error: {message}"


def part_of(module: str) -> str | None:
    """The part that a name such as "_fx.host.Host" is in."""
    while module and module not in PACKAGE_RANK:
        module = module.rpartition(".")[0]
    return module or None


def package_imports(folder: tuple[str, ...], text: str) -> Iterator[tuple[int, str]]:
    """The line and the full name of all that a module in `folder` imports from the package."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            prefix = []
        elif isinstance(node, ast.ImportFrom):
            base = folder[: len(folder) + 1 - node.level] if node.level else ()
            prefix = [*base, *filter(None, [node.module])]
        else:
            continue
        for alias in node.names:
            top, _, name = ".".join([*prefix, alias.name]).partition(".")
            if top == "rewright":
                yield node.lineno, name


def package_faults(root: Path) -> Iterator[str]:
    package = root / "python" / "rewright"
    for path in sorted(package.rglob("*.py")):
        shown = path.relative_to(root)
        words = path.relative_to(package).with_suffix("").parts
        part = part_of(".".join(words))
        if part is None:
            yield f"{shown}:1: error: {words[0]} has no place among the layers"
            continue
        text = path.read_text(encoding="utf-8")
        for number, name in package_imports(("rewright", *words[:-1]), text):
            other = part_of(name) or "__init__"
            if other != part and PACKAGE_RANK[other] >= PACKAGE_RANK[part]:
                yield f"{shown}:{number}: error: {part} may not import {other}"


def dotted(node: ast.expr) -> list[str]:
    """The words of `a.b.c`, or none for any other expression."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return [*owner, node.attr] if owner else []
    return [node.id] if isinstance(node, ast.Name) else []


def torch_paths(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """The line and full name of all that is imported from PyTorch, or reached through that."""
    imported = {"torch": "torch"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                if (path := prefix + alias.name).partition(".")[0] == "torch":
                    imported[alias.asname or alias.name] = path
                    yield node.lineno, path
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and (words := dotted(node)) and words[0] in imported:
            yield node.lineno, ".".join([imported[words[0]], *words[1:]])


def foreign_attributes(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """The line and name of each attribute that is used on another object than `self`."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=owner, attr=name) if dotted(owner) != ["self"]:
                yield node.lineno, name
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr" | "setattr"),
                args=[_, ast.Constant(value=str(name)), *_],
            ):
                yield node.lineno, name


def own_attributes(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                yield name
            case ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name


def listed_names(tree: ast.AST) -> Iterator[str]:
    """Those in the tables of _torch.py."""
    for node in ast.walk(tree):
        for value in node.values if isinstance(node, ast.Dict) else ():
            if isinstance(value, ast.Constant) and isinstance(value.value, str):
                yield from value.value.split()


def private_name_faults(root: Path) -> Iterator[str]:
    package = root / "python" / "rewright"
    trees = {path: ast.parse(path.read_bytes()) for path in sorted(package.rglob("*.py"))}
    home = trees.pop(package / "_torch.py", ast.parse(""))
    known = PYTHONS_OWN.union(listed_names(home), *map(own_attributes, trees.values()))
    for path, tree in trees.items():
        found = {}
        for number, name in foreign_attributes(tree):
            if PRIVATE_PART.fullmatch(name) and name not in known:
                found[number] = f"list the attribute {name} in _torch.py"
        for number, name in torch_paths(tree):
            if any(map(PRIVATE_PART.fullmatch, name.split("."))):
                found[number] = f"take {name} from _torch.py"
        for number, message in sorted(found.items()):
            yield f"{path.relative_to(root)}:{number}: error: {message}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent
    found = [*faults(root), *package_faults(root), *private_name_faults(root)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
