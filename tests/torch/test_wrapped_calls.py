"""Rules on custom ops that write their arguments, in graphs that PyTorch traced."""

import random

import pytest
import torch
from inductor_stages import apply, assert_same
from torch.library import custom_op

import rewright

ops = torch.ops.writer
both_wrappers = pytest.mark.parametrize("version", [1, 2])
addresses = []  # of the tensors that `accumulate` has been given


def define(schema, written, fake=None):
    """Registers the function under its name, and again with `fast_` before it."""

    def register(body):
        for prefix in "", "fast_":
            op = custom_op(
                f"writer::{prefix}{body.__name__}", body, mutates_args=written, schema=schema
            )
            if fake:
                op.register_fake(fake)

    return register


@define("(Tensor(a!) out, Tensor x) -> ()", ["out"])
def accumulate(out, x):
    addresses.append(out.untyped_storage().data_ptr())
    out.add_(x)


@define("(Tensor(a!) a, Tensor(b!)? b, float k=2.0) -> ()", ["a", "b"])
def pair(a, b, k=2.0):
    a.mul_(k)
    if b is not None:
        b.add_(a.sum())


@define("(Tensor(a!)[] xs, float k) -> ()", ["xs"])
def each(xs, k):
    for x in xs:
        x.mul_(k)


@define("(Tensor(a!) state, Tensor x) -> Tensor", ["state"], lambda state, x: torch.empty_like(x))
def step(state, x):
    return state.add_(x) * 2


SWAP = "rule r { match writer.accumulate(o, x).out rewrite writer.fast_accumulate(o, x).out }"
PURE = "rule r { match writer.accumulate(o, x).out rewrite aten.copy(o, o + x) }"
SWAP_PAIR = """rule r {
    let old = writer.pair(a, b, **rest)
    match old.a, old.b
    let new = writer.fast_pair(a, b, **rest)
    rewrite new.a, new.b
}"""
PURE_PAIR = """rule r {
    let old = writer.pair(a, b, k)
    match old.a, old.b
    rewrite aten.copy(a, a * k), aten.copy(b, b + aten.sum(a * k))
}"""
VIEWS = {
    "reshape": lambda x: x.view(-1, 3),
    "transpose": lambda x: x.t(),
    "columns": lambda x: x[:, 2:5],
    "rows": lambda x: x[1:],
    "row": lambda x: x[1],
    "heads": lambda x: x[:, 2:].unflatten(1, (2, 2)),
}


def inputs():
    torch.manual_seed(0)
    return torch.randn(4, 6), torch.randn(4, 6)


@pytest.mark.parametrize("rule", [SWAP, PURE], ids=["wrapped", "pure"])
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_of_an_input_with_any_number_of_rows(rules, rule, view):
    def update(cache):
        ops.accumulate(VIEWS[view](cache), VIEWS[view](cache.sin()))
        return cache + 1

    assert apply(rules(rule), update, inputs()[0], dynamic=[0]).fired == {"r": 1}


@both_wrappers
@pytest.mark.parametrize(
    "choose",
    [
        lambda a, b: (a, None),
        lambda a, b: (a, b.neg()),
        lambda a, b: (a[:, :2], a[:, 2:]),
        lambda a, b: (VIEWS["heads"](a), a[:, 0]),
    ],
    ids=["none", "unread", "slices", "heads"],
)
def test_two_written_arguments(rules, choose, version):
    def update(a, b):
        ops.pair(*choose(a, b), k=3.0)
        return a + 1

    outcome = apply(rules(SWAP_PAIR), update, *inputs(), dynamic=[0, 1], version=version)
    assert outcome.fired == {"r": 1}


def random_view(generator):
    """A function that takes a part of a 4 x 4 x 4 tensor."""
    starts = [generator.randrange(4) for _ in range(3)]
    index = tuple(
        generator.choice([start, slice(None), slice(start, None, 2), slice(start + 1)])
        for start in starts
    )
    return generator.choice([lambda x: x[index], lambda x: x[index][None].transpose(0, -1)])


