"""What a Pass leaves in a live graph: nodes, values and the rest of their meta."""

import operator

import pytest
import torch
from fx_graphs import (
    NEGATED_SUM,
    TIMES_ONE,
    assert_values_are_true,
    aten,
    calls,
    captured,
    layouts,
    only,
    rewritten,
    state_of,
    traced,
)
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor

import rewright

X, Y = torch.randn(4, 4), torch.randn(4, 4)
FUSE = "rule fuse { match x * 2 + y rewrite fx_test.scaled_sum(x, y) }"

# The root shares the storage of its input, so the new node gets a value that is new too.
ALIASED_SUM = "rule r { match aten.alias(-x + y) rewrite y - x }"


def shape_env(module):
    return next(iter(module.graph.nodes)).meta["val"].fake_mode.shape_env


def test_only_what_changed_is_edited(rules):
    module = traced(lambda x, y: ((-x.sin() + y).cos(), y.exp()), X, Y)
    kept = [node for node in module.graph.nodes if node.name not in ("neg", "add")]
    values = [node.meta.get("val") for node in kept]
    rewritten(module, rewright.Pass(rules(NEGATED_SUM), "post_grad"))
    assert [node for node in module.graph.nodes if node.target != aten.sub.Tensor] == kept
    assert all(node.meta.get("val") is value for node, value in zip(kept, values, strict=True))


def test_a_new_node_has_every_key(rules):
    module = traced(lambda x, y: (x * 2 + y).sin(), X, Y.t())
    root = only(module, aten.add.Tensor)
    inherited = {
        "recompute": torch.utils.checkpoint.CheckpointPolicy.MUST_SAVE,
        "ac_graph_id": 7,
        "partitioner_tag": "is_forward",
        "custom": {"stream": 1},
        "stack_trace": "File model.py",
        "nn_module_stack": {"layer": ("layer", "Layer")},
        "source_fn_stack": [("add", operator.add)],
        "from_node": [torch.fx.traceback.NodeSource(root)],
        "private": "note",
    }
    root.meta.update(inherited, mutation_region_id=3)
    only(module, aten.mul.Tensor).meta["custom"] = {"stream": 1}
    rewritten(module, rewright.Pass(rules(FUSE), "post_grad"))
    meta = only(module, torch.ops.fx_test.scaled_sum.default).meta
    assert meta.keys() == {*inherited, "val", "tensor_meta", "eager_input_vals"}
    assert {key: meta[key] for key in inherited} == inherited
    assert meta["custom"] is not root.meta["custom"]
    assert isinstance(meta["val"], FakeTensor)
    assert meta["val"].fake_mode is root.meta["val"].fake_mode
    assert_values_are_true(module, X, Y.t())
    assert [value.stride() for value in meta["eager_input_vals"][0]] == [(4, 1), (1, 4)]


