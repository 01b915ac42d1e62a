"""`rewright check --prove`: the prover on pairs of rules, and the command around it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pinning import assert_pinned, json_types
from proving import prove

HERE = Path(__file__).parent
PAIRS = HERE / "proofs" / "pairs.rw"
NAMES = re.findall(r"(?m)^rule (\w+)", PAIRS.read_text())

pytestmark = pytest.mark.filterwarnings("ignore")

LIMITS = """
op demo::opaque(Tensor x) -> Tensor { returns like(x) }
op demo::sometimes(Tensor x, int mode) -> Tensor { returns like(x)  means -x if mode == 0 }
extern is_fine(n: int) -> bool

rule never { match aten.relu(x)  where x.rank == 2 and x.shape[0] < 0  rewrite x }
rule always_refused {
    match aten.sum(x, [0], True)
    where x.rank == 2 and x.shape[0] > 1
    rewrite x
}
rule undefined allow fastmath { match (x: Tensor) / 0  rewrite aten.zeros_like(x / 1) }
rule no_meaning { match demo.opaque(demo.opaque(x))  rewrite demo.opaque(x) }
rule partly_meant { match demo.sometimes(x, _)  rewrite -x }
rule rounds { match (x: Tensor) / 3  where x.dtype == torch.float32  rewrite x * (1 / 3) }
rule signed_zero allow fastmath { match (x: Tensor) + 0  where x.dtype.is_float  rewrite x }
rule doubles { match (x: Tensor) + x  where x.dtype == torch.float16  rewrite x * 2 }
rule overflows {
    match (x: Tensor) + 1 > x
    where x.dtype == torch.int64
    rewrite aten.ones_like(x, dtype=torch.bool)
}
rule long_list {
    match aten.cat(xs, 0)
    where len(xs) > 4 and xs[0].rank == 1
    rewrite aten.cat([*xs[:4], *xs[4:][::-1]], 0)
}
rule unprovable { match -(-x)  rewrite x if provable(x.numel >= 0) else -x }
rule overwritten in pre_grad {
    let y = x * 2
    match aten.relu_(y) + y
    rewrite aten.relu(x * 2) + x * 2
}
rule too_far { match aten.slice(x, 0, 0, n: int)  where n >= 0  rewrite aten.narrow(x, 0, 0, n) }
rule interpolates allow fastmath {
    match x + (y - x) * 0.75
    where x.dtype == torch.float32 and y.dtype == x.dtype
    rewrite aten.lerp(x, y, 0.75)
}
rule fills {
    match aten.where(m, aten.full([], -1e9), x)
    where x.rank > 0
    rewrite aten.masked_fill(x, m, -1e9)
}
"""

COMMAND = """
op twin::off(Tensor x) -> Tensor { returns like(x)  means x * 2 }
rule moves { match aten.t(aten.t(x))  rewrite x }
rule rounds allow fastmath {
    match aten.log(aten.exp(x))
    where x.dtype == torch.float64
    rewrite x
}
rule unmeant {
    match aten.relu(aten.lgamma(aten.relu(x)))
    rewrite aten.abs(aten.relu(aten.lgamma(aten.relu(x)))) + 0
}
rule one_value {
    match aten.gt(x, 70000)
    where x.dtype == torch.int64
    rewrite aten.gt(x * 2, 140002)
}
"""

WRAPPING = """
op twin::centred(Tensor x) -> Tensor {
    returns tensor(x.shape, torch.float32)
    means aten.to(x, torch.float32) - 128
}
rule wraps in pre_grad {
    match aten.to(x - 128, torch.float32)
    where x.dtype == torch.uint8
    rewrite twin.centred(x)
}
rule stays in pre_grad {
    match aten.to(x, torch.float32) - 128
    where x.dtype in [torch.uint8, torch.float16]
    rewrite twin.centred(x)
}
"""

FALSE_MEANING = """
op twin::off(Tensor x) -> Tensor { returns like(x)  means x * 2 }
rule through in post_grad { match twin.off(-x)  where x.dtype.is_float  rewrite -twin.off(x) }
"""


@pytest.mark.parametrize("name", [name for name in NAMES if not name.endswith("_wrong")])
def test_a_right_rule_is_proved(name):
    assert prove(PAIRS, name).proof.is_proved


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("_wrong")])
def test_a_wrong_rule_is_refuted_by_a_program(name):
    verdict = prove(PAIRS, name)
    assert (verdict.status, verdict.proof.verdict) == ("failed", "refuted")
    with pytest.raises(RuntimeError if "raises" in verdict.message else AssertionError):
        exec(verdict.program, {})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("never", "unknown: there is no case in which it fires"),
        ("always_refused", "unknown: there is no case in which it fires"),
        ("undefined", "unknown: there is no case in which it fires and has a defined result"),
        ("no_meaning", "unknown: demo.opaque has no meaning"),
        ("partly_meant", "unknown: no `means` clause of demo.sometimes covers"),
        ("rounds", "real"),
        ("signed_zero", "real for ranks up to 4, lists up to 3"),
        ("doubles", "exact"),
        ("overflows", "refuted"),
        ("long_list", "refuted"),
        ("unprovable", "unknown: its sides could not be shown equal"),
        ("overwritten", "unknown: it reads a value that it also writes"),
        ("too_far", "exact"),
        ("fills", "refuted"),
        ("interpolates", "real"),
    ],
)
def test_a_verdict_claims_no_more_than_is_shown(rules, name, expected):
    assert re.match(expected, str(prove(rules(LIMITS), name).proof))


def test_a_verdict_does_not_depend_on_what_was_proved_before():
    first = prove(PAIRS, "join_inputs_wrong")
    prove(PAIRS, "layer_norm")
    assert prove(PAIRS, "join_inputs_wrong") == first


@pytest.fixture
def check(tool, tmp_path):
    def run(*words, **settings):
        environment = {**os.environ, "REWRIGHT_PYTHON": sys.executable, **settings}
        command = [tool, "check", "--examples", "4", "--cache", tmp_path / "cache", *words]
        return subprocess.run(command, env=environment, capture_output=True, text=True, cwd=HERE)

    return run


def test_the_command_reports_and_remembers(check, rules):
    path = rules(COMMAND)
    first = check("--prove", path)
    assert first.returncode == 1
    assert first.stdout.endswith("; 1 exact, 1 real, 1 unknown, 1 refuted\n")
    assert "; exact for ranks up to 4, lists up to 3\n" in first.stderr
    assert "; unknown: aten.lgamma has no meaning\n" in first.stderr
    document = json.loads(check("--prove", "--json", path).stdout)
    found = [(rule["proof"], rule["cached"]) for rule in document["rules"]]
    assert found == [(proof, True) for proof in ("exact", "real", "unknown", "refuted")]
    assert any(
        "'one_value'" in said["message"] and said["program"] for said in document["diagnostics"]
    )
    keys = [key for key in json_types(document, "check --prove ") if "proof" in key]
    assert_pinned(keys, HERE.parent / "surface" / "json_prove.txt")


def test_examples_run_with_a_meaning_for_a_missing_kernel(check, rules):
    document = json.loads(check("--prove", "--json", rules(WRAPPING)).stdout)
    found = [(rule["status"], rule["proof"] == "refuted") for rule in document["rules"]]
    assert found == [("failed", True), ("untested", False)]
    (error,) = (said for said in document["diagnostics"] if said["severity"] == "error")
    assert "twin" not in error["program"]
    assert any("its examples pass with" in said["message"] for said in document["diagnostics"])


@pytest.fixture
def without_z3(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import sys\nsys.modules['z3'] = None\n")
    return {"PYTHONPATH": str(tmp_path / "site")}


def test_without_z3_it_says_what_to_install(check, rules, without_z3):
    result = check("--prove", rules(COMMAND), **without_z3)
    assert result.returncode == 1
    assert "error: --prove needs z3: install it with 'pip install rewright[prove]'" in result.stderr


def test_a_meaning_is_tested_against_its_kernel_without_z3(check, rules, without_z3):
    words = ["--run", "--json", "--import", "proofs/kernels.py", rules(FALSE_MEANING), PAIRS]
    names = ["through", "add_norm", "gate", "relu_quant"]
    document = json.loads(check(*words, *(f"--rule={name}" for name in names), **without_z3).stdout)
    (error,) = (said for said in document["diagnostics"] if said["severity"] == "error")
    assert "'through' rests on a false `means` clause of twin.off" in error["message"]
    assert "twin.off" in error["program"]
    statuses = {rule["name"]: rule["status"] for rule in document["rules"]}
    assert statuses == {"through": "failed"} | dict.fromkeys(names[1:], "passed")
