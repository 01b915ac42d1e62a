"""The man page and the bash completion keep in step with `--help`."""

import re
import subprocess

import pytest
from language import ROOT


def output(*words, **options):
    return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def options(tool):
    """By command, the short name, long name and value of each option."""
    commands = re.findall(r"^  (\w+)  +[A-Z]", output(tool, "--help"), re.MULTILINE)
    assert "opt" in commands
    line = re.compile(r"^  (?:(-\w), |    )(--[\w-]+) (\S*)", re.MULTILINE)
    return {command: line.findall(output(tool, command, "--help")) for command in commands}


def test_the_man_page_has_each_option_of_each_command(options):
    page = (ROOT / "docs" / "rewright.1").read_text().replace("\\-", "-")
    listed = {}
    for title, body in re.findall(
        r'^\.SS "Options of ([^"]*)"\n(.*?)(?=^\.S[SH] )', page, re.MULTILINE | re.DOTALL
    ):
        for entry in re.findall(r"^\.TP\n(.*)", body, re.MULTILINE):
            for command in re.split(", | and ", title):
                listed.setdefault(command, set()).add(re.sub(r"\\f[BIR]", "", entry))
    assert listed == {
        command: {
            f"{short}{', ' * bool(short)}{name} {value}".strip() for short, name, value in flags
        }
        for command, flags in options.items()
    }


@pytest.fixture
def complete(tool, tmp_path):
    (tmp_path / "lib").mkdir()
    for name in ("a b.rw", "graph.py"):
        (tmp_path / name).touch()
    script = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _rewright "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        for reply in "${COMPREPLY[@]}"; do echo "$reply"; done
    """
    command = ["bash", "-c", script, ROOT / "cli" / "rewright.bash", tool]
    return lambda *words: set(output(*command, *words, cwd=tmp_path).splitlines())


def test_completion_has_each_command_and_option(options, complete):
    assert complete("") == {*options, "--help", "--version"}
    for command, flags in options.items():
        assert complete(command, "-") == {name for _, name, _ in flags}


@pytest.mark.parametrize(
    ("words", "replies"),
    [
        (["opt", "--stage", ""], {"pre_grad", "joint", "post_grad"}),
        (["explain", "--mutation", "=", "p"], {"precise"}),
        (["opt", "--pass", "fr"], {"freeze"}),
        (["opt", "-r", ""], {"a b.rw", "lib"}),
        (["opt", "--unchecked", ""], {"a b.rw", "graph.py", "lib"}),
        (["opt", "-o", "g"], {"graph.py"}),
        (["check", ""], {"a b.rw", "lib"}),
        (["test", "-I", ""], {"lib"}),
        (["check", "--seed", ""], set()),
        (["nothing", ""], set()),
    ],
)
def test_completion_of_values(complete, words, replies):
    assert complete(*words) == replies