@pytest.mark.parametrize(("stage", "graph_of"), [("pre_grad", captured), ("post_grad", traced)])
@pytest.mark.parametrize(
    ("text", "program"),
    [
        (NEGATED_SUM, lambda x, y: (-x + y) * (-y + x)),
        (NEGATED_SUM, lambda x, y: (-x + y).t()[1:].split(2, 1)[1].sin()),
        (TIMES_ONE, lambda x, y: (x * 1).t().unsqueeze(0) + y),
        (
            "rule r { match aten.clone(aten.t(x)) rewrite aten.permute(x, [1, 0]) }",
            lambda x, y: x.t().clone()[1] + y,
        ),
        (
            "rule r { match aten.sin(x), aten.cos(x) let both = fx_test.sin_cos(x) "
            "rewrite both[0], both[1] }",
            lambda x, y: x.sin().t().exp() + x.cos().t(),
        ),
        (
            "rule r allow strides { match aten.clone(x, ...) rewrite x }",
            lambda x, y: x.t().clone(memory_format=torch.contiguous_format).view(16)[2:].sum() + y,
        ),
        (
            NEGATED_SUM + "rule r { match aten.t(x) rewrite aten.permute(x, [1, 0]) }",
            lambda x, y: (-x + y)[1:][1:].t()[1:].t()[1].sin(),
        ),
        (
            NEGATED_SUM + "rule r allow strides { match aten.clone(x, ...) rewrite x }",
            lambda x, y: (-x.t().clone(memory_format=torch.contiguous_format).exp() + y)[1].sin(),
        ),
        (ALIASED_SUM, lambda x, y: aten.alias(-x + y).t()[1:].split(2, 1)[1].sin()),
        (
            "rule r { match aten._unsafe_view(shared(x), [4, 4]) rewrite x * 1 }",
            lambda x, y: aten._unsafe_view(x.sin(), [4, 4]).t() + y,
        ),
        (
            "rule r { match -x + y rewrite aten.alias(y - x) }",
            lambda x, y: (-x + y).t()[1:].sin(),
        ),
        (
            "rule r { match -x + y rewrite aten.neg(x - y) }",
            lambda x, y: (-x + y).t()[1:].sin(),
        ),
    ],
    ids=[
        "twice",
        "views of a new node",
        "views of an old one",
        "new view",
        "tuple",
        "strides",
        "new views among old ones",
        "strides reach a new node",
        "views of a new value",
        "a copy for a view that no schema shows",
        "a view for an allocation",
        "two nodes of one type",
    ],
)
def test_values_stay_true(rules, stage, graph_of, text, program):
    p = rewright.Pass(rules(text), stage)
    module = rewritten(graph_of(program, X, Y), p)
    inputs = (X, Y)[: len(module.graph.find_nodes(op="placeholder"))]
    assert p.fired
    assert_values_are_true(module, *inputs, key="val" if graph_of is traced else "example_value")
    result = module(*inputs)
    torch.testing.assert_close(result if graph_of is traced else result[0], program(X, Y))


def test_a_new_node_takes_over_the_value_that_it_replaces(rules):
    module = traced(lambda x, y: (-x + y).t(), X, Y)
    values = [only(module, op).meta["val"] for op in (aten.add.Tensor, aten.t.default)]
    rewritten(module, rewright.Pass(rules(NEGATED_SUM), "post_grad"))
    assert only(module, aten.sub.Tensor).meta["val"] is values[0]
    assert only(module, aten.t.default).meta["val"] is values[1]


def test_a_new_node_does_not_take_over_a_constant(rules):
    module = traced(lambda x, y: (-x + y).sin(), X[0, 0], Y[0, 0])
    only(module, aten.add.Tensor).meta["val"].constant = torch.tensor(1.0)
    rewritten(module, rewright.Pass(rules(NEGATED_SUM), "post_grad"))
    assert only(module, aten.sub.Tensor).meta["val"].constant is None


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
@pytest.mark.parametrize(
    "view",
    [
        "aten.select.int(x, 1, 2)",
        "aten.expand.default(x, [3, 4, 3])",
        "aten.diagonal.default(x, 1)",
        "aten.unfold.default(x, 0, 2, 1)",
        "aten.view.dtype(x, torch.int32)",
        "aten.unbind.int(x, 1)[2]",
        "aten.split_with_sizes.default(x, [1, 3], 0)[1]",
    ],
)
def test_a_new_view_has_the_value_that_a_fake_mode_gives(rules, view, device):
    with FakeTensorMode():
        x = torch.empty(4, 4, device=device).narrow(1, 1, 3)
        wanted = eval(view, {"aten": aten, "torch": torch, "x": x})
    graph = torch.fx.Graph()
    source = graph.placeholder("x")
    root = graph.call_function(aten.neg.default, (source,))
    graph.output(root)
    source.meta["val"], root.meta["val"] = x, aten.neg(x)
    text = f"rule r allow shape, dtype, strides {{ match -x rewrite aten.clone({view}) }}"
    rewright.Pass(rules(text), "post_grad")(graph)
    (copy,) = graph.find_nodes(op="call_function", target=aten.clone.default)
    value = copy.args[0].meta["val"]
    assert layouts([x, value]) == layouts([x, wanted])
    assert value.device == wanted.device


