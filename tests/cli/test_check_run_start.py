"""How `rewright check --run` finds its Python and talks to it. The interpreters are stand-ins."""

import json
import os
import shutil
import subprocess
import sys

import pytest

WORKING = """
import os, sys
os.write(3, b"\\0")
message = b""
while data := os.read(3, 1):
    if data != b"\\0":
        message += data
    elif message.startswith(b"declare "):
        os.write(3, b"op demo::twice(Tensor x) -> Tensor\\0")
        message = b""
    else:
        os.write(3, repr([message.decode(), *sys.argv[3:]]).encode() + b"\\0")
        break
"""
WITHOUT_PACKAGE = "raise SystemExit(1)"
WITHOUT_TORCH = "import os; os.write(3, b'no PyTorch\\0')"
DYING = "import os; os.write(3, b'\\0')"


def interpreter(path, code):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable}\n{code}")
    path.chmod(0o755)
    return path


@pytest.fixture
def check(tool, tmp_path):
    (tmp_path / "r.rw").write_text("rule r { match x * 1  rewrite x }")

    def run(*words, python="", program=tool):
        environment = {**os.environ, "PATH": str(tmp_path / "path"), "REWRIGHT_PYTHON": str(python)}
        environment["LD_LIBRARY_PATH"] = str(tool.parent)
        command = [program, "check", *words]
        return subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        (None, "needs Python 3.10"),
        (WITHOUT_PACKAGE, "pip install .[torch]"),
        (WITHOUT_TORCH, "pip install torch"),
        (DYING, "ended early"),
    ],
)
def test_it_says_what_is_missing(check, tmp_path, code, advice):
    if code:
        interpreter(tmp_path / "path/python3", code)
    result = check("--run", "r.rw")
    assert result.returncode == 1 and advice in result.stderr
    (tmp_path / "bad.rw").write_text("rule")
    for files, errors in ((["r.rw"], 1), (["r.rw", "bad.rw"], 2)):
        document = json.loads(check("--run", "--json", *files).stdout)
        assert advice in document["diagnostics"][0]["message"]
        assert document["errors"] == len(document["diagnostics"]) == errors


def test_words_reach_python_as_they_are(check, tmp_path):
    python = interpreter(tmp_path / "my python", WORKING)
    (tmp_path / "$(a b).rw").write_text("rule r { match x * 2  rewrite demo.twice(x) }")
    result = check("--run", "--strict", "--import", "a;b", "$(a b).rw", python=python)
    assert result.returncode == 0, result.stderr
    words = ["strict ", "--run", "", "--strict", "", "--import", "a;b", "", "$(a b).rw"]
    assert result.stdout == repr(words)


@pytest.mark.parametrize("place", ["env/bin/python3", "path/python3.99", "path/python"])
@pytest.mark.parametrize("home", ["env/bin", "env/lib/python3.99/site-packages/rewright.scripts"])
def test_the_first_interpreter_that_works_is_used(check, tool, tmp_path, place, home):
    interpreter(tmp_path / "path/python3", WITHOUT_TORCH)
    interpreter(tmp_path / place, WORKING)
    (tmp_path / "env/lib/python3.99/site-packages/rewright").mkdir(parents=True)
    (tmp_path / "env/bin").mkdir(exist_ok=True)
    (tmp_path / home).mkdir(exist_ok=True)
    (tmp_path / "link").symlink_to(shutil.copy(tool, tmp_path / home))
    result = check("--run", "r.rw", program=tmp_path / "link")
    assert (result.returncode, result.stdout) == (0, repr(["run ", "--run", "", "", "r.rw"]))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--seed", "1", "r.rw"], "--seed needs --run"),
        (["--run", "--seed", "x", "r.rw"], "whole number"),
        (["--run", "--examples", "0", "r.rw"], "at least 1"),
        (["--run", "--cache", "c", "--no-cache", "r.rw"], "does not go with"),
        (["--run", "--device", "tpu", "r.rw"], "cpu or cuda"),
        (["--run", "-"], "standard input"),
    ],
)
def test_wrong_usage(check, words, complaint):
    result = check(*words)
    assert result.returncode == 2 and complaint in result.stderr
