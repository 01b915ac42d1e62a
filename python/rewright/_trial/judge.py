"""Whether an outcome differs from the eager one by more than rounding.

Each tensor is measured against the precise run. It may be a few times as far from that as the
outcomes that are trusted, which are eager's and stock torch.compile's. Where those happen to be
exact, a floor of some units in the last place applies. Without a precise run, eager stands in for
it and the floor is higher.
"""

import copy
import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from .distance import Distance, distance, is_inexact, scale_of
from .workload import Kind, Outcome

Key = tuple[Kind, str]

# How many times the trusted outcomes' typical error, and their worst, is still rounding.
_FACTOR = Distance(typical=3, worst=6)
# With fewer elements than this, a trusted outcome may be close by luck.
_FEW = 32
# A tensor with this error has no correct digit. A gradient that is zero in theory is one.
_ALL_ROUNDING = 0.25
_MOST_LINES = 12  # of an exception's message, which may hold a whole graph


@dataclass
class Verdict:
    """`score` is the greatest ratio of an error to what rounding allows. `fault` words one."""

    score: float = 0.0
    fault: str = ""
    errors: dict[Key, float] = field(default_factory=dict)  # the typical ones
    differing: set[Key] = field(default_factory=set)
    has_raised: bool = False

    @property
    def agrees(self) -> bool:
        return self.score <= 1

    @classmethod
    def raised(cls, error: BaseException) -> "Verdict":
        # PyTorch wraps what a pass raises, and adds advice on its own logging.
        cause = getattr(error, "inner_exception", error)
        lines = f"it raises {type(cause).__name__}: {cause}".strip().splitlines()
        return cls(math.inf, "\n".join(lines[:_MOST_LINES]), has_raised=True)