def test_a_new_value_is_like_one_that_pytorch_makes(rules):
    module = traced(lambda x, y: aten.alias(-x + y), X, Y)
    theirs = only(module, aten.add.Tensor).meta["val"]
    rewritten(module, rewright.Pass(rules(ALIASED_SUM), "post_grad"))
    ours = only(module, aten.sub.Tensor).meta["val"]
    made = FakeTensor(theirs.fake_mode, torch.empty(4, 4, device="meta"), theirs.device)
    assert vars(ours) == vars(made)
    assert torch._C._dispatch_keys(ours) == torch._C._dispatch_keys(made)
    assert (ours + theirs).device == theirs.device


def test_views_with_symbolic_sizes_follow_a_new_value(rules):
    module = traced(lambda x, y: aten.alias(-x + y)[1:].t().sin(), X, Y, mode="symbolic")
    guards = list(shape_env(module).guards)
    before = only(module, aten.t.default).meta["val"]
    rewritten(module, rewright.Pass(rules(ALIASED_SUM), "post_grad"))
    view, base = (only(module, op).meta["val"] for op in (aten.t.default, aten.sub.Tensor))
    assert torch._C._is_alias_of(view, base)
    assert str((view.shape, view.stride(), view.storage_offset())) == str(
        (before.shape, before.stride(), before.storage_offset())
    )
    assert shape_env(module).guards == guards


def test_a_conjugated_view_follows_a_new_value(rules):
    module = traced(lambda x, y: aten.alias(-x + y).conj().t(), X.cfloat(), Y.cfloat())
    rewritten(module, rewright.Pass(rules(ALIASED_SUM), "post_grad"))
    view, base = (only(module, op).meta["val"] for op in (aten.t.default, aten.sub.Tensor))
    assert view.is_conj()
    assert torch._C._is_alias_of(view, base)


def test_nodes_are_moved_where_needed(rules):
    def program(x, y):
        total = x + y
        early = total.exp()
        return early * (total * y.sin())

    path = rules("""
        rule r once {
            let total = a + b
            match total, total * aten.sin(c)
            let again = fx_test.scaled_sum(a, b + 0 * aten.sin(c), 1.0)
            rewrite again, aten.sin(c) * again
        }
    """)
    p = rewright.Pass(path, "post_grad")
    torch.testing.assert_close(rewritten(traced(program, X, Y), p)(X, Y), program(X, Y))
    assert p.fired == {"r": 1}


def test_an_unsorted_graph_is_sorted_only_if_something_fires(rules):
    module = traced(lambda x, y: (-x + y).sin(), X, Y)
    only(module, aten.sin.default).append(only(module, aten.neg.default))
    order = list(module.graph.nodes)
    rewright.Pass(rules(TIMES_ONE), "post_grad")(module.graph)
    assert list(module.graph.nodes) == order
    rewritten(module, rewright.Pass(rules(NEGATED_SUM), "post_grad"))
    assert calls(module) == [aten.sub.Tensor, aten.sin.default]


def test_mutation_regions_are_forgotten_when_a_write_goes(rules):
    def regions_after(text):
        module = traced(lambda x, y: (-x + y).sin().relu_(), X, Y)
        for node in module.graph.nodes:
            node.meta["mutation_region_id"] = 0
        rewritten(module, rewright.Pass(rules(text), "pre_grad"))
        return sum("mutation_region_id" in node.meta for node in module.graph.nodes)

    assert regions_after(NEGATED_SUM) == 5
    assert (
        regions_after("rule r { match aten.relu_(aten.sin(x)) rewrite aten.relu(aten.sin(x)) }")
        == 0
    )


def test_a_node_that_binds_a_symbol_stays(rules):
    module = traced(lambda x: x.nonzero().sum() * 0 + x, X, mode="symbolic")
    path = rules("rule r { match aten.sum(aten.nonzero(x)) * 0 + x rewrite x + 0 }")
    rewritten(module, rewright.Pass(path, "post_grad"))
    assert "unbacked_bindings" in only(module, aten.nonzero.default).meta


