"""The C API, the tool's options and the keys of its JSON are pinned by the lists in surface/."""

import json
import re
import subprocess

import pytest
from language import ROOT
from pinning import assert_pinned

LISTS = ROOT / "tests" / "surface"
RULES = """
rule twice { match aten.neg(aten.neg(x)) rewrite x }
rule unused { match aten.relu(x) + y rewrite x }
"""
GRAPH = """
def forward(self, x: "f32[4]"):
    a: "f32[4]" = torch.ops.aten.neg.default(x)
    b: "f32[4]" = torch.ops.aten.neg.default(a)
    c: "f32[4]" = torch.ops.aten.neg.default(b)
    d: "f32[4]" = torch.ops.aten.relu.default(c)
    e: "f32[4]" = torch.ops.aten.add.Tensor(d, x)
    f: "f32[4]" = torch.ops.aten.abs.default(d)
    return (e, f)
"""


def output(*words, **options):
    return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout


def enumerators(name, body):
    value = -1
    for entry in filter(None, map(str.strip, body.split(","))):
        constant, _, written = entry.partition(" = ")
        number, _, shift = written.partition(" << ")
        value = int(number) << int(shift or 0) if written else value + 1
        yield f"enum {name}: {constant} = {value}"


def members(name, body):
    """A member's position is part of it: a new one may only come last."""
    for position, member in enumerate(re.findall(r" ((?:[^;{]|\{.*?\})+);", body)):
        yield f"struct {name}: {position}: {member}"


def declarations(header):
    text = re.sub(r'//.*|^#.*|^extern "C" \{$|^\}$', "", header, flags=re.M)
    text = " ".join(text.split()).replace("( ", "(")
    compound = re.compile(r"typedef (enum|struct) (\w+) \{(.*?)\} \2;")
    for kind, name, body in compound.findall(text):
        yield from (enumerators if kind == "enum" else members)(name, body)
    for declaration in compound.sub("", text).split(";")[:-1]:
        yield declaration.strip().removeprefix("RW_API ")


def test_the_header():
    (header,) = (ROOT / "include").iterdir()
    assert_pinned(list(declarations(header.read_text())), LISTS / "header.txt")


def options(tool):
    for command in re.findall(r"^  (\w+)  +[A-Z]", output(tool, "--help"), re.M):
        usage, *lines = output(tool, command, "--help").splitlines()
        yield usage.removeprefix("usage: rewright ")
        for line in lines:
            if option := re.match(r" +((?:-\w, )?--\S+(?: \S+)?)  ", line):
                yield f"{command} {option[1]}"
                if choices := re.search(r": (\S+, .* or \S+)$", line):
                    for choice in re.split(", | or ", choices[1]):
                        yield f"{command} {option[1].split()[-2]} {choice}"


def test_the_commands_and_their_options(tool):
    assert_pinned(list(options(tool)), LISTS / "options.txt")


def key_paths(path, value):
    if isinstance(value, list):
        for item in value:
            yield from key_paths(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in ("fired", "refused") or isinstance(item, list):  # else keys are data
                yield from key_paths(f"{path}.{key}", item)


def test_the_keys_of_json(tool, tmp_path):
    (tmp_path / "r.rw").write_text(RULES)
    (tmp_path / "g.py").write_text(GRAPH)
    keys = []
    for line in (
        "opt -r r.rw g.py --stage joint -o out.py --stats -",
        "explain -r r.rw g.py --stage joint --json",
        "check r.rw --json",
    ):
        words = line.split()
        keys += key_paths(f"{words[0]} ", json.loads(output(tool, *words, cwd=tmp_path)))
    assert_pinned(keys, LISTS / "json.txt")


def test_a_change_names_what_went_and_what_came(tmp_path):
    header = "typedef enum rw_a { RW_B, RW_C } rw_a;\nRW_API int rw_f(int x);"
    (tmp_path / "list").write_text("\n".join(declarations(header)))
    changed = list(declarations(header.replace("RW_C", "RW_NEW, RW_C")))
    message = r"no longer hold:\nenum rw_a: RW_C = 1\n.*new.*\nenum rw_a: RW_C = 2\n.*RW_NEW = 1$"
    with pytest.raises(AssertionError, match=message):
        assert_pinned(changed, tmp_path / "list")
