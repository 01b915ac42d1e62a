"""Dumps, graph files in tests, and --import with a stand-in Python."""

import json
import os
import subprocess
import sys

import pytest

RULES = "rule r for inference { match aten.sin(x) where x.shape[0] > 1 rewrite demo.sine(x) }\n"
GRAPH = """def forward(self, x: "f32[s0][1]cpu"):
    y: "f32[s0][1]cpu" = torch.ops.aten.sin.default(x)
    return (y,)
"""
RECORD = """# recorded: stage => joint
# recorded: mutation => precise
# recorded: inference => True
# recorded: infers => True
# recorded: op demo::sine => op demo::sine(Tensor x) -> Tensor
# recorded: type of demo::sine.default(f32[s0][1]cpu) => f32[s0][1]cpu
# recorded: bounds of s0 => 2 100
"""
PYTHON = """
import os
os.write(3, b"\\0")
answers = {b"declare": b"op demo::sine(Tensor x) -> Tensor", b"infer": b"f32[4][1]", b"faults": b""}
while message := os.read(3, 9999):
    while not message.endswith(b"\\0"):
        message += os.read(3, 9999)
    os.write(3, answers[message.split(b" ")[0]] + b"\\0")
"""


@pytest.fixture
def run(tool, tmp_path):
    def run(line, files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        environment = os.environ | {"REWRIGHT_PYTHON": str(tmp_path / "python")}
        command = [tool, *line.split()]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def stats(run, record, flags=""):
    files = {"r.rw": RULES, "g.py": record + GRAPH}
    done = run(f"opt -r r.rw g.py -o out.py --stats - {flags}", files)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_record_gives_the_settings_unless_a_flag_does(run):
    assert stats(run, RECORD)["fired"] == {"r": 1}
    assert stats(run, RECORD)["mutation"] == "precise"
    assert stats(run, RECORD, "--mutation off")["mutation"] == "off"
    assert stats(run, RECORD, "--stage pre_grad")["mutation"] == "barrier"


@pytest.mark.parametrize("question", ["inference", "type of", "bounds of"])
def test_each_answer_counts_and_is_in_the_caches_key(run, question):
    assert stats(run, RECORD, "--cache cache")["fired"] == {"r": 1}
    without = RECORD.replace(f"recorded: {question}", "")
    assert stats(run, without, "--cache cache")["fired"] == {}


@pytest.mark.parametrize("answer", ["2", "two 100", "100 2"])
def test_a_damaged_answer_is_an_error_at_its_place(run, answer):
    done = run("opt g.py", {"g.py": RECORD.replace("2 100", answer) + GRAPH})
    assert done.returncode == 1
    assert "g.py:7:29: error: this recorded answer is not" in done.stderr


def test_a_test_names_graph_files_beside_its_own(run):
    test = """op demo::sine(Tensor x) -> Tensor
        test "t" { graph from "g.py" expect r fires 1 expect graph from "goal.py" }"""
    goal = GRAPH.replace("aten.sin", "demo.sine")
    files = {"a/r.rw": RULES + test, "a/g.py": RECORD + GRAPH, "a/goal.py": goal}
    assert run("test a/r.rw", files).stdout == "a/r.rw: 1 passed, 0 failed\n"
    assert "not the expected one" in run("test a/r.rw", {"a/goal.py": GRAPH}).stderr
    missing = run("check r.rw", {"r.rw": RULES + test})
    assert "r.rw:3:31: error: cannot read" in missing.stderr


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("opt -r r.rw g.py --stage joint", "demo.sine"),
        ("explain -r r.rw g.py --stage joint", "fired 1 time"),
        ("test r.rw", "1 passed"),
        ("check r.rw", ""),
    ],
)
def test_every_command_takes_import(run, line, output):
    rules = """rule r { match aten.sin(x) rewrite demo.sine(x) }
        test "t" { graph from "g.py" expect r fires 1 }"""
    files = {"r.rw": rules, "g.py": 'def forward(self, x: "f32[4]"):\n    return (x.sin(),)\n'}
    assert "unknown op" in run(line, files).stderr
    assert "--import needs Python" in run(f"{line} --import ops", {}).stderr
    done = run(f"{line} --import ops", {"python": f"#!{sys.executable}\n{PYTHON}"})
    assert (done.returncode, done.stderr, output in done.stdout) == (0, "", True)


@pytest.mark.parametrize(("zone", "fired"), [(0, {"r": 1}), (-2, {})])
def test_the_zone_of_the_output_is_replayed(run, zone, fired):
    record = f"# recorded: stage => pre_grad\n# recorded: zone of output => {zone}\n"
    rules = "rule r { match aten.sin(x) rewrite aten.cos(x) }"
    done = run("opt -r r.rw g.py -o out.py --stats -", {"r.rw": rules, "g.py": record + GRAPH})
    assert json.loads(done.stdout)["fired"] == fired
