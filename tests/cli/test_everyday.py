"""Logs as PyTorch really writes them, graphs without types, and Ctrl-C."""

import json
import os
import signal
import subprocess
import time

import pytest

GRAPH = """\
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[4][1]cpu"):
        # File: é.py:1 in forward, code: return x.sqrt().reciprocal()  # "a\\b"
        sqrt: "f32[4][1]cpu" = x.sqrt();  x = None
        reciprocal: "f32[4][1]cpu" = sqrt.reciprocal();  sqrt = None
        return (reciprocal,)
"""
UNTYPED = GRAPH.replace(': "f32[4][1]cpu"', "")
PREFIX = "V1225 18:52:01.5 233 torch/_dynamo/output_graph.py:2800] "


@pytest.fixture
def opt(tool):
    def run(data, *words):
        command = [tool, "opt", "--stage", "pre_grad", "-", *words]
        data = data if isinstance(data, bytes) else data.encode()
        done = subprocess.run(command, input=data, capture_output=True, check=False)
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


def test_other_lines_of_a_log_may_hold_any_bytes(opt):
    lines = [f"{PREFIX}{line}\n".encode() for line in GRAPH.splitlines()]
    stray = b"V1225 18:52:01.6 233 cache.py:9] " + bytes(range(256)) + b"\n"
    for place in range(len(lines) + 1):
        assert opt(b"".join([*lines[:place], stray, *lines[place:]])) == (0, GRAPH, "")
    status, _, messages = opt(b"".join(lines).replace(b"= x.sqrt", b"= x.\0sqrt"))
    assert status == 1 and messages.startswith("<stdin>:4:")
    assert "binary data" in opt(stray)[2]


def payload(header, text):
    lines = "".join(f"\t{line}\n" for line in text.splitlines())
    return f"{PREFIX}{json.dumps({**header, 'has_payload': '0'})}\n{lines}"


def test_a_trace_has_named_graphs_and_quoted_ones(opt):
    code = "def forward(self, x):\n    sin = x.sin();  x = None\n    return (sin,)\n"
    event = json.dumps({"components": ['a "b" c', f"[key] gm: GraphModule()\n\n{code}"]}, indent=0)
    log = payload({"dynamo_output_graph": {}}, GRAPH)
    log += payload({"chromium_event": {}}, event)
    log += payload({"artifact": {"name": "after_pre_grad_graph", "encoding": "string"}}, GRAPH)
    titles = [line.split(": ")[2].split(",")[0] for line in opt(log)[2].splitlines()[3:]]
    assert titles == ["dynamo_output_graph", "chromium_event", "after_pre_grad_graph"]
    assert [opt(log, "--graph", number)[1] for number in "123"] == [GRAPH, code, GRAPH]
    assert opt(json.dumps({"graph": GRAPH})) == (0, GRAPH, "")
    fault = opt("\n" + json.dumps(code.replace("(sin,)", "(cos,)")))[2]
    assert fault.startswith("<the string at <stdin>:2>:3:13: error:")


def test_a_graph_without_types_says_so_if_that_may_matter(opt, tmp_path):
    status, text, messages = opt(UNTYPED, "-r", "std/norms.rw", "--unchecked")
    assert (status, text) == (0, UNTYPED)
    assert "warning: the graph's inputs have no types" in messages
    (tmp_path / "r.rw").write_text("rule r { match aten.sqrt(x) rewrite x ** 0.5 }")
    assert "no types" in opt(UNTYPED, "-r", tmp_path / "r.rw")[2]
    assert opt(UNTYPED, "-r", tmp_path / "r.rw", "--unchecked")[2] == ""
    assert opt(UNTYPED)[2] == opt(GRAPH, "-r", "std/views.rw")[2] == ""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_temporary_file(tool, tmp_path, ending):
    """Opening a pipe that no one reads holds the tool while the graph's file is unfinished."""
    (tmp_path / "graph.py").write_text(GRAPH)
    os.mkfifo(tmp_path / "pipe")
    command = [tool, "opt", "--stage", "joint", "graph.py", "-o", "out.py", "--stats", "pipe"]
    with subprocess.Popen(
        command, cwd=tmp_path, preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL)
    ) as child:
        while len(os.listdir(tmp_path)) == 2 and child.poll() is None:
            time.sleep(0.005)
        child.send_signal(ending)
    assert child.returncode == -ending
    assert sorted(os.listdir(tmp_path)) == ["graph.py", "pipe"]
