"""The summary of `rewright explain`, and the data of its page. tests/browser/ shows the page."""

import json
import subprocess

import pytest
from language import OPS, ROOT, graph
from layered import RULES, dump, graphs_in, summary_of


@pytest.fixture
def explain(tool, tmp_path):
    def run(*texts, rules=RULES, flags=(), status=0):
        (tmp_path / "r.rw").write_text(rules)
        for number, text in enumerate(texts):
            (tmp_path / f"g{number}.py").write_text(text)
        files = [f"g{number}.py" for number in range(len(texts))]
        command = [tool, "explain", "-r", "r.rw", *files, *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "fired 32, in 32 of 32 layers"),
        ({"leaky": [17]}, "fired 31, in 31 of 32 layers (not blocks.17); refused 1 (users)"),
        ({"leaky": [17], "named": False}, "fired 31, at 31 of 32 places; refused 1 (users)"),
        ({"other": [31]}, "fired 31, in 31 of 32 layers (not blocks.31); missed 1 (pattern)"),
        (
            {"other": range(8, 13)},
            "fired 27, in 27 of 32 layers (not blocks.8, blocks.9, blocks.10 and 2 more)"
            "; missed 5 (pattern)",
        ),
        ({"leaky": range(31)}, "fired 1, in 1 of 32 layers (only blocks.31); refused 31 (users)"),
    ],
)
def test_the_text_and_the_page_name_the_odd_layers(explain, settings, words):
    text = dump(32, **settings)
    assert explain(text).endswith(
        f"\nSummary of post_grad:\n  silu: {words}\nNever fired: unneg, unused\n"
    )
    (data,) = graphs_in(explain(text, flags=["--html"]))
    assert summary_of(data) == {"silu": words}


def test_a_layer_with_fewer_rewrites_than_the_others_is_odd(explain):
    text = dump(8, leaky=[5], named=False)
    record = "".join(f"# recorded: layer from h{2 * i} => pairs.{i}\n" for i in range(4))
    assert "silu: fired 7, in 3 of 4 layers (fewer in pairs.2);" in explain(record + text)


def test_the_miss_of_an_odd_layer_is_told_though_it_is_not_near(explain):
    (rule, *_) = json.loads(explain(dump(32, other=[9]), flags=["--json"]))["rules"]
    assert [(m["reasons"][0]["message"], m["places"][0]["name"]) for m in rule["misses"]] == [
        ("expected aten.sigmoid, found aten.tanh", "y10")
    ]


def test_one_summary_for_several_graphs(explain):
    negated = "# recorded: stage => joint\n" + graph("(-(-x)).sin()")
    text = explain(dump(4, leaky=[1]), negated, dump(2, stage="pre_grad"))
    assert [line for line in text.splitlines() if line.startswith(("==>", "Summary"))] == [
        *(f"==> g{number}.py <==" for number in range(3)),
        "Summary of 3 graphs:",
    ]
    assert text.partition("Summary of 3 graphs:\n")[2] == (
        "  silu\n"
        "    g0.py (post_grad): fired 3, in 3 of 4 layers (not blocks.1); refused 1 (users)\n"
        "    g2.py (pre_grad): fired 2, in 2 of 2 layers\n"
        "  unneg\n"
        "    g1.py (joint): fired 1\n"
        "Never fired: unused\n"
    )


def test_the_summary_of_several_graphs_without_rules(explain):
    text = explain(graph("x"), graph("x"), rules="", flags=["--stage", "joint"])
    assert text.endswith("there are no rules\n\nSummary of 2 graphs:\n")


def test_several_graphs_in_the_other_formats(explain):
    texts = dump(2), dump(3, stage="joint")
    page = explain(*texts, flags=["--html"])
    assert page.count("<!DOCTYPE") == 1
    assert [(data["title"], data["stage"]) for data in graphs_in(page)] == [
        ("g0.py", "post_grad"),
        ("g1.py", "joint"),
    ]
    documents = map(json.loads, explain(*texts, flags=["--json"]).splitlines())
    assert [len(document["rules"][0]["fired"]) for document in documents] == [2, 3]


