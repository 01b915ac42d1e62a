"""The tool does with a dump what the pass did, and with --import it knows custom ops."""

import json
import subprocess

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch.utils.checkpoint import checkpoint

import rewright

OPS = """
import torch

@torch.library.custom_op("replayed::other", mutates_args=())
def other(x: torch.Tensor) -> torch.Tensor:
    return x + 1

@torch.library.custom_op("replayed::rows", mutates_args=())
def rows(x: torch.Tensor, *, keep: bool) -> torch.Tensor:
    return x.sum(-1, keepdim=keep)

other.register_fake(torch.empty_like)
rows.register_fake(lambda x, *, keep: x.new_empty(*x.shape[:-1], *[1] * keep))
"""
exec(OPS, {})  # the tool imports the same text
X = torch.rand(6, 4) + 1
# Each needs something that PyTorch's own text of a graph lacks.
RULES = """
extern wanted(n: int) -> bool
rule spans_op { match aten.reciprocal(aten.sqrt(x)) rewrite aten.rsqrt(x) }
rule makes_op { match aten.sum(x, [-1]) rewrite replayed.rows(x, keep=False) }
rule offset { match aten.tan(x) where x.offset == 1 rewrite aten.sinh(x) }
rule static { match aten.cos(x) where x.is_static rewrite aten.cosh(x) }
rule bounded { match aten.exp(x) where x.shape[0] > 1 rewrite aten.expm1(x) }
rule asks { match aten.erf(x) where wanted(x.shape[1]) rewrite aten.erfc(x) }
rule noted { match (y := aten.asinh(x)) where y.meta("note") == ["a => b", 2] rewrite aten.atan(x) }
rule serving for inference { match aten.log(x) rewrite aten.log1p(x) }
"""


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(4))

    def forward(self, x):
        root = x.sqrt()
        other = torch.ops.replayed.other(x)
        y = root.reciprocal() * self.weight.cos()
        inner = checkpoint(lambda t: t.sqrt().reciprocal(), y, use_reentrant=False)
        return other, x.sum(-1), y[:, 1:].tan(), y.exp(), y.erf(), y.asinh(), y.log(), inner


def run(tool, *words, cwd=None):
    return subprocess.run([tool, *words], cwd=cwd, capture_output=True, text=True)


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("grad", [True, False])
@pytest.mark.parametrize("stage", ["pre_grad", "post_grad"])
def test_a_dump_replays(tool, rules, tmp_path, monkeypatch, stage, grad):
    path = rules(RULES)
    monkeypatch.setenv("REWRIGHT_DUMP", str(tmp_path / "dump"))
    wanted = rewright.Extern(lambda n: n == 4, "four")
    rules_pass = rewright.Pass(path, stage, mutation="precise", externs={"wanted": wanted})

    def backend(module, _):
        for node in module.graph.nodes:
            node.meta["note"] = ["a => b", 2]
        rules_pass(module.graph)
        return module

    x = X.clone()
    torch._dynamo.mark_dynamic(x, 0)
    chosen = (
        backend
        if stage == "pre_grad"
        else aot_autograd(fw_compiler=backend, bw_compiler=lambda module, _: module)
    )
    with torch.set_grad_enabled(grad):
        torch.compile(Model(), backend=chosen)(x)
    assert len(rules_pass.fired) == 8 - grad

    (dump,) = tmp_path.glob("dump/*.before.py")
    done = run(tool, "opt", "-r", path, dump, "-o", "/dev/null", "--stats", "-")
    stats = json.loads(done.stdout)
    assert (stats["fired"], stats["refused"]) == (rules_pass.fired, rules_pass.refused)
    assert (stats["mutation"], done.stderr) == ("precise", "")
    assert "test_dump_replay.py:" in run(tool, "explain", "-r", path, dump).stdout


def test_import_gives_schemas_and_result_types(tool, rules, tmp_path):
    rules(OPS, "ops.py")
    graph = """
        def forward(self, x: "f32[s0, 2*s1]"):
            return (torch.ops.replayed.other(x).sum([-1]),)
    """
    rules(graph, "graph.py")
    text = """
        rule r { match aten.sum(x, [-1]) rewrite replayed.rows(x, keep=False) }
        rule wrong priority 1 { match aten.sum(x, [-1]) rewrite replayed.rows(x, keep=True) }
        test "t" { graph from "graph.py" expect r fires 1 expect refused type 1 }
    """
    rules(text, "r.rw")
    assert "unknown op" in run(tool, "test", "r.rw", cwd=tmp_path).stderr
    done = run(tool, "test", "r.rw", "--import", "ops", cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("r.rw: 1 passed, 0 failed\n", "")


def test_a_module_that_cannot_be_imported(tool, rules):
    done = run(tool, "check", rules(""), "--import", "no_such_module")
    assert (done.returncode, "cannot import 'no_such_module'" in done.stderr) == (1, True)
