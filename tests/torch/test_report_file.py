"""REWRIGHT_REPORT: what gets into the file. tests/browser/ has how it is shown."""

import logging
import subprocess
import sys

import pytest
import torch
from fx_graphs import captured
from layered import graphs_in, summary_of
from torch._inductor.utils import fresh_cache

import rewright

UNNEG = rewright.Text("rule unneg in pre_grad { match -(-x) rewrite x }")
PRODUCT = rewright.Text("""
rule late in post_grad once { match aten.mm(x, y) rewrite aten.mm(x, aten.permute(y, [0, 1])) }
""")


class Block(torch.nn.Module):
    def __init__(self, is_odd):
        super().__init__()
        self.weight, self.is_odd = torch.nn.Parameter(torch.eye(2)), is_odd

    def forward(self, x):
        return torch.mm(x if self.is_odd else x.neg().neg(), self.weight)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList(Block(number == 2) for number in range(4))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


@pytest.fixture
def report(tmp_path, monkeypatch):
    path = tmp_path / "new" / "report.html"
    monkeypatch.setenv("REWRIGHT_REPORT", str(path))
    return path


def negated():
    return captured(lambda x: x.neg().neg().sin(), torch.rand(2)).graph


def test_a_whole_compilation_though_the_caches_have_it(tool, tmp_path, monkeypatch):
    def train():
        torch.compiler.reset()
        model = torch.compile(Model(), options=rewright.options([UNNEG, PRODUCT]))
        model(torch.eye(2)).backward(torch.eye(2))

    with fresh_cache(dir=tmp_path):
        train()
        monkeypatch.setenv("REWRIGHT_REPORT", str(tmp_path / "report.html"))
        monkeypatch.setenv("REWRIGHT_DUMP", str(tmp_path / "dump"))
        train()
    graphs = graphs_in((tmp_path / "report.html").read_text())
    odd = "fired 3, in 3 of 4 layers (not blocks.2)"
    assert [(graph["stage"], graph["part"], summary_of(graph)) for graph in graphs] == [
        ("pre_grad", "", {"unneg": odd}),
        ("post_grad", "forward", {"late": "fired 4, in 4 of 4 layers"}),
        ("post_grad", "backward", {"late": "fired 7, in 3 of 4 layers (fewer in blocks.0)"}),
    ]
    assert len({(graph["compilation"], graph["title"]) for graph in graphs}) == 1
    assert graphs[0]["title"].startswith("[0/0] ") and graphs[0]["title"].endswith("forward")
    assert "code: return torch.mm(x if self.is_odd" in graphs[0]["sources"][0]

    (tmp_path / "r.rw").write_text(UNNEG.text)
    dumps = sorted((tmp_path / "dump").glob("*.before.py"))
    text = subprocess.check_output([tool, "explain", "-r", tmp_path / "r.rw", *dumps], text=True)
    assert text.endswith(f"(pre_grad): {odd}\n")


def test_layers_are_named_from_the_model_that_a_wrapper_is_given():
    def wrapper(*args):
        return args[0](args[1])

    def backend(module, _):
        said.append(rewright.Pass(UNNEG, "pre_grad").explain(module.graph))
        return module

    said = []
    torch.compile(wrapper, backend=backend)(Model(), torch.eye(2))
    assert "in 3 of 4 layers (not blocks.2)" in said[0]


def test_nested_graphs_and_a_deleted_file(report):
    def branches(x):
        return torch.cond(x.sum() > 0, lambda x: x.neg().neg().sin(), lambda x: x.cos(), (x,))

    graph_pass = rewright.Pass(UNNEG, "pre_grad", nested=True)
    graph_pass(negated())
    report.unlink()
    graph_pass(captured(branches, torch.rand(2)).graph)
    fired = {
        graph["part"]: len(graph["rules"][0]["fired"]) for graph in graphs_in(report.read_text())
    }
    assert fired == {"": 0, "cond_true_0": 1, "cond_false_0": 0}


def test_a_pass_that_fails_is_reported_after_the_earlier_graphs(report):
    def refuse():
        raise ValueError("no </script>")

    rules = rewright.Text("extern ok() -> bool\nrule r { match -x where ok() rewrite x }")
    rewright.Pass(UNNEG, "pre_grad")(negated())
    with pytest.raises(rewright.Error, match="no </script>"):
        rewright.Pass(rules, "pre_grad", externs={"ok": refuse})(negated())
    earlier, failed = graphs_in(report.read_text())
    assert summary_of(earlier) == {"unneg": "fired 1"}
    assert "no </script>" in failed["error"]

    # Only an explanation tries a rule of another stage.
    rules = rewright.Text(rules.text.replace("rule r", "rule r in joint") + UNNEG.text)
    graph_pass = rewright.Pass(rules, "pre_grad", externs={"ok": refuse})
    graph_pass(negated())
    assert graph_pass.fired == {"unneg": 1}
    assert "could not be explained" in graphs_in(report.read_text())[-1]["error"]


def test_a_path_that_cannot_be_written_costs_one_warning(tmp_path, monkeypatch, caplog):
    uuid = rewright.Pass(UNNEG, "pre_grad").uuid()
    monkeypatch.setenv("REWRIGHT_REPORT", str(tmp_path))
    with caplog.at_level(logging.WARNING, "rewright"):
        graph_pass = rewright.Pass(UNNEG, "pre_grad")
        graph_pass(negated())
    assert caplog.messages == [f"cannot write {tmp_path} for REWRIGHT_REPORT: Is a directory"]
    assert (graph_pass.fired, graph_pass.uuid()) == ({"unneg": 1}, uuid)


def test_a_run_replaces_an_old_report_and_its_processes_share_the_new_one(report):
    report.parent.mkdir()
    report.write_text("an old report")
    graph_pass = rewright.Pass(UNNEG, "pre_grad")
    assert report.read_text().startswith("<!DOCTYPE") and "an old" not in report.read_text()
    graph_pass(negated())
    script = f"""import rewright, torch
graph = torch.fx.symbolic_trace(lambda x: -x).graph
rewright.Pass(rewright.Text({UNNEG.text!r}), "pre_grad")(graph)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    graph_pass(negated())
    first, other, last = (graph["process"] for graph in graphs_in(report.read_text()))
    assert first == last != other
    assert report.read_text().count("<!DOCTYPE") == 1
