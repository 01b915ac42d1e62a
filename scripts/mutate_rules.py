"""Measures `rewright check --run`, or `--prove`, on small changes to the rules of rules/std.

Each mutant is one rule with one change, and without its `test` blocks. A mutant that passes counts
as missed, unless harmless_mutants.txt says why it still means what its pattern does.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
LIBRARY = ROOT / "rules" / "std"
LABELS = Path(__file__).with_name("harmless_mutants.txt")
GOAL, PROVER_GOAL = 0.95, 0.98

OTHER_OPS = {
    **{"add": "sub", "sub": "add", "mul": "div", "div": "mul", "amax": "amin", "amin": "amax"},
    **{"max": "min", "min": "max", "mean": "sum", "sum": "mean", "rsqrt": "sqrt", "sqrt": "rsqrt"},
    **{"relu": "abs", "sigmoid": "tanh", "tanh": "sigmoid", "silu": "gelu", "gelu": "silu"},
    **{"exp": "expm1", "log": "log1p", "erf": "erfc", "reciprocal": "neg", "ge": "le"},
    **{"softmax": "log_softmax", "log_softmax": "softmax", "all": "any", "any": "all"},
    **{"zeros_like": "ones_like", "new_zeros": "new_ones", "logical_not": "clone"},
    **{"rms_norm": "layer_norm", "layer_norm": "rms_norm", "var": "std", "cat": "stack"},
}
OTHER_OPERATORS = {"+": "-", "-": "+", "*": "/", "/": "*"}
OPERAND = r"(?<![\w.])(?:[a-z]\w*|\(\w+: \w+\))(?![\w.(\[=:])"


class Declaration(NamedTuple):
    word: str
    name: str
    text: str


class Mutant(NamedTuple):
    name: str  # the rule, the place of the change, and the change
    text: str


def declarations(path: Path) -> list[Declaration]:
    text = re.sub(r'(?s)""".*?"""', "", path.read_text())
    parts = re.split(r"(?m)^(?=[a-z])", re.sub(r"(?m)^ *#.*\n", "", text))
    found = [Declaration(*re.split(r"\W+", part)[:2], part) for part in parts if part.strip()]  # type: ignore[call-arg]
    return [declaration for declaration in found if declaration.word != "test"]


def changes(text: str) -> Iterator[tuple[int, int, str]]:
    """Each is a span of the text, and what takes its place."""
    for found in re.finditer(rf"(?=({OPERAND})( [-/@] |, )({OPERAND}))", text):
        if found[1] != found[3]:
            yield found.start(), found.end(3), found[3] + found[2] + found[1]
    for found in re.finditer(r"(?<=aten\.)\w+", text):
        if found[0] in OTHER_OPS:
            yield *found.span(), OTHER_OPS[found[0]]
    for found in re.finditer(r"(?<= )[-+*/](?= )", text):
        yield *found.span(), OTHER_OPERATORS[found[0]]
    for found in re.finditer(r"(?<![\w.-])-?\d+(\.\d+)?(?![\w.])", text):
        yield *found.span(), str(float(found[0]) * 2 + 0.5 if found[1] else int(found[0]) + 1)
    for found in re.finditer(r"\b(True|False)\b", text):
        yield *found.span(), str(found[0] == "False")
    for found in re.finditer(r"(?m)^    where (.*(?:\n {8}.*)*)", text):
        for start, end in conjuncts(found[1]):
            yield found.start(1) + start, found.start(1) + end, "True"


def conjuncts(guard: str) -> Iterator[tuple[int, int]]:
    depth = start = 0
    for found in re.finditer(r"[][()]|\s+and\s+", guard):
        depth += (found[0] in "([") - (found[0] in ")]")
        if not depth and "and" in found[0]:
            yield start, found.start()
            start = found.end()
    yield start, len(guard)


def used_by(rule: Declaration, others: list[Declaration]) -> list[Declaration]:
    found = [rule]
    for user in found:
        words = set(re.findall(r"\w+", user.text))
        found += [other for other in others if other.name in words and other not in found]
    return found


def mutants(path: Path) -> Iterator[Mutant]:
    """A change to a def or pattern is made for the first rule that uses it."""
    whole = declarations(path)
    helpers = [declaration for declaration in whole if declaration.word != "rule"]
    unchanged = {
        declaration for declaration in whole if declaration.word in ("rule", "def", "pattern")
    }
    for rule in (declaration for declaration in whole if declaration.word == "rule"):
        for part in filter(unchanged.__contains__, used_by(rule, helpers)):
            unchanged.remove(part)
            body = re.search(r"\{\n|=\s", part.text)
            for start, end, new in changes(part.text):
                if body and start >= body.end():
                    changed = part.text[:start] + new + part.text[end:]
                    texts = [changed if each is part else each.text for each in (*helpers, rule)]
                    before = part.text[max(start - 14, part.text.rfind("\n", 0, start)) : start]
                    change = " ".join(f"{before}«{part.text[start:end]} → {new}»".split())
                    place = rule.name if part is rule else f"{rule.name}/{part.name}"
                    yield Mutant(f"{place}: {change}", "".join(texts))


def write_helpers(folder: Path) -> None:
    """What mutants import. It has no rules, since those would be checked too."""
    for path in LIBRARY.glob("*.rw"):
        helpers = [each.text for each in declarations(path) if each.word != "rule"]
        (folder / path.name).write_text("".join(helpers))


def check(tool: str, *words: object) -> subprocess.CompletedProcess[str]:
    command = [tool, "check", "--json", *map(str, words)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)


def check_with_progress(tool: str, *words: object) -> Any:
    """The tool's document. Beside JSON it shows its progress only to a terminal, so it gets one."""
    command = [tool, "check", "--json", *map(str, words)]
    ours, theirs = os.openpty()
    with tempfile.TemporaryFile("w+") as output, open(ours, errors="replace") as terminal:
        with subprocess.Popen(command, stdout=output, stderr=theirs), suppress(OSError):
            os.close(theirs)
            for line in terminal:  # this raises when the tool has ended
                print(line, end="", file=sys.stderr, flush=True)
        output.seek(0)
        return json.load(output)


