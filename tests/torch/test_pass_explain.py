"""Why a rule did not fire in a live graph."""

import json
import logging
import re
from pathlib import Path

import pytest
import torch
from fx_graphs import NEGATED_SUM, TIMES_ONE, captured, negate_into, state_of
from torch._inductor import config
from torch._inductor.decomposition import select_decomp_table

import rewright


def program(x, y):
    negated = -x
    x *= 2
    late = negated + y
    scaled = torch.add(-y, late, alpha=2)
    return -scaled + late


@pytest.fixture
def graph():
    return captured(program, torch.randn(2), torch.randn(2)).graph


def test_a_miss_has_the_reason_and_the_line_of_the_model(rules, graph):
    p = rewright.Pass(rules(NEGATED_SUM), "pre_grad")
    before = state_of(graph)
    text = p.explain(graph)
    assert "fired 1 time" in text
    assert "expected alpha=1, found 2" in text
    assert "spans the write" in text
    assert f"{__file__}:{program.__code__.co_firstlineno + 2} in program, code: x *= 2" in text
    assert state_of(graph) == before
    assert p.fired == p.refused == {}


def test_one_rule_and_other_formats(rules, graph):
    p = rewright.Pass(rules(NEGATED_SUM + TIMES_ONE), "pre_grad")
    (rule,) = json.loads(p.explain(graph, rule="negated_sum", format="json"))["rules"]
    assert {miss["places"][0]["name"] for miss in rule["misses"]} >= {"late", "scaled"}
    assert p.explain(graph, format="dot").startswith("digraph")
    with pytest.raises(rewright.Error, match="no rule 'other'"):
        p.explain(graph, rule="other")
    with pytest.raises(rewright.Error, match="'html' is not a format"):
        p.explain(graph, format="html")


def test_a_call_explains_itself_only_if_that_logger_is_set(rules, graph, caplog):
    p = rewright.Pass(rules(NEGATED_SUM), "pre_grad")
    caplog.set_level(logging.DEBUG, "rewright")
    p(graph)
    assert "alpha" not in caplog.text
    caplog.set_level(logging.INFO, "rewright.explain")
    p(graph)
    assert "expected alpha=1, found 2" in caplog.text


def changed(x, w, b, q, k, v):
    projected = (x @ w + b).relu()
    attended = (q @ k.transpose(-2, -1)).div(8**0.5).softmax(-1) @ v
    updated = x.sin()
    updated.add_(x)
    both = x.cos()
    negate_into(both[:, :4], x[:, 4:])
    return (
        projected,
        attended,
        updated.tanh(),
        x.exp().clone().erf(),
        (x + (torch.ones(4, 8) * 2 + 1)).atan(),
        torch.nn.functional.gelu(x.tan()),
        torch.einsum("ij,kj->ik", x, x).abs(),
        both[:, :4].sinh(),
    )


CHANGES = {
    "aten.relu(x @ w + b)": "fused that into aten.addmm",
    "aten.softmax(x @ k / s, -1) @ v": "fused that into aten._scaled_dot_product",
    "aten.tanh(aten.add_(aten.sin(x), y))": "PyTorch has functionalized",
    "aten.erf(aten.clone(aten.exp(x)))": "PyTorch drops that op",
    "aten.atan(x + (aten.ones(_, ...) * 2 + 1))": "PyTorch has folded constants",
    "aten.silu(aten.tan(x))": "found aten.gelu, written out",
    "aten.abs(aten.einsum(e, [x, y]))": "PyTorch decomposes that op",
    "aten.sinh(fx_test.negate_into(aten.relu(x), y).result)": "takes as `result`",
}


class Explained(Exception):
    """Ends a compilation once the hook has run."""


def test_what_inductor_did_first_is_named(rules):
    text = "".join(f"rule r{i} {{ match {match} rewrite x }}\n" for i, match in enumerate(CHANGES))
    p = rewright.Pass(rules(text), "post_grad")
    accounts, names = [], set()

    def hook(graph):
        accounts.extend(json.loads(p.explain(graph, format="json"))["rules"])
        names.update(node.name for node in graph.nodes)
        raise Explained

    inputs = [torch.randn(4, 8), torch.randn(8, 16), torch.randn(16)]
    inputs += [torch.randn(2, 2, 5, 8) for _ in range(3)]
    settings = config.patch(post_grad_custom_post_pass=hook, fx_graph_cache=False)
    with settings, pytest.raises(Exception, match="Explained"):
        torch.compile(changed, fullgraph=True)(*inputs)
    for account, words in zip(accounts, CHANGES.values(), strict=True):
        reason = account["misses"][0]["reasons"][0]
        assert words in reason["message"]
        assert reason["node"]["name"] in names


def test_the_ops_that_are_called_decomposable_have_a_decomposition():
    text = (Path(__file__).parents[2] / "rules" / "explain.rw").read_text()
    listed = set(re.findall(r'"(aten::\w+)"', text.partition("def decomposable")[2]))
    table = {op._schema.name for op in select_decomp_table() if hasattr(op, "_schema")}
    assert listed and listed - table == set()
