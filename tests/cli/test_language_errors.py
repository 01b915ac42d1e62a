"""A fault in a rule file is an error at the right place, which says what to do."""

import re

import pytest
from language import rule

# The fault is at the `^`.
FAULTS = [
    (rule("match ^aten.rellu(a) rewrite a"), "did you mean 'aten.relu'"),
    (rule("match t.f(a) rewrite ^aten.sigmod(a)"), "did you mean 'aten.sigmoid'"),
    (rule("match ^atn.relu(a) rewrite a"), "aten.relu"),
    (rule("match ^relu(a) rewrite a"), "aten.relu"),
    (rule("match t.f(a[^:n]) rewrite a"), "aten.slice"),
    (rule("match t.f(a[^..., :n]) rewrite a"), "aten.slice"),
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
    (rule("^match optional(t.f(a)) rewrite a"), "optional"),
    (rule("match t.f(a), t.g(a) ^rewrite a"), "2 roots"),
    (rule("match t.f(a) ^rewrite a, a"), "1 root"),
    (rule("match t.f(^t.g(a)[0]) rewrite a"), "one result"),
    (rule("match t.f(^t.two(a)[2]) rewrite a"), "2 results"),
    (rule("match aten.cat([*a, ^*b]) rewrite a"), "one `*`"),
    (rule("match aten.reshape(a, a.^shape) rewrite a"), "`where`"),
    (rule("match t.f(a) ^match t.g(a) rewrite a"), "one `match`"),
    (rule("^where True match t.f(a) rewrite a"), "`match`"),
    (rule("match t.f(a) where a.rank ^= 2 rewrite a"), "'=='"),
    (rule("match a.^relu() rewrite a"), "aten.relu(x)"),
    (rule("match F.^gelu(a) rewrite a"), "aten.gelu(x)"),
    (rule("match t.f(a) rewrite a.^relu()"), "aten.relu(x)"),
    (rule("match t.f(a) where a.^size(0) == 1 rewrite a"), "did you mean 'shape'"),
    (rule("match t.f(a) where a.rank in ^{1, 2} rewrite a"), "as a list"),
    (rule("match t.f(a ^== 0) rewrite a"), "aten.eq"),
    (rule("match t.f(a) rewrite ^_"), "_"),
    (rule("match t.f(a) rewrite a * ^9223372036854775808"), "too large"),
    (rule("match a * (1 ^/ 0) rewrite a"), "zero"),
    ("rule ^r { match t.f(a) }", "no `rewrite`"),
    ("rule r { match t.f(a) rewrite a }\nrule ^r { match t.g(a) rewrite a }", "'r'"),
    ("def f(a) = 1\npattern ^f(a) = t.f(a)", "'f'"),
    ('def forward(self, x: ^"f32[4]"):\n    return (x,)', "a graph, not rules"),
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


def test_a_list_of_replacements_that_does_not_fit_the_siblings_is_refused(engine):
    rules = rule("match [a - k for k in ks] rewrite [-a]")
    assert list(engine.rewrite(rules, "x - 1, x - 2").refused) == ["type"]
    assert engine.rewrite(rules, "x - 1, y - 2").outputs == ["aten.neg(x)", "aten.neg(y)"]


def test_a_written_list_of_replacements_must_fit_the_roots(engine):
    fault = engine.fault(rule("match a - 1, a - 2 rewrite [-a]"), "x - 1, x - 2")
    assert re.search("2 roots.* 1 replacement", fault.message)