def choose(
    tool: str, count: int, sample: int, seed: int, only: str, folder: Path
) -> dict[Path, str]:
    """Mutants that compile, from each rule in turn. Hashes order a rule's own, so that most stay
    chosen when the library changes. Each sample goes on where the one before it ended."""
    every = {each.name: each for path in sorted(LIBRARY.glob("*.rw")) for each in mutants(path)}
    by_rule: dict[str, list[str]] = {}
    for name in sorted(
        every, key=lambda name: hashlib.sha256(f"{seed or ''}{name}".encode()).digest()
    ):
        by_rule.setdefault(re.split("[/:]", name)[0], []).append(name)
    chosen: dict[Path, str] = {}
    for name in filter(None, chain.from_iterable(zip_longest(*by_rule.values()))):
        path = folder / f"{len(chosen)}.rw"
        path.write_text(every[name].text)
        if check(tool, path).returncode == 0:
            chosen[path] = name
        if len(chosen) == count * sample:
            break
    latest = list(chosen.items())[count * (sample - 1) :]
    return {path: name for path, name in latest if re.search(only, name)}


def harmless() -> set[str]:
    """In the file, a reason is followed by its mutants, which are indented."""
    return {line.strip() for line in LABELS.read_text().splitlines() if line.startswith(" ")}


def outcomes(document: Any, chosen: dict[Path, str], labels: set[str]) -> dict[str, list[str]]:
    """The mutants by what became of them. A warning counts only if it has a counterexample."""
    shown = {said["file"] for said in document["diagnostics"] if said.get("program")}
    groups: dict[str, list[str]] = {
        group: [] for group in ("errors", "warnings", "notes", "untested", "harmless", "missed")
    }
    for rule in document["rules"]:
        if name := chosen.get(Path(rule["file"])):
            unshown = "harmless" if name in labels else "notes" if rule["note"] else "missed"
            by_status = {
                "failed": "errors",
                "doubtful": "warnings" if rule["file"] in shown else "untested",
                "untested": "untested",
                "passed": unshown,
            }
            groups[by_status[rule["status"]]].append(name)
    return groups


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", default=os.environ.get("REWRIGHT_TOOL", "rewright"))
    parser.add_argument("--count", type=int, default=200, help="how many mutants to make")
    parser.add_argument("--sample", type=int, default=1, help="no two samples share a mutant")
    parser.add_argument("--seed", type=int, default=0, help="puts the mutants in another order")
    parser.add_argument("--prove", action="store_true", help="use `check --prove`")
    parser.add_argument("--examples", type=int, default=80, help="for each mutant")
    parser.add_argument("--only", default="", help="a regular expression for the names to run")
    options = parser.parse_args()
    subprocess.run([options.tool, "--version"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        write_helpers(Path(folder))
        chosen = choose(
            options.tool, options.count, options.sample, options.seed, options.only, Path(folder)
        )
        flag = "--prove" if options.prove else "--run"
        document = check_with_progress(options.tool, flag, "--examples", options.examples, *chosen)
    labels = harmless()
    groups = outcomes(document, chosen, labels)
    proofs = {chosen.get(Path(rule["file"])): rule.get("proof") for rule in document["rules"]}
    reasons = {
        chosen.get(Path(said["file"] or "")): said["message"] for said in document["diagnostics"]
    }
    for group in ("warnings", "notes", "untested", "missed"):
        for name in sorted(groups[group]):
            print(f"{group}, {proofs[name]}: {name}" if options.prove else f"{group}: {name}")
            if name in reasons:
                print(f"    {reasons[name]}")
    for name in sorted(labels.intersection(groups["errors"] + groups["warnings"])):
        print(f"caught, but labelled harmless: {name}")
    print(", ".join(f"{len(names)} {group}" for group, names in groups.items()), "of", len(chosen))
    errors, warnings, notes, missed = (
        len(groups[group]) for group in ("errors", "warnings", "notes", "missed")
    )
    wrong = max(errors + warnings + notes + missed, 1)
    share = (errors + warnings + notes) / wrong
    print(f"caught {share:.1%} of those that change the meaning, {errors / wrong:.1%} as errors")
    if options.prove:
        # A proof is no label: these have to be read, since it is the prover that is measured.
        words = Counter(proofs[name] for name in groups["missed"])
        print(f"of the missed, {words['exact']} are called exact and {words['real']} real")
    return 0 if share >= (PROVER_GOAL if options.prove else GOAL) else 1


if __name__ == "__main__":
    sys.exit(main())
