"""Follows docs/tutorial.md: saves its files, runs its commands, and looks for the output shown."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "tutorial.md"


def assert_shows(output, shown):
    """The lines appear in this order, perhaps among others. In a line, `...` is any text."""
    lines = iter(output.splitlines())
    for wanted in shown:
        pattern = ".*".join(map(re.escape, wanted.split("...")))
        assert any(re.fullmatch(pattern, line) for line in lines), f"no {wanted!r} in:\n{output}"


def run_session(text, folder):
    folders = [Path(sys.executable).parent, os.environ["PATH"]]
    if tool := os.environ.get("REWRIGHT_TOOL"):
        folders.insert(0, Path(tool).resolve().parent)
    environment = os.environ | {"PATH": os.pathsep.join(map(str, folders))}
    before, *steps = re.split(r"^\$ ", text, flags=re.MULTILINE)
    assert steps and not before
    for step in steps:
        command, *shown = step.splitlines()
        result = subprocess.run(
            command,
            shell=True,
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == 0, f"{command}\n{result.stdout}"
        assert_shows(result.stdout, shown)


def test_every_step_works_as_shown(tmp_path):
    page = PAGE.read_text(encoding="utf-8")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", page, flags=re.MULTILINE | re.DOTALL)
    assert blocks and 2 * len(blocks) == page.count("```")
    for language, text in blocks:
        if language == "console":
            run_session(text, tmp_path)
        else:
            name = re.match(r"# (\w+\.(?:py|rw))\n", text)[1]
            (tmp_path / name).write_text(text, encoding="utf-8")
