"""Rules that span a write to a view and its readers, or that make a call which writes views."""

import random

import pytest
import torch
from inductor_stages import apply, assert_same
from torch.library import custom_op

import rewright

ops = torch.ops.viewer
storages = []  # of the tensors that the kernels have been given


def note(*tensors):
    storages.extend(tensor.untyped_storage().data_ptr() for tensor in tensors)


@custom_op("viewer::halve", mutates_args=["t"])
def halve(t: torch.Tensor) -> None:
    note(t.mul_(0.5))


@custom_op("viewer::bump", mutates_args=["t"])
def bump(t: torch.Tensor) -> None:
    note(t.add_(1))


@custom_op("viewer::halve_bump", mutates_args=["t"])
def halve_bump(t: torch.Tensor) -> None:
    note(t.mul_(0.5).add_(1))


@custom_op("viewer::fast_halve", mutates_args=["t"])
def fast_halve(t: torch.Tensor) -> None:
    note(t.mul_(0.5))


@custom_op("viewer::halve_sin", mutates_args=["t"])
def halve_sin(t: torch.Tensor) -> torch.Tensor:
    note(t.mul_(0.5))
    return t.sin()


@custom_op("viewer::turn", mutates_args=["q", "k"])
def turn(q: torch.Tensor, k: torch.Tensor) -> None:
    note(q.neg_(), k.neg_())


halve_sin.register_fake(lambda t: t.sin())

CHAIN = "rule chain { match viewer.bump(viewer.halve(t).t).t rewrite viewer.halve_bump(t).t }\n"
READ = """rule read allow strides {
    let halved = viewer.halve(t).t
    match aten.sin(halved), halved
    let both = viewer.halve_sin(t)
    rewrite both[0], both.t
}
"""
SWAP = "rule swap { match viewer.halve(t).t rewrite viewer.fast_halve(t).t }\n"
PURE = "rule pure { match viewer.bump(t).t rewrite aten.copy(t, t + 1) }\n"
TURN = """rule turn allow strides {
    match -(q := shared(aten.reshape(aten.split_with_sizes(x, sizes, d)[0], _))),
          -(k := shared(aten.reshape(aten.split_with_sizes(x, sizes, d)[1], _)))
    let new = viewer.turn(q, k)
    rewrite new.q, new.k
}"""
VIEWS = {
    "reshape": lambda x: x.view(-1, 3),
    "transpose": lambda x: x.t(),
    "columns": lambda x: x[:, 2:5],
    "other columns": lambda x: x[:, 1:4],
    "row": lambda x: x[1],
    "heads": lambda x: x[:, 2:].unflatten(1, (2, 2)),
}


def matrix():
    return torch.randn(4, 6, generator=torch.Generator().manual_seed(0))


def refusing(rule):
    return rule.replace("rewrite", "where False rewrite")


def writes(outcome):
    """The ops of the wrapped calls, and whether any view is still scattered into its base."""
    nodes = outcome.module.graph.nodes
    calls = [node.args[0] for node in nodes if "_all_bases" in node.kwargs]
    return calls, any("scatter" in str(node.target) for node in nodes)


@pytest.mark.parametrize("view", [name for name in VIEWS if name != "other columns"])
def test_calls_on_one_view_are_fused_and_write_its_base(rules, view):
    def update(x):
        part = VIEWS[view](x)
        ops.halve(part)
        ops.bump(part)
        ops.halve(part)
        return part.sin()

    outcome = apply(rules(CHAIN + READ), update, matrix(), dynamic=[0])
    assert outcome.fired == {"chain": 1, "read": 1}
    assert writes(outcome) == ([ops.halve_bump.default, ops.halve_sin.default], False)


def test_another_view_of_the_same_shape_is_not_taken_for_it(rules):
    def update(x):
        ops.halve(x[:, 2:5])
        ops.bump(x[:, 1:4])
        ops.halve(x[:2])
        return x[2:].sin()

    assert apply(rules(CHAIN + READ), update, matrix()).fired == {}


def test_a_reader_of_the_base_between_two_writes_keeps_them_apart(rules):
    def update(x):
        ops.halve(x[1:])
        between = x.sum()
        ops.bump(x[1:])
        return between

    outcome = apply(rules(CHAIN), update, matrix())
    assert (outcome.fired, outcome.refused) == ({}, {"users": 1})
    assert writes(outcome) == ([ops.halve.default, ops.bump.default], False)


def random_program(seed):
    generator = random.Random(seed)
    steps, view = [], "row"
    for _ in range(40):
        view = generator.choice(list(VIEWS)) if generator.random() < 0.25 else view
        steps.append((generator.choice([ops.halve, ops.halve, ops.bump, torch.sin]), VIEWS[view]))

    def program(x):
        results = [step(view(x)) for step, view in steps]
        return [result for result in results if result is not None]

    return program


@pytest.mark.parametrize(
    "text",
    [
        CHAIN + READ,
        refusing(CHAIN) + SWAP,
        refusing(READ) + CHAIN + PURE,
        READ + CHAIN + SWAP + PURE,
    ],
    ids=["fused", "swapped", "pure", "all"],
)
def test_random_programs_keep_their_values(rules, text):
    assert apply(rules(text), random_program(len(text)), matrix()).fired


def test_a_graph_in_which_nothing_fires_stays_as_it_was(rules):
    def code(text):
        return apply(rules(text), random_program(0), matrix()).module.code

    assert code(refusing(CHAIN) + refusing(READ)) == code("")


def heads(x):
    return [part.view(-1, 1, 2) for part in x.sin().split([2, 2, 2], -1)]


def test_a_new_call_writes_the_buffer_of_its_views(rules):
    def attend(x):
        q, k, v = heads(x)
        return -q * -k + v

    outcome = apply(rules(TURN), attend, matrix(), dynamic=[0])
    (call,) = outcome.nodes(ops.turn.default)
    assert [base.target for base in call.kwargs["_all_bases"]] == [torch.ops.aten.sin.default]


@pytest.mark.parametrize(
    "ending",
    [lambda q, k, v: (-q, -k), lambda q, k, v: -q * -k + q, lambda q, k, v: (-q * -k, v)],
    ids=["returned", "read again", "neighbour returned"],
)
def test_views_whose_storage_or_old_values_show_stay_apart(rules, ending):
    outcome = apply(rules(TURN), lambda x: ending(*heads(x)), matrix())
    (call,) = outcome.nodes(ops.turn.default)
    assert len(call.kwargs["_all_bases"]) == 2


@pytest.mark.usefixtures("fresh_compiler")
def test_inductor_copies_no_view(rules):
    def program(x, cache):
        ops.halve(cache[1:])
        ops.bump(cache[1:])
        q, k, v = heads(x)
        return -q * -k + v

    ours, theirs = (matrix(), matrix()), (matrix(), matrix())
    expected = program(*theirs)
    options = rewright.options(
        rules(
            (CHAIN + TURN)
            .replace("chain", "chain in post_grad")
            .replace("rule turn", "rule turn in post_grad")
        )
    )
    storages.clear()
    assert_same((torch.compile(program, options=options)(*ours), ours), (expected, theirs))
    cache = ours[1].untyped_storage().data_ptr()
    assert len(storages) == 3
    assert storages.count(cache) == 1
    assert len(set(storages)) == 2
