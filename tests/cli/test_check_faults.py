"""One run of `rewright check` gives each independent fault, in order, and nothing that follows."""

import json
import subprocess

import pytest

GRAPH = 'graph "def forward(self, x): return (x,)"'


def rule(body, header=""):
    return f"rule r {header} {{ {body} }}\n"


# There is an error at each `^`, a warning at each `$`, and no other.
MARKED = [
    # Patterns
    rule("match ^aten.rellu(^aten.sigmod(x)) rewrite x"),
    rule("match ^aten.rellu(x) + ^aten.sigmod(y) rewrite x + y + ^z"),
    rule("match aten.sum(x, ^dimm=d, ^keepdm=k) rewrite aten.sum(x, d, k) * ^y"),
    rule("match aten.sum(^aten.rellu(x), ^dimm=d) rewrite aten.sum(x, d)"),
    rule("match ^aten.softmax(^aten.rellu(x)) rewrite x"),
    rule("match ^aten.summ(x, *a, **b) rewrite aten.sum(x, *a, **b)"),
    rule("match (f := ^aten.amaxx | ^aten.aminn)(f(x), ...) rewrite f(x)"),
    rule("match ^aten.catt([^aten.rellu(x) for x in xs], d) rewrite aten.cat(xs, d)"),
    rule("match aten.cat([a + b for a, b in ^both]) rewrite aten.cat(both)"),
    rule("match x.^relu() rewrite x"),
    rule("match aten.reshape(x, y.^shape) rewrite x + y"),
    rule("match aten.reshape(x, [^len(xs)]) rewrite x + xs"),
    rule("match (x: ^Tenser) + (y: ^Scaler) rewrite x + y"),
    rule("match ^aten.maxx(x, 1).values rewrite ^aten.minn(x, 1).values"),
    rule("match ^aten.maxx(x, 1)[0] rewrite x"),
    rule("match x * (1 ^/ 0) + y * (2 ^// 0) rewrite x + y"),
    rule("match x * math.sqrt(^widht(2)) rewrite x"),
    rule("match aten.to(^aten.rellu(x), torch.^flaot16) rewrite x"),
    rule("match 0 < ^aten.rellu(x) rewrite x"),
    # Names for parts of a pattern
    rule("let n = ^aten.rellu(x) match n * n where n.rank == 2 rewrite x"),
    rule("let f = ^aten.rellu match f(x) rewrite f(x)"),
    rule("let c = 1 ^/ 0 match x * math.sqrt(c) rewrite x * c"),
    rule("let a, b = ^both(x) match a, b rewrite b, a + x"),
    rule("let ^a, b = aten.relu(x) match a + b rewrite x + ^y"),
    rule("let total = aten.sum(x, ...) match ^totl where total.rank == 0 rewrite x"),
    # Roots
    rule("match ^aten.rellu(x), aten.sin(x) rewrite x, x"),
    rule("match ^both(x) rewrite x, x"),
    rule("match ^both(x) | (aten.sin(x), aten.cos(x)) rewrite x, x"),
    rule("match aten.relu(^aten.expp(x)) ^rewrite x, x"),
    rule("match aten.relu(x), ^aten.sin(y) rewrite x, y * ^z"),
    rule("match ^x rewrite ^y"),
    rule("match ^optional(-x, 1) rewrite x"),
    # Guards and replacements
    rule("match -x where x.^shap == [] where ^lenn(x.shape) > ^k rewrite ^aten.rellu(^y)"),
    rule("match -x where x.^size(^d) == 1 and x.^ndim == 2 rewrite x"),
    rule("match -x let a, b = ^sortd(x.shape) where a < b rewrite x * a * ^c"),
    rule("match -x where ^isinstanse(x, Tensor) rewrite x"),
    rule("match -x where all(^m > 0 for n in x.^shap) rewrite x"),
    rule("match -x rewrite aten.sum(^y, ^dimm=^d)"),
    rule("match -x where ^y > 1 where x.^rank() == 2 rewrite x"),
    rule("match -x where x.^shape > 3 rewrite ^y"),
    "rule ^r { match ^aten.rellu(x) where ^y }",
    rule("match -x rewrite ^y", "in ^postgrad, ^pregrad once ^once allow ^stride"),
    # Other declarations, and their users
    "def f(a) = ^b + ^c\n" + rule("match -x where f(x) and f(^y) rewrite x"),
    "def f(a) = a\n" + rule("match -x where f(^b=1, ^c=^y) rewrite x"),
    "pattern p(a) = ^aten.rellu(^aten.expp(a))\n" + rule("match p(-x) + p(y) rewrite x + y + ^z"),
    "pattern p(a) { match ^aten.rellu(a, k) where k > ^j }\n" + rule("match p(x) rewrite x"),
    "pattern p(a) = -a\n" + rule("match p(x, ^^aten.rellu(y)) rewrite x + y"),
    "param k: int = ^j + ^i\n" + rule("match x * k where k > 1 rewrite ^y"),
    "op demo::k(^Tensr a, ^Scaler b) -> Tensor { returns like(a) }\n"
    + rule("match demo.k(x, y) rewrite x + y + ^z"),
    "op demo::k(Tensor a) -> Tensor { returns like(^b) writes ^c, ^d ^tag x }\n",
    "spell demo.k(a) = ^aten.rellu(^b)\n",
    rule("match -x rewrite x") + "rule ^r { match -x rewrite ^y }",
    f'test "t" in ^joined {{ {GRAPH} with ^of expect ^a fires 1 expect refused ^gaurd 1 }}',
    rule("match -x rewrite ^y") + f'test "t" {{ {GRAPH} expect r fires 1 expect ^s fires 1 }}',
    # Declarations that cannot be read, and their users
    "def f(a) = a +^)\nparam k: int = ^]\n" + rule("match x * k where f(x) rewrite ^y"),
    "pattern p(a) = -a^;\n" + rule("match p(x) rewrite x, ^y"),
    "^patern p(a) = -a\n" + rule("match p(x) rewrite x"),
    "def f(a) = a\n^deff g(a) = a\n" + rule("match -x where f(x) and g(x) rewrite ^y"),
    '^imprt "b.rw"\n' + rule("match cast(x) rewrite ^y"),
    "op demo::k(Tensor a^; int b) -> Tensor\n" + rule("match demo.k(x, 1) rewrite ^demo.j(x)"),
    rule("match -x ^=> x") + f'test "t" {{ {GRAPH} expect r fires 1 }}',
    'import ^"absent.rw"\n' + rule("match cast(demo.k(x)) where wide(x) rewrite ^aten.rellu(^y)"),
    # Warnings for what does compile
    "rule a { match x + $y rewrite x }\ndef f(a) = ^)\nrule b { match ^aten.rellu(x) rewrite x }",
    "pattern p(a) = a + $b\n" + rule("match -x rewrite ^y"),
    "rule $a { match -x rewrite -(-x) }\nrule b { match -x rewrite ^y }",
    "rule a { match -x rewrite x }\nrule b { match ^) }\nrule $c { match -(-x) rewrite x }",
]


