"""The `options` of torch.compile that run rules."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch.fx import Graph

from ._error import Error
from ._pass import Pass, warn_of_precompile
from ._plan import STAGES, Mutation
from ._rules import Externs, Paths, RuleNames, RuleSet, Sources
from ._torch import HOOKS_TAKE_LISTS, INFERENCE_AWARE_PASSES, CustomGraphPass, inductor_config

_HOOKS = {
    "pre_grad": ["pre_grad_custom_pass"],
    "joint": ["joint_custom_pre_pass", "joint_custom_post_pass"],
    "post_grad": ["post_grad_custom_pre_pass", "post_grad_custom_post_pass"],
}
# The stage of each hook, in the order in which Inductor calls them.
HOOK_STAGES = {hook: stage for stage, hooks in _HOOKS.items() for hook in hooks}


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
                result[hook] = as_hook([*passes_in(getattr(inductor_config, hook)), stage_pass])
    return result


def _checked(hooks: set[str]) -> set[str]:
    if unknown := hooks.difference(HOOK_STAGES):
        raise Error(f"{min(unknown)!r} is not a hook: use one of {', '.join(HOOK_STAGES)}")
    return hooks


def passes_in(hook: Any) -> list[Any]:
    """The passes that the value of a hook stands for, in order."""
    if hook is None:
        return []
    if isinstance(hook, _Chain):
        return passes_in(hook._passes)
    if isinstance(hook, list | tuple):
        return [each for item in hook for each in passes_in(item)]
    return [hook]


def as_hook(passes: list[Any]) -> object:
    """The value for a hook that is to run these passes."""
    if len(passes) == 1:
        return passes[0]
    return passes if HOOKS_TAKE_LISTS else _Chain(passes)


def call_pass(graph_pass: Callable[..., object], graph: Graph, told: Mapping[str, object]) -> None:
    """`told` is what Inductor tells an inference-aware pass in this hook."""
    if isinstance(graph_pass, INFERENCE_AWARE_PASSES):
        graph_pass(graph, **told)
    else:
        graph_pass(graph)


class _Chain(CustomGraphPass):
    """Several passes as one, before PyTorch 2.13. Pickles name this class and its module."""

    def __init__(self, passes: list[Callable[..., object]]) -> None:
        self._passes = passes

    def __call__(self, graph: Graph, **told: object) -> None:
        for each in self._passes:
            call_pass(each, graph, told)

    def uuid(self) -> tuple[object, ...] | None:
        parts = tuple(p.uuid() if isinstance(p, CustomGraphPass) else None for p in self._passes)
        return parts if all(parts) else None


# Only a pass of such a class is told whether the graph is for inference.
for _aware in INFERENCE_AWARE_PASSES:
    _aware.register(_Chain)