@pytest.mark.parametrize("rule", [SWAP_PAIR, PURE_PAIR], ids=["wrapped", "pure"])
def test_random_pairs_of_views_are_rewritten_only_if_they_are_disjoint(rules, rule):
    generator = random.Random(0)
    pairs = [(random_view(generator), random_view(generator)) for _ in range(24)]
    places = torch.arange(64).view(4, 4, 4)
    disjoint = sum(not torch.isin(a(places).flatten(), b(places).flatten()).any() for a, b in pairs)

    def update(x):
        results = [x + i for i in range(len(pairs))]
        for result, (a, b) in zip(results, pairs, strict=True):
            ops.pair(a(result), b(result))
        return results

    fired = apply(rules(rule), update, places.float()).fired["r"]
    assert disjoint / 2 <= fired <= disjoint < len(pairs)


@both_wrappers
@pytest.mark.parametrize("replacement", ["writer.fast_each(xs, k).xs", "[x * k for x in xs]"])
def test_a_written_list(rules, replacement, version):
    def update(a, b):
        fresh = a + 1
        ops.each([fresh, b, a.neg()], 3.0)
        return fresh.sin()

    rule = rules(f"rule r {{ match writer.each(xs, k).xs rewrite {replacement} }}")
    assert apply(rule, update, *inputs(), version=version).fired == {"r": 1}


@both_wrappers
def test_an_op_that_writes_and_returns(rules, version):
    rule = """rule r {
        let call = writer.step(state, x)
        match call[0], call.state
        let total = state + x
        rewrite total * 2, total
    }"""
    outcome = apply(rules(rule), lambda a, b: ops.step(a[1:], b[1:]), *inputs(), version=version)
    assert outcome.fired == {"r": 1}


def test_a_base_keeps_the_layout_that_the_call_counts_on(rules):
    def update(a, b):
        copy = a.sin()[2:].clone()
        ops.accumulate(copy.view(-1), b[2:].flatten())
        return copy * 2

    text = "rule r allow strides { match aten.clone(x) rewrite x }"
    for others in "", SWAP.replace("rule r", "rule swap"):
        outcome = apply(rules(text + others), update, *inputs(), stage="joint")
        assert "r" in outcome.fired if others else outcome.refused == {"type": 1}


@pytest.mark.parametrize("rule", [SWAP, PURE], ids=["wrapped", "pure"])
def test_pre_grad_calls_on_a_buffer_but_not_on_an_input(rules, rule):
    def update(a, b):
        buffer = a.sin()
        before = buffer * 2
        ops.accumulate(buffer, b)
        ops.accumulate(a, buffer)
        ops.accumulate(buffer, a)
        return before, buffer.t()

    assert apply(rules(rule), update, *inputs(), stage="pre_grad").fired == {"r": 2}


def test_a_pre_grad_call_on_a_tensor_that_has_a_view_stays(rules):
    def update(a, b):
        buffer = a.sin()
        view = buffer.t()
        ops.accumulate(buffer, b)
        return view

    assert not apply(rules(PURE), update, *inputs(), stage="pre_grad").fired


def run_compiled(rule, function, *arguments):
    options = rewright.options(rule)
    torch.compiler.reset()
    with torch._functorch.config.patch(enable_autograd_cache=False):
        result = torch.compile(function, options=options | {"fx_graph_cache": False})(*arguments)
    (graph_pass,) = options.values()
    return result, graph_pass.fired


def test_inductor_still_writes_a_cache_in_place(rules):
    def update(cache, x):
        for view in VIEWS.values():
            ops.accumulate(view(cache), view(x))

    ours, theirs = inputs(), inputs()
    update(*theirs)
    addresses.clear()
    _, fired = run_compiled(rules(SWAP.replace("rule r", "rule r in post_grad")), update, *ours)
    assert_same(ours, theirs)
    assert fired == {"r": len(VIEWS)}
    assert set(addresses) == {ours[0].untyped_storage().data_ptr()}


def test_inductor_takes_a_wrapped_call_from_a_pre_grad_rule(rules):
    def update(a, b):
        buffer = a.neg()
        ops.each([buffer], 3.0)
        return buffer + b

    rule = "rule r in pre_grad { match writer.each(xs, k).xs rewrite writer.fast_each(xs, k).xs }"
    result, fired = run_compiled(rules(rule), update, *inputs())
    assert_same(result, update(*inputs()))
    assert fired == {"r": 1}
