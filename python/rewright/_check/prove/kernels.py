"""Custom ops that have a `means` clause: a test of the kernel, or a stand-in where there is none.

Nothing here needs a solver.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import torch

from rewright._check.common.description import NO_DEFAULT, OpName, Rule
from rewright._check.common.example import Example, Unavailable, find_op
from rewright._check.compare.comparison import Comparison, Inconclusive
from rewright._check.compare.engine import Engine, NotFired, Rewritten
from rewright._check.compare.program import Program
from rewright._check.compare.values import InputValues
from rewright._check.findings import Finding
from rewright._check.generate.from_tests import from_test
from rewright._check.generate.guards import Externs
from rewright._check.generate.search import Attempt, Search
from rewright._check.verdict import Verdict
from rewright._fx.evaluate import map_leaves
from rewright._torch import scoped_library

from .declarations import Declaration, Declarations
from .values import Tensor
from .written_out import Writer

_ROUNDS, _STEPS, _ENOUGH = 60, 30, 24
_DISTRIBUTIONS = ("ordinary", "positive", "wide", "small")
_SCHEMA_TYPES = {
    "dtype": "ScalarType",
    "device": "Device",
    "layout": "Layout",
    "memory_format": "MemoryFormat",
}


def meant_ops(declarations: Declarations, is_loaded: bool) -> list[Declaration]:
    """The custom ops with a meaning that PyTorch has, or else those that it lacks."""

    def exists(op: Declaration) -> bool:
        try:
            return find_op(op.name) is not None
        except Unavailable:
            return False

    meant = [op for op in declarations.ops.values() if op.is_custom and op.clauses["means"]]
    return [op for op in meant if exists(op) == is_loaded]


# ---- Testing a kernel against its meaning ----


def false_meaning(
    rule: Rule,
    declarations: Declarations,
    engine: Engine,
    externs: Externs,
    imports: Sequence[str],
    device: torch.device,
) -> Verdict | None:
    """A failure, if a kernel differs from its `means` clause in a call that the rule has."""
    named = {op.name for op in rule.ops} | {
        op.name for op in rule.constants if isinstance(op, OpName)
    }
    loaded = [op for op in meant_ops(declarations, is_loaded=True) if named & {op.name, op.family}]
    random = Random(rule.name)
    values = InputValues(random)
    count = 0
    for example in _examples(rule, externs, random, device) if loaded else ():
        try:
            case = engine.apply(example)
        except NotFired:
            continue
        for side in (case.before, case.after):
            if finding := _difference(case, side, declarations, values):
                text = str([(step.target, *step.args[:1]) for step in side.steps]).replace(
                    "::", "."
                )
                titles = " or ".join(dict.fromkeys(op.title for op in loaded if op.title in text))
                message = (
                    f"rests on a false `means` clause of {titles}: from the kernel to the clause, "
                )
                return replace(
                    finding.verdict(0, imports), message=message + finding.difference.detail
                )
        count += 1
        if count == _ENOUGH:
            break
    return None


def _examples(
    rule: Rule, externs: Externs, random: Random, device: torch.device
) -> Iterator[Example]:
    search = Search(rule, externs, random, device)
    try:
        tests = (from_test(nodes, rule.stages[0], None, device) for nodes in rule.tests)
        yield from filter(None, tests)
        found: list[Attempt] = []
        for turn in range(_ROUNDS):
            attempt = (
                search.near(random.choice(found), _STEPS, None)
                if found and turn % 3
                else search.afresh(_STEPS, None)
            )
            if attempt:
                found.append(attempt)
                yield attempt.example
    except Unavailable:
        return


def _difference(
    case: Rewritten, side: Program, declarations: Declarations, values: InputValues
) -> Finding | None:
    try:
        written = Writer(declarations).program(side, values.fill(case.inputs, "ordinary", ()))
    except Exception:  # where either raises, the clause claims nothing
        return None
    if written is None:
        return None
    pair = case._replace(before=side, after=written, with_gradients=False)
    comparison = Comparison(pair, ["fastmath"], values)
    for distribution in _DISTRIBUTIONS:
        try:
            difference = comparison.check(values.fill(case.inputs, distribution, ()), distribution)
        except Inconclusive:
            continue
        if difference and difference.kind in ("value", "type"):
            return Finding(pair, difference, "")
    return None


# ---- Standing in for a kernel ----


@contextmanager
def standing_in(declarations: Declarations) -> Iterator[bool]:
    """Meanwhile, an op with a meaning and no kernel is its meaning. True if there is one."""
    absent = meant_ops(declarations, is_loaded=False)
    with ExitStack() as stack:
        stack.callback(find_op.cache_clear)
        for op in absent:
            namespace, _, name = op.name.removesuffix(".default").partition("::")
            library = stack.enter_context(scoped_library(namespace, "FRAGMENT"))
            library.define(name + _schema(op))
            for key in ("CompositeExplicitAutograd", "Meta"):
                library.impl(name, partial(_by_meaning, op, declarations), key)
        yield bool(absent)


def written_out(finding: Finding, declarations: Declarations) -> Finding:
    """With no stand-in in it, so that its program runs anywhere."""
    case, inputs = finding.case, finding.difference.inputs

    def side(program: Program) -> Program:
        try:
            return Writer(declarations).program(program, inputs) or program
        except Exception:  # that it raises is the finding
            return program

    return finding._replace(case=case._replace(before=side(case.before), after=side(case.after)))


def _schema(op: Declaration) -> str:
    words = []
    for place, each in enumerate(op.parameters):
        if each.keyword_only and "*" not in words:
            words.append("*")
        kind = _SCHEMA_TYPES.get(each.kind, each.kind) + f"(a{place}!)" * each.written
        default = "" if each.default is NO_DEFAULT else f"={each.default!r}".replace("torch.", "")
        words.append(f"{kind}{'[]' * each.is_list}{'?' * each.optional} {each.name}{default}")
    return f"({', '.join(words)}) -> ({', '.join(op.results)})"


def _by_meaning(op: Declaration, declarations: Declarations, *args: Any, **kwargs: Any) -> Any:
    writer = Writer(declarations)
    given = dict(zip((each.name for each in op.parameters), args, strict=False)) | kwargs
    operands = [
        map_leaves(given.get(each.name, each.default), writer.real) for each in op.parameters
    ]
    values = writer.meaning(op, operands)
    if values is None:
        raise NotImplementedError(
            f"no backend has a kernel for {op.title}, and no `means` clause applies"
        )
    declared = writer.declared(op, operands)

    def result(value: Any, model: Any) -> Any:
        if isinstance(value, list):
            return [result(item, None) for item in value]
        dtype = model.dtype if isinstance(model, Tensor) else value.dtype
        return value.data.to(dtype, copy=True, memory_format=torch.contiguous_format)

    results = [
        *map(result, values, declared if isinstance(declared, list) else [None] * len(op.results))
    ]
    buffers = [given.get(each.name) for each in op.parameters if each.written]
    for buffer, value in zip(buffers, values[len(op.results) :], strict=False):
        if buffer is not None:
            buffer.copy_(value.data)
    return results[0] if len(results) == 1 else tuple(results) or None
