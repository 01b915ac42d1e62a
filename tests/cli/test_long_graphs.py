"""Nothing recurses on the depth of a graph: long chains are rewritten on a small stack."""

import json
import resource
import subprocess

import pytest

STACK = 192 * 1024
LONG = 50_000  # the smallest frame, this many times over, is four times the stack
HEADER = 'def forward(self, x: "f32[4, 4][4, 1]cpu", y: "f32[4, 4][4, 1]cpu"):\n'
ONE = "rule one { match x * 1 rewrite x }"


def chain(first, step, *last, length=LONG):
    """`step` makes the next value from `{}`, and `last` may use the final one as `{}`."""
    lines = [f"v0 = {first}", *(f"v{n + 1} = {step.format(f'v{n}')}" for n in range(length))]
    lines += [line.format(f"v{length}") for line in last]
    return HEADER + "".join(f"    {line}\n" for line in lines)


@pytest.fixture
def opt(tool, tmp_path):
    def run(rules, graph, *words):
        (tmp_path / "rules.rw").write_text(rules)
        done = subprocess.run(
            [tool, "opt", "-r", "rules.rw", "-", "--stage", "pre_grad", "--stats", "s", *words],
            cwd=tmp_path,
            input=graph,
            capture_output=True,
            text=True,
            timeout=300,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (STACK, STACK)),
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, json.loads((tmp_path / "s").read_text())

    return run


def test_a_million_nodes_whose_types_all_follow_from_the_first(opt):
    graph = chain("x + y", "{}.sin()", "z = {} * 1", "w = z + y", "return w", length=1_000_000)
    text, stats = opt(ONE, graph)
    assert stats["fired"] == {"one": 1}
    assert stats["nodes_out"] == stats["nodes_in"] - 1 > 1_000_000
    assert "w = v1000000 + y" in text


def test_every_link_is_removed(opt):
    _, stats = opt(ONE, chain("x + y", "{} * 1", "return {}"))
    assert (stats["fired"], stats["refused"]) == ({"one": LONG}, {})


def test_one_rewrite_leaves_the_chain_dead(opt):
    rules = "rule first { match aten.maximum(a, b) where b.is_input rewrite aten.neg(b) }"
    _, stats = opt(rules, chain("x + y", "{}.sin()", "z = torch.maximum({}, y)", "return z"))
    assert stats["nodes_out"] == 4


@pytest.mark.parametrize("mode", ["barrier", "precise"])
def test_a_write_is_seen_through_all_the_views(opt, mode):
    graph = chain("x * 1", "{}.t()", "w = {}.add_(1)", "s = w.sum()", "return s")
    _, stats = opt(ONE, graph, "--mutation", mode)
    assert (stats["fired"], stats["refused"]) == ({}, {"alias": 1})


def test_new_strides_reach_the_far_end(opt):
    rules = "rule drop allow strides { match aten.clone(a, memory_format=_) rewrite a }"
    first = "(x + y).t().clone(memory_format=torch.contiguous_format)"
    shape = first, "{}.sin()", "z = {}.view(16)", "return z.sum()"
    text, stats = opt(rules, chain(*shape, length=9_000))
    assert stats["fired"] == {"drop": 1}
    assert "aten.reshape.default(v9000, [16])" in text
    assert opt(rules, chain(*shape))[1]["refused"] == {"type": 1}  # past the limit on retyping


def test_the_chain_between_two_roots_is_moved(opt):
    rules = """rule both {
        match aten.exp(a), aten.mul(a, b)
        rewrite aten.div(b, a), aten.sub(a, b)
    }"""
    graph = chain("x.exp()", "{}.sin()", "c = y.cos()", "m = x * c", "return {}, m")
    text, stats = opt(rules, graph)
    assert stats["fired"] == {"both": 1}
    assert text.index("y.cos()") < text.index("aten.div") < text.index(".sin()")


def test_a_cycle_is_found_through_the_chain(opt):
    rules = """rule both {
        match aten.exp(a), aten.mul(a, b)
        rewrite aten.div(b, a), aten.sub(a, b)
    }"""
    _, stats = opt(rules, chain("x.exp()", "{}.sin()", "m = x * {}", "return m"))
    assert (stats["fired"], stats["refused"]) == ({}, {"cycle": 1})


def test_a_constant_stays_one_along_the_chain(opt):
    rules = "rule fold { match aten.exp(a) where a.is_constant rewrite aten.cos(a) }"
    _, stats = opt(rules, chain("torch.ones(4)", "{}.sin()", "z = {}.exp()", "return z"))
    assert stats["fired"] == {"fold": 1}


def test_equal_new_nodes_among_writes_become_one(opt):
    graph = chain("x.sin()", "({} - y).relu_()", "return {}").replace("cpu", "cpu nograd")
    text, stats = opt("rule r { match a - b rewrite a + aten.neg(b) }", graph)
    assert (stats["fired"], text.count("aten.neg")) == ({"r": LONG}, 1)