def check(tool, folder, text):
    (folder / "a.rw").write_text(text)
    done = subprocess.run([tool, "check", "--json", "a.rw"], cwd=folder, capture_output=True)
    assert done.returncode == 1
    return [item for item in json.loads(done.stdout)["diagnostics"] if item["severity"] != "note"]


def marks(marked):
    for number, line in enumerate(marked.splitlines(), 1):
        column = 1
        for letter in line:
            if letter in "^$":
                yield ("error" if letter == "^" else "warning", number, column)
            else:
                column += 1


@pytest.mark.parametrize("marked", MARKED)
def test_each_fault_is_reported_once_and_in_order(tool, tmp_path, marked):
    found = check(tool, tmp_path, marked.replace("^", "").replace("$", ""))
    places = [(item["severity"], item["line"], item["column"]) for item in found]
    assert places == list(marks(marked)), [item["message"] for item in found]


def test_faults_within_faults_are_each_read_once(tool, tmp_path):
    nest = "aten.sum(" * 60 + "x" + ", dimm=1)" * 60
    assert len(check(tool, tmp_path, rule(f"match {nest} rewrite {nest}"))) == 120


def test_a_fault_that_many_rules_share_hides_no_other(tool, tmp_path):
    users = "".join(f"rule r{i} {{ match p(x) * {i} rewrite x }}\n" for i in range(1500))
    text = "pattern p(a) = aten.sum(a, dimm=1)\n" + users + rule("match -x rewrite y")
    assert [item["line"] for item in check(tool, tmp_path, text)] == [1, 1502]


def test_a_list_that_is_cut_short_says_so(tool, tmp_path):
    (tmp_path / "a.rw").write_text("".join(f"def f{i}() = y\n" for i in range(1200)))
    done = subprocess.run([tool, "check", "a.rw"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.count(": error: ") == 1000
    assert done.stderr.endswith("note: further errors are not listed\n")


def test_the_faults_of_each_file_come_together(tool, tmp_path):
    (tmp_path / "b.rw").write_text("rule b { match -x rewrite y }\ndef f() = )")
    found = check(tool, tmp_path, 'import "b.rw"\n' + rule("match -x rewrite y") + "def g() = )")
    places = [(item["file"], item["line"]) for item in found]
    assert places == [("a.rw", 2), ("a.rw", 3), ("b.rw", 1), ("b.rw", 2)]
