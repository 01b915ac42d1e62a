"""The audit of rules/torch/: what the engine believes of PyTorch's ops is what they do."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from op_audit.beliefs import beliefs_of, describe
from op_audit.checks import CHECKS, cases_of, faults_of
from op_audit.written import written_call

ROOT = Path(__file__).resolve().parents[2]
SCHEMAS = ROOT / "rules" / "torch" / "schemas.rw"
SHIPPED_VERSION = re.search(r"PyTorch (\d+\.\d+)", SCHEMAS.read_text())[1]
IS_SHIPPED_VERSION = torch.__version__.startswith(SHIPPED_VERSION + ".")

# Ops that are declared opaque, and ops of other namespaces than those that are shipped.
MAY_BE_OPAQUE = re.compile(
    r"torch\.ops\.(aten\.(set_data|_saturate_weight_to_fp16)\.|(?!aten|prims))"
)

# Spellings that need a GPU, or are opaque.
NEVER_RUN = {
    *(f"torch.nn.functional.{name}" for name in ("grouped_mm", "scaled_mm", "scaled_grouped_mm")),
    *(".cuda", ".index", ".resize", ".resize_as"),
}


@pytest.fixture(scope="module")
def probe(tool):
    return tool.parent / "op_facts"


def belief_of(probe, text, typed=True):
    return beliefs_of(probe, [written_call(text)], typed)[0]


def spelled_callees():
    """The methods and the functions of torch.nn.functional that have a spelling of their own."""
    text = "".join(path.read_text() for path in SCHEMAS.parent.glob("*.rw"))
    names = re.findall(r"^spell ((?:Tensor|torch\.nn\.functional)\.\w+)", text, re.MULTILINE)
    return {name.removeprefix("Tensor") for name in names}


def test_every_shipped_declaration_loads(probe):
    done = subprocess.run([probe], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert int(done.stdout) > SCHEMAS.read_text().count("\nop ")


def test_beliefs_are_true(probe, tmp_path):
    path = tmp_path / "findings.json"
    command = [sys.executable, "-m", "op_audit", probe, path]
    done = subprocess.run(
        command, cwd=Path(__file__).parent, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-4000:]
    findings = json.loads(path.read_text())

    no_faults = {check.__name__: [] for check in CHECKS}
    assert findings["typed"] == no_faults
    assert findings["untyped"] == no_faults
    unknown = {callee for callee, _ in findings["opaque"] if not MAY_BE_OPAQUE.match(callee)}
    # Another version has a few ops that the shipped one lacks.
    assert len(unknown) <= (0 if IS_SHIPPED_VERSION else 50), unknown
    assert findings["refused"] == []
    overloads = [callee for callee in findings["callees"] if callee.startswith("torch.ops.")]
    assert len(overloads) > 2000
    assert len(findings["callees"]) - len(overloads) > 1000
    if IS_SHIPPED_VERSION:
        assert spelled_callees() - set(findings["callees"]) == NEVER_RUN


LIES = [
    ("writes", "x.relu_()", "op lie::op(Tensor(a) x) -> Tensor(a)"),
    ("writes", "x.t_()", "op lie::op(Tensor(a!) x) -> Tensor(a!)"),
    ("aliases", "x.t()", "op lie::op(Tensor x) -> Tensor"),
    ("aliases", "x.clone()", "op lie::op(Tensor x) -> Tensor { aliases x }"),
    ("identity", "x.contiguous()", "op lie::op(Tensor(a) x) -> Tensor(a)"),
    ("identity", "x.t()", "op lie::op(Tensor(a) x) -> Tensor(a) { tags returns_argument }"),
    ("draws", "x.normal_()", "op lie::op(Tensor(a!) x) -> Tensor(a!)"),
    ("saves", "x.sin()", "op lie::op(Tensor x) -> Tensor { saves result }"),
    ("saves", "x.exp()", "op lie::op(Tensor x) -> Tensor { saves inputs }"),
    ("saves", "x.neg()", "op lie::op(Tensor x) -> Tensor { tags detaches }"),
    ("autocasts", "x.mm(square)", "op lie::op(Tensor x, Tensor y) -> Tensor"),
    ("reads", "x.view(6)", "op lie::op(Tensor(a) x, int size) -> Tensor(a)"),
    ("reads", "x.neg()", "op lie::op(Tensor x) -> Tensor { tags reads_type_only }"),
    ("equalities", "x.sin()", "op lie::op(Tensor x) -> Tensor { matches aten.cos(x) }"),
]


@pytest.mark.parametrize(("check", "text", "declaration"), LIES)
def test_a_missing_or_false_fact_is_found(probe, check, text, declaration):
    call = written_call(text)
    lie = f"{declaration} spell Tensor{call.callee} = lie.op"
    cases = cases_of([call])
    assert faults_of(cases, beliefs_of(probe, [call], True))[check] == []
    assert faults_of(cases, beliefs_of(probe, [call], True, lie))[check] != []


def test_false_commutativity_is_found(probe):
    call = written_call("x.sub(y)")
    beliefs = beliefs_of(probe, [call], True, "op aten::sub { tags commutative }")
    assert faults_of(cases_of([call]), beliefs)["commutativity"] != []


@pytest.mark.parametrize(
    ("text", "overload"),
    [
        ("operator.add(x, 1)", "add.Tensor"),
        ("operator.gt(x, 0)", "gt.Scalar"),
        ("operator.lt(0, x)", "gt.Scalar"),
        ("operator.pow(x, 2)", "pow.Tensor_Scalar"),
        ("operator.iadd(x, y)", "add_.Tensor"),
        ("operator.getitem(x, (Ellipsis, slice(None, 2, None)))", "slice.Tensor"),
        ("operator.getitem(x, 0)", "select.int"),
        ("torch.max(x, y)", "max.other"),
        ("torch.max(x, 1)", "max.dim"),
        ("torch.clamp(x, min = 0)", "clamp.default"),
        ("torch.mul(x, 3, out = y)", "mul.out"),
        ("x.sum()", "sum.default"),
        ("x.view(6)", "view.default"),
        ("x.float()", "to.dtype"),
        ("x.to(0)", "to.dtype_layout"),
        ("torch.zeros(2, requires_grad = False)", "zeros.default"),
        ("F.relu(x, True)", "relu_.default"),
    ],
)
def test_a_spelling_reaches_the_overload_that_tracing_gives(probe, text, overload):
    assert belief_of(probe, text).readings[0].startswith(f"torch.ops.aten.{overload}(")


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("x.to(torch.float64)", "aliases"),
        ("x.type_as(wide)", "aliases"),
        ("turned.contiguous()", "aliases"),
        ("operator.getitem(x, i)", "aliases"),
        ("F.dropout(x)", "aliases"),
        ("F.dropout(x, 0.5, False, True)", "writes"),
        ("F.rrelu(x)", "tags"),
        ("F.batch_norm(image, row, spread)", "writes"),
        ("operator.and_(i, j)", "writes"),
        ("operator.sub(y, x)", "saves"),
        ("operator.mul(x, 2)", "saves"),
        ("torch.add(x, y, alpha = 2)", "exchanged"),
    ],
)
def test_a_condition_rules_a_fact_out(probe, text, fact):
    assert getattr(belief_of(probe, text), fact) == []


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("torch._C._set_grad_enabled(False)", {"mode", "grad_off"}),
        ("torch._C._set_grad_enabled(True)", {"mode", "grad_on"}),
        ("torch.autograd.grad_mode._enter_inference_mode(True)", {"mode", "grad_off"}),
        (
            "torch.amp.autocast_mode._enter_autocast('cpu', None, True, None)",
            {"mode", "autocast_on"},
        ),
        ("torch.amp.autocast_mode._enter_autocast('cpu', None, False)", {"mode", "autocast_off"}),
        ("torch.amp.autocast_mode._exit_autocast(x)", {"mode", "restores"}),
        ("torch.ops._c10d_functional.all_reduce.default(x, 'sum', '0')", {"collective"}),
        ("aten._print('text')", {"stateful"}),
    ],
)
def test_markers_and_effects(probe, text, tags):
    assert set(belief_of(probe, text).tags) == tags


def test_arguments_that_are_nodes_leave_a_conversion_undecided(probe):
    def convert(x, y):
        return x.to(y.device), x.to(dtype=y.dtype), x.reshape(y.shape[:1] + y.shape[1:])

    beliefs = describe(probe, torch.fx.symbolic_trace(convert).code)
    assert not any("opaque" in each.tags for each in beliefs)
    for each in [each for each in beliefs if each.callee in ("to", "reshape")]:
        assert (each.aliases, each.aliases_surely) == (["x"], False)
        assert not any("convert_element_type" in text for text in each.readings)


def test_a_triton_kernel_writes_its_tensors(probe):
    call = (
        "triton_kernel_wrapper_mutation(kernel_idx = 0, constant_args_idx = 0, grid = [(1, 1, 1)], "
    )
    arguments = "tma_descriptor_metadata = {}, kwargs = {'source': x, 'target': y})"
    assert belief_of(probe, f"torch.ops.higher_order.{call}{arguments}").writes == ["x", "y"]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests" / "graphs").glob("*.py")), ids=lambda p: p.name
)
def test_real_graphs_have_no_unknown_callee(probe, path):
    beliefs = describe(probe, path.read_text())
    assert beliefs
    assert {each.callee for each in beliefs if "opaque" in each.tags} == set()


def test_schemas_are_what_the_script_writes(tmp_path):
    """Under another version of PyTorch, what both versions have must mostly agree."""
    target = tmp_path / "schemas.rw"
    subprocess.run([sys.executable, ROOT / "scripts" / "write_schemas.py", target], check=True)
    written, shipped = target.read_text(), SCHEMAS.read_text()
    if IS_SHIPPED_VERSION:
        assert written == shipped
    else:
        lines = set(written.splitlines())
        assert len(lines & set(shipped.splitlines())) > 0.8 * len(lines)
