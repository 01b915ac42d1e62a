"""Ops that PyTorch would not leave in a joint or post-grad graph, traced into those it would."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from rewright import _native
from rewright._error import Error
from rewright._torch import (
    DispatchKey,
    FunctionalTensorMode,
    OpOverload,
    decomposition_selector,
    dispatch_functionalize,
    inductor_lowerings,
    is_under_inductor,
    make_fx,
    maybe_get_opdef,
    random_replacer,
)

from .names import Function
from .schemas import has_kernel

aten = torch.ops.aten
# Inductor has lowerings for these, which fail on a call that has not been through its tracing.
_LOWERED_ONCE_TRACED = (
    aten.adaptive_max_pool2d.default,
    aten.arange.start_step,
    aten.bernoulli.p,
    aten.full.default,
    aten.native_dropout.default,
)
# Inductor replaces these between the two joint hooks, and cannot lower one that comes later.
_REPLACED_RANDOM = (aten.rand, aten.randint, aten.randn)


class Tracer:
    """Decides which new calls must be decomposed, and traces them.

    After pre-grad, PyTorch has decomposed every composite op, and Inductor cannot lower one. A rule
    may still write one in its replacement, so that call is replaced by the graph that PyTorch would
    have traced for it.
    """

    def __init__(self, rules: Sequence[_native.Rules], stage: str, kept: Iterable[object]) -> None:
        self._rules = rules
        self._stage = stage
        self._under_inductor = is_under_inductor()
        self._bodies: dict[object, Function | None] = dict.fromkeys(kept)

    def body_of(self, op: object) -> Function | None:
        """What to trace in place of a new call of `op`, or None if the call should stay."""
        try:
            return self._bodies[op]
        except KeyError:
            pass
        return self._bodies.setdefault(op, self._find_body(op))

    def _find_body(self, op: object) -> Function | None:
        if self._stage == "pre_grad" or not isinstance(op, OpOverload) or not _gives_tensors(op):
            return None
        if op._schema.is_mutable or (op is aten.reshape.default and self._stage == "post_grad"):
            return None
        if has_kernel(op, DispatchKey.CompositeImplicitAutograd) or self._lacks_lowering(op):
            return op
        if self._replaces_random() and op.overloadpacket in _REPLACED_RANDOM:
            return op
        name = f"{op._schema.name}.{op._overloadname}"
        if op.namespace != "aten" and any(r.op_has_tag(name, "composite") for r in self._rules):
            return _implementation(op)
        return None

    def trace(self, function: Callable[..., Any], operands: Sequence[object]) -> GraphModule:
        """A functional graph with no dead node. The mode of the fake operands is active."""
        functional = dispatch_functionalize(function, FunctionalTensorMode())
        traced = make_fx(lambda *values: functional(*values), self._decompositions())(*operands)
        traced.graph.eliminate_dead_code()
        if self._stage == "post_grad" and self._under_inductor:
            # Inductor may change strides from here on, so it has made every view a reshape.
            for node in traced.graph.find_nodes(op="call_function", target=aten.view.default):
                node.target = aten.reshape.default
        if self._replaces_random() and any(map(_is_replaced_random, traced.graph.nodes)):
            random_replacer()(traced)
            traced.recompile()
        return traced

    def _replaces_random(self) -> bool:
        return self._stage == "post_grad" and self._under_inductor

    def _lacks_lowering(self, op: OpOverload) -> bool:
        if op not in self._decompositions():
            return False
        return op not in inductor_lowerings() or op in _LOWERED_ONCE_TRACED

    def _decompositions(self) -> dict[Any, Function]:
        if not self._under_inductor:
            return {}
        return decomposition_selector()()


def _is_replaced_random(node: Node) -> bool:
    return getattr(node.target, "overloadpacket", None) in _REPLACED_RANDOM


def _gives_tensors(op: OpOverload) -> bool:
    return any("Tensor" in str(result.type) for result in op._schema.returns)


def _implementation(op: OpOverload) -> Function:
    """The Python code of a custom op that a rule file tags as composite."""
    if (definition := maybe_get_opdef(op)) is not None:
        # A triton_op's own code would launch its kernels. It opens itself when it is traced.
        if FunctionalTensorMode in definition._torch_dispatch_fns:
            return op
        return definition._init_fn
    for key in (DispatchKey.CompositeExplicitAutograd, DispatchKey.CPU, DispatchKey.CUDA):
        if has_kernel(op, key):
            return lambda *args, **kwargs: op._op_dk(key, *args, **kwargs)
    raise Error(f"{op} is tagged composite, but it has no implementation to trace")
