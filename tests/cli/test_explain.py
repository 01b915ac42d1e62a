"""`rewright explain`: the first miss is the real reason, in words that lead to it."""

import json
import subprocess

import pytest
from language import OPS, ROOT, graph

GRAPHS = ROOT / "tests" / "graphs"
NORM = """
op demo::norm(Tensor x, Tensor weight, float eps) -> Tensor { returns like(x) }
pattern cast(x) = prims.convert_element_type(x, _) | x
rule norm {
    let wide = cast(x)
    match w * cast(wide * aten.rsqrt(aten.mean(aten.pow(wide, 2), [-1], True) + (eps: Scalar)))
    where wide.dtype == torch.float32 and w.dtype == x.dtype
    rewrite demo.norm(x, w, eps)
}
"""
WRITTEN = """\
def forward(self, x: "f32[4, 8]", w: "f32[8, 8]"):
    h: "f32[4, 8]" = x @ w
    gate: "f32[4, 8]" = h.sigmoid()
    # File: model.py:13 in forward, code: x *= 2
    x *= 2;  imul: "f32[4, 8]" = x
    # File: model.py:14 in forward, code: return h * gate
    mul: "f32[4, 8]" = h * gate
    return (mul, imul)
"""
SILU = "rule silu {\n    match x * aten.sigmoid(x)\n    rewrite aten.silu(x)\n}\n"


@pytest.fixture
def explain(tool, tmp_path):
    def run(rules, text, *flags, stage="pre_grad", status=0):
        (tmp_path / "r.rw").write_text(rules + OPS)
        (tmp_path / "g.py").write_text(text)
        command = [tool, "explain", "-r", "r.rw", "g.py", "--stage", stage, *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        if status:
            return done.stderr
        return (
            {r["name"]: r for r in json.loads(done.stdout)["rules"]}
            if "--json" in flags
            else done.stdout
        )

    return run


def first_reason(account):
    return account["misses"][0]["reasons"][0]


@pytest.mark.parametrize("stage", ["pre_grad", "post_grad"])
@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("wide, 2", "wide, 3", "expected exponent=3, found 2"),
        (", True)", ")", "expected keepdim=False, found True"),
        ("[-1]", "[1]", "expected dim=[1], found [-1]"),
        ("rsqrt", "sqrt", "expected aten.sqrt, found aten.rsqrt"),
        ("w * cast", "w + cast", "expected aten.add, found aten.mul"),
        ("w * cast(", "w * (", " in between"),
        (
            "aten.pow(wide, 2)",
            "aten.abs(aten.pow(wide, 2))",
            "expected aten.abs, but the graph goes straight",
        ),
        ("aten.pow(wide, 2)", "wide * wide", "expected aten.mul, found aten.pow"),
        ("eps: Scalar", "eps: Tensor", "expected `(eps: Tensor)`, found 1e-06"),
        ("pow(wide", "pow(x", "expected `x` to be"),
        ("(x, _)", "(x, torch.float32)", "expected dtype=torch.float32, found torch.bfloat16"),
        ("== torch.float32", "== torch.float16", "is false: `wide.dtype` is torch.float32"),
        ("like(x)", "like(weight)", "another shape: expected bf16[2, 8, 64]"),
    ],
)
def test_a_slightly_wrong_rule_on_a_model(explain, stage, right, wrong, message):
    text = (GRAPHS / f"llama_bf16.{stage}.py").read_text()
    account = explain(NORM.replace(right, wrong), text, "--json", stage=stage)["norm"]
    assert account["fired"] == []
    (reason,) = account["misses"][0]["reasons"]
    assert message in reason["message"]
    assert len(account["misses"][0]["places"]) == 5
    assert text.splitlines()[reason["node"]["line"] - 1].strip().startswith(reason["node"]["name"])
    assert "modeling_llama.py" in reason["node"]["source"]


