"""What a Pass makes of a live graph: targets, arguments, schemas, flags and callbacks."""

import collections
import functools
import logging
import operator
import subprocess

import pytest
import torch
import torch.nn.functional as F
from fx_graphs import (
    NEGATED_SUM,
    TIMES_ONE,
    aten,
    calls,
    captured,
    only,
    rewritten,
    scaled_sum,
    state_of,
    traced,
)

import rewright

X, Y = torch.randn(4, 4), torch.randn(4, 4)
Pair = collections.namedtuple("Pair", "first second")


def test_every_spelling_matches(rules):
    def program(x):
        products = 1 * x, x.mul(1), torch.mul(x, 1), aten.mul(x, 1), aten.mul.Tensor(x, 1)
        return [F.relu(product) for product in products]

    p = rewright.Pass(rules(TIMES_ONE), "pre_grad")
    assert calls(rewritten(captured(program, X), p)) == [F.relu] * 5
    assert p.fired == {"times_one": 5}


def test_a_function_that_only_has_the_name_of_a_known_one_is_opaque(rules):
    @functools.wraps(F.relu)
    def impostor(x):
        return x + 1

    p = rewright.Pass(rules("rule r { match aten.relu(x) rewrite aten.abs(x) }"), "pre_grad")
    module = captured(lambda x: F.relu(F.relu(x)), X)
    module.graph.find_nodes(op="call_function", target=F.relu)[0].target = impostor
    assert calls(rewritten(module, p)) == [impostor, aten.abs.default]


def test_unusual_arguments_come_back_as_they_were(rules):
    extras = (2**70, 1j, "\udc80", "a\0b", ..., range(3), torch.channels_last, object())
    module = traced(lambda x, y: -x + y, X, Y)
    total = only(module, aten.add.Tensor)
    with module.graph.inserting_after(total):
        user = module.graph.call_function(
            print, (Pair(total, [total]), *extras), {"end": {"key": slice(None, total)}}
        )
    rewright.Pass(rules(NEGATED_SUM), "post_grad")(module.graph)
    new = only(module, aten.sub.Tensor)
    assert user.args == (Pair(new, [new]), *extras)
    assert type(user.args[0]) is Pair
    assert user.kwargs == {"end": {"key": slice(None, new)}}


def test_metadata_is_not_read_unless_a_rule_needs_it(rules):
    class Untouchable(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *_args, **_kwargs):
            raise AssertionError("a value was read")

    module = traced(lambda x, y: x.sin() + y, X, Y)
    for node in module.graph.nodes:
        node.meta["val"] = X.as_subclass(Untouchable)
    before = state_of(module.graph)
    rewright.Pass(rules(NEGATED_SUM), "post_grad")(module.graph)
    assert state_of(module.graph) == before


def test_custom_ops_need_no_declaration(rules):
    path = rules("rule r { match fx_test.scaled_sum(x, y) rewrite x + x + y }")
    module = traced(lambda x, y: scaled_sum(scaled_sum(x, y), y, 3.0), X, Y)
    p = rewright.Pass(path, "post_grad")
    torch.testing.assert_close(rewritten(module, p)(X, Y), (2 * X + Y) * 3 + Y)
    assert p.fired == {"r": 1}


def test_a_custom_op_that_writes_is_a_barrier(rules):
    def program(x, y):
        negated = -x
        torch.ops.fx_test.negate_into(x, y)
        return negated + y

    p = rewright.Pass(rules(NEGATED_SUM), "pre_grad", mutation="precise")
    p(captured(program, X.clone(), Y).graph)
    assert (p.fired, p.refused) == ({}, {"mutation": 1})


