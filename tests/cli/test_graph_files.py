"""Graph files as people save them give what the clean file gives."""

import ast
import gzip
import itertools
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

GRAPHS = Path(__file__).parent.parent / "graphs"
LOG = (GRAPHS / "assorted.log").read_text()
GLOG = "V1225 03:55:40.914000 10965 torch/_dynamo/output_graph.py:2936] [0/0] [__graph_code] "

CLEAN = """\
class GraphModule(torch.nn.Module):
    def forward(self, L_x_: "f32[4][1]cpu"):
        l_x_ = L_x_

        # File: modèle.py:3 in forward, code: return cond(x.sum() > 0, f, f, (x,))
        sum_1: "f32[][]cpu" = l_x_.sum()
        gt: "b8[][]cpu" = sum_1 > 0;  sum_1 = None
        branch = self.branch
        cond = torch.ops.higher_order.cond(gt, branch, branch, (l_x_,));  gt = branch = l_x_ = None
        return (cond,)

    class branch(torch.nn.Module):
        def forward(self, x: "f32[4][1]cpu"):
            sin: "f32[4][1]cpu" = x.sin();  x = None
            return (sin,)
"""
LINES = CLEAN.splitlines(keepends=True)


@pytest.fixture
def opt(tool, tmp_path):
    def run(content, *words, status=0):
        path = tmp_path / "gráfico 1.py"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        command = [tool, "opt", "--stage", "pre_grad", *words, path]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        assert done.returncode == status, done.stderr
        if status:
            assert re.match(rf"{re.escape(str(path))}:\d+:\d+: error: ", done.stderr), done.stderr
        return done.stderr if status else done.stdout

    return run


def prefixed(prefix):
    return "".join(prefix.format(n + 10) + line for n, line in enumerate(LINES))


def interleaved(text, others):
    return "".join(map("".join, zip(text.splitlines(keepends=True), itertools.cycle(others))))


CHATTER = [
    "W1225 03:55:41.000000 7 torch/utils/flop_counter.py:29] triton not found (x = 1\n",
    "train.py:12: UserWarning: the dataset is empty\n  warnings.warn(\n",
    "Epoch 1: 100%|██████████| 10/10 [00:01<00:00]\n",
    "INFO:root:saved to out/step_1\n",
]

VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "padded_times": "".join(f"[{n + 0.5:8.3f}] {line}" for n, line in enumerate(LINES)),
    "cr": CLEAN.replace("\n", "\r"),
    "byte_order_mark": CLEAN.encode("utf-8-sig"),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf_16_big_endian": CLEAN.encode("utf-16-be"),
    "windows_1252": CLEAN.encode("cp1252"),
    "tabs": CLEAN.replace("    ", "\t"),
    "tabs_and_spaces": CLEAN.replace(" " * 8, "\t"),
    "two_spaces": CLEAN.replace("    ", "  "),
    "no_break_spaces": CLEAN.replace(" ", "\xa0"),
    "trailing_spaces": CLEAN.replace("\n", " \t\n"),
    "no_last_newline": CLEAN.rstrip(),
    "double_spaced": CLEAN.replace("\n", "\n\n"),
    "colours": re.sub(r"f32|#.*", "\x1b[31m\\g<0>\x1b[0m", CLEAN),
    "indented": textwrap.indent(CLEAN, " " * 6),
    "indented_but_for_the_first_line": textwrap.indent(CLEAN, " " * 6).lstrip(),
    "fenced": f"This class fails:\n\n```python\n{CLEAN}```\n\nif you could return it, thanks\n",
    "quoted": prefixed("> "),
    "numbered": prefixed("    {}\t"),
    "glog": prefixed(GLOG),
    "rank": prefixed("[rank0]:"),
    "rank_and_glog": prefixed("[rank0]:" + GLOG),
    "clock_on_each_line": prefixed("2026-12-25T03:55:{0}.{0}Z (Worker pid=7) "),
    "prefix_on_first_line": "INFO:root:graph: " + CLEAN,
    "after_quoted_source": f"{GLOG}    def forward(self, x):\n{GLOG}        if x:\n{CLEAN}",
    "chatter": interleaved(CLEAN, CHATTER),
    "chatter_in_a_log": interleaved(prefixed("[rank0]:" + GLOG), CHATTER),
    "chatter_of_the_same_rank": interleaved(prefixed("[rank0]: "), ["[rank0]: step 3 done\n"]),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_variant(opt, content):
    assert opt(content) == CLEAN


