"""The `options` of torch.compile that run rules."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch._inductor import config, custom_graph_pass
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx import Graph

from ._error import Error
from ._pass import Pass, warn_of_precompile
from ._plan import STAGES, Mutation
from ._rules import Externs, Paths, RuleNames, RuleSet, Sources

_HOOKS = {
    "pre_grad": ["pre_grad_custom_pass"],
    "joint": ["joint_custom_pre_pass", "joint_custom_post_pass"],
    "post_grad": ["post_grad_custom_pre_pass", "post_grad_custom_post_pass"],
}


def options(
    rules: Sources = "std/speed.rw",
    *,
    hooks: str | Iterable[str] = (),
    mutation: Mutation | None = None,
    params: Mapping[str, object] | None = None,
    externs: Externs | None = None,
    include: Paths = (),
    disable: RuleNames = (),
) -> dict[str, Any]:
    """Options for torch.compile, with a Pass for each stage that has rules.

    The default rules make a model faster without approximating it.

    A stage runs in those of its hooks that `hooks` names, or else in its first. Passes that
    torch._inductor.config already has in a hook are kept, and run first.
    """
    warn_of_precompile()
    chosen = _checked({hooks} if isinstance(hooks, str) else set(hooks))
    rule_set = RuleSet(rules, include, params or {}, externs or {}, disable)
    result = {}
    for number, stage in enumerate(STAGES):
        stage_pass = Pass._of(rule_set, stage, mutation)
        if rule_set.compiled.have_stage(number):
            for hook in [hook for hook in _HOOKS[stage] if hook in chosen] or _HOOKS[stage][:1]:
                result[hook] = _after(getattr(config, hook), stage_pass)
    return result


def _checked(hooks: set[str]) -> set[str]:
    known = [hook for stage_hooks in _HOOKS.values() for hook in stage_hooks]
    if unknown := hooks.difference(known):
        raise Error(f"{min(unknown)!r} is not a hook: use one of {', '.join(known)}")
    return hooks


def _after(configured: Any, last: Pass) -> object:
    if not configured:
        return last
    passes = [*configured, last] if isinstance(configured, list | tuple) else [configured, last]
    takes_lists = hasattr(custom_graph_pass, "get_custom_graph_passes")
    return passes if takes_lists else _Chain(passes)


class _Chain(CustomGraphPass):
    """Several passes as one, for PyTorch 2.10. Pickles name this class and its module."""

    def __init__(self, passes: list[Callable[[Graph], None]]) -> None:
        self._passes = passes

    def __call__(self, graph: Graph) -> None:
        for each in self._passes:
            each(graph)

    def uuid(self) -> tuple[object, ...] | None:
        parts = tuple(p.uuid() if isinstance(p, CustomGraphPass) else None for p in self._passes)
        return parts if all(parts) else None