class Judge:
    """What outcomes are held to. `coarsest` is the least precise dtype that the model uses."""

    def __init__(self, eager: Outcome, precise: Outcome | None, coarsest: torch.dtype) -> None:
        self._model = eager  # it gives the names, shapes and dtypes
        self._reference = precise or eager
        self._is_precise = precise is not None
        self._coarsest = coarsest
        # Not every accelerator has float64.
        usable = (device for device in eager.snapshot.accelerators if device.type == "cuda")
        self._device = next(usable, torch.device("cpu"))
        self._ignored: set[Key] = set()
        self._rounding: dict[Key, Distance] = {}
        tensors = {key: self._tensors(key, eager) for key in eager.values}
        self._scales = {key: self._scale_of(each[1]) for key, each in tensors.items() if each}
        self.trust(eager)
        self.lacks_digits = any(
            self._is_all_rounding(key) for key in self._rounding if key[0] == "outputs"
        )
        self._raise_small_scales()

    def _scale_of(self, tensor: Tensor) -> float:
        return scale_of(tensor, self._device) if is_inexact(tensor) else 0.0

    def _is_all_rounding(self, key: Key) -> bool:
        return self._rounding.get(key, Distance()).typical > _ALL_ROUNDING

    def _raise_small_scales(self) -> None:
        """A gradient that is all rounding, or may be, is measured by the size of the others."""
        gradients = [key for key in self._scales if key[0] == "gradients"]
        least = max((self._scales[key] for key in gradients), default=0.0) / 10
        for key in gradients:
            if not self._is_precise or not self._scales[key] or self._is_all_rounding(key):
                self._scales[key] = max(self._scales[key], least)
                self._rounding[key] = self._distance(key, self._model) or Distance()

    def trust(self, outcome: Outcome) -> None:
        """Takes its errors for rounding."""
        for key in self._keys(outcome):
            if found := self._distance(key, outcome):
                self._rounding[key] = Distance(*map(max, found, self._rounding.get(key, found)))

    def ignore_state_unlike(self, stock: Outcome) -> None:
        """A model may keep a tensor on the side only when it is compiled, or only when not."""
        one_sided = self._model.values.keys() ^ stock.values.keys()
        known = stock.snapshot.by_name
        self._ignored = {key for key in one_sided if key[0] == "state" and key[1] not in known}

    def around(self, stock: Outcome) -> "Judge":
        """A judge of the distance from stock's outcome, for when that is itself not eager's."""
        made = copy.copy(self)
        made._model = made._reference = stock
        made._is_precise = False
        return made

    def verdict(self, outcome: Outcome, *, lenient: bool = False) -> Verdict:
        """`lenient` is for stock torch.compile, whose kernels may well round more than eager's."""
        slack = self._stock_slack() if lenient else 1
        verdict = Verdict()
        for key in self._keys(outcome):
            found = self._distance(key, outcome)
            if found is None:
                fault = self._mismatch(key, outcome)
                score = verdict.errors[key] = math.inf if fault else 0.0
            else:
                score, fault = self._assess(key, found, slack)
                verdict.errors[key] = found.typical
            if score > 1:
                verdict.differing.add(key)
            # The first that differs is nearest to the cause: the output, before its gradients.
            if score > verdict.score and verdict.agrees:
                verdict.fault = f"{_title(key)} {fault}"
            verdict.score = max(verdict.score, score)
        return verdict

    def _stock_slack(self) -> int:
        return 2 if self._coarsest.itemsize == 2 else 10

    def _keys(self, outcome: Outcome) -> list[Key]:
        return [key for key in self._model.values | outcome.values if key not in self._ignored]

    def _tensors(self, key: Key, outcome: Outcome) -> tuple[Tensor, Tensor, Tensor] | None:
        """The value, the reference and the model's value, if they are tensors of one type."""
        value, reference, model = (_get(o, key) for o in (outcome, self._reference, self._model))
        if not isinstance(value, Tensor) or not isinstance(model, Tensor):
            return None
        if _described(value) != _described(model):
            return None
        if not isinstance(reference, Tensor) or reference.shape != model.shape:
            reference = model  # its shape depends on the data, and rounding has changed it
        return value, reference, model

    def _distance(self, key: Key, outcome: Outcome) -> Distance | None:
        tensors = self._tensors(key, outcome)
        if tensors is None:
            return None
        scale = self._scales[key] if key in self._scales else self._scale_of(tensors[1])
        return distance(*tensors, scale, self._device)

    def _mismatch(self, key: Key, outcome: Outcome) -> str:
        got, wanted = _described(_get(outcome, key)), _described(_get(self._model, key))
        # A count may depend on rounding.
        if got in (wanted, _described(_get(self._reference, key))) and not self._is_tensor(key):
            return ""
        return f"is {got}, not {wanted}"

    def _is_tensor(self, key: Key) -> bool:
        return isinstance(_get(self._model, key), Tensor)

    def _assess(self, key: Key, found: Distance, slack: int) -> tuple[float, str]:
        model = _get(self._model, key)
        assert isinstance(model, Tensor)
        allowed = Distance(*(slack * each for each in self._allowance(key, model)))
        typical, worst = map(_ratio, found, allowed)
        score = max(typical, worst)
        if not is_inexact(model):
            count = model.numel()
            return score, f"differs in {round(found.typical * count)} of {count} elements"
        if math.isinf(found.worst) and self._scales.get(key, 1.0):
            return score, "has NaNs or infinities in other places"
        if typical > 1:
            return score, f"is off by {found.typical:.2g}; rounding allows {allowed.typical:.2g}"
        return (
            score,
            f"has an element off by {found.worst:.2g}; rounding allows {allowed.worst:.2g}",
        )

    def _allowance(self, key: Key, model: Tensor) -> Distance:
        rounding = self._rounding.get(key, Distance())
        if not is_inexact(model):
            return Distance(*(_FACTOR.typical * each for each in rounding))
        count = max(model.numel(), 1)
        floor = _floor(model.dtype)
        if count < _FEW or not self._is_precise:
            floor = max(floor, _floor(self._coarsest))
        if not self._is_precise:
            floor *= 4
        luck = 1 + 8 / count
        return Distance(
            max(_FACTOR.typical * luck * rounding.typical, floor),
            max(_FACTOR.worst * luck * rounding.worst, 4 * floor),
        )


def _floor(dtype: torch.dtype) -> float:
    """Halves are computed in float32 and rounded once, while the others' errors add up."""
    epsilon = torch.finfo(dtype).eps
    return epsilon / 2 if dtype.itemsize <= 2 else 16 * epsilon


def _ratio(error: float, allowed: float) -> float:
    if not error:
        return 0.0
    return error / allowed if allowed and math.isfinite(error) else math.inf


_MISSING = object()


def _get(outcome: Outcome, key: Key) -> object:
    try:
        return outcome.get(*key)
    except KeyError:
        return _MISSING


def _described(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return "missing" if value is _MISSING else repr(value)


def _title(key: Key) -> str:
    kind, name = key
    return f"the gradient of {name}" if kind == "gradients" else name
