"""Shows a prover's graphs to the engine and to PyTorch, as `--run` does its examples."""

from collections.abc import Iterable
from random import Random

import torch

from rewright._check.common.description import Rule
from rewright._check.common.example import Example, Input, Unavailable
from rewright._check.compare.comparison import Inconclusive
from rewright._check.compare.engine import Engine, NotFired
from rewright._check.compare.values import DISTRIBUTIONS, FINITE, InputValues
from rewright._check.findings import Examiner, Finding
from rewright._check.generate.from_tests import from_test

from .witness import Witness

_AS_FOUND = ("found", "found everywhere")
_MOST_LISTED = 1000  # elements of a tensor that does not repeat


class _FoundValues(InputValues):
    """Two more distributions, which have the elements that the solver found."""

    witness: Witness

    def fill(
        self, inputs: list[Input], distribution: str, constants: Iterable[object]
    ) -> list[torch.Tensor]:
        if distribution not in _AS_FOUND:
            return super().fill(inputs, distribution, constants)
        tensors = super().fill(inputs, "ordinary", constants)
        for node, tensor in zip(inputs, tensors, strict=True):
            found = self.witness.values.get(node, {})
            if found and (distribution == "found everywhere" or tensor.numel() > _MOST_LISTED):
                tensor.fill_(_as_element(next(iter(found.values())), tensor.dtype))
            for index, value in found.items():
                if all(0 <= i < size for i, size in zip(index, tensor.shape, strict=True)):
                    tensor[index] = _as_element(value, tensor.dtype)
        return tensors


def _as_element(number: float, dtype: torch.dtype) -> torch.Tensor:
    is_whole = isinstance(number, int) and abs(number) < 2**63
    return torch.tensor(number, dtype=torch.int64 if is_whole else torch.float64).to(dtype)


class Replay:
    def __init__(self, rule: Rule, engine: Engine) -> None:
        self._rule = rule
        self._engine = engine
        self._values = _FoundValues(Random(rule.name))
        self._examiner = Examiner(rule, engine, self._values)

    def fires(self, example: Example) -> bool:
        try:
            self._engine.apply(example)
        except NotFired:
            return False
        return True

    def fires_in_a_test(self) -> bool:
        for nodes in self._rule.tests:
            for stage in self._rule.stages:
                try:
                    example = from_test(nodes, stage, None)
                except Unavailable:
                    break
                if example and self.fires(example):
                    return True
        return False

    def examine(self, witness: Witness) -> Finding | None:
        self._values.witness = witness
        usual = FINITE if "fastmath" in self._rule.allows else DISTRIBUTIONS
        is_large = any(
            node.value.numel() > 1 << 16
            for node in witness.example.nodes
            if isinstance(node, Input)
        )
        distributions = [
            *usual[:1],
            *_AS_FOUND * bool(witness.values),
            *usual[1 : 3 if is_large else None],
        ]
        try:
            return self._examiner.examine(witness.example, distributions)
        except (NotFired, Inconclusive):
            return None