def test_ranks_that_write_at_once(opt):
    other = prefixed("[rank1]:").replace("sin", "cos").splitlines(keepends=True)
    log = interleaved(prefixed("[rank0]:"), other)
    assert opt(log, "--graph", "1") == CLEAN
    assert opt(log, "--graph", "2") == CLEAN.replace("sin", "cos")


@pytest.mark.parametrize("path", sorted(GRAPHS.glob("*.py")), ids=lambda path: path.name)
def test_sample_comes_back_as_it_was(opt, path):
    text = path.read_text()
    written = opt(text)
    assert written == re.sub(r"(?m) +$", "", text).replace("class <lambda>", "class _lambda_")
    assert opt(written) == written


def test_several_graphs_are_listed(opt):
    message = opt(LOG, status=1)
    assert "holds 3 graphs; choose one with --graph N" in message
    assert "--graph 2: Forward graph 0, at line 88" in message
    assert "there is no graph 4" in opt(LOG, "--graph", "4", status=1)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_graph_from_a_log(opt, number):
    written = opt(LOG, "--graph", str(number))
    assert sum(isinstance(part, ast.ClassDef) for part in ast.walk(ast.parse(written))) == 3
    logged = re.sub(r"(?m)^.*?\[__\w+\] ?", "", LOG).split("TRACED GRAPH")[number]
    assert written.split("\n", 1)[1] in logged


def test_a_def_in_a_string_is_no_graph(opt):
    check = "torch.ops.aten._assert_async.msg(x, 'see def forward(self, x):')"
    assert check in opt(f"def forward(self, x):\n    check = {check}\n    return (x,)\n")


def test_a_fault_is_placed_in_the_log(opt):
    message = opt(prefixed(GLOG).replace("sum_1 > 0", "sum_2 > 0"), status=1)
    column = len(GLOG) + LINES[6].index("sum_1") + 1
    assert f":7:{column}: error: 'sum_2' is not defined; did you mean 'sum_1'?" in message


def test_a_graph_that_stops_short_does_not_run_into_the_next(opt):
    log = "".join(LINES[:8]) + "TRACED GRAPH\n" + CLEAN
    assert "cut off" in opt(log, "--graph", "1", status=1)
    assert opt(log, "--graph", "2") == CLEAN


def test_an_exported_program_is_not_nested_in_the_graph_before_it(opt):
    printed = f"ExportedProgram:\n{textwrap.indent(CLEAN, ' ' * 4)}\nGraph signature:\n"
    assert opt(CLEAN + printed, "--graph", "1") == CLEAN
    assert opt(CLEAN + printed, "--graph", "2") == CLEAN


OTHER_KINDS = {
    "print(gm.graph)": "graph():\n    %x : [num_users=1] = placeholder[target=x]\n    return x\n",
    "print_tabular": "opcode       name    target\n-----------  ------  ------\n",
    "TorchScript": "graph(%x : Tensor):\n  return (%x)\n",
    "ONNX": b"\x08\x0a\x12\x07pytorch\x1a\x062.14.1",
    ".pt2": b"PK\x03\x04\x00\x00\x08\x08",
    "gzip": gzip.compress(CLEAN.encode()),
    "rule file": "rule drop { match x * 1 rewrite x }\n",
    "empty": " \n",
    "no graph": "Hello\n",
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_another_kind_of_file(opt, kind):
    assert kind in opt(OTHER_KINDS[kind], status=1)


def long_function(count, text):
    lines = [f"    v{i + 1} = f(v{i}, '{text}');  v{i} = None\n" for i in range(count)]
    return f"def forward(self, v0):\n{''.join(lines)}    return v{count}\n"


def test_a_graph_that_is_written_in_many_pieces(opt):
    text = long_function(10_000, "\\xa0é")
    assert opt(text) == text


def test_a_full_disk_is_reported_once(tool, tmp_path):
    path = tmp_path / "long.py"
    path.write_text(long_function(10_000, "a"))
    command = [tool, "opt", "--stage", "pre_grad", path, "-o", "/dev/full"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr == "rewright: error: cannot write '/dev/full': No space left on device\n"


@pytest.mark.parametrize("offset", range(60, 68))
def test_a_byte_that_is_not_utf8_is_found_anywhere(opt, offset):
    comment = "# ".ljust(offset, "-") + "é" + "-" * 70
    text = f"{comment}\n\n{long_function(1, 'a')}"
    assert opt(text) == opt(text.encode("cp1252")) == text