def test_firings_are_listed_in_order(explain):
    text = (GRAPHS / "llama_bf16.post_grad.py").read_text()
    account = explain(NORM, text, "--json", stage="post_grad")["norm"]
    lines = [place["line"] for place in account["fired"]]
    assert (len(lines), lines, account["misses"]) == (5, sorted(lines), [])
    assert "fired 5 times" in explain(NORM, text, stage="post_grad")


def test_two_faults_are_both_told(explain):
    rules = NORM.replace("rsqrt", "sqrt").replace("wide, 2", "wide, 3")
    account = explain(rules, (GRAPHS / "llama_bf16.pre_grad.py").read_text(), "--json")["norm"]
    assert [reason["message"] for reason in account["misses"][0]["reasons"]] == [
        "expected aten.sqrt, found aten.rsqrt",
        "expected exponent=3, found 2",
    ]


def test_the_text_of_a_miss(explain):
    assert explain(SILU, WRITTEN) == (
        "silu (r.rw:1): did not fire\n"
        "  miss at 1 place: [mutation] it spans the write `x *= 2` on line 5\n"
        "    rule   r.rw:2:13\n"
        "             match x * aten.sigmoid(x)\n"
        "                     ^\n"
        "    graph  g.py:7: mul = h * gate\n"
        "    model  model.py:14 in forward, code: return h * gate\n"
        "    blame  g.py:5: x *= 2\n"
        "    model  model.py:13 in forward, code: x *= 2\n"
        "    hint   it fires in the mutation mode `precise`\n"
        "\n"
        "Summary of pre_grad:\n"
        "  silu: refused 1 (mutation)\n"
        "Never fired: silu\n"
    )
    assert "fired 1 time\n" in explain(SILU, WRITTEN, "--mutation", "precise")


def test_precise_is_advised_only_where_it_helps(explain):
    reason = first_reason(
        explain(SILU, graph("g = x.sigmoid(); w = x.add_(1); x * g, w"), "--json")["silu"]
    )
    assert (reason["kind"], reason["blame"]["name"]) == ("mutation", "w")
    assert "precise" not in reason["hint"]


