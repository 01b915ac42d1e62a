"""`rewright check` and `rewright test`, as commands."""

import json
import re
import subprocess

import pytest

SOUND = "rule drop { match x * 1 rewrite x }\n"
UNUSED = "rule first { match x + y rewrite x }\n"
FAULTY = """\
rule a { match aten.rellu(x) rewrite x }
rule b { match aten.relu(x rewrite x }
rule c { match aten.relu(x) rewrite y }
rule d { match aten.sum(x, dimm=1) rewrite x }
rule e { match aten.relu([x]) rewrite x }
rule f { match x + y rewrite x }
test "t" { graph "def forward(self, x): return (x,)" expect g fires 1 }
"""


@pytest.fixture
def run(tool, tmp_path):
    def run(*words, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.rw").write_text(text)
        operands = [f"{name}.rw" for name in files]
        return subprocess.run(
            [tool, *words, *operands], cwd=tmp_path, capture_output=True, text=True
        )

    return run


def test_sound_rules_are_passed_in_silence(run):
    done = run("check", "--strict", a=SOUND)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_every_fault_is_reported_in_one_run(run):
    done = run("check", a=FAULTY)
    found = re.findall(r"^a\.rw:(\d):\d+: (error|warning): ", done.stderr, re.MULTILINE)
    assert done.returncode == 1
    assert sorted(found) == [
        (str(line), "warning" if line == 6 else "error") for line in range(1, 8)
    ]


def test_json_has_what_the_text_has(run):
    text, done = run("check", a=FAULTY).stderr, run("check", "--json", a=FAULTY)
    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr, report["errors"], report["warnings"]) == (1, "", 6, 1)
    for item in report["diagnostics"]:
        assert "{file}:{line}:{column}: {severity}: {message}\n".format(**item) in text


def test_warnings_fail_only_when_strict(run):
    assert run("check", a=UNUSED).returncode == 0
    assert run("check", "--strict", a=UNUSED).returncode == 1
    assert run("check", "--strict", "--json", a=UNUSED).returncode == 1


def test_files_are_checked_apart_and_a_shared_fault_is_told_once(run):
    assert run("check", "--strict", a=SOUND, b=SOUND).returncode == 0
    done = run("check", a=UNUSED, b='import "a.rw"\n')
    assert done.stderr.count("warning:") == 1


def test_missing_files_and_cycles(run):
    done = run("check", "--json", "absent.rw", a='import "b.rw"', b='import "a.rw"')
    messages = [item["message"] for item in json.loads(done.stdout)["diagnostics"]]
    assert done.returncode == 1
    assert "absent.rw" in messages[0] and "cycle" in messages[1]


def test_folders_and_params(run, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "k.rw").write_text("param k: int")
    rules = 'import "k.rw" rule r { match x * k rewrite x }'
    assert run("check", "-I", "lib", a=rules).returncode == 1
    assert run("check", "-I", "lib", "-D", "k=1", a=rules).returncode == 0


def test_the_automaton_shares_items(run):
    rules = """
        rule a { match aten.relu(aten.exp(-x)) rewrite x }
        rule b in joint { match aten.add(aten.exp(-y), 1 | 2, alpha=3), aten.cat([y, _])
                          rewrite y, y }
    """
    picture = run("check", "--dot", a=rules).stdout
    nodes = {
        label: name
        for name, label in re.findall(r'^  (\w+) \[.*label="(.*)"\];', picture, re.MULTILINE)
    }
    assert set(nodes) == {
        *("a", r"b\lin joint\l", "aten.neg(_)", "aten.exp(#1)", "aten.relu(#1)"),
        *("aten.add(#1, 1 | 2, alpha=3)", "aten.cat([_, _])"),
    }
    assert picture.count(nodes["aten.exp(#1)"] + " ->") == 2
    assert run("check", "--dot", "--json", a=rules).returncode == 2
    assert run("check", "--dot", a=FAULTY).returncode == 1


def block(clauses, body="y = x * 1\n    return (y.sin(),)", header=""):
    text = f'def forward(self, x: "f32[4]"):\n    {body}'
    return f'{SOUND}test "it" {header} {{\ngraph """\n{text}\n"""\n{clauses}\n}}\n'


def expect_graph(body):
    return f'expect graph """\ndef forward(self, a):\n    {body}\n"""'


SPANS = "n = -x\n    w = x.new_zeros(4).add_(1)\n    return (n.relu(), w)"
FOLDS = "rule fold { match aten.relu(-x) rewrite aten.abs(x) }\n"