def test_symbolic_sizes_become_nodes_and_add_no_guard(rules):
    def program(x):
        return torch.cat([x, x]).view(-1).sin()

    path = rules("""
        rule r {
            match aten.view(aten.cat([x, x]), _)
            rewrite aten.repeat(aten.view(x, [x.shape[0] * x.shape[1]]), [2])
        }
    """)
    module = traced(program, torch.randn(3, 5), mode="symbolic")
    guards = list(shape_env(module).guards)
    rewritten(module, rewright.Pass(path, "post_grad"))
    assert aten.repeat.default in calls(module)
    assert shape_env(module).guards == guards
    torch.testing.assert_close(module(X[:2]), program(X[:2]))


@pytest.mark.parametrize(
    "rule",
    [
        "match x * aten.sum(y) rewrite x * aten.sum(y + 0 * x)",
        "match x * aten.sum(y) where long(x) rewrite aten.clone(x)",
        "match x * aten.sum(y) rewrite x * aten.sum(aten.masked_select(y, aten.ne(y, 0)))",
    ],
    ids=["op", "extern", "data"],
)
def test_what_would_need_a_guard_is_refused(rules, rule):
    module = traced(lambda x, y: x * y.sum(), torch.randn(3), torch.randn(5), mode="symbolic")
    environment = shape_env(module)
    before = state_of(module.graph), list(environment.guards)
    path = rules(f"extern long(x: Tensor) -> bool  rule r once {{ {rule} }}")
    p = rewright.Pass(path, "post_grad", externs={"long": lambda x: bool(x.size(0) > 2)})
    p(module.graph)
    assert (p.fired, sum(p.refused.values())) == ({}, 1)
    assert (state_of(module.graph), environment.guards) == before
    assert not environment.pending_fresh_unbacked_symbols


def in_autocast(function):
    def program(*inputs):
        with torch.autocast("cpu", torch.bfloat16):
            return function(*inputs)

    return program


def test_types_are_inferred_under_the_autocast_state_of_the_match(rules):
    def product(x, y):
        return x @ y + x

    path = rules("rule r { match a @ b + c rewrite aten.addmm(c, a, b) }")
    p = rewright.Pass(path, "pre_grad")
    p(captured(lambda x, y: (in_autocast(product)(x, y), product(y, x)), X, Y).graph)
    assert (p.fired, p.refused) == ({"r": 1}, {"type": 1})

    def checkpointed(x, y):
        return torch.utils.checkpoint.checkpoint(product, x, y, use_reentrant=False)

    (body,) = captured(in_autocast(checkpointed), X, Y).children()
    p(body.graph)
    assert (p.fired, p.refused) == ({"r": 1}, {"type": 2})


def test_types_are_inferred_under_the_grad_mode_of_the_match(rules):
    def program(x, y):
        with torch.no_grad():
            fixed = -x + y
        return fixed * (-y + x)

    module = captured(program, X.clone().requires_grad_(), Y)
    rewritten(module, rewright.Pass(rules(NEGATED_SUM), "pre_grad"))
    made = module.graph.find_nodes(op="call_function", target=aten.sub.Tensor)
    assert [node.meta["example_value"].requires_grad for node in made] == [False, True]


def test_a_composite_op_is_traced_after_pre_grad(rules):
    def program(x, w, b):
        return (x @ w.t() + b).sin()

    path = rules("rule r { match aten.mm(x, aten.t(w)) + b rewrite aten.linear(x, w, b) }")
    for stage, expected in [("pre_grad", aten.linear.default), ("joint", aten.addmm.default)]:
        module = rewritten(traced(program, X, Y, X[0].clone()), rewright.Pass(path, stage))
        assert calls(module)[-2:] == [expected, aten.sin.default]
        assert_values_are_true(module, X, Y, X[0].clone())


@pytest.mark.parametrize(("header", "fired"), [("", {}), ("allow strides", {"no_copy": 1})])
def test_a_view_that_only_a_fake_tensor_allows_is_not_left(rules, header, fired):
    def program(x):
        return x.t().clone(memory_format=torch.contiguous_format).unsqueeze(1).view(-1).sin()

    path = rules(f"rule no_copy {header} {{ match aten.clone(x, ...) rewrite x }}")
    p = rewright.Pass(path, "joint")
    module = rewritten(traced(program, X), p)
    assert p.fired == fired
    torch.testing.assert_close(module(X), program(X))