@pytest.mark.parametrize(
    ("rule", "body", "kind", "message", "hint"),
    [
        (
            "x + y rewrite t.f(x)",
            "torch.add(x, y, alpha=2)",
            "pattern",
            "expected alpha=1, found 2",
            "alpha=2",
        ),
        (
            "aten.mul.Scalar(x, _) rewrite x",
            "x * y",
            "pattern",
            "another overload, aten.mul.Tensor",
            "Tensor other",
        ),
        (
            "aten.relu(-x) rewrite x",
            "x.relu()",
            "pattern",
            "expected aten.neg, found the input x",
            "alternative",
        ),
        (
            "aten.relu(t.f(-x)) rewrite x",
            "odd(-x).relu()",
            "pattern",
            "the unknown call odd",
            "declare",
        ),
        (
            "x / y rewrite x",
            "x.div(y, rounding_mode='floor')",
            "pattern",
            "overload",
            "rounding_mode",
        ),
        (
            "aten.relu(x) rewrite x",
            "(-x).relu_()",
            "pattern",
            "in-place form, aten.relu_",
            "post_grad",
        ),
        (
            "t.fill(o, x).out rewrite t.f(x)",
            "t.fill(y, x); y",
            "pattern",
            "writes `out` in place",
            "joint",
        ),
        (
            "aten.cat([x, y]) rewrite x",
            "torch.cat([x, y, z])",
            "pattern",
            "`[x, y]`, found [x, y, z]",
            "",
        ),
        ("-t.two(x)[0] rewrite x", "p = t.two(x); -p[1]", "pattern", "expected 0, found 1", "`1`"),
        ("-t.f(x) rewrite x", "p = t.two(x); -p[1]", "pattern", "found result 1 of t.two", ""),
        (
            "aten.sin(-x), x * 2 rewrite x, x",
            "(-x).sin()",
            "pattern",
            "the root `x * 2`",
            "optional",
        ),
        ("aten.sin(x), x * 2 rewrite x, x", "x.sin(), x * 3", "pattern", "expected 2, found 3", ""),
        (
            "aten.cat([-x for x in xs if x.rank == 3]) rewrite aten.cat(xs)",
            "torch.cat([-x, -y])",
            "guard",
            "`x.rank` is 2",
            "",
        ),
        (
            "-x where wide(x) rewrite x",
            "-x",
            "guard",
            "within `wide(x)`, is false: `t.shape[-1]` is 4, `n` is 64",
            "",
        ),
        (
            "x + y where all([v.rank > 2 for v in [x, y]]) rewrite x",
            "x + y",
            "guard",
            "`v` is x (f32[4, 4]",
            "",
        ),
        ("-x where x.is_static or x.rank == 1 rewrite x", "-x", "guard", ", `x.rank` is 2", ""),
        ("-x where x.rank == 2 rewrite x", "-odd(x)", "guard", "cannot be proved", "provable"),
        (
            "aten.relu(-x) rewrite t.f(x)",
            "n = -x; s = n.sin(); n.relu(), s",
            "users",
            "`s = n.sin()` on",
            "shared",
        ),
        ("-x rewrite aten.sum(x)", "-x", "type", "another shape", "allow shape"),
        ("-x rewrite aten.gt(x, 0)", "-x", "type", "another dtype", "allow dtype"),
        ("-x rewrite aten.neg(aten.t(x))", "-x", "type", "strides", "allow strides"),
        ("-x rewrite t.use(x)", "-x", "type", "not known", "allow unchecked"),
        ("-x rewrite x * x.shape[5]", "-x", "type", "`x.shape[5]` has no value", "guard"),
        ("x * 1 rewrite x", "x * 1", "alias", "return", "aten.clone"),
        (
            "aten.dropout(x, _, _) rewrite t.f(x)",
            "torch.dropout(x, 0.5, True)",
            "effect",
            "dropout",
            "allow effect",
        ),
        ("(m := -x) rewrite m", "-x", "unchanged", "the value that it would replace", ""),
    ],
)
def test_reasons(explain, rule, body, kind, message, hint):
    rules = (
        f"rule r {{ match {rule} }}\nparam n: int = 64\ndef wide(t) = t.rank and t.shape[-1] >= n\n"
    )
    rules += "op t::fill(Tensor(a!) out, Tensor x) -> ()\n"
    reason = first_reason(explain(rules, graph(body), "--json")["r"])
    assert reason["kind"] == kind
    assert message in reason["message"]
    assert hint in reason["hint"]


def test_misses_are_grouped_and_ranked(explain):
    body = "a = -x * 3; b = -y * 3; c = -z * 4; n = -a; n * 2, n, b, c"
    rules = "rule r { match -x * 2 rewrite t.f(x) }"
    misses = explain(rules, graph(body), "--json")["r"]["misses"]
    assert [(m["reasons"][0]["kind"], len(m["places"])) for m in misses] == [
        ("users", 1),
        ("pattern", 2),
        ("pattern", 1),
    ]
    assert "places a (line 2), b (line 3)\n" in explain(rules, graph(body))


def test_one_rule_gets_more_misses(explain):
    rules = "rule r { match x * 1 rewrite x } rule other { match -x rewrite x }"
    text = graph(", ".join(f"x * {n}" for n in range(2, 8)))
    assert "there are more misses" in explain(rules, text)
    accounts = explain(rules, text, "--json", "--rule", "r")
    assert (list(accounts), len(accounts["r"]["misses"])) == (["r"], 6)
    assert "did you mean 'other'" in explain(rules, text, "--rule", "othre", status=1)


