"""The verdicts in docs/library.md are the prover's. test_check_run.py runs the rules' examples."""

import re
from pathlib import Path

import pytest
from proving import prove

ROOT = Path(__file__).parent.parent.parent
PAGE = (ROOT / "docs" / "library.md").read_text().partition("## Proofs\n")[2].partition("\n## ")[0]
FILES = {
    name: f"std/{path.name}"
    for path in sorted((ROOT / "rules" / "std").glob("*.rw"))
    for name in re.findall(r"(?m)^rule (\w+)", path.read_text())
}
ROWS = [
    (name, verdict, why)
    for verdict, why, names in re.findall(r"(?m)^\| `(\w+)`(.*?) \| (.*) \|$", PAGE)
    for name in re.findall(r"`(\w+)`", names)
]

pytestmark = pytest.mark.filterwarnings("ignore")


def test_each_rule_has_one_verdict():
    assert sorted(name for name, _, _ in ROWS) == sorted(FILES)
    proved = sum(verdict != "unknown" for _, verdict, _ in ROWS)
    assert f"proves {proved} of the {len(FILES)} rules" in PAGE


# To see a rule spend its whole budget takes half a minute, and would confirm no claim.
@pytest.mark.parametrize(
    ("name", "verdict"), [(name, verdict) for name, verdict, why in ROWS if "Too many" not in why]
)
def test_the_verdict_is_as_documented(name, verdict):
    proof = prove(FILES[name], name).proof
    assert proof.verdict == verdict, proof
