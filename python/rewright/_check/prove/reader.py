"""Takes the element of a tensor at an index, in a form that a subclass chooses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from . import terms
from .cases import Cases
from .dtypes import Dtype
from .terms import Poly, Term, Truth
from .values import Index, Tensor


class Reader(ABC):
    """Reads both sides of a rule in one case.

    Indices are settled here, apart from values: two reads of an input that are provably at the same
    place get the same index, so what remains to be compared has no shapes in it.
    """

    def __init__(self, cases: Cases) -> None:
        self.cases = cases
        self.reads: dict[int, list[Index]] = {}  # by the names of inputs
        self._elements: dict[Any, Any] = {}

    def simplest(self, term: Term) -> Term:
        return self.cases.facts.simplest(term) if isinstance(term, Poly) else term

    def at(self, tensor: Tensor, index: Index) -> Any:
        key = (tensor.element, index)
        if key not in self._elements:
            self._elements[key] = tensor.element(self, index)
        return self._elements[key]

    def place(self, name: int, index: Index) -> Index:
        """The index that stands for all those that are equal to it."""
        index = tuple(map(self.simplest, index))
        earlier = self.reads.setdefault(name, [])
        if index in earlier:
            return index
        own = terms.free_in(index)
        for other in earlier:
            # The variable of a sum means nothing outside that sum.
            is_in_scope = not any(
                terms.has_sort(each.term, "bound") for each in terms.free_in(other) - own
            )
            if is_in_scope and all(map(self.cases.holds, map(terms.equal, index, other))):
                return other
        earlier.append(index)
        return index

    def either(self, condition: Truth, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        """By a condition on indices."""
        return yes() if self.cases.decide(condition) else no()

    @abstractmethod
    def input(self, name: int, dtype: Dtype, index: Index) -> Any: ...

    @abstractmethod
    def number(self, number: Any, dtype: Dtype) -> Any: ...

    @abstractmethod
    def cast(
        self,
        value: Any,
        source: Dtype,
        target: Dtype,
        is_promotion: bool = False,
        is_weak: bool = False,
    ) -> Any:
        """A weak operand has rank 0. Kernels differ on whether they round it."""

    @abstractmethod
    def map(self, name: str, values: list[Any], dtype: Dtype, is_literal: bool) -> Any:
        """If it `is_literal`, the kernel does this one operation and no other."""

    @abstractmethod
    def reduce(self, name: str, sizes: Sequence[Term], body: Callable[[Index], Any]) -> Any: ...

    @abstractmethod
    def marked(self, condition: Truth) -> Any:
        """1 where a condition on indices holds, else 0."""

    @abstractmethod
    def position(self, tensor: Tensor, index: Index) -> Term:
        """An element that serves as an index."""

    @abstractmethod
    def random(self, turn: int, shape: Sequence[Term], chance: Any, index: Index) -> Any: ...

    @abstractmethod
    def blurred(self, value: Any) -> Any:
        """The value, up to rounding."""
