"""Ways to get live FX graphs and to look at them, and custom ops for rules to make."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
# What each call of `record` saw.
RECORDED = []

NEGATED_SUM = "rule negated_sum { match -x + y rewrite y - x }\n"
TIMES_ONE = "rule times_one { match x * 1 rewrite x }\n"


@torch.library.custom_op("fx_test::scaled_sum", mutates_args=())
def scaled_sum(x: torch.Tensor, y: torch.Tensor, scale: float = 2.0) -> torch.Tensor:
    return x * scale + y


@scaled_sum.register_fake
def _(x, y, scale=2.0):
    return x * scale + y


@torch.library.custom_op("fx_test::sin_cos", mutates_args=())
def sin_cos(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x.sin(), x.cos()


@sin_cos.register_fake
def _(x):
    return torch.empty_like(x), torch.empty_like(x)


@torch.library.custom_op("fx_test::negate_into", mutates_args=["result"])
def negate_into(result: torch.Tensor, x: torch.Tensor) -> None:
    result.copy_(-x)


@torch.library.custom_op("fx_test::record", mutates_args=())
def record(x: torch.Tensor) -> torch.Tensor:
    RECORDED.append(x.sum().item())
    return x + 1


record.register_fake(lambda x: torch.empty_like(x))
record.register_effect(torch._library.effects.EffectType.ORDERED)


def traced(function, *inputs, mode="fake"):
    """A graph of aten ops with `val`, as in the joint and post-grad stages."""
    return make_fx(function, tracing_mode=mode)(*inputs)


def captured(function, *inputs, dynamic=False):
    """Dynamo's graph, with `example_value`, as in the pre-grad stage."""
    graphs = []

    def backend(module, _):
        graphs.append(module)
        return module.forward

    torch.compiler.reset()
    torch.compile(function, backend=backend, fullgraph=True, dynamic=dynamic)(*inputs)
    return graphs[0]


def rewritten(module, graph_pass):
    graph_pass(module.graph)
    module.graph.lint()
    module.recompile()
    return module


def calls(module):
    return [node.target for node in module.graph.nodes if node.op.startswith("call_")]


def only(module, target):
    (node,) = [node for node in module.graph.nodes if node.target == target]
    return node


def state_of(graph):
    """Equal for a graph before and after, only if it is as it was."""
    graph.lint()
    nodes = [
        (node, node.name, node.op, node.target, node.args, node.kwargs, set(node.users))
        for node in graph.nodes
    ]
    metas = [{key: id(value) for key, value in node.meta.items()} for node in graph.nodes]
    found = {
        node.target: set(graph.find_nodes(op=node.op, target=node.target)) for node in graph.nodes
    }
    return nodes, metas, found, len(graph.nodes), list(reversed(graph.nodes))


def layouts(values):
    """Of each tensor among the values: its geometry, and the first that has its storage."""
    tensors = [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]
    storages = [tensor.untyped_storage()._cdata for tensor in tensors]
    return [
        (t.dtype, tuple(t.shape), t.stride(), t.storage_offset(), storages.index(storage))
        for t, storage in zip(tensors, storages, strict=True)
    ]


def assert_values_are_true(module, *inputs, key="val"):
    """Every example value has the type, and shares the storage, that the real value does."""
    interpreter = torch.fx.Interpreter(module, garbage_collect_values=False)
    interpreter.run(*inputs)
    nodes = [node for node in module.graph.nodes if node.op != "output"]
    real = [interpreter.env[node] for node in nodes]
    assert layouts([node.meta.get(key) for node in nodes]) == layouts(real)
