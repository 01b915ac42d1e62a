"""`check --prove` on the library: each rule passes its examples, and has its documented verdict."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from proving import prove

ROOT = Path(__file__).parent.parent.parent
PAGE = (ROOT / "docs" / "library.md").read_text().partition("## Proofs\n")[2].partition("\n## ")[0]
FILES = {
    name: path
    for path in sorted((ROOT / "rules" / "std").glob("*.rw"))
    for name in re.findall(r"(?m)^rule (\w+)", path.read_text())
}
ROWS = [
    (name, verdict, why)
    for verdict, why, names in re.findall(r"(?m)^\| `(\w+)`(.*?) \| (.*) \|$", PAGE)
    for name in re.findall(r"`(\w+)`", names)
]
# Examples for these need a GPU, or take long to find. test_speed_rules.py runs the rules.
FOR_A_GPU = [name for name, path in FILES.items() if path.name in ("kernels.rw", "products.rw")]

pytestmark = pytest.mark.filterwarnings("ignore")


def test_each_rule_has_one_verdict_and_nine_in_ten_are_proved():
    assert sorted(name for name, _, _ in ROWS) == sorted(FILES)
    proved = sum(verdict != "unknown" for _, verdict, _ in ROWS)
    assert f"proves {proved} of the {len(FILES)} rules" in PAGE
    assert proved >= 0.9 * len(FILES)


def test_each_rule_passes_and_has_its_verdict(tool):
    """Two of a rule's examples are random. The rest come of its alternatives, sweeps and tests."""
    documented = {name: verdict for name, verdict, _ in ROWS if name not in FOR_A_GPU}
    command = [tool, "check", "--prove", "--json", "--no-cache", "--examples", "2"]
    command += [f"--rule={name}" for name in documented]
    command += sorted({FILES[name] for name in documented})
    environment = {**os.environ, "REWRIGHT_PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    document = json.loads(result.stdout)
    found = {rule["name"]: (rule["status"], rule["proof"]) for rule in document["rules"]}
    expected = {name: ("passed", verdict) for name, verdict in documented.items()}
    assert found == expected, document["diagnostics"]


# To see a rule spend its whole budget takes half a minute, and would confirm no claim.
@pytest.mark.parametrize(
    ("name", "verdict"),
    [(name, verdict) for name, verdict, why in ROWS if name in FOR_A_GPU and "Too many" not in why],
)
def test_a_rule_for_a_gpu_has_its_verdict(name, verdict):
    proof = prove(FILES[name], name).proof
    assert proof.verdict == verdict, proof
