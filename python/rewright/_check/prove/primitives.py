"""The few operations on tensors in which all meanings are written.

rules/torch/meanings/primitives.rw declares them as the ops of the namespace `meaning`.
"""

from collections.abc import Sequence
from typing import Any

import torch

from . import algebra, dtypes, terms
from .cases import Cases
from .dtypes import Dtype
from .reader import Reader
from .terms import Poly, Term, Unsupported
from .values import Element, Index, Number, Tensor, is_integer, is_number, kind_of, term_of


def missing(why: str) -> Element:
    def element(reader: Reader, index: Index) -> Any:
        raise Unsupported(why)

    return element


def stretched(index: Index, whole: Sequence[Term], part: Sequence[Term]) -> Index:
    """The index into an operand of the shape `part` that is broadcast to `whole`."""
    extra = len(whole) - len(part)
    return tuple(
        i if size is other else terms.if_else(terms.equal(size, 1), 0, i)
        for i, other, size in zip(index[extra:], whole[extra:], part, strict=True)
    )


def known_one(size: Term) -> terms.Truth:
    """Whether the engine can tell that a size is 1, if it is."""
    return terms.flag(("is known to be 1", size))


class Primitives:
    """Those of one case. Each checks its operands' shapes at once, and its elements are lazy."""

    def __init__(self, cases: Cases, asks_provable: bool = False) -> None:
        self.cases = cases
        self.depth = 0  # of meanings within meanings
        self.title = ""  # of the op that the rule itself names
        self._asks_provable = asks_provable

    # ---- Elementwise ----

    def broadcast(self, shapes: Sequence[Sequence[Term]]) -> tuple[Term, ...]:
        whole: list[Term] = [1] * max(map(len, shapes), default=0)
        for shape in shapes:
            for back in range(1, len(shape) + 1):
                whole[-back] = self._broadcast_size(whole[-back], shape[-back])
        return tuple(whole)

    def _broadcast_size(self, a: Term, b: Term) -> Term:
        if a is b or b == 1:
            return a
        if a == 1:
            return b
        is_same = terms.equal(a, b)
        if self.cases.holds(is_same):
            return a
        self.cases.require(terms.any_of([is_same, self._stretches(a), self._stretches(b)]))
        if self.cases.holds(terms.any_of([is_same, terms.equal(b, 1)])):
            return a
        if self.cases.holds(terms.any_of([is_same, terms.equal(a, 1)])):
            return b
        return terms.if_else(terms.equal(a, 1), b, a)

    def _stretches(self, size: Term) -> terms.Truth:
        """PyTorch traces a broadcast only along a size that it knows to be 1."""
        is_traced = self._asks_provable and self.cases.is_matching and isinstance(size, Poly)
        return terms.all_of([terms.equal(size, 1), not is_traced or known_one(size)])

    def map(self, name: str, operands: list[Any], dtype: Dtype, result: Dtype | None) -> Tensor:
        shape = self.broadcast([each.shape for each in operands if isinstance(each, Tensor)])
        self.cases.require(dtypes.lift(bool, dtype))  # promotion gives None where it fails
        # An op that is made of others may round in any way, and so is not followed bit by bit.
        is_literal = self.depth == 1 or name == "where"

        def operand(reader: Reader, index: Index, place: int) -> Any:
            given = operands[place]
            if is_number(given):
                return reader.number(given, dtype)
            value = reader.at(given, stretched(index, shape, given.shape))
            if name == "where" and place == 0:
                return reader.cast(value, given.dtype, torch.bool)
            return reader.cast(
                value, given.dtype, dtype, is_promotion=True, is_weak=not given.shape
            )

        def element(reader: Reader, index: Index) -> Any:
            values = [operand(reader, index, place) for place in range(len(operands))]
            return reader.map(name, values, dtype, is_literal)

        return Tensor(shape, result or dtype, element)

    def cast(self, x: Tensor, dtype: Dtype) -> Tensor:
        self.cases.require(dtypes.lift(bool, dtype))
        if dtype is x.dtype:
            return x
        return Tensor(x.shape, dtype, lambda r, index: r.cast(r.at(x, index), x.dtype, dtype))

    # ---- New tensors ----

    def _sized(self, shape: Sequence[Term]) -> tuple[Term, ...]:
        for size in shape:
            self.cases.require(terms.at_most(0, size))
        return tuple(shape)

    def full(self, shape: list[Term], value: Any, dtype: Dtype) -> Tensor:
        if isinstance(value, Number):  # 2 and 2.0 fill alike
            value = value._replace(kind=dtypes.NUMBER_KINDS["float"])
        return Tensor(self._sized(shape), dtype, lambda r, index: r.number(value, dtype))

    def iota(self, shape: list[Term], dim: int) -> Tensor:
        return Tensor(self._sized(shape), torch.int64, lambda r, i: r.number(i[dim], torch.int64))

    def draw(self, shape: list[Term], chance: Any) -> Tensor:
        """The nth draws of the two sides are the same, if their shapes and chances are."""
        self.cases.note("draw", self.cases.is_matching)
        turn = self.cases.noted("draw").count(self.cases.is_matching)
        return Tensor(tuple(shape), torch.bool, lambda r, i: r.random(turn, shape, chance, i))

    def unspecified(self, shape: list[Term] | None, dtype: Dtype | None) -> Tensor:
        why = f"the meaning of {self.title} does not cover all the calls that the rule has"
        if shape is None:
            raise Unsupported(why)
        self.cases.note("unspecified" if self.cases.is_matching else "newly unspecified", why)
        dtype = dtype or self.cases.open_choice(self.cases.name())
        return Tensor(tuple(shape), dtype, missing(why))

    def unset(self, shape: list[Term] | None, dtype: Dtype) -> Any:
        why = f"it reads a result of {self.title} that has no defined value"
        return NotImplemented if shape is None else Tensor(self._sized(shape), dtype, missing(why))

    # ---- Conditions ----

    def given(self, condition: Any, value: Any) -> Any:
        self.cases.require(condition)
        return value

    def dims(self, rank: int, dims: list[Term]) -> list[int]:
        count = max(rank, 1)
        self.cases.require(len(dims) <= count)
        found: list[int] = []
        for dim in dims:
            left = [place for place in range(count) if place not in found]
            if not isinstance(dim, Poly):
                self.cases.require(-count <= dim < count and dim % count in left)
                found.append(int(dim % count))
                continue
            options = [terms.names_place(dim, place, count) for place in left]
            self.cases.require(terms.any_of(options))
            found.append(left[self.cases.pick_among(options)])
        return found

    def usual(self, what: str, is_usual: terms.Truth) -> bool:
        """Only some kernels take an unusual call, so a new one is valid only beside an old one."""
        if self.cases.is_matching:
            self.cases.note("unusual", (what, terms.negation(is_usual)))
        else:
            old = [truth for other, truth in self.cases.noted("unusual") if other == what]
            self.cases.require(terms.any_of([is_usual, *old]))
        return True

    def documented(self, what: str, holds: bool) -> bool:
        """Leaves out the calls that only some kernel lets through, and the verdict then says so."""
        self.cases.note("proviso", what)
        self.cases.require(holds)
        return True

    def surely(self, condition: terms.Truth) -> bool:
        return self.cases.holds(condition)

    def whole(self, number: Any) -> Any:
        if not is_integer(number):
            raise Unsupported(f"the meaning of {self.title} covers only integers")
        return number

    def epsilon(self, dtype: Dtype) -> Any:
        is_double = self.cases.decide(dtypes.same(dtype, torch.float64))
        return torch.finfo(torch.float64 if is_double else torch.float32).eps

    def fits(self, number: Any, dtype: Dtype) -> Any:
        """Some ops raise for a number that is beyond the range of their dtype."""
        if not is_number(number):
            return number
        value = self.cases.facts.solved(term_of(number))
        if not isinstance(value, Poly) or algebra.is_infinite(value):
            finite = None if isinstance(value, Poly) else value
            self.cases.require(dtypes.lift(_is_in_range, finite, kind_of(number), dtype))
        elif self.cases.is_matching:
            self.cases.note("fits", (term_of(number), dtype))
        elif not any(
            self.cases.holds(terms.equal(value, other))
            and self.cases.holds(dtypes.lift(_is_as_wide, dtype, narrow))
            for other, narrow in self.cases.noted("fits")
        ):
            if self.cases.decide(dtypes.same(dtype, torch.float32)):
                self.cases.note("proviso", "numbers that float32 holds")
                return number
            low, high = self.cases.pick(dtypes.lift(_range_of, dtype))
            is_inside = low is None or terms.all_of(
                [terms.at_most(low, value), terms.at_most(value, high)]
            )
            self.cases.require(is_inside)
        return number

    def labels(self, equation: Any, ranks: list[int]) -> list[list[str]]:
        """Of each operand of an einsum, and then of its result."""
        left, arrow, right = str(equation).replace(" ", "").partition("->")
        words = left.split(",")
        self.cases.require(len(words) == len(ranks))
        spare = [
            rank - len(word.replace("...", "")) for word, rank in zip(words, ranks, strict=True)
        ]
        self.cases.require(
            all(n == 0 or (n > 0 and "..." in word) for word, n in zip(words, spare, strict=True))
        )
        batch = "".join(map(str, range(max(spare))))
        spelt = [
            word.replace("...", batch[len(batch) - n :])
            for word, n in zip(words, spare, strict=True)
        ]
        result = right.replace("...", batch)
        is_plain = all(len(set(word)) == len(word) for word in (*spelt, result))
        if not arrow or not is_plain or not set(result) <= set("".join(spelt)):
            raise Unsupported("the meaning of aten.einsum needs a `->`, and no diagonal")
        return [list(word) for word in (*spelt, result)]

    def nonempty(self, tensors: list[Tensor | None]) -> bool:
        """Leaves out the cases in which one is empty, and the verdict then says so."""
        for size in (size for each in tensors if each is not None for size in each.shape):
            if not self.cases.holds(terms.less(0, size)):
                self.cases.note("nonempty", self.title)
                self.cases.assume(terms.less(0, size))
        return True

    # ---- Views ----

    def rearrange(self, x: Tensor, dims: list[int | None]) -> Tensor:
        def element(reader: Reader, index: Index) -> Any:
            places = dict(zip(dims, index, strict=True))
            return reader.at(x, tuple(places.get(dim, 0) for dim in range(len(x.shape))))

        return Tensor(tuple(1 if dim is None else x.shape[dim] for dim in dims), x.dtype, element)

    def expand(self, x: Tensor, shape: list[Term]) -> Tensor:
        self.cases.require(len(shape) >= len(x.shape))
        for old, new in zip(reversed(x.shape), reversed(self._sized(shape)), strict=False):
            self.cases.require(terms.any_of([terms.equal(old, new), self._stretches(old)]))
        return Tensor(tuple(shape), x.dtype, lambda r, i: r.at(x, stretched(i, shape, x.shape)))

    def window(self, x: Tensor, dim: int, first: Term, length: Term, step: Term) -> Tensor:
        def element(reader: Reader, index: Index) -> Any:
            return reader.at(x, _replaced(index, dim, first + index[dim] * step))

        return Tensor(_replaced(x.shape, dim, length), x.dtype, element)

    def resolve(self, shape: list[Term], count: Term) -> list[Term]:
        """The shape with its -1 filled in, so that it has `count` elements."""
        sizes = list(shape)
        for place, size in enumerate(shape):
            if self.cases.decide(terms.less(size, 0)):
                known = terms.product(self._sized([*shape[:place], *shape[place + 1 :]]))
                self.cases.require(terms.all_of([terms.equal(size, -1), terms.less(0, known)]))
                sizes[place] = self._quotient(count, known)
                break
        self.cases.require(terms.equal(terms.product(sizes), count))
        self.cases.note("reshaped", sizes)
        return sizes

    def _quotient(self, count: Term, known: Term) -> Term:
        count, known = self.cases.facts.solved((count, known))
        quotient = terms.floor_divide(count, known)
        if quotient * known == count and not any(
            a.kind == "quotient" for a in terms.atoms_in(quotient)
        ):
            return quotient
        for size in (size for shape in self.cases.noted("reshaped") for size in shape):
            if self.cases.holds(terms.equal(size * known, count)):
                return size  # type: ignore[no-any-return]
        return terms.variable(self.cases.name(), "size") if self.cases.is_matching else quotient

    def reshape(self, x: Tensor, shape: list[Term]) -> Tensor:
        sizes = tuple(self.resolve(shape, terms.product(x.shape)))

        def element(reader: Reader, index: Index) -> Any:
            old, new = ([*map(reader.simplest, each)] for each in (x.shape, sizes))
            return reader.at(x, _reindexed(index, new, old))

        return Tensor(sizes, x.dtype, element)

    # ---- Copies ----

    def cat(self, xs: list[Tensor], dim: int) -> Tensor:
        first = xs[0]
        for other in xs[1:]:
            self.cases.require(len(other.shape) == len(first.shape))
            for place, (a, b) in enumerate(zip(first.shape, other.shape, strict=True)):
                self.cases.require(place == dim or terms.equal(a, b))

        def element(reader: Reader, index: Index, place: int = 0) -> Any:
            part = xs[place]
            if place + 1 == len(xs):
                return reader.at(part, index)
            later = _replaced(index, dim, index[dim] - part.shape[dim])
            return reader.either(
                terms.less(index[dim], part.shape[dim]),
                lambda: reader.at(part, index),
                lambda: element(reader, later, place + 1),
            )

        length = terms.total(x.shape[dim] for x in xs)
        return Tensor(_replaced(first.shape, dim, length), first.dtype, element)

    def overlay(self, base: Tensor, part: Tensor, firsts: list[Term], steps: list[Term]) -> Tensor:
        def element(reader: Reader, index: Index) -> Any:
            places, conditions = [], []
            for i, first, step, size, whole in zip(
                index, firsts, steps, part.shape, base.shape, strict=True
            ):
                places.append(terms.floor_divide(i - first, step))
                if (first, step, size) == (0, 1, whole):
                    continue
                conditions += [
                    terms.equal(first + places[-1] * step, i),
                    terms.within(places[-1], size),
                ]
            return reader.either(
                terms.all_of(conditions),
                lambda: reader.at(part, tuple(places)),
                lambda: reader.at(base, index),
            )

        return Tensor(base.shape, base.dtype, element)

    def take(self, x: Tensor, indices: list[Tensor]) -> Tensor:
        shape = self.broadcast([each.shape for each in indices])

        def element(reader: Reader, index: Index) -> Any:
            places = [reader.position(t, stretched(index, shape, t.shape)) for t in indices]
            return reader.at(x, tuple(places))

        return Tensor(shape, x.dtype, element)

    def below(self, indices: Tensor, size: Term) -> Tensor:
        """Indices that are data are in range only where the graph has already used them so."""
        if self.cases.is_matching:
            self.cases.note("below", (indices.element, size))
        known = [
            limit for element, limit in self.cases.noted("below") if element is indices.element
        ]
        self.cases.require(terms.any_of(terms.at_most(limit, size) for limit in known))
        return indices

    # ---- Sums ----

    def reduce(self, name: str, x: Tensor, dims: list[int]) -> Tensor:
        def element(reader: Reader, index: Index) -> Any:
            def body(inner: Index) -> Any:
                places = dict(zip(dims, inner, strict=True))
                return reader.at(x, tuple(places.get(dim, i) for dim, i in enumerate(index)))

            return reader.reduce(name, [x.shape[dim] for dim in dims], body)

        shape = tuple(1 if dim in dims else size for dim, size in enumerate(x.shape))
        return Tensor(shape, torch.int64 if name == "place" else x.dtype, element)

    def convolve(
        self,
        x: Tensor,
        w: Tensor,
        shape: list[Term],
        geometry: list[list[Term]],
        is_transposed: bool,
        groups: Term,
    ) -> Tensor:
        depth = terms.floor_divide(w.shape[0], groups) if is_transposed else w.shape[1]
        width = w.shape[1] if is_transposed else terms.floor_divide(w.shape[0], groups)

        def term(reader: Reader, index: Index, inner: Index) -> Any:
            batch, channel, *spots = index
            group = (
                0
                if reader.simplest(groups) == 1
                else terms.floor_divide(channel, reader.simplest(width))
            )
            source = group * depth + inner[0]
            places, conditions = [], []
            for spot, tap, size, (stride, padding, dilation) in zip(
                spots, inner[1:], x.shape[2:], geometry, strict=True
            ):
                if is_transposed:
                    reach = spot + padding - tap * dilation
                    places.append(terms.floor_divide(reach, stride))
                    conditions.append(terms.equal(places[-1] * stride, reach))
                else:
                    places.append(spot * stride - padding + tap * dilation)
                if is_transposed or reader.simplest(padding) != 0:
                    conditions.append(terms.within(places[-1], size))
            pair = (source, channel - group * width) if is_transposed else (channel, inner[0])
            factors = [reader.at(x, (batch, source, *places)), reader.at(w, (*pair, *inner[1:]))]
            is_inside = reader.marked(terms.all_of(conditions))
            return reader.map("mul", [*factors, is_inside], x.dtype, False)

        def element(reader: Reader, index: Index) -> Any:
            return reader.reduce("sum", [depth, *w.shape[2:]], lambda k: term(reader, index, k))

        return Tensor(tuple(shape), x.dtype, element)