def test_the_engine_reads_every_schema_that_the_host_writes(rules):
    with torch.library._scoped_library("fx_test_schemas", "DEF") as library:
        library.define(
            "odd(Tensor(a!)[] xs, Tensor?[] ys, Dict(str, int) table, (int, int) pair, *, "
            "str text='a\"b\\\\', int[2] pad=1, float big=1e300, ScalarType? dtype=None, "
            "Device device='cpu', MemoryFormat format=contiguous_format) -> (Tensor a, SymInt b)"
        )
        names = {name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
        graph = torch.fx.Graph()
        for namespace, _, family in (name.partition("::") for name in sorted(names)):
            packet = getattr(getattr(torch.ops, namespace), family)
            graph.call_function(packet)
        graph.output(())
        rewright.Pass(rules(NEGATED_SUM), "pre_grad")(graph)
        assert len(graph.nodes) == len(names) + 1
        rewright.Pass(rules("rule r { match fx_test_schemas.odd(...)[0] + x rewrite x }"), "joint")


def test_a_subgraph_is_not_entered_but_tells_its_effects(rules):
    def program(x, y):
        negated = -x
        chosen = torch.cond(x.sum() > 0, lambda a, b: -a + b, lambda a, b: a * b, (x, y))
        return negated + chosen

    module = captured(program, X, Y)
    branches = [state_of(branch.graph) for branch in module.children()]
    p = rewright.Pass(rules(NEGATED_SUM), "pre_grad")
    p(module.graph)
    assert p.fired == {"negated_sum": 1}
    assert len(branches) == 2
    assert [state_of(branch.graph) for branch in module.children()] == branches


def test_arithmetic_on_sizes_is_not_arithmetic_on_tensors(rules):
    module = captured(lambda x, n: x.sum() * (-n + x.size(0)), X, 3, dynamic=True)
    assert operator.neg in calls(module)
    p = rewright.Pass(rules(NEGATED_SUM), "pre_grad")
    p(module.graph)
    assert (p.fired, p.refused) == ({}, {})


def test_a_shape_that_dynamo_later_changed_in_place_is_not_believed(rules):
    def program(x):
        y = x.sin()
        total = y.sum(0)
        y.unsqueeze_(0)
        return total + y

    path = rules(
        "rule r { match aten.sum(y, [0]) where y.shape[0] == 1 rewrite aten.squeeze(y, 0) * 1 }"
    )
    p = rewright.Pass(path, "pre_grad")
    torch.testing.assert_close(rewritten(captured(program, X), p)(X)[0], program(X))
    assert p.fired == {}


def test_params_externs_and_meta(rules):
    path = rules("""
        param least: int = 100
        extern likes(x: Tensor, shape: list) -> bool
        rule r {
            match (n := -x) + y
            where x.shape[0] >= least and likes(x, x.shape) and n.meta("mark") == "yes"
            rewrite y - x
        }
    """)
    seen = []

    def likes(x, shape):
        seen.append((x.dtype, list(shape)))
        return True

    def fires(mark, **params):
        module = traced(lambda x, y: -x + y, X, Y)
        only(module, aten.neg.default).meta["mark"] = mark
        p = rewright.Pass(path, "joint", params=params, externs={"likes": likes})
        p(module.graph)
        return bool(p.fired)

    assert [fires("yes"), fires("yes", least=4), fires("no", least=4)] == [False, True, False]
    assert seen[0] == (torch.float32, [4, 4])


def test_counts_are_summed_and_logged_by_stage(rules, caplog):
    p = rewright.Pass(rules(NEGATED_SUM + TIMES_ONE), "post_grad")
    with caplog.at_level(logging.INFO, "rewright"):
        for _ in range(2):
            p(traced(lambda x, y: (-x + y, x * 1), X, Y).graph)
    assert (p.fired, p.refused) == ({"negated_sum": 2}, {"alias": 2})
    assert caplog.messages == ["post_grad (mutation off): fired negated_sum 1; refused alias 1"] * 2


@pytest.mark.parametrize(("stage", "graph_of"), [("pre_grad", captured), ("post_grad", traced)])
def test_the_tool_reads_what_is_dumped(rules, tool, tmp_path, monkeypatch, stage, graph_of):
    path = rules(NEGATED_SUM)
    monkeypatch.setenv("REWRIGHT_DUMP", str(tmp_path / "dump"))
    rewright.Pass(path, stage)(graph_of(lambda x, y: -x + y, X, Y).graph)
    after, before = sorted((tmp_path / "dump").iterdir())
    assert before.name.endswith(f".{stage}.before.py")
    assert "aten.sub" not in before.read_text()
    command = [tool, "explain", "-r", path, before, "--stage", stage]
    assert "fired 1 time" in subprocess.check_output(command, text=True)
    for dump in (before, after):
        command = [tool, "opt", "-r", path, dump, "--stage", stage]
        assert (
            "aten.sub" in subprocess.run(command, check=True, capture_output=True).stdout.decode()
        )
