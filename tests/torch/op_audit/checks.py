"""Each check yields the ways in which a belief about a call is wrong."""

import re

import torch

from . import watch
from .call import run

OVERLOAD = re.compile(r"^torch\.ops\.(aten|prims)\.(\w+)\.\w+")


def is_repeatable(case, belief):
    """Whether two runs from one seed give one result."""
    return "uninitialized" not in belief.tags and "reshapes" not in belief.tags and not case.outputs


def writes(case, belief):
    if missing := case.seen.written - set(belief.writes):
        yield f"writes {sorted(missing)}"
    if case.seen.reshaped and not case.outputs and "reshapes" not in belief.tags:
        yield f"reshapes {sorted(case.seen.reshaped)}"


def aliases(case, belief):
    if missing := case.seen.aliased - set(belief.aliases):
        yield f"aliases {sorted(missing)}"
    if belief.aliases_surely and watch.tensors_in(case.seen.result) and not case.seen.aliased:
        yield f"does not alias {belief.aliases}"


def identity(case, belief):
    arguments = case.seen.arguments.values()
    results = watch.tensors_in(case.seen.result)
    returned = any(result is each for result in results for each in arguments)
    if returned and "returns_argument" not in belief.tags:
        yield "returns its argument"
    is_sure = belief.aliases_surely and "returns_argument" in belief.certain_tags
    if is_sure and results and not returned:
        yield "does not return its argument"


def draws(case, belief):
    if case.seen.draws and "random" not in belief.tags:
        yield "draws random numbers"


def saves(case, belief):
    if case.recording is None or not (case.seen.written or watch.tensors_in(case.seen.result)):
        return
    # The result of an in-place op is its argument.
    allowed = {*belief.saves, *(belief.writes if belief.saves_result else ())}
    if missing := case.recording.saved - allowed:
        yield f"saves {sorted(missing)}"
    if case.recording.saves_result and not belief.saves_result:
        yield "saves its result"
    if case.recording.needs_gradient and "detaches" in belief.certain_tags and not case.outputs:
        yield "does not detach"


def autocasts(case, belief):
    dtypes = [each.dtype for each in watch.tensors_in(case.seen.result)]
    changes = case.autocast_dtypes not in (None, dtypes) or case.reaches_autocast_op
    if changes and not case.seen.written and "autocasts" not in belief.tags:
        yield "changes its dtype under autocast"


def reads(case, belief):
    if not is_repeatable(case, belief) or not case.call.tensors:
        return
    if not {"reads_strides", "reads_storage"} & set(belief.tags) and not case.ignores_strides:
        yield "depends on strides"
    if "reads_type_only" in belief.certain_tags:
        arguments = case.call.arguments()
        for tensor in arguments.values():
            tensor.untyped_storage().fill_(0)
        if not watch.same_values(run(case.call.text, arguments), case.seen.result):
            yield "reads elements"


def computes_the_same(case, text):
    """The overload, or else its family, since Python lets a number stand for more tensors."""
    family = OVERLOAD.sub(r"torch.ops.\1.\2", text)
    for each in (text, family, OVERLOAD.sub(r"torch.\2", text)):
        arguments = case.call.arguments()
        if outcome := watch.attempt(each, arguments):
            # Python's `_foreach_add_` returns its list, where aten's returns nothing.
            result = (
                outcome[0] if outcome[0] is not None or not case.seen.written else case.seen.result
            )
            return watch.same_values([result, arguments], [case.seen.result, case.seen.arguments])
    # A pattern for `view` matches a `reshape` that copies, too.
    return text.startswith("torch.ops.aten.view.default(") and "reshape" in case.call.callee


def equalities(case, belief):
    if not is_repeatable(case, belief):
        return
    for text in belief.readings:
        if OVERLOAD.match(text) and not computes_the_same(case, text):
            yield f"is not {text}"


def commutativity(case, belief):
    for text in belief.exchanged:
        # Only the operators put a number before a tensor.
        swapped = re.sub(r"^torch\.ops\.aten\.(eq|ne|__\w+__)\.Scalar", r"operator.\1", text)
        if not computes_the_same(case, swapped):
            yield f"is not {text}"


CHECKS = (writes, aliases, identity, draws, saves, autocasts, reads, equalities, commutativity)


class Case:
    """A call that works, and all that was seen of it."""

    def __init__(self, call, seen):
        self.call, self.seen = call, seen
        # What an `out=` argument holds beyond the result is not defined, and it may be resized.
        self.outputs = has_outputs(call)
        self.recording = watch.record(call)
        self.autocast_dtypes = watch.dtypes_under_autocast(call)
        self.reaches_autocast_op = watch.reaches_autocast_op(call)
        moved = {name: watch.with_other_strides(each) for name, each in call.tensors.items()}
        outcome = watch.attempt(call.text, moved)
        self.ignores_strides = bool(outcome) and watch.same_values(outcome[0], seen.result)


def has_outputs(call):
    if not OVERLOAD.match(call.callee):
        return " out = " in call.text
    return any(each.is_out for each in eval(call.callee, {"torch": torch})._schema.arguments)


def cases_of(calls):
    return [Case(call, seen) for call in calls if (seen := watch.watch(call))]


def faults_of(cases, beliefs):
    """By the name of the check. An opaque call may do anything, so it has none."""
    known = [pair for pair in zip(cases, beliefs, strict=True) if "opaque" not in pair[1].tags]
    return {
        check.__name__: [
            f"{case.call.text} {fault}" for case, belief in known for fault in check(case, belief)
        ]
        for check in CHECKS
    }