def test_a_composite_op_is_traced_on_the_strides_that_earlier_edits_leave(rules):
    def program(x):
        return x.t().clone(memory_format=torch.contiguous_format).exp().view(16).sin()

    path = rules("""
        rule no_copy allow strides { match aten.clone(x, ...) rewrite x }
        rule flat { match aten.sin(aten.view(x, _)) rewrite aten.sin(aten.flatten(x)) }
    """)
    p = rewright.Pass(path, "joint")
    module = rewritten(traced(program, X), p)
    assert p.fired == {"no_copy": 1, "flat": 1}
    assert_values_are_true(module, X)
    torch.testing.assert_close(module(X), program(X))


def test_the_results_of_a_composite_op_reach_nodes_that_no_rule_touched(rules):
    def program(x):
        sine, cosine = torch.ops.fx_test.sin_cos(x * 1)
        return (sine.t() @ cosine).exp(), sine * cosine, -sine[1] + cosine, (-x + x) * sine

    path = rules(f"""
        op fx_test::sin_cos {{ tags composite }}
        rule r {{ match fx_test.sin_cos(x * 1) rewrite fx_test.sin_cos(x) }}
        {NEGATED_SUM}
    """)
    p = rewright.Pass(path, "joint")
    module = rewritten(traced(program, X), p)
    assert p.fired == {"r": 1, "negated_sum": 2}
    assert operator.getitem not in calls(module)
    assert_values_are_true(module, X)
    torch.testing.assert_close(module(X), program(X))


def test_a_slice_of_the_results_of_a_composite_op_is_taken_apart(rules):
    module = traced(lambda x: x.split(1)[1].t() @ x.split(1)[1], X)
    module.graph.eliminate_dead_code()
    for pick in module.graph.find_nodes(op="call_function", target=operator.getitem):
        with module.graph.inserting_before(pick):
            rest = module.graph.call_function(operator.getitem, (pick.args[0], slice(1, None)))
        rest.meta["val"] = pick.args[0].meta["val"][1:]
        pick.args = (rest, 0)
    path = rules("rule r { match aten.split.Tensor(x, 1) rewrite aten.vsplit(x, 4) }")
    p = rewright.Pass(path, "joint")
    rewritten(module, p)
    assert p.fired == {"r": 2}
    assert operator.getitem not in calls(module)
    assert_values_are_true(module, X)
    torch.testing.assert_close(module(X), X[1:2].t() @ X[1:2])


def test_the_hooks_of_the_module_see_whole_nodes(rules):
    module = traced(lambda x, y: (-x + y).sin(), X, Y)
    seen = []
    module._register_create_node_hook(lambda node: seen.append(("create", node.format_node())))
    module._register_erase_node_hook(lambda node: seen.append(("erase", node.name, len(node.args))))
    module._register_replace_node_hook(lambda old, new, user: seen.append((old.name, new)))
    rewritten(module, rewright.Pass(rules(NEGATED_SUM), "post_grad"))
    new = only(module, aten.sub.Tensor)
    assert seen[0][1].partition("(args")[2] == new.format_node().partition("(args")[2]
    assert seen[1:] == [("erase", "add", 2), ("erase", "neg", 1), ("add", new.name)]
    assert module.graph.find_nodes(op="call_function", target=aten.sub.Tensor) == [new]
    assert not module.graph.find_nodes(op="call_function", target=aten.neg.default)


def test_a_custom_op_tagged_composite_is_traced(rules):
    path = rules("""
        op fx_test::sin_cos { tags composite }
        rule r {
            match aten.tan(x)
            let sine, cosine = fx_test.sin_cos(x)
            rewrite sine / cosine
        }
    """)
    module = rewritten(traced(lambda x: x.tan(), X), rewright.Pass(path, "joint"))
    assert calls(module) == [aten.sin.default, aten.cos.default, aten.div.Tensor]
    assert_values_are_true(module, X)


def test_an_exported_program_stays_valid(rules):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 4)

        def forward(self, x):
            return -self.layer(x) + self.layer.bias

    model = Model()
    program = torch.export.export(model, (X,), dynamic_shapes=({0: torch.export.Dim("n")},))
    p = rewright.Pass(rules(NEGATED_SUM), "pre_grad")
    rewritten(program.graph_module, p)
    program.validate()
    assert p.fired == {"negated_sum": 1}
    torch.testing.assert_close(program.module()(X[:3]), model(X[:3]))


