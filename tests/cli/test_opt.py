"""`rewright opt` as a program: its usage, files, streams and statistics."""

import json
import os
import re
import resource
import stat
import subprocess

import pytest

GRAPH = """\
def forward(self, w: "f32[4]", b: "f32[4]", x: "f32[4]"):
    mul: "f32[4]" = torch.ops.aten.mul.Tensor(x, 1)
    add: "f32[4]" = torch.ops.aten.add.Tensor(mul, w)
    sub: "f32[4]" = torch.ops.aten.sub.Tensor(add, b)
    return (sub,)
"""
RULES = "rule drop_mul_one { match x * 1 rewrite x }\n"
USUAL = ("-r", "rules.rw", "graph.py", "--stage", "post_grad")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "graph.py").write_text(GRAPH)
    (tmp_path / "rules.rw").write_text(RULES)
    return tmp_path


@pytest.fixture
def rewright(tool, folder):
    def run(*words, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "input": "", **options}
        done = subprocess.run([tool, *words], cwd=folder, text=True, timeout=60, **options)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def stats(rewright):
    def run(*words):
        return json.loads(rewright("opt", "-o", os.devnull, "--stats", "-", *words).stdout)

    return run


def is_rewritten(text):
    return "aten.add.Tensor(x, w)" in text and "aten.mul" not in text


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_version_and_help(rewright):
    assert re.fullmatch(r"rewright \d+\.\d+\.\d+\n", rewright("--version").stdout)
    assert "opt" in rewright("--help").stdout
    assert rewright(status=2).stderr == rewright("-h").stdout


def test_manual_has_the_options_of_the_help(rewright, request):
    manual = (request.path.parents[2] / "docs" / "cli.md").read_text()
    options = re.findall(r"--[a-z]+", rewright("opt", "--help").stdout)
    assert "--stats" in options
    assert [option for option in options if option not in manual] == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("otp", "no command 'otp'; did you mean 'opt'?"),
        ("--verison", "did you mean '--version'?"),
        ("-r rules.rw graph.py", "a command, such as 'opt', must come before '-r'"),
        ("opt graph.py --stgae=joint", "no option '--stgae'; did you mean '--stage'?"),
        ("opt graph.py -rules rules.rw", "did you mean '--rules'?"),
        ("opt graph.py --stage post-grad", "did you mean 'post_grad'?"),
        ("opt graph.py --stage joint --mutation all", "only barrier, precise or off"),
        ("opt graph.py", "needs --stage: pre_grad, joint or post_grad"),
        ("opt graph.py --stage", "--stage needs a value"),
        ("opt graph.py -o --stage joint", "--output needs a value"),
        ("opt graph.py --stage joint --unchecked=1", "--unchecked takes no value"),
        ("opt --stage joint", "needs a GRAPH"),
        ("opt rules.rw graph.py --stage joint", "'graph.py' is a second"),
        ("opt graph.py --stage joint -D width", "NAME=VALUE"),
        ("opt graph.py --stage joint --graph 0", "counting from 1"),
        ("opt graph.py --stage joint --graph -1", "counting from 1"),
        ("opt - -r - --stage joint", "only one file can be '-'"),
        ("opt graph.py --stage joint -o out --stats out", "both name 'out'"),
        ("opt graph.py --stage joint -o out --stats ./out", "both name 'out'"),
        ("opt graph.py --stage joint --cache-size 1M", "needs --cache"),
    ],
)
def test_wrong_usage(rewright, folder, line, message):
    before = contents(folder)
    done = rewright(*line.split(), status=2)
    assert message in done.stderr
    assert (done.stdout, contents(folder)) == ("", before)


@pytest.mark.parametrize(
    "line",
    [
        "graph.py --stage=post_grad --rules=rules.rw",
        "--stage joint --stage post_grad -rrules.rw -o - -- graph.py",
        "-r rules.rw graph.py --stage post_grad -o /dev/stdout",
    ],
)
def test_forms_of_options(rewright, line):
    done = rewright("opt", *line.split())
    assert is_rewritten(done.stdout)
    assert done.stderr == ""


def test_standard_input(rewright):
    graph = rewright("opt", "-r", "rules.rw", "-", "--stage", "joint", input="#\n" * 99999 + GRAPH)
    rules = rewright("opt", "-r", "-", "graph.py", "--stage", "joint", input=RULES)
    assert is_rewritten(graph.stdout) and is_rewritten(rules.stdout)


def test_summary(rewright):
    assert re.search(r"fired +1 +drop_mul_one\n", rewright("opt", *USUAL, "-v").stderr)
    assert "no rule fired" in rewright("opt", "graph.py", "--stage", "joint", "-v").stderr


def test_statistics(stats):
    found = stats(*USUAL)
    seconds = found.pop("seconds")
    assert set(seconds) == {"compile", "read", "rewrite", "write"}
    assert min(seconds.values()) > 0
    assert found.pop("nodes_in") - found.pop("nodes_out") == 1
    assert found == {
        "version": 1,
        "fired": {"drop_mul_one": 1},
        "refused": {},
        "mutation": "off",
        "inputs": ["w", "b", "x"],
        "static_inputs": [],
        "cache": "off",
    }


def test_mutation_modes(stats):
    assert stats(*USUAL, "--stage", "pre_grad")["mutation"] == "barrier"
    for mode in ("barrier", "precise", "off"):
        assert stats(*USUAL, "--stage", "pre_grad", "--mutation", mode)["mutation"] == mode


def test_unchecked(stats, folder):
    (folder / "graph.py").write_text(GRAPH.replace(': "f32[4]"', ""))
    assert stats(*USUAL)["refused"] == {"type": 1}
    assert stats(*USUAL, "--unchecked")["fired"] == {"drop_mul_one": 1}