def test_rules_that_are_not_tried(explain):
    rules = "rule late in joint, post_grad { match -x rewrite t.f(x) }"
    rules += "rule absent { match aten.tan(x) rewrite x }"
    accounts = explain(rules, graph("-x"), "--json")
    assert accounts["late"]["note"] == "it runs in joint and post_grad, and this stage is pre_grad"
    assert first_reason(accounts["late"])["kind"] == "stage"
    assert (accounts["absent"]["note"], accounts["absent"]["misses"]) == (
        "the graph has no aten.tan",
        [],
    )


def test_a_match_that_another_rule_took(explain):
    rules = """
        rule outer { match aten.relu(-x) rewrite t.f(x) }
        rule same { match aten.relu(x) rewrite t.g(x) }
        rule inner { match -x rewrite t.h(x) }
        rule after { match t.f(x) * 2 rewrite x }
    """
    accounts = explain(rules, graph("n = -x; r = n.relu(); r * 3"), "--json")
    same, inner = first_reason(accounts["same"]), first_reason(accounts["inner"])
    assert (same["kind"], same["message"]) == (
        "taken",
        "it matched, but the rule outer rewrote r first",
    )
    assert "higher `priority`" in same["hint"] and "guard" in inner["hint"]
    assert first_reason(accounts["after"])["message"] == "expected 2, found 3"


def test_a_once_rule_and_the_nodes_that_it_made(explain):
    rules = "rule r once { match t.f(x) rewrite t.f(t.g(x)) }"
    account = explain(rules, graph("a = t.f(x); a"), "--json")["r"]
    reason = first_reason(account)
    assert (len(account["fired"]), reason["kind"]) == (1, "once")
    assert (reason["node"]["made_by"], reason["node"]["line"]) == ("r", 2)


def test_siblings_that_differ_are_no_misses(explain):
    rules = "rule r { match [x @ w for w in ws] where len(ws) > 2 rewrite [t.f(w) for w in ws] }"
    reason = first_reason(explain(rules, graph("x @ y, x @ z, x + y"), "--json")["r"])
    assert "`len(ws)` is 2" in reason["message"]


def test_a_search_over_its_budget(explain):
    choices = ", ".join(f"a{i} | b{i}" for i in range(24))
    rules = f"rule r {{ match aten.cat([x, {choices}, -x]) rewrite x }}"
    text = graph(f"torch.cat([{'x, ' * 25}-y])")
    assert first_reason(explain(rules, text, "--json")["r"])["kind"] == "budget"


def test_nested_graphs(explain):
    text = (
        "class Outer(torch.nn.Module):\n"
        '    def forward(self, x: "f32[4]"):\n'
        "        body = self.body\n"
        "        wrap = torch.ops.higher_order.wrap(body, x)\n"
        "        return (wrap[0], x * 3)\n"
        "    class body(torch.nn.Module):\n"
        '        def forward(self, y: "f32[4]"):\n'
        "            mul = y * 3\n"
        "            return (mul,)\n"
    )
    (miss,) = explain("rule r { match x * 2 rewrite x + x }", text, "--json")["r"]["misses"]
    assert {(place["graph"], place["line"]) for place in miss["places"]} == {("body", 8), (None, 5)}


def test_the_library_fires_as_in_opt(tool, tmp_path):
    inputs = ["-r", "std/all.rw", GRAPHS / "bert_train.joint.py", "--stage", "joint"]
    subprocess.run(
        [tool, "opt", *inputs, "-o", tmp_path / "g.py", "--stats", tmp_path / "s.json"], check=True
    )
    accounts = json.loads(subprocess.check_output([tool, "explain", *inputs, "--json"]))["rules"]
    fired = {account["name"]: len(account["fired"]) for account in accounts if account["fired"]}
    assert fired and fired == json.loads((tmp_path / "s.json").read_text())["fired"]


def test_a_picture_shows_the_blocking_write(explain):
    picture = explain(SILU, WRITTEN, "--dot")
    (red,) = [line for line in picture.splitlines() if "penwidth" in line]
    assert "5: x *= 2" in red
    assert picture.count("style=dashed") == 2
    assert "silu fired at 1 place" in explain(SILU, WRITTEN, "--dot", "--mutation", "precise")


