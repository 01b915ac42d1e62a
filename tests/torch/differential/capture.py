"""A program's graphs: Dynamo's, and that one functionalized."""

import re
import sys
from unittest import mock

import torch
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.fx import Graph
from torch.fx.experimental.proxy_tensor import make_fx


class _Captured(BaseException):
    """Leaves Dynamo before it builds guards and bytecode."""


def _backend(module, inputs):
    raise _Captured(module, inputs)


_compile = torch.compile(backend=_backend, fullgraph=True, dynamic=False)
# PyTorch notes a stack trace for much that it makes, which takes a fifth of the time.
_without_stacks = mock.patch.object(sys, "tracebacklimit", 0, create=True)


@_without_stacks
def dynamo_graph(program):
    """The module and the names of its inputs, or None if Dynamo makes no single graph."""
    arguments = program.arguments()
    names = {id(tensor): name for name, tensor in arguments.items()}
    try:
        _compile(program.function())(**arguments)
    except _Captured as captured:
        module, inputs = captured.args
        return module, [names[id(tensor)] for tensor in inputs]
    except (torch._dynamo.exc.TorchDynamoException, IndexError):
        pass  # a statement that the writer dropped may have resized a tensor before it failed
    return None


@_without_stacks
def functional_graph(function, arguments):
    """Aten ops that write only the inputs, as AOTAutograd traces them; None if there are none."""
    functional = dispatch_functionalize(
        function, FunctionalTensorMode(), propagate_input_mutations=True
    )
    try:
        return make_fx(functional)(*(tensor.detach() for tensor in arguments))
    except RuntimeError:
        return None


def copy_of(module):
    """The copy's nodes have the same example values."""
    graph = Graph(module)
    graph.output(graph.graph_copy(module.graph, {}))
    return graph


def text_of(graph):
    return graph.python_code("self", verbose=True, include_stride=True, include_device=True).src


def with_gradients(text, graph):
    """The text of Dynamo's graph, with annotations that say which tensors need a gradient."""
    values = {
        node.target if node.op == "placeholder" else node.name: node.meta.get("example_value")
        for node in graph.nodes
    }

    def annotate(found):
        return f"{found[0]} {'grad' if values[found[1]].requires_grad else 'nograd'}"

    return re.sub(r'(\w+): "[^"]*cpu(?=")', annotate, text)
