"""The C API, the tool's options and the keys of its JSON are pinned by the lists in surface/."""

import json
import re
import subprocess

import pytest
from language import ROOT
from pinning import assert_pinned, json_types

LISTS = ROOT / "tests" / "surface"
RULES = """
rule twice { match aten.neg(aten.neg(x)) rewrite x }
rule unused { match aten.relu(x) + y rewrite x }
rule feeds { match aten.sign(x) rewrite -(-x) }
rule elsewhere in pre_grad { match aten.tanh(x) rewrite x }
"""
GRAPH = """
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[4]"):
        # File: model.py:3 in forward, code: return f(x)
        a: "f32[4]" = torch.ops.aten.neg.default(x)
        b: "f32[4]" = torch.ops.aten.neg.default(a)
        c: "f32[4]" = torch.ops.aten.neg.default(b)
        d: "f32[4]" = torch.ops.aten.relu.default(c)
        e: "f32[4]" = torch.ops.aten.add.Tensor(d, x)
        f: "f32[4]" = torch.ops.aten.abs.default(d)
        return (e, f)

    class body(torch.nn.Module):
        def forward(self, x: "f32[4]"):
            return (x.sign().sin(),)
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


def test_the_layout_of_structs(tmp_path):
    """A struct whose first member is its own size may grow, so only its members are pinned."""
    header = ROOT / "include" / "rewright.h"
    lines = []
    for item in declarations(header.read_text()):
        if not item.startswith("struct "):
            continue
        name, position, member = item.removeprefix("struct ").split(": ", 2)
        field = (re.search(r"\(\*(\w+)\)", member) or re.search(r"(\w+)$", member))[1]
        place = f"offsetof({name}, {field}), sizeof((({name} *)0)->{field})"
        lines.append(f'printf("{name}.{field}: at %zu, %zu bytes\\n", {place});')
        if position == "0" and field != "size":
            lines.append(f'printf("{name}: %zu bytes\\n", sizeof({name}));')
    program = f'#include <stdio.h>\n#include "{header}"\nint main(void) {{ {" ".join(lines)} }}'
    output("cc", "-x", "c", "-", "-o", tmp_path / "layout", input=program)
    assert_pinned(output(tmp_path / "layout").splitlines(), LISTS / "structs.txt")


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


def test_the_keys_and_types_of_json(tool, tmp_path):
    (tmp_path / "r.rw").write_text(RULES)
    (tmp_path / "g.py").write_text(GRAPH)
    keys = []
    for line in (
        "opt -r r.rw g.py --stage joint --static x -o out.py --stats -",
        "explain -r r.rw g.py --stage joint --json",
        "check r.rw --json",
    ):
        words = line.split()
        keys += json_types(json.loads(output(tool, *words, cwd=tmp_path)), f"{words[0]} ")
    assert_pinned(keys, LISTS / "json.txt")


def test_a_change_names_what_went_and_what_came(tmp_path):
    header = "typedef enum rw_a { RW_B, RW_C } rw_a;\nRW_API int rw_f(int x);"
    (tmp_path / "list").write_text("\n".join(declarations(header)))
    changed = list(declarations(header.replace("RW_C", "RW_NEW, RW_C")))
    message = r"no longer hold:\nenum rw_a: RW_C = 1\n.*new.*\nenum rw_a: RW_C = 2\n.*RW_NEW = 1$"
    with pytest.raises(AssertionError, match=message):
        assert_pinned(changed, tmp_path / "list")