def test_a_graph_traced_on_real_tensors(rules):
    module = traced(lambda x: (-x + Y).t(), X, mode="real")
    rewritten(module, rewright.Pass(rules(NEGATED_SUM), "post_grad"))
    assert calls(module) == [aten.sub.Tensor, aten.t.default]
    torch.testing.assert_close(module(X), (Y - X).t())


def test_a_graph_without_values_needs_allow_unchecked(rules):
    module = torch.fx.symbolic_trace(lambda x, y: torch.neg(x) + y)
    checked = rewright.Pass(rules(NEGATED_SUM), "pre_grad")
    checked(module.graph)
    assert checked.refused == {"type": 1}
    path = rules("rule r allow unchecked { match -x + y rewrite y - x }")
    assert calls(rewritten(module, rewright.Pass(path, "pre_grad"))) == [aten.sub.Tensor]


def test_a_tensor_subclass_is_part_of_the_type(rules):
    module = captured(lambda x, y: (-x + y).sin(), TwoTensor(X, Y), Y)
    rewritten(module, rewright.Pass(rules(NEGATED_SUM), "pre_grad"))
    assert isinstance(only(module, aten.sub.Tensor).meta["example_value"], TwoTensor)
    p = rewright.Pass(rules("rule r { match y - x rewrite aten.clone(y) }"), "pre_grad")
    p(module.graph)
    assert (p.fired, p.refused) == ({}, {"type": 1})


def test_a_joint_graph_does_not_rely_on_a_copy_that_inductor_drops(rules):
    def swap(x, y):
        new_y = torch.ops.aten.copy(y, x * 1)
        x.copy_(y.sin())
        y.copy_(new_y)

    p = rewright.Pass(rules("rule r { match x * 1 rewrite x }"), "joint")
    p(traced(swap, X.clone(), Y.clone()).graph)
    assert (p.fired, p.refused) == ({}, {"alias": 1})


def test_a_new_node_has_a_value_though_another_pass_left_its_input_without(rules):
    module = traced(lambda x, y: -x.sin() + y, X, Y)
    only(module, aten.sin.default).meta.clear()
    rewritten(module, rewright.Pass(rules(NEGATED_SUM), "post_grad"))
    assert only(module, aten.sub.Tensor).meta["val"].shape == X.shape
    assert_values_are_true(module, X, Y)


@pytest.mark.parametrize(
    ("key", "first", "second", "count"),
    [
        ("ac_graph_id", 1, 1, 1),
        ("ac_graph_id", 1, 2, 2),
        ("partitioner_tag", "is_forward", "is_backward", 2),
        ("custom", {"stream": 1}, {"stream": 2}, 2),
    ],
)
def test_equal_new_nodes_are_shared_within_a_region(rules, key, first, second, count):
    module = traced(lambda x, y: (x - y).sin() - y, X, Y)
    subs = [node for node in module.graph.nodes if node.target is aten.sub.Tensor]
    subs[0].meta[key], subs[1].meta[key] = first, second
    rewritten(module, rewright.Pass(rules("rule r { match a - b rewrite a + -b }"), "joint"))
    assert sum(node.target is aten.neg.default for node in module.graph.nodes) == count
    torch.testing.assert_close(module(X, Y), (X - Y).sin() - Y)
    assert_values_are_true(module, X, Y)


def test_a_view_may_be_erased_after_its_base_got_a_new_value(rules):
    text = """
        rule piece { match x * 4 rewrite aten.chunk(aten.cat([x, x]) * 2 * 2, 2)[1] }
        rule whole { match aten.cat([*aten.split(x, _, 0)], 0) rewrite x }
    """

    def program(x):
        base = (x * 4).floor()
        pieces, other = base.split(2), base.t()
        return (torch.cat(pieces) * 4).sin() + other

    module = traced(program, X)
    graph_pass = rewright.Pass(rules(text), "joint")
    rewritten(module, graph_pass)
    assert graph_pass.fired == {"piece": 2, "whole": 1}
    assert_values_are_true(module, X)
