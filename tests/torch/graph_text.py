"""Runs graph text in PyTorch.

`run(before)` and `run(after)` give both texts the same inputs, made from their annotations.
"""

import ast
import math
import operator
import re
import textwrap
import zlib
from collections import namedtuple
from types import SimpleNamespace

import torch
import torch._inductor.inductor_prims  # declares Inductor's own prims
import torch.fx._pytree as fx_pytree
import torch.utils._pytree as pytree
from torch.utils._dtype_abbrs import dtype_abbrs

DTYPES = {abbreviation: dtype for dtype, abbreviation in dtype_abbrs.items()}
TENSOR = re.compile(r"(\w+)(\[.*?\])(\[.*?\])?([\w:]*)(?: offset=(\d+))?( grad)?")
SYMBOL = re.compile(r"\b[su]\d+\b")
SIZE_FUNCTIONS = {"Max": max, "Min": min, "Mod": operator.mod, "PythonMod": operator.mod}

Signature = namedtuple("Signature", "inputs parameter_count style")


def _flatten(tree, spec):
    return pytree.tree_leaves(tree) if spec is None else fx_pytree.tree_flatten_spec(tree, spec)


def _unflatten(leaves, spec):
    return leaves if spec is None else pytree.tree_unflatten(leaves, spec)


def _scope():
    """FX's globals. Text comes without its pytree specs, and then inputs and outputs are flat."""
    scope = {
        "torch": torch,
        "device": torch.device,
        "inf": math.inf,
        "nan": math.nan,
        "NoneType": type(None),
        "operator": operator,
        "math": math,
        "fx_pytree": SimpleNamespace(tree_flatten_spec=_flatten),
        "pytree": SimpleNamespace(tree_unflatten=_unflatten, tree_leaves=pytree.tree_leaves),
    }
    for prefix, module in (("math_", math), ("_operator_", operator)):
        scope.update({prefix + name: value for name, value in vars(module).items()})
    return scope


def _parse(text):
    """The text as a module that ends in the graph's class."""
    text = re.sub(r"(?m)^class <(\w+)>", r"class _\1_", textwrap.dedent(text))
    tree = ast.parse(text)
    if isinstance(tree.body[-1], ast.FunctionDef):
        function = tree.body[-1]
        function.name = "forward"
        tree.body[-1] = ast.parse("class Graph(torch.nn.Module): pass").body[0]
        tree.body[-1].body = [function]
    return tree


def _forward(definition):
    return next(item for item in definition.body if getattr(item, "name", "") == "forward")


def _annotation(node):
    annotation = getattr(node, "annotation", None)
    return annotation.value if isinstance(annotation, ast.Constant) else None


def _signature(function):
    declared = {
        statement.target.id: _annotation(statement)
        for statement in function.body
        if isinstance(statement, ast.AnnAssign)
    }
    parameters = [parameter for parameter in function.args.args if parameter.arg != "self"]
    for statement in function.body:
        unpacks = isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Tuple)
        if unpacks and ast.unparse(statement.value).startswith("fx_pytree.tree_flatten_spec("):
            names = [target.id for target in statement.targets[0].elts]
            return Signature({n: declared.get(n) for n in names}, len(parameters), "flattened")
    return Signature({p.arg: _annotation(p) for p in parameters}, len(parameters), "plain")


def make_value(name, annotation, sizes=None, seed=0, positive=False):
    """A value of the annotated type that depends only on these arguments.

    A symbol that `sizes` does not give is between 2 and 5. Integers are 0 or 1, so that they are
    valid indices. Floating-point numbers are small, and with `positive` above zero, as a
    variance must be.
    """
    if annotation is None:
        raise ValueError(f"{name} has no annotation to make a value from")
    symbols = {s: 2 + int(s[1:]) % 4 for s in SYMBOL.findall(annotation)} | (sizes or {})

    def evaluate(expression):
        return eval(expression, SIZE_FUNCTIONS | symbols)

    if annotation.startswith("Sym("):
        return evaluate(annotation.removeprefix("Sym"))
    abbreviation, shape, strides, device, offset, grad = TENSOR.match(annotation).groups()
    dtype, shape, offset = DTYPES[abbreviation], evaluate(shape), int(offset or 0)
    strides = evaluate(strides) if strides else torch.empty(shape, device="meta").stride()
    count = (
        offset + 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, strides, strict=True))
    )
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()) + seed)
    if dtype.is_floating_point or dtype.is_complex:
        storage = torch.randn(count, generator=generator) / 4
        storage = (storage.abs() + 0.5) / max(math.prod(shape[1:]), 1) if positive else storage
    else:
        storage = torch.randint(2, (count,), generator=generator)
    tensor = storage.to(device or "cpu", dtype).as_strided(shape, strides, offset)
    return tensor.detach().requires_grad_(bool(grad))


def _instantiate(cls, definition, root, options):
    module = cls()
    vars(module).update(_in_spec=None, _out_spec=None)
    if root is not None:
        members = (root._parameters, root._buffers, root._modules)
        vars(module).update({k: v for k, v in vars(root).items() if k not in vars(module)})
        vars(module).update({k: v for member in members for k, v in member.items()})
        vars(module).update({k: getattr(root, k, None) for k in ("_in_spec", "_out_spec")})
    for nested in definition.body:
        if isinstance(nested, ast.ClassDef):
            nested_root = getattr(root, nested.name, None)
            child = _instantiate(getattr(cls, nested.name), nested, nested_root, options)
            vars(module)[nested.name] = child
    for statement in _forward(definition).body:
        if _annotation(statement) and isinstance(statement.value, ast.Attribute):
            _add_attribute(module, ast.unparse(statement.value), _annotation(statement), options)
    return module


def _add_attribute(owner, path, annotation, options):
    first, *parts = path.split(".")
    if first != "self":
        return
    for part in parts[:-1]:
        owner = vars(owner).setdefault(part, SimpleNamespace())
    if not hasattr(owner, parts[-1]):
        vars(owner)[parts[-1]] = make_value(path, annotation, **options)


def load(text, root=None, scope=None, **options):
    """The text as a module.

    Attributes, submodules and pytree specs come from `root`, the module that was traced; a tensor
    attribute that it lacks is made by `make_value`, with `options`. `scope` has more globals.
    """
    tree = _parse(text)
    namespace = _scope() | (scope or {})
    exec(compile(ast.fix_missing_locations(tree), "<graph>", "exec"), namespace)
    return _instantiate(namespace[tree.body[-1].name], tree.body[-1], root, options)


def make_inputs(text, **options):
    """The graph's inputs, by name and in order. `options` are those of `make_value`."""
    inputs = _signature(_forward(_parse(text).body[-1])).inputs
    return {name: make_value(name, annotation, **options) for name, annotation in inputs.items()}


def run(text, inputs=None, scope=None, **options):
    """The graph's result for `inputs`, a flat list that defaults to those of `make_inputs`."""
    signature = _signature(_forward(_parse(text).body[-1]))
    inputs = list(make_inputs(text, **options).values() if inputs is None else inputs)
    if signature.style == "flattened":
        inputs = [inputs] + [[]] * (signature.parameter_count - 1)
    module = load(text, scope=scope, **options)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(options.get("seed", 0))
        return module(*inputs)
