"""Why a rule did not fire in a live graph."""

import json
import logging

import pytest
import torch
from fx_graphs import NEGATED_SUM, TIMES_ONE, captured, state_of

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
