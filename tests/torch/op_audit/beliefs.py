"""Asks the engine what it believes of calls, through tests/probe/op_facts.c."""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

from .call import annotation

NAME = re.compile(r"'[^']*'|(?<![.\w])\w+(?!\w| = )")


def describe(probe, graph, choice=0, declarations=""):
    """A belief for each call in the text of a graph."""
    with tempfile.TemporaryDirectory() as folder:
        graph_path, ops_path = Path(folder, "graph.py"), Path(folder, "ops.rw")
        graph_path.write_text(graph)
        ops_path.write_text(declarations)
        command = [probe, graph_path, str(choice), ops_path]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [SimpleNamespace(**json.loads(line)) for line in done.stdout.splitlines()]


def statement(number, call):
    def rename(name):
        return f"of{number}_{name[0]}" if name[0] in call.tensors else name[0]

    return f"    call{number} = {NAME.sub(rename, call.text)}\n"


def beliefs_of(probe, calls, typed, declarations=""):
    """All calls share one graph, in which each has inputs of its own."""
    inputs = [
        f"of{number}_{name}" + (f': "{annotation(tensor)}"' if typed else "")
        for number, call in enumerate(calls)
        for name, tensor in call.tensors.items()
    ]
    body = "".join(statement(*each) for each in enumerate(calls))
    graph = f"def forward(self, {', '.join(inputs)}):\n{body}    return ()\n"
    beliefs = describe(probe, graph, declarations=declarations)
    assert [each.name for each in beliefs] == [f"call{number}" for number in range(len(calls))]
    for number, belief in enumerate(beliefs):
        for key in ("readings", "exchanged", "writes", "aliases", "saves"):
            texts = [text.replace(f"of{number}_", "") for text in getattr(belief, key)]
            setattr(belief, key, texts)
    return beliefs
