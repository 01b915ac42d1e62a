"""A fault in a rule file is an error at the right place, which says what to do."""

import re

import pytest


def rule(body, header=""):
    return f"rule r {header} {{\n    {body}\n}}"


# The fault is at the `^`.
FAULTS = [
    (rule("match ^aten.rellu(a) rewrite a"), "did you mean 'aten.relu'"),
    (rule("match t.f(a) rewrite ^aten.sigmod(a)"), "did you mean 'aten.sigmoid'"),
    (rule("match ^atn.relu(a) rewrite a"), "aten.relu"),
    (rule("match ^relu(a) rewrite a"), "aten.relu"),
    (rule("match ^demo.absent(a) rewrite a"), "op demo::absent"),
    (rule("match aten.add.^Tensr(a, b) rewrite a"), "Tensor"),
    (rule("match aten.sum(a, ^dims=d) rewrite a"), "did you mean 'dim'"),
    (rule("match t.f(a) rewrite aten.sum(a, [0], ^keep_dim=True)"), "did you mean 'keepdim'"),
    (rule("match ^aten.softmax(a) rewrite a"), "dim"),
    (rule("match ^t.f(a, b) rewrite a"), "t.f(Tensor x)"),
    (rule("match t.f(a, ^x=b) rewrite a"), "'x'"),
    (rule("match aten.sum(a, dim=d, ^dim=e) rewrite a"), "twice"),
    (rule("match aten.sum(dim=d, ^a) rewrite a"), "positional"),
    (rule("match aten.sum(a, **rest) rewrite aten.sum(**rest, ^a)"), "positional"),
    (rule("match t.f(a) where sum([], ^start=1) rewrite a"), "by position"),
    (rule("match t.f(a) rewrite a", "in joint ^in post_grad"), "already has `in`"),
    (rule("match t.f(a) rewrite a", "priority 1 once ^priority 2"), "already has `priority`"),
    (rule("match t.f(a) rewrite a", "allow shape ^allow dtype"), "already has `allow`"),
    (rule("match t.f(a) rewrite a", "once ^once"), "already has `once`"),
    (rule("match t.f(a) rewrite a", "in ^postgrad"), "did you mean 'post_grad'"),
    (rule("match t.f(a) rewrite a", "allow ^stride"), "did you mean 'strides'"),
    (rule("match t.f(a: ^Tenser) rewrite a"), "did you mean 'Tensor'"),
    (rule("match t.f(value) rewrite ^valeu"), "did you mean 'value'"),
    (rule("match t.f(a) where a.^shap == [] rewrite a"), "did you mean 'shape'"),
    (rule("match t.f(a) where ^lenn(a.shape) rewrite a"), "did you mean 'len'"),
    (rule("match t.f(a) where a.dtype == torch.^flaot16 rewrite a"), "torch.float16"),
    ("pattern cast(a) = t.f(a)\n" + rule("match ^cats(a) rewrite a"), "did you mean 'cast'"),
    ("def f(a, dim) = 1\n" + rule("match t.f(a) where f(a, ^din=1) rewrite a"), "'dim'"),
    ("def f(a, dim) = 1\n" + rule("match t.f(a) where ^f(a) rewrite a"), "'dim'"),
    ("def f(a) = ^f(a)", "recursion"),
    ("def f(a) = g(a)\ndef g(a) = ^f(a)", "recursion"),
    ("pattern p(a) = t.f(^p(a)) | a", "recursion"),
    ("pattern p(a) = t.f(q(a))\npattern q(a) = t.g(^p(a))", "recursion"),
    ("param p: int = ^p + 1", "recursion"),
    (rule("match (a: Tensor) - b where a ^== b rewrite a"), "`is`"),
    (rule("match t.f(a) where a ^!= a rewrite a"), "`is`"),
    (rule("match ^a rewrite a"), "root must be an op"),
    (rule("match t.f(a) ^| a rewrite a"), "root must be an op"),
    (rule("match t.f(a), ^t.g(b) rewrite a, b"), "shares no node or variable"),
    (rule("match optional(^t.f(a)) rewrite a"), "optional"),
    (rule("match t.f(a), t.g(a) ^rewrite a"), "2 roots"),
    (rule("match t.f(a) ^rewrite a, a"), "1 root"),
    (rule("match t.f(^t.g(a)[0]) rewrite a"), "one result"),
    (rule("match t.f(^t.two(a)[2]) rewrite a"), "2 results"),
    (rule("match aten.cat([*a, ^*b]) rewrite a"), "one `*`"),
    (rule("match aten.reshape(a, a.^shape) rewrite a"), "`where`"),
    (rule("match t.f(a) ^match t.g(a) rewrite a"), "one `match`"),
    (rule("^where True match t.f(a) rewrite a"), "`match`"),
    (rule("match t.f(a) where a.rank ^= 2 rewrite a"), "'=='"),
    (rule("match t.f(a) rewrite ^_"), "_"),
    (rule("match t.f(a) rewrite a * ^9223372036854775808"), "too large"),
    (rule("match a * (1 ^/ 0) rewrite a"), "zero"),
    ("rule ^r { match t.f(a) }", "no `rewrite`"),
    ("rule r { match t.f(a) rewrite a }\nrule ^r { match t.g(a) rewrite a }", "'r'"),
    ("def f(a) = 1\npattern ^f(a) = t.f(a)", "'f'"),
    ('import ^"absent.rw"', "absent.rw"),
    ('import ^"std/identites.rw"', "did you mean 'std/identities.rw'"),
    ('param p: str = ^"open', "string"),
    ('param ^p: int = "a"', "int"),
    ("op demo::k(Tensor x) -> Tensor { ^return like(x) }", "returns"),
    ("op demo::k(Tensor input) -> Tensor { returns like(^inptu) }", "did you mean 'input'"),
    ("op demo::k(Tensor x) -> Tensor { writes ^y }", "y"),
    ("op demo::k(Tensor x) -> (Tensor, Tensor) { ^returns like(x) }", "2"),
    ("op ^aten::sinn { tags pointwise }", "sin"),
    ("op demo::k(Tensor x) -> Tensor\nop ^demo::k(Tensor x, int n) -> Tensor", "demo"),
    (
        "op demo::k(Tensor(a!) result) -> ()\n" + rule("match demo.k(a).^reslt rewrite a"),
        "did you mean 'result'",
    ),
]