def test_a_picture_keeps_text_as_text(explain):
    picture = explain(
        'rule r { match t.saw("a") rewrite t.use(1) }', graph(r"""t.saw('"] \\N &lt')"""), "--dot"
    )
    assert r"""\"] \\\\N &amp;lt""" in picture


def test_wrong_usage(explain, tool):
    assert "exclude each other" in explain(SILU, WRITTEN, "--json", "--dot", status=2)
    done = subprocess.run(
        [tool, "explain", "g.py", "--stage", "joint"], capture_output=True, text=True
    )
    assert (done.returncode, "needs --rules" in done.stderr) == (2, True)


def test_ops_in_place_are_found_though_no_op_matches(explain):
    rules = "rule r { match aten.relu(a + b) rewrite t.f(a) * b }"
    account = explain(rules, (GRAPHS / "resnet18.pre_grad.py").read_text(), "--json")["r"]
    assert account["note"] == "the graph has no aten.relu, only its in-place form, aten.relu_"
    assert [reason["message"] for reason in account["misses"][0]["reasons"]] == [
        "expected aten.relu, found its in-place form, aten.relu_",
        "expected aten.add, found its in-place form, aten.add_.Tensor",
    ]


def test_the_note_names_an_op_that_the_graph_lacks(explain):
    rules = """
        rule inner { match aten.mish(a) * b rewrite a * b }
        rule traced { match aten.kron(a, b) rewrite a @ b }
        rule decomposed { match aten.logit(a) rewrite a }
        rule either { match aten.tan(a) | aten.erf(a) rewrite a }
    """
    text = (GRAPHS / "llama_bf16.post_grad.py").read_text()
    assert [r["note"] for r in explain(rules, text, "--json", stage="post_grad").values()] == [
        "the graph has no aten.mish, as a call or written out",
        "the graph has no aten.kron, which is traced into other ops after pre_grad",
        "the graph has no aten.logit, which Inductor decomposes after pre_grad",
        "the graph has no aten.tan or aten.erf",
    ]


@pytest.mark.parametrize(
    ("replacement", "hint"),
    [
        ("t.f(t.saw(a))", "give t.saw a `returns` clause"),
        ("aten.mm(a, a)", "aten.mm has no known result for (f32[2, 3, 4]"),
        ("a + b", "y has no type"),
    ],
)
def test_a_replacement_without_a_type_is_traced_to_its_cause(explain, replacement, hint):
    text = (
        'def forward(self, x: "f32[2, 3, 4]", y):\n    z: "f32[2, 3, 4]" = x * y\n    return (z,)'
    )
    rules = f"rule r {{ match a * b where a.rank == 3 rewrite {replacement} }}"
    assert hint in first_reason(explain(rules, text, "--json")["r"])["hint"]


@pytest.mark.parametrize(
    ("stage", "read"),
    [
        ("pre_grad", 'eps: "Sym(zf0)" = e.item()'),
        ("post_grad", 'eps: "f32[]" = torch.ops.prims.convert_element_type(e, torch.float32)'),
    ],
)
@pytest.mark.parametrize(
    "body",
    [
        "match aten.rsqrt(a + (k: Scalar)) where k > 0 rewrite t.f(a)",
        "match aten.rsqrt(a + 0.5) rewrite t.f(a)",
        "match aten.rsqrt(a + k) rewrite aten.rms_norm(a, [4], None, k)",
    ],
)
def test_a_dynamic_float_is_named_as_the_cause(explain, stage, read, body):
    text = (
        f'def forward(self, x: "f32[4]", e: "f64[]"):\n    {read}\n    return ((x + eps).rsqrt(),)'
    )
    account = explain(f"rule r {{ {body} }}", text, "--json", stage=stage)["r"]
    assert "specialize_float = True" in first_reason(account)["hint"]
