"""Compiles one model in many ways, and leaves Dynamo with no memory of that.

Dynamo keeps compiled code on a function's code object, up to a limit, and remembers shapes so as to
make them dynamic. Left behind, either would change what the user's own torch.compile does.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

import torch

from rewright import _torch
from rewright._options import HOOK_STAGES, passes_in
from rewright._pass import Pass
from rewright.inductor import PatternMatcherPass

from .gate import Gate, Gated
from .passes import Options, fresh
from .walk import is_machinery
from .workload import Function

_DYNAMO_SETTINGS = {
    "recompile_limit": 1 << 20,
    "accumulated_recompile_limit": 1 << 20,
    "error_on_recompile": False,
    "suppress_errors": False,
    "caching_precompile": False,
}
# Nothing would ever read these graphs again. The caches of kernels stay on.
_UNCACHED = {"fx_graph_cache": False, "fx_graph_remote_cache": False}


@dataclass
class Variant:
    """The function compiles when it is first called, and the gate then has its rewrites."""

    function: Function
    gate: Gate

    def fired(self) -> list[str]:
        """The rules, in the order in which they first fired."""
        return list(dict.fromkeys(rewrite.rule for rewrite in self.gate.rewrites))


@contextmanager
def forgotten_afterwards() -> Iterator[None]:
    """Variants are made and called within this."""
    before = {id(code): (code, _torch.count_compiled(code)) for code in _torch.traced_codes()}
    shapes = _torch.swap_seen_shapes()
    try:
        with _torch.dynamo_config.patch(_DYNAMO_SETTINGS):
            yield
    finally:
        _torch.swap_seen_shapes(shapes)
        # Single entries cannot be removed. Only a graph break leaves any on the user's code.
        for code in _torch.traced_codes():
            _, count = before.get(id(code), (code, 0))
            if _torch.count_compiled(code) > count:
                _torch.reset_code(code)


def with_rules(model: Function, options: Options, gate: Gate) -> Variant:
    return _variant(model, options, _hooks(options), gate)


def stock(model: Function, options: Options) -> Variant:
    """It has the other options, and other people's passes. Those may call one of ours."""
    hooks = _hooks(options)
    for hook, passes in hooks.items():
        hooks[hook] = [each for each in passes if type(each) not in (Pass, PatternMatcherPass)]
    return _variant(model, options, hooks, Gate(limit=0))


def _hooks(options: Options) -> dict[str, list[Any]]:
    """The passes that each hook would run. The user's own counts are not to change."""
    hooks = {}
    for hook in HOOK_STAGES:
        passes = passes_in(options.get(hook, getattr(_torch.inductor_config, hook)))
        hooks[hook] = [fresh(each) if isinstance(each, Pass) else each for each in passes]
    return hooks


def _variant(model: Function, options: Options, hooks: dict[str, list[Any]], gate: Gate) -> Variant:
    hooks["post_grad_custom_post_pass"].append(gate.note_graph)
    gated = {hook: Gated(gate, passes) if passes else None for hook, passes in hooks.items()}
    _torch.swap_seen_shapes()
    settings: dict[str, Any] = {**options, **gated, **_UNCACHED}
    return Variant(torch.compile(_on_new_code(model), options=settings), gate)


def _on_new_code(model: Function) -> Function:
    """The same callable, entered through a code object that nothing else has."""
    if isinstance(model, MethodType) and _is_users(model.__func__):
        return MethodType(_copied(model.__func__), model.__self__)
    if _is_users(model):
        return _copied(model)
    return MethodType(_copied(_call), model)


def _is_users(function: object) -> bool:
    if not isinstance(function, FunctionType):
        return False
    return not is_machinery(function.__globals__.get("__name__"))


def _copied(function: Any) -> Function:
    code, defaults = function.__code__.replace(), function.__defaults__
    made = FunctionType(code, function.__globals__, None, defaults, function.__closure__)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _call(self: Function, /, *args: object, **kwargs: object) -> object:
    return self(*args, **kwargs)
