"""Write starting inputs for the fuzzers, from the project's rules and their test blocks."""

import re
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
TEST_BLOCK = re.compile(r'^test .*?"""(.*?)""".*?^}\n', re.DOTALL | re.MULTILINE)


BUSY_GRAPH = (
    "def forward"
    + (ROOT / "tests/fuzz/inputs/moves-and-writes.txt").read_text().split("def forward")[1]
)


def rules_of(path, seen):
    """The file's rules, with each import written out in its place."""
    if path in seen:
        return ""
    seen.add(path)

    def imported(match):
        folder = ROOT / "rules" if match[1].startswith("std/") else path.parent
        return rules_of(folder / match[1], seen)

    text = re.sub(r"#.*", "", TEST_BLOCK.sub("", path.read_text()))
    return re.sub(r'^import "(.*)"', imported, text, flags=re.MULTILINE)


def main(folder):
    seeds = {"rules": [], "graph": [], "opt": []}
    for path in sorted([*ROOT.glob("rules/std/*.rw"), *ROOT.glob("examples/**/*.rw")]):
        rules = rules_of(path, set())
        seeds["rules"].append(rules)
        for graph in TEST_BLOCK.findall(path.read_text()):
            seeds["graph"].append(textwrap.dedent(graph))
            seeds["opt"].append(rules + textwrap.dedent(graph))
    # Small inputs run many times faster, and a change to one is likelier to matter.
    for path in sorted(ROOT.glob("tests/cli/test_*.py")):
        text = path.read_text()
        rules = re.findall(
            r"^ *rule \w+[^{}\n]*{[^{}]*}|(?<=\")rule \w+[^{}\n]*{[^{}\n]*}", text, re.M
        )
        seeds["rules"] += rules
        seeds["opt"] += [f"{rule}\n{BUSY_GRAPH}" for rule in rules]
    seeds["rules"] += [path.read_text()[:4000] for path in sorted(ROOT.glob("rules/torch/*.rw"))]
    seeds["graph"].append((ROOT / "tests/graphs/fx_graph_readable.py").read_text())
    for target, texts in seeds.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for index, text in enumerate(texts):
            (folder / target / f"seed-{index}").write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
