"""A program's graphs: Dynamo's, and those that make_fx traces. Their text, and that text run."""

import math
import re
import textwrap
from functools import partial

import torch
from torch._library.effects import EffectType
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.fx import Graph, GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from rewright._fx.bodies import is_loop_body, may_come_to_need_gradient
from rewright._fx.modes import Timeline

from . import observe, regions


class _Captured(BaseException):
    """Leaves Dynamo before it builds guards and bytecode."""


class _Backend:
    """One for all programs, since Dynamo is slow to take a new one."""

    then = None

    def __call__(self, module, inputs):
        raise _Captured(self.then(module, inputs))


_backend = _Backend()
_compile = torch.compile(backend=_backend, fullgraph=True, dynamic=False)


def within_dynamo(program, then, shared=""):
    """What `then(module, inputs, their names)` gives, or None if Dynamo makes no single graph."""
    arguments = program.arguments(shared)
    names = {id(tensor): name for name, tensor in arguments.items()}
    _backend.then = lambda module, inputs: then(module, inputs, [names[id(x)] for x in inputs])
    try:
        _compile(program.function())(**arguments)
    except _Captured as captured:
        return captured.args[0]
    except torch._dynamo.exc.BackendCompilerFailed:
        raise
    except (torch._dynamo.exc.TorchDynamoException, IndexError):
        pass  # a statement that the writer dropped may have resized a tensor before it failed
    return None


def traced_graph(function, arguments):
    """Aten ops, or None if tracing fails. A `cond` leaves only the branch that it takes."""
    try:
        return make_fx(function, _error_on_data_dependent_ops=False)(
            *(tensor.detach() for tensor in arguments)
        )
    except observe.INVALID:
        return None


def functional_graph(function, arguments):
    """Aten ops that write only the inputs, as AOTAutograd traces them."""
    mode = FunctionalTensorMode()

    def with_token(*inputs):
        mode._tokens[EffectType.ORDERED] = torch.empty(0)
        return function(*inputs)

    functional = dispatch_functionalize(with_token, mode, propagate_input_mutations=True)
    return traced_graph(functional, arguments)


def bodies_of(graph):
    children = graph.owning_module.named_children()
    return {name: child for name, child in children if isinstance(child, GraphModule)}


def copy_of(module):
    """The copy's nodes have the same example values. Its bodies are copies too."""
    graph = Graph(module)
    graph.output(graph.graph_copy(module.graph, {}))
    if bodies := bodies_of(graph):
        owner = GraphModule(module, graph)
        for name, body in bodies.items():
            setattr(owner, name, GraphModule(body, copy_of(body)))
    return graph


def text_of(graph, types=True, gradients=False, name=None):
    """A function, or a class if the graph has bodies. It may say which tensors need a gradient."""
    text = graph.python_code("self", verbose=types, include_stride=True, include_device=True).src
    if gradients:
        text = _with_gradients(text, graph)
    bodies = bodies_of(graph)
    if not bodies and not name:
        return text
    text = text[text.index("def forward") :]
    parts = [text, *(text_of(body.graph, types, gradients, key) for key, body in bodies.items())]
    members = textwrap.indent("\n".join(parts), "    ")
    return f"class {name or 'GraphModule'}(torch.nn.Module):\n{members}\n"


def _with_gradients(text, graph):
    nodes = list(graph.nodes)
    in_loop = may_come_to_need_gradient(nodes, Timeline(graph).at) if is_loop_body(nodes) else ()
    needs = {
        name: node in in_loop or getattr(node.meta.get("example_value"), "requires_grad", False)
        for node in graph.nodes
        for name in (node.name, node.target if node.op == "placeholder" else None)
    }

    def annotate(found):
        return f"{found[0]} {'grad' if needs[found[1]] else 'nograd'}"

    return re.sub(r'(\w+): "[^"]*cpu(?=")', annotate, text)


_SCOPE = {"torch": torch, "device": torch.device, "inf": math.inf, "nan": math.nan}
_SCOPE |= {"checked": regions.CHECKED, "nothing": lambda *arguments: None}
_HIGHER_ORDER_CALLS = re.compile(
    rf"torch\.ops\.higher_order\.({'|'.join(vars(regions.CHECKED))})\("
)
_STREAM_CALLS = re.compile(r"(torch\.ops\.streams\.[\w.]+|[\w.]*get_external_object_by_index)\(")


def function_of(text, module):
    """`module` has the constants that the text names."""
    text = _HIGHER_ORDER_CALLS.sub(r"checked.\1(", _STREAM_CALLS.sub("nothing(", text))
    scope = dict(_SCOPE)
    exec(re.sub(r"(?m)^torch\.fx\._symbolic_trace\.wrap.*", "", text), scope)
    if "forward" in scope:
        return partial(scope["forward"], module)
    return _instance(scope["GraphModule"])


def _instance(kind):
    module = kind()
    for name, member in vars(kind).items():
        if isinstance(member, type):
            vars(module)[name] = _instance(member)
    return module