@pytest.mark.parametrize(
    "rules",
    [
        block("expect drop fires 1"),
        block("expect drop fires 1 expect refused alias 0", header="in pre_grad, joint"),
        block("expect drop fires 0 expect refused alias 1", "return (x * 1,)"),
        block(expect_graph("return (torch.ops.aten.sin.default(a),)")),
        block(expect_graph('s: "f32[4]" = torch.sin(a)\n    return (s,)')),
        block(
            expect_graph("c = a.cos()\n    s = a.sin()\n    return (s, c)"),
            "return ((x * 1).sin(), x.cos())",
        ),
        FOLDS + block("expect refused mutation 1", SPANS),
        FOLDS + block("with precise expect fold fires 1", SPANS),
        FOLDS + block("with unchecked expect fold fires 1", "return ((-odd(x)).relu(),)"),
    ],
)
def test_tests_that_pass(run, rules):
    done = run("test", a=rules)
    assert (done.returncode, done.stdout, done.stderr) == (0, "a.rw: 1 passed, 0 failed\n", "")


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (block("expect drop fires 2"), "drop fired 1 time, not 2"),
        (block("expect drop fires 1", "return (x * 1,)"), "not 1 (refused alias 1)"),
        (block("expect refused guard 1"), "the refusal 'guard' came 0 times"),
        (block(expect_graph("c = a.cos()\n    return (c,)")), "  - c = a.cos()"),
        (block(expect_graph('s: "f16[4]" = a.sin()\n    return (s,)')), "# f16[4]"),
        (
            block(expect_graph('s: "f32[4] offset=2" = a.sin()\n    return (s,)')),
            "not the expected",
        ),
        (
            block(
                expect_graph('s: "(f32[4], f32[4])" = a.sort()\n    return (s[0],)'),
                's: "(f32[4], i64[4])" = x.sort()\n    return (s[0],)',
            ),
            "not the expected one",
        ),
        (block("expect dorp fires 1"), "did you mean 'drop'"),
        (block("expect refused gaurd 1"), "'guard'"),
        (block("expect drop 1"), "expected `RULE fires N`"),
        (block(""), "no `expect`"),
        (block("with precise off expect drop fires 1"), "already runs with precise"),
        (block("expect drop fires 1", "return (nothing,)"), "a.rw:5:"),
    ],
)
def test_tests_that_fail(run, rules, message):
    done = run("test", a=rules)
    assert (done.returncode, done.stdout) == (1, "a.rw: 0 passed, 1 failed\n")
    assert message in done.stderr


def test_a_diff_shows_only_the_cause(run):
    tail = "\n    b = b.exp()" * 6 + "\n    return (b,)"
    done = run("test", a=block(expect_graph("b = a.cos()" + tail), "b = (x * 1).sin()" + tail))
    assert re.findall(r"^  ([-+]) .*?(sin|cos|exp)\(", done.stderr, re.MULTILINE) == [
        ("-", "cos"),
        ("+", "sin"),
    ]


def test_the_order_of_writes_counts(run):
    done = run(
        "test",
        a=block(
            expect_graph("w = a.add_(1)\n    s = a.sin()\n    return (s,)"),
            "s = x.sin()\n    w = x.add_(1)\n    return (s,)",
        ),
    )
    assert "not the expected one" in done.stderr


def test_each_file_runs_its_own_tests(run):
    done = run(
        "test", a=block("expect drop fires 2"), b='import "a.rw"', c=block("expect drop fires 1")
    )
    assert done.returncode == 1
    assert done.stdout == "a.rw: 0 passed, 1 failed\nb.rw: no tests\nc.rw: 1 passed, 0 failed\n"


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("where x.shape > 3 rewrite x * k", "`x.shape` is a list, but `3` is a number"),
        (
            "where x.dtype == 'float32' rewrite x * k",
            "`x.dtype` is a dtype, but `'float32'` is a s",
        ),
        ("where x.is_float rewrite x * k", "`x` is a Tensor, but only a dtype has `.is_float`"),
        ("where k.rank == 0 rewrite x", "`k` is a number, but only a Tensor has `.rank`"),
        ("where x == x * k rewrite x", "tensors are compared with `is`"),
        ("where k in x.rank rewrite x", "`in` needs a list"),
        ("where len(x.rank) > k rewrite x", "`len` needs a list"),
        ("let r = x.rank + 1 where r[0] > k rewrite x", "a number, but it is indexed"),
        ("rewrite aten.relu(x.shape) * k", "aten.relu takes no such argument there"),
        ("rewrite aten.sum(x, dtype=x.device) * k", "`x.device` is a device, but aten.sum takes"),
        ("where x > k rewrite x", "`x > k` is a Tensor, but a condition cannot see its values"),
        ("where k > 0 and not x rewrite x", "`x` is a Tensor, but a condition cannot"),
        ("where x.shape[0] == 'a' rewrite x * k", "`x.shape[0]` is a number"),
        ("where x.shape['a'] == k rewrite x", "a list's index is a number"),
        ("where all(n > k for n in x.rank) rewrite x", "`for` needs a list"),
        ("where -x.dtype == k rewrite x", "the operator needs a number"),
        ("where e(x.shape) rewrite x * k } extern e(a: int) -> bool #", "'e' takes int there"),
        ("where f(x) rewrite x * k } def f(t) = t.shape > 3 #", "`t.shape` is a list"),
        ("rewrite aten.cat(x) * k", "aten.cat takes no such argument"),
        ("rewrite aten.sort(x * k)", "pick one of its results"),
        ("rewrite x.rank * k", "is a number, but it replaces a Tensor"),
    ],
)
def test_kinds_that_cannot_fit_in_an_expression(run, rest, message):
    done = run("check", a=f"rule r {{ match aten.relu(x) / (k: Scalar) {rest} }}")
    assert (done.returncode, done.stderr.count(": error: ")) == (1, 1)
    assert message in done.stderr


def test_kinds_that_fit_are_not_reported(run):
    done = run(
        "check",
        a="""
        rule r {
            match aten.relu(x) / (k: Scalar)
            where x.device == "cpu" and x.shape + [1] * x.rank > [k] and "p" in x.device.type
            where k.rank == 0 if isinstance(k, Tensor) else k > 0
            rewrite aten.full(x.shape, k, dtype=x.dtype, device=x.device) * (x > 0)
        }""",
    )
    assert ": error: " not in done.stderr