@pytest.mark.parametrize(("marked", "words"), FAULTS)
def test_a_fault_is_located_and_explained(engine, marked, words):
    before = marked[: marked.index("^")]
    fault = engine.fault(marked.replace("^", ""))
    assert words in fault.message
    place = (before.count("\n") + 1, len(before.split("\n")[-1]) + 1)
    assert (fault.file, fault.line, fault.column) == ("rules.rw", *place), fault.messages


def test_equality_of_tensors_is_an_error_when_it_shows_only_in_the_graph(engine):
    fault = engine.fault(rule("match t.use([a, b]) where a == b rewrite a"), "t.use([x, y])")
    assert (fault.text, "`is`" in fault.message) == ("== b rewrite a", True)


def test_the_faults_of_several_rules_come_together(engine):
    rules = "rule a { match t.f(v) rewrite w }\nrule b { match t.ff(v) rewrite v }"
    messages = engine.fault(rules).messages
    assert "rules.rw:1:" in messages
    assert "rules.rw:2:" in messages


def test_a_fault_in_a_rule_of_another_stage_counts(engine):
    assert engine.fault(rule("match t.f(a) rewrite b", "in pre_grad")).text == "b"


def test_a_file_that_is_cut_anywhere_is_an_error(engine):
    text = 'rule r in joint { let n = t.f(a) match [n * k for k in ks] where "a" rewrite ks[::-1] }'
    for end in range(1, len(text), 2):
        assert engine.fault(text[:end]).line == 1


