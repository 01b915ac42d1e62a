"""Higher-order ops and stream waits in plain Python, for running graphs and writing programs.

PyTorch's own trace their bodies anew in each eager call, and a CPU cannot wait for a stream. These
also raise where PyTorch's compiler would, or would go wrong: if operands or results share storage.
"""

from types import SimpleNamespace

import torch
from torch._higher_order_ops import map as traced_map
from torch._higher_order_ops import scan as traced_scan
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint


def call_apart(body, *operands):
    results = body(*operands)
    tensors = [t for t in tree_leaves((operands, results)) if isinstance(t, torch.Tensor)]
    if len({t.untyped_storage()._cdata for t in tensors}) < len(tensors):
        raise RuntimeError("operands or results of a higher-order op share storage")
    return results


def higher_order_ops(call):
    """By their names in torch.ops.higher_order. Each runs its body through `call`."""

    def cond(condition, if_true, if_false, operands):
        return call(if_true if condition else if_false, *operands)

    def while_loop(goes_on, body, carried, others=()):
        while goes_on(*carried, *others):
            carried = call(body, *carried, *others)
        return carried

    def map_impl(body, mapped, others):
        rows = [call(body, *row, *others) for row in zip(*mapped, strict=True)]
        return [torch.stack(column) for column in zip(*rows, strict=True)]

    def scan(body, carried, scanned, others):
        rows = []
        for row in zip(*scanned, strict=True):
            results = call(body, *carried, *row, *others)
            carried, made = results[: len(carried)], results[len(carried) :]
            rows.append(made)
        return [*carried, *(torch.stack(column) for column in zip(*rows, strict=True))]

    def invoke_subgraph(body, identifier, *operands):
        return call(body, *operands)

    functions = (cond, while_loop, map_impl, scan, invoke_subgraph)
    return {"tag_activation_checkpoint": checkpoint, **{f.__name__: f for f in functions}}


CHECKED = SimpleNamespace(**higher_order_ops(call_apart))

# What programs call, as they are written and as Dynamo traces them.
PLAIN = {
    "as_region": lambda body: lambda *operands: call_apart(body, *operands),
    "cond": CHECKED.cond,
    "while_loop": CHECKED.while_loop,
    "checkpoint": checkpoint,
    "map": lambda body, x, y: CHECKED.map_impl(lambda *row: [body(*row)], [x], [y])[0],
    "scan": lambda body, first, x: CHECKED.scan(body, [first], [x], []),
    "wait_stream": lambda waiting, other: None,
}
TRACED = {
    "as_region": torch.compiler.nested_compile_region,
    "cond": torch.cond,
    "while_loop": torch.while_loop,
    "checkpoint": checkpoint,
    "map": traced_map,
    "scan": traced_scan,
    "wait_stream": lambda waiting, other: waiting.wait_stream(other),
}