def _range_of(dtype: torch.dtype | None) -> tuple[Any, Any]:
    if dtype in (None, torch.bool, torch.float64):
        return None, None
    if dtypes.is_float(dtype):
        return -int(torch.finfo(dtype).max), int(torch.finfo(dtype).max)
    return torch.iinfo(dtype).min, torch.iinfo(dtype).max


def _is_in_range(number: Any, kind: torch.dtype, dtype: torch.dtype | None) -> bool:
    """None stands for an infinity."""
    low, high = _range_of(dtype)
    if low is None or dtype is None:
        return True
    if number is None:
        return dtype.is_floating_point
    wraps = low == 0 and not kind.is_floating_point  # a negative integer, in an unsigned type
    return bool((-high if wraps else low) <= number <= high)


def _is_as_wide(dtype: torch.dtype | None, other: torch.dtype | None) -> bool:
    if dtype is None or other is None or other is torch.bool:  # any number makes a bool
        return dtype is other
    return dtypes.holds_all_of(dtype, other)


def _replaced(items: Index, place: int, item: Term) -> Index:
    return (*items[:place], item, *items[place + 1 :])


def _reindexed(index: Sequence[Term], shape: Sequence[Term], other: Sequence[Term]) -> Index:
    """The index with the same flat position in another shape. Neither shape is empty."""
    # Where the shapes plainly have a boundary in common, each side of it is done alone.
    for i in range(len(shape) + 1):
        for j in range(len(other) + 1):
            if (i, j) in ((0, 0), (len(shape), len(other))):
                continue
            fronts, backs = (shape[:i], other[:j]), (shape[i:], other[j:])
            if any(terms.product(a) == terms.product(b) for a, b in (fronts, backs)):
                return _reindexed(index[:i], *fronts) + _reindexed(index[i:], *backs)
    flat: Term = 0
    for place, size in zip(index, shape, strict=True):
        flat = flat * size + place
    digits: list[Term] = []
    for size in reversed(other[1:]):
        digits.append(terms.modulo(flat, size))
        flat = terms.floor_divide(flat, size)
    return (flat, *reversed(digits)) if other else ()
