"""What can be told of a rule's pattern before any case of it is followed."""

from rewright._check.common.description import Expression, Pattern, Rule, Variant

from .declarations import conjuncts, within
from .memory import remembered

_COPIES = ("aten::clone", "aten::contiguous")


@remembered
def slots_read(guard: Expression) -> frozenset[int]:
    parts = list(within(guard, into_defs=False))
    loops = {
        s for part in parts if part.kind == "for" for s in range(part.slot, part.slot + part.arity)
    }
    return frozenset(part.slot for part in parts if part.kind == "slot") - loops


@remembered
def bindable(rule: Rule, taken: tuple[tuple[Pattern, int], ...]) -> frozenset[int | None]:
    """The slots that the pattern can bind once it has taken these branches. Others stay None."""
    branches = dict(taken)
    reached, waiting = set(), [pattern for pattern, _ in rule.roots]
    slots: set[int | None] = set()
    while waiting:
        pattern = waiting.pop()
        if pattern in reached:
            continue
        reached.add(pattern)
        slots.update([pattern.slot, pattern.op_slot, *rest_slots(pattern), *pattern.targets])
        waiting += (
            [pattern.children[branches[pattern]]] if pattern in branches else pattern.children
        )
        waiting += [*pattern.collections, *[pattern.index] * (pattern.index is not None)]
    return frozenset(slots)


def rest_slots(pattern: Pattern) -> list[int | None]:
    return [pattern.star_slot, pattern.keywords_slot]


@remembered
def guards_of(guards: tuple[Expression, ...]) -> list[Expression]:
    return [part for guard in guards for part in conjuncts(guard)]


@remembered
def distinct(pattern: Pattern) -> list[list[Variant]]:
    """The overloads of each op, but for `add.Scalar`, all of whose calls `add.Tensor` has too."""

    def is_repeated(variant: Variant, family: list[Variant]) -> bool:
        other = variant.op.name.replace(".Scalar", ".Tensor")
        return any(
            each is not variant and each.op.name == other and each.op.wraps_numbers
            for each in family
        )

    return [
        [each for each in family if not is_repeated(each, family)] for family in pattern.families
    ]


@remembered
def branches(rule: Rule, either: Pattern) -> tuple[int, ...]:
    """Those that need a case. In `clone(p) | p` the first stands for both: it has the same
    elements, and whatever a guard asks of the copy's node may have any answer. `p` is a tensor.
    """
    copy, plain = either.children
    writes = any(each.written for op in rule.ops for each in op.parameters if not each.keyword_only)
    if writes or either.slot is not None or copy.kind != "call" or copy.op_slot is not None:
        return 0, 1
    for variant in (variant for family in copy.families for variant in family):
        if variant.op.family in _COPIES and _are_alike(rule, variant.operands["self"], plain):
            others = [each for name, each in variant.operands.items() if name != "self"]
            if rest_slots(copy) == [None, None] and all(each.kind == "constant" for each in others):
                return (0,)
    return 0, 1


def _are_alike(rule: Rule, a: Pattern, b: Pattern) -> bool:
    """Whether they match the same values, and bind the same names to them."""
    if a is b:
        return True
    if a.kind != b.kind or a.kind not in ("any", "variable", "let", "either", "call", "constant"):
        return False
    if a.slot != b.slot:  # as for the parameter of a named pattern that is used twice
        slots: set[int | None] = {each.slot for each in rule.expressions if each.kind == "slot"}
        slots |= {each.slot for each in rule.patterns if each not in (a, b)}
        if a.kind != "let" or not slots.isdisjoint((a.slot, b.slot)):
            return False

    def details(pattern: Pattern) -> tuple[object, ...]:
        calls = [(variant.op.name, *variant.operands) for variant in pattern.variants]
        return (
            calls,
            repr(pattern.value),
            pattern.op_slot,
            rest_slots(pattern),
            len(pattern.children),
        )

    def parts(pattern: Pattern) -> list[Pattern]:
        operands = [each for variant in pattern.variants for each in variant.operands.values()]
        return operands or pattern.children

    pairs = zip(parts(a), parts(b), strict=False)
    return details(a) == details(b) and all(_are_alike(rule, *pair) for pair in pairs)
