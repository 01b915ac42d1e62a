"""What guards can ask of a node, and how to make the next example answer otherwise."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from rewright._check.common.choices import Choices, Term, listed
from rewright._check.common.example import (
    LAYOUTS,
    MAX_ELEMENTS,
    Call,
    Example,
    Input,
    Node,
    Shape,
    blank,
    learns,
    operands,
)
from rewright._fx.fakes import tensors_in

from .logic import FAILS, UNSURE
from .shapes import DTYPES, tensor_of

_KINDS: dict[str, Any] = {
    "bool": bool,
    "int": int,
    "float": float,
    "str": str,
    "slice": slice,
    "dtype": torch.dtype,
    "device": torch.device,
    "tuple": tuple,
}
_OF_DTYPES: dict[str, Callable[[torch.dtype], object]] = {
    "is_float": lambda dtype: dtype.is_floating_point,
    "is_complex": lambda dtype: dtype.is_complex,
    "is_bool": lambda dtype: dtype == torch.bool,
    "is_integer": lambda d: not (d.is_floating_point or d.is_complex or d == torch.bool),
    "itemsize": lambda dtype: dtype.itemsize,
}
_INPUT_KINDS = {
    "is_input": ("input",),
    "is_constant": ("constant",),
    "is_static": ("parameter", "constant"),
}


def has_kind(value: object, kinds: Sequence[str]) -> bool:
    value = value.value if isinstance(value, Node) else value
    if isinstance(value, torch.Tensor):
        return "Tensor" in kinds
    if isinstance(value, list | tuple) and "list" in kinds:
        return True
    return any(type(value) is _KINDS.get(kind) for kind in kinds)


class Attributes:
    def __init__(self, example: Example, choices: Choices) -> None:
        self._example = example
        self._choices = choices
        self._random = choices.random
        self._read: set[Node] = set()  # those that have their users outside the match already
        self._answers: dict[tuple[Term, str], Term] = {}

    def steer(self, term: Term, wanted: object) -> None:
        """Changes the choices so that the term may come to have this value."""
        if term.setter:
            term.setter(wanted)
        else:
            self._choices.shake(term.keys())

    def get(self, term: Term, name: str) -> Term:
        """Raises if the value has no such attribute."""
        if name == "users":  # asking may add some
            return self._users(term)
        if (term, name) not in self._answers:
            self._answers[term, name] = self._answer(term, name)
        return self._answers[term, name]

    def _answer(self, term: Term, name: str) -> Term:
        value = term.value
        if name in _OF_DTYPES:
            return self._of_dtype(term, name)
        if name in _INPUT_KINDS:
            return Term(_is(value, name), [term], lambda wanted: self._set_kind(term, name, wanted))
        if name == "type":
            return Term(value.type, ["device"], self._set_device)
        if name in ("start", "stop", "step"):
            return Term(getattr(value, name), [term])
        if name == "requires_grad":
            return self._requires_grad(term)
        return self._of_tensor(term, value.value, name)

    def _users(self, term: Term) -> Term:
        """A guard may ask for more than the match has, so nodes outside it may be added."""
        node, example = term.value, self._example
        key = f"readers{example.nodes.index(node)}"
        extra = self._choices.pick(key, (0, 1), odds=0.1) if tensor_of(term) is not None else 0
        for _ in range(0 if node in self._read else extra):
            example.return_copy_of(node)
        self._read.add(node)
        users = [Term(user, ["exit"]) for user in example.users(node)]

        def set_count(wanted: list[object]) -> None:
            if (count := len(wanted) - len(users) + extra) >= 0:
                self._choices.pin(key, count)
            else:
                self._choices.shake(["exit", *term.keys()])

        return Term(users, [key, "exit", term], set_count)

    def _requires_grad(self, term: Term) -> Term:
        inputs = _trainable_inputs(term.value)
        if self._example.stage != "pre_grad":
            return Term(FAILS, ["stage"])

        def choose(wanted: bool) -> None:
            for node in self._random.sample(inputs, 1) if wanted else inputs:
                self.steer(node.terms["grad"], wanted)

        return Term(any(map(learns, inputs)), [term], choose if inputs else None)

    def _of_dtype(self, term: Term, name: str) -> Term:
        def choose(wanted: object) -> None:
            fitting = [dtype for dtype in DTYPES if _OF_DTYPES[name](dtype) == wanted]
            self.steer(term, self._random.choice(fitting or DTYPES))

        return Term(_OF_DTYPES[name](term.value), [term], choose)

    def _of_tensor(self, term: Term, tensor: torch.Tensor, name: str) -> Term:
        shape = list(tensor.shape)
        match name:
            case "shape":
                return listed(shape, Term(None, [term], lambda new: self.set_shape(term, new)))
            case "rank":
                return Term(len(shape), [term], lambda rank: self._set_rank(term, shape, rank))
            case "numel":
                return Term(tensor.numel(), [term], lambda n: self.set_shape(term, sized(shape, n)))
            case "dtype":
                return Term(tensor.dtype, [term], lambda dtype: self.set_dtype(term, dtype))
            case "device":
                return Term(self._example.device, ["device"], self._set_device)
        layout = [key for key in term.keys() if key.endswith(".layout")]  # noqa: SIM118
        sources: list[Term | str] = [*layout, *layout, term]
        has_layout = "layout" in term.value.terms and isinstance(term.value, Input)
        match name:
            case "strides":
                setter = partial(self._set_strides, term.value) if has_layout else None
                return listed(tensor.stride(), Term(None, sources, setter))
            case "offset":
                setter = partial(self._set_offset, term.value) if has_layout else None
                return Term(tensor.storage_offset(), sources, setter)
            case "is_contiguous":
                return Term(tensor.is_contiguous(), sources)
        return Term(UNSURE, [term])

    def _set_offset(self, node: Input, wanted: int) -> None:
        self.steer(node.terms["layout"], f"offset {min(abs(int(wanted)), MAX_ELEMENTS)}")

    def _set_strides(self, node: Input, wanted: Shape) -> None:
        shape, now = list(node.value.shape), node.value.stride()
        changed = [
            dim for dim, pair in enumerate(zip(now, wanted, strict=False)) if len(set(pair)) > 1
        ]

        def fits(layout: str) -> bool:
            strides = blank(shape, torch.bool, layout).stride()
            return all(strides[dim] == wanted[dim] for dim in changed)

        if fitting := [*filter(fits, LAYOUTS)]:
            self.steer(node.terms["layout"], self._random.choice(fitting))
        elif changed and 0 < shape[-1] <= now[changed[0]] and self._random.random() < 0.7:
            # A guard mostly asks for a multiple, which longer rows give.
            stride, rows = wanted[changed[0]], now[changed[0]] // shape[-1]
            self.steer(node.terms["shape"], [*shape[:-1], stride // math.gcd(stride, rows)])
        else:
            self._choices.shake(Term(None, [node.terms["layout"], node.terms["shape"]]).keys())

    def _set_device(self, wanted: object) -> None:
        kind = str(wanted).partition(":")[0]
        is_known = kind in ("cpu", "cuda")
        other = "cuda" if self._example.device.type == "cpu" else "cpu"
        kind = kind if is_known else other
        self._choices.pin("device", "cuda:0" if kind == "cuda" else kind)

    def _set_kind(self, term: Term, name: str, wanted: bool) -> None:
        node = term.value
        if isinstance(node, Input):
            others = [k for k in ("input", "computed", "constant") if k not in _INPUT_KINDS[name]]
            self.steer(
                node.terms["kind"], self._random.choice(_INPUT_KINDS[name] if wanted else others)
            )
        elif isinstance(node, Call) and name == "is_constant":
            for operand in _tensor_operands(node):
                self._set_kind(operand, name, wanted)
        else:
            self._choices.shake(term.keys())

    def _set_rank(self, term: Term, shape: Shape, rank: int) -> None:
        alike = [t for t in _tensor_operands(term.value) if len(_shape_of(t)) == len(shape)]
        if not 0 <= rank <= 6:
            self._choices.shake(term.keys())
        elif self._follows_theme(term.value, "rank"):
            self._choices.pin("theme.rank", rank)
        elif alike and "shape" not in term.value.terms and "size" not in term.value.terms:
            self._set_rank(alike[0], _shape_of(alike[0]), rank)
        elif rank > len(shape):
            size = self._random.choice((1, 2, 3)) if isinstance(term.value, Input) else 1
            self.set_shape(term, [size] * (rank - len(shape)) + shape)
        else:
            self.set_shape(term, shape[len(shape) - rank :])

    def set_shape(self, term: Term, shape: Shape) -> None:
        node, tensor = term.value, tensor_of(term)
        if not isinstance(node, Node) or tensor is None or not _is_shape(shape):
            return self._choices.shake(term.keys())
        for name in ("shape", "size"):
            if name in node.terms and node.terms[name].setter:
                return self._set_own_shape(node, node.terms[name], tensor, shape)
        old = list(tensor.shape)
        changed = [
            (operand, new)
            for operand in _tensor_operands(node)
            if (new := _carried(_shape_of(operand), old, shape)) is not None
        ]
        if not changed or self._random.random() < 0.1:
            return self._choices.shake(term.keys())
        for operand, new in changed:
            self.set_shape(operand, new)
        return None

    def _set_own_shape(self, node: Node, own: Term, tensor: torch.Tensor, shape: Shape) -> None:
        """A reshape cannot change the number of elements: its operand must."""
        source = node.terms.get("self")
        is_reshape = source is not None and math.prod(_shape_of(source)) == tensor.numel()
        if source and is_reshape and math.prod(shape) != tensor.numel():
            carried = _carried(_shape_of(source), list(tensor.shape), shape)
            self.set_shape(source, shape if carried is None else carried)
        self.steer(own, shape)

    def set_dtype(self, term: Term, dtype: object) -> None:
        node = term.value
        if not isinstance(node, Node) or not isinstance(dtype, torch.dtype):
            return self._choices.shake(term.keys())
        if dtype != torch.bool and self._follows_theme(node, "theme"):  # few ops take only bools
            return self._choices.pin("theme.dtype", dtype)
        own = node.terms.get("dtype")
        if own and own.setter and (own.value is not None or self._random.random() < 0.3):
            return self.steer(own, dtype)
        others = [
            t for t in _tensor_operands(node) if t.value.value.dtype not in (dtype, torch.bool)
        ]
        if others and self._random.random() < 0.9:
            return self.set_dtype(self._random.choice(others), dtype)
        return self._choices.shake(term.keys())

    def _follows_theme(self, node: Node, name: str) -> bool:
        """Changing the theme keeps the tensors that follow it alike, which is most often wanted."""
        return isinstance(node, Input) and name in node.terms and self._random.random() < 0.75


def _is(value: object, name: str) -> bool:
    if isinstance(value, Input):
        return value.kind in _INPUT_KINDS[name]
    if isinstance(value, Call):
        return name == "is_constant" and all(_is(node, name) for node in operands(value))
    return name == "is_constant" and not isinstance(value, list)


def _trainable_inputs(node: Node) -> list[Input]:
    """Those that a gradient of the node could reach."""
    is_real = any(tensor.is_floating_point() for tensor in tensors_in(node.value))
    if not is_real or (isinstance(node, Call) and "detach" in str(node.target)):
        return []
    if isinstance(node, Input):
        return [node]
    return list(dict.fromkeys(i for operand in operands(node) for i in _trainable_inputs(operand)))


def _is_shape(shape: object) -> bool:
    return isinstance(shape, list) and all(type(size) is int and size >= 0 for size in shape)


def _shape_of(term: Term) -> Shape:
    tensor = tensor_of(term)
    return [] if tensor is None else list(tensor.shape)


def _tensor_operands(node: Node) -> list[Term]:
    terms = node.terms.values() if isinstance(node, Call) else ()
    items = (i for term in terms for i in (term.value if isinstance(term.value, list) else [term]))
    return [item for item in items if isinstance(item.value, Node) and tensor_of(item) is not None]


def _carried(operand: Shape, old: Shape, new: Shape) -> Shape | None:
    """An operand's shape after its result's has changed, or None if that tells nothing of it."""
    if operand == old:
        return new
    if len(old) != len(new):
        return None
    made = list(operand)
    for dim, (before, after) in enumerate(zip(old, new, strict=True), len(operand) - len(old)):
        if before != after and before in made:
            made[dim if dim >= 0 and made[dim] == before else made.index(before)] = after
    return None if made == operand else made


def sized(shape: Shape, count: int) -> Shape:
    """One of the same rank with at least that many elements, and few more."""
    if count < math.prod(shape):
        return [*[1] * (len(shape) - 1), count]
    rest = shape[:-1] if 0 not in shape else []
    return [*rest, -(-count // math.prod(rest))]
