"""Whatever fails, the exception is clear and the graph is as it was."""

import copy
import itertools
import signal
import sys

import pytest
import torch
from fx_graphs import NEGATED_SUM, aten, calls, only, state_of, traced

import rewright

X, Y = torch.randn(4, 4), torch.randn(4, 4)
ASKING = "extern ask() -> bool  rule r { match -x + y where ask() rewrite y - x }"


def two_sums():
    return traced(lambda x, y: -(-x + y).view(4, 4) + y, X, Y)


def test_a_fault_in_the_rules_is_located(rules):
    path = rules("rule r {\n    match aten.rellu(x)\n    rewrite x\n}\n")
    with pytest.raises(rewright.Error, match=r"rules1\.rw:2:\d+: error: .*rellu"):
        rewright.Pass(path, "joint")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rules": "absent.rw"}, "absent.rw"),
        ({"stage": "postgrad"}, "'postgrad' is not a stage"),
        ({"mutation": "none"}, "'none' is not a mutation mode"),
        ({"externs": {}}, "extern ask"),
        ({"params": {"absent": 1}}, "absent"),
        ({"params": {"limit": object()}}, "a param cannot be"),
        ({"params": [1]}, "params must be a mapping"),
        ({"params": {"limit\0": 1}}, "null character"),
        ({"rules": None}, "is not a path"),
    ],
)
def test_wrong_arguments(rules, arguments, message):
    path = rules("param limit: int = 1 " + ASKING)
    with pytest.raises(rewright.Error, match=message):
        rewright.Pass(**{"rules": path, "stage": "joint", "externs": {"ask": bool}, **arguments})


def test_a_module_is_not_a_graph(rules):
    with pytest.raises(rewright.Error, match=r"gm\.graph"):
        rewright.Pass(rules(NEGATED_SUM), "joint")(two_sums())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rule spin { match x + y rewrite y + x }", "spin"),
        (
            "op absent::twice(Tensor x) -> Tensor  rule r { match -x rewrite absent.twice(x) }",
            "absent::twice.*does not have",
        ),
    ],
    ids=["no fuel", "no such op"],
)
def test_a_run_that_fails(rules, text, message):
    graph = two_sums().graph
    before = state_of(graph)
    p = rewright.Pass(rules(text), "joint")
    with pytest.raises(rewright.Error, match=message):
        p(graph)
    assert (state_of(graph), p.fired) == (before, {})


def test_a_cycle(rules):
    module = traced(lambda x: x.sin().cos(), X)
    only(module, aten.sin.default).args = (only(module, aten.cos.default),)
    with pytest.raises(rewright.Error, match="cycle"):
        rewright.Pass(rules(NEGATED_SUM), "joint")(module.graph)


def failing_the_second_time(fail):
    count = itertools.count()
    return lambda: next(count) == 0 or fail()


def test_an_exception_in_a_callback_is_the_cause(rules):
    graph = two_sums().graph
    before = state_of(graph)
    ask = failing_the_second_time(lambda: 1 / 0)
    with pytest.raises(rewright.Error, match="ZeroDivisionError") as caught:
        rewright.Pass(rules(ASKING), "joint", externs={"ask": ask})(graph)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert state_of(graph) == before


def test_ctrl_c_during_a_run(rules):
    graph = two_sums().graph
    before = state_of(graph)
    ask = failing_the_second_time(lambda: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            rewright.Pass(rules(ASKING), "joint", externs={"ask": ask})(graph)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert state_of(graph) == before


def interrupter(line):
    """A trace function that interrupts at that line, counting those that edit a graph."""
    lines = itertools.count()
    files = (
        "fx/graph.py",
        "fx/node.py",
        "_fx/apply.py",
        "_fx/transaction.py",
        "_fx/update.py",
        "_fx/values.py",
    )

    def trace(frame, event, _):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        code = frame.f_code
        return trace if code.co_filename.endswith(files) and code.co_name != "__exit__" else None

    return trace


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_any_line_of_the_edits(rules):
    module = two_sums()
    graph = module.graph
    before = state_of(graph)
    p = rewright.Pass(rules(NEGATED_SUM), "joint")
    tracer = sys.gettrace()
    names = torch.fx.graph._Namespace()
    for node in graph.nodes:
        names.create_name(node.name, None)
    for line in itertools.count():
        # FX's search for a free name grows with each name that an interrupted call has taken.
        graph._graph_namespace = copy.deepcopy(names)
        try:
            sys.settrace(interrupter(line))
            p(graph)
            break
        except KeyboardInterrupt:
            assert state_of(graph) == before
        finally:
            sys.settrace(tracer)
    assert line > 300
    assert calls(module) == [aten.sub.Tensor, aten.view.default, aten.sub.Tensor]
    assert p.fired == {"negated_sum": 2}


@pytest.mark.parametrize("stage", ["joint", "post_grad"])
def test_a_replacement_with_a_subgraph_names_the_op_and_the_way_out(rules, stage):
    text = "rule r { match q * k rewrite rewright.band_attention(q, k, k, 1.0, -8, 0) }"
    module = traced(lambda q, k: q * k, torch.randn(1, 1, 128, 16), torch.randn(1, 1, 128, 16))
    before = state_of(module.graph)
    message = f"band_attention.*, which replaces mul, calls flex_attention, .* {stage}: .* pre_grad"
    with pytest.raises(rewright.Error, match=message):
        rewright.Pass(rules(text), stage)(module.graph)
    assert state_of(module.graph) == before


def test_a_replacement_with_a_constant_needs_a_module(rules):
    with torch.library._scoped_library("failures_test", "FRAGMENT") as library:
        library.define("ramp(Tensor x) -> Tensor")
        library.impl("ramp", lambda x: x + torch.tensor([1.0] * 4), "CompositeImplicitAutograd")
        graph_pass = rewright.Pass(
            rules("rule r { match -x rewrite failures_test.ramp(x) }"), "joint"
        )
        graph = copy.deepcopy(traced(torch.neg, X).graph)
        with pytest.raises(rewright.Error, match=r"ramp.*constant tensor.*no GraphModule"):
            graph_pass(graph)