def test_wrong_usage_and_a_faulty_graph(explain):
    assert "--json and --html exclude" in explain(dump(1), flags=["--html", "--json"], status=2)
    assert "standard input" in explain(dump(1), dump(1), flags=["-r", "-"], status=2)
    assert "needs --stage" in explain(dump(1), graph("x"), status=2)
    assert "g1.py:1:" in explain(dump(1), "def (", flags=["--stage", "joint"], status=1)


def diff_of(place):
    signs = {"matched": " ", "erased": "-", "new": "+"}
    return [signs[role] + text for role, _, text, *_ in place["sketch"]["nodes"] if role in signs]


@pytest.mark.parametrize(
    ("rule", "body", "diff"),
    [
        ("-(-x) rewrite x", "a = -x; b = -a; b.sin()", ["-a = -x", "-b = -a", "+b = x"]),
        (
            "aten.sin(x) rewrite aten.sort(x)[0]",
            "a = x.sin(); a",
            ["-a = x.sin()", "+new_1 = aten.sort.default(x)", "+a = new_1[0]"],
        ),
        (
            "aten.relu(shared(-x)) rewrite t.f(t.g(x))",
            "a = -x; b = a.relu(); a, b",
            [" a = -x", "-b = a.relu()", "+new_1 = t.g.default(x)", "+b = t.f.default(new_1)"],
        ),
    ],
)
def test_a_rewrite_is_a_diff(explain, rule, body, diff):
    rules = f"rule r {{ match {rule} }}{OPS}"
    (data,) = graphs_in(explain(graph(body), rules=rules, flags=["--html", "--stage", "pre_grad"]))
    assert [diff_of(place) for place in data["rules"][0]["fired"]] == [diff]


def test_the_diff_of_a_call_that_writes_a_view_has_that_view(explain):
    rules = "op demo::slow(Tensor(a!) out, Tensor x) -> ()\n"
    rules += "rule r allow strides, unchecked { match demo.slow(o, x).out rewrite x + o }"
    view = "_out_base_index=0, _out_slice_dim=0, _out_slice_start=1, _out_slice_end=3"
    body = f"call = higher_order.auto_functionalized_v2(demo.slow.default, x=x, {view}, "
    text = graph(body + "_all_bases=[b]); call[1].cos()", 'b: "f32[4][1]cpu", x: "f32[][]cpu"')
    (data,) = graphs_in(explain(text, rules=rules, flags=["--html", "--stage", "post_grad"]))
    (place,) = data["rules"][0]["fired"]
    assert diff_of(place)[-1] == "+made_3 = aten.add.Tensor(x, made_1)"
    assert "made_1 = aten.slice.Tensor(b, 0, 1, 3)" in [
        node[2] for node in place["sketch"]["nodes"]
    ]


@pytest.mark.parametrize("name", ["llama_bf16.pre_grad", "bert_train.joint"])
def test_the_page_has_every_rewrite_of_a_real_graph(explain, name):
    text = (ROOT / "tests" / "graphs" / f"{name}.py").read_text()
    stage = ["--stage", name.split(".")[1]]
    rules = 'import "std/all.rw"\nimport "std/attention.rw"'
    (data,) = graphs_in(explain(text, rules=rules, flags=[*stage, "--html"]))
    listed = json.loads(explain(text, rules=rules, flags=[*stage, "--json"]))["rules"]
    assert [len(rule["fired"]) for rule in data["rules"]] == [len(r["fired"]) for r in listed]
    diffs = [diff_of(place) for rule in data["rules"] for place in rule["fired"]]
    assert diffs and all({"-", "+"} <= {line[0] for line in diff} for diff in diffs)


def test_a_miss_in_each_of_many_layers_is_counted_and_the_odd_one_told_apart(explain):
    rules = "rule r { match aten.mm(y, w) * aten.relu(aten.mm(y, w)) rewrite y }"
    (rule,) = json.loads(explain(dump(300, other=[211]), rules=rules, flags=["--json"]))["rules"]
    assert [(miss["reasons"][0]["message"], len(miss["places"])) for miss in rule["misses"]] == [
        ("expected aten.relu, found aten.sigmoid, as part of a written-out aten.silu", 299),
        ("expected aten.relu, found aten.tanh", 1),
    ]