def test_imports_and_params(rewright, stats, folder):
    (folder / "library").mkdir()
    (folder / "library" / "limit.rw").write_text("param least: int = 8")
    (folder / "rules.rw").write_text(
        'import "limit.rw" rule wide { match x * 1 where x.numel >= least rewrite x }'
    )
    assert "limit.rw" in rewright("opt", *USUAL, status=1).stderr
    assert stats(*USUAL, "-I", "library")["refused"] == {"guard": 1}
    assert stats(*USUAL, "-Ilibrary", "-Dleast=4")["fired"] == {"wide": 1}
    assert "most" in rewright("opt", *USUAL, "-Ilibrary", "-D", "most=4", status=1).stderr


def test_several_rule_files(stats, folder):
    (folder / "more.rw").write_text("rule regroup { match (a + b) - c rewrite a + (b - c) }")
    assert stats(*USUAL, "-r", "more.rw")["fired"] == {"drop_mul_one": 1, "regroup": 1}


def test_marks_on_inputs_are_saved(rewright, stats):
    assert stats(*USUAL, "--static", "x,w")["static_inputs"] == [0, 2]
    rewright("opt", *USUAL, "--params", "b", "--static", "x", "-o", "graph.py")
    assert stats(*USUAL)["static_inputs"] == [1, 2]
    done = rewright("opt", *USUAL, "--params", "w,xx", status=1)
    assert "no input named 'xx'; did you mean 'x'?" in done.stderr


def test_choice_of_graph(rewright, stats, folder):
    (folder / "graph.py").write_text(GRAPH + "\n" + GRAPH.replace("(x, 1)", "(x, 2)"))
    assert "--graph" in rewright("opt", *USUAL, status=1).stderr
    assert stats(*USUAL, "--graph", "1")["fired"] == {"drop_mul_one": 1}
    assert stats(*USUAL, "--graph", "2")["fired"] == {}
    rewright("opt", *USUAL, "--graph", "3", status=1)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rules.rw", RULES[:-3], r"^rules\.rw:1:\d+: error: .*\n.*\n +\^"),
        ("rules.rw", "rule r { match aten.rellu(x) rewrite x }", r"^rules\.rw:1:\d+: .*relu"),
        ("graph.py", GRAPH[:-60], r"^graph\.py:\d+:\d+: error: "),
        ("graph.py", "", r"graph\.py"),
        ("graph.py", None, r"cannot read 'graph\.py': No such file"),
        ("rules.rw", None, r"rules\.rw.*No such file"),
    ],
)
def test_bad_input_leaves_outputs_alone(rewright, folder, name, text, message):
    (folder / name).unlink()
    if text is not None:
        (folder / name).write_text(text)
    (folder / "out.py").write_text("old")
    before = contents(folder)
    done = rewright("opt", *USUAL, "-o", "out.py", "--stats", "stats.json", status=1)
    assert re.search(message, done.stderr)
    assert contents(folder) == before


def test_a_huge_file_names_the_limit(rewright, folder):
    os.truncate(folder / "graph.py", 513 << 20)
    assert "the limit is 512 MiB" in rewright("opt", *USUAL, status=1).stderr


@pytest.mark.parametrize("other", ["missing/file", ".", "/dev/full"])
@pytest.mark.parametrize(("good", "bad"), [("-o", "--stats"), ("--stats", "-o")])
def test_one_failed_output_leaves_the_other_alone(rewright, folder, good, bad, other):
    (folder / "kept").write_text("old")
    before = contents(folder)
    done = rewright("opt", *USUAL, good, "kept", bad, other, status=1)
    assert f"cannot write '{other}'" in done.stderr
    assert contents(folder) == before


def test_a_write_that_fails_halfway(rewright, folder):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    before = contents(folder)
    done = rewright("opt", *USUAL, "-o", "graph.py", status=1, preexec_fn=limit_file_size)
    assert "cannot write 'graph.py'" in done.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("words", [("opt", *USUAL), ("--help",)])
def test_a_closed_pipe(rewright, words):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert "Broken pipe" in rewright(*words, status=1, stdout=pipe).stderr


def test_a_closed_standard_output(rewright, folder):
    before = contents(folder)
    rewright("opt", *USUAL, "-o", "out", "--stats", "-", status=1, preexec_fn=lambda: os.close(1))
    assert contents(folder) == before


def test_outputs_keep_links_and_modes(rewright, folder):
    real = folder / "real"
    real.mkdir()
    (real / "out.py").write_text("old")
    (real / "out.py").chmod(0o604)
    (real / "link.py").symlink_to("out.py")
    (folder / "link.py").symlink_to("real/link.py")
    (folder / "dangling.json").symlink_to(real / "new.json")
    rewright("opt", *USUAL, "-o", "link.py", "--stats", "dangling.json", umask=0o027)
    assert (folder / "link.py").is_symlink() and is_rewritten((real / "out.py").read_text())
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in real.iterdir()}
    assert modes == {"out.py": 0o604, "link.py": 0o604, "new.json": 0o640}


def test_a_loop_of_links(rewright, folder):
    (folder / "loop").symlink_to("loop")
    assert "symbolic links" in rewright("opt", *USUAL, "-o", "loop", status=1).stderr


def test_dev_stdout_appends_to_a_redirected_file(rewright, folder):
    log = folder / "log"
    log.write_text("earlier\n")
    with log.open("a") as stream:
        rewright("opt", *USUAL, "-o", "/dev/stdout", stdout=stream)
    assert log.read_text().startswith("earlier\n") and is_rewritten(log.read_text())