def test_out_of_fuel_names_the_rules_that_never_settle(engine):
    rules = """
        rule settles { match t.h(a) rewrite -a }
        rule there { match t.f(a) rewrite t.g(a) }
        rule back { match t.g(a) rewrite t.f(a) }
    """
    fault = engine.fault(rules, "t.h(t.f(x))")
    assert "out of fuel" in fault.message
    assert "still fire: there, back." in fault.message
    assert fault.text.startswith("there")


def test_a_rule_that_grows_the_graph_runs_out_of_fuel(engine):
    fault = engine.fault("rule grows { match t.f(a) rewrite t.f(t.f(a)) }")
    assert "still fire: grows." in fault.message


def test_too_few_replacements_for_siblings(engine):
    fault = engine.fault(rule("match [a - k for k in ks] rewrite [-a]"), "x - 1, x - 2")
    assert fault.text == "[-a]"
    assert re.search("1 replacement.* 2 roots", fault.message)


def guard(condition):
    return rule(f"match t.f(a) where {condition} rewrite -a")


def chain(declaration, first, count):
    lines = (declaration.format(this=f"n{i + 1}", last=f"n{i}") for i in range(count))
    return "\n".join([first, *lines, ""])


LIMITS = {
    "nesting": (guard("(" * 300 + "-" * 300 + "a.rank" + ")" * 300), 200),
    "chain": (guard(" + ".join(["a.rank"] * 5000)), 200),
    "inlining": (
        chain("pattern {this}(a) = t.f({last}(a))", "pattern n0(a) = t.f(a)", 300),
        400,
    ),
    "defs": (chain("def {this}(a) = {last}(a) + 1", "def n0(a) = a", 1000) + guard("n1000(a.rank)"), 400),
    "pattern": (
        chain("pattern {this}(a) = {last}(a) + {last}(a)", "pattern n0(a) = -a", 18),
        100000,
    ),
    "roots": (rule(f"match {', '.join(['t.f(a)'] * 33)} rewrite [a] * 33"), 32),
    "variables": (rule(f"match aten.cat([{', '.join(f'v{i}' for i in range(10001))}]) rewrite v0"), 10000),
    "parameters": (f"op demo::k({', '.join(f'int p{i}' for i in range(257))}) -> Tensor", 256),
    "list": (guard("range(a.rank * 1000000000000)"), 1000000),
    "repeated list": (guard("[0] * (a.rank * 4000000000000000000)"), 1000000),
    "steps": (guard("all(all(i >= 0 for _ in range(9999)) for i in range(a.rank * 9999))"), 20000000),
    "calls": (
        chain("def {this}(a) = {last}(a) + {last}(a)", "def n0(a) = a", 40) + guard("n40(a.rank)"),
        20000000,
    ),
    "nested lists": (chain("def {this}(a) = [{last}(a)]", "def n0(a) = a", 40) + guard("n40(a)"), 32),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_named_when_it_is_hit(engine, name):
    rules, limit = LIMITS[name]
    done = engine.run(rules, "t.f(x)")
    assert done.returncode == 1
    assert re.match(rf"rules\.rw:\d+:\d+: error: .*limit (of|is) {limit}\b", done.stderr)


def test_the_limit_on_imports(engine):
    for i in range(70):
        engine.write(f"{i}.rw", f'import "{i + 1}.rw"')
    assert "limit of 64" in engine.fault('import "0.rw"').message


def test_a_search_that_explodes_is_refused_for_its_budget(engine):
    operands = range(24)
    pattern = ", ".join(f"a{i} * b{i}" for i in operands)
    rules = rule(f"match aten.cat([{pattern}]) where a0 is b23 rewrite a0")
    body = f"torch.cat([{', '.join('t.f(x) * t.g(x)' for _ in operands)}])"
    result = engine.rewrite(rules, body)
    assert (result.fired, result.refused) == ({}, {"budget": 1})
