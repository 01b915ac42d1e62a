"""An example graph. Each node holds a real tensor, so PyTorch itself says whether a call fits."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch

from rewright._fx.evaluate import map_leaves
from rewright._fx.fakes import tensors_in
from rewright._torch import HigherOrderOperator, OpOverload, OpOverloadPacket

from .choices import Term
from .cuda_faults import ATTENTION, known_faults
from .description import Alternative
from .devices import CPU as CPU
from .devices import lacks_cpu_kernel, moved, rehearse, watching

Shape = list[int]
MAX_ELEMENTS = 1 << 20
LAYOUTS = ("contiguous", "reversed", "channels_last", "heads", "spaced", "offset", "expanded")

_PYTHON_OPS = {"index": operator.getitem, "tensor": torch.tensor}
# A rule file is data: checking it must not reach outside the process.
_FORBIDDEN = re.compile(r"from_file|save|load|_?print|warn|manual_seed|set_.*|_?assert.*")
_BATCH_NORM = re.compile(r"(native_)?batch_norm(_legit\w*)?")
_ATTENTION_KERNEL = re.compile(r"scaled_dot_product_(cudnn|efficient|flash)_attention")
_CHECKS_ELEMENTS = re.compile(r"binary_cross_entropy|multinomial|bernoulli|poisson")


class Unavailable(Exception):
    """The example needs an op that this process does not have."""


@dataclass(eq=False, repr=False)
class Input:
    name: str
    value: torch.Tensor
    kind: str = "input"  # or "constant", "parameter", or "computed" by a node outside the match
    bound: int | None = None  # for indices: its elements are below this
    requires_grad: bool = True
    terms: dict[str, Term] = field(default_factory=dict)  # its shape, dtype, layout and so on
    meta: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Call:
    target: Callable[..., Any] | str  # a function, or the name of a method
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    value: Any = None
    terms: dict[str, Term] = field(default_factory=dict)  # its arguments, by parameter
    meta: dict[str, Any] = field(default_factory=dict)


Node = Input | Call


@dataclass
class Example:
    """A small graph that a rule should match, with its nodes in the order in which they run."""

    stage: str
    device: torch.device = CPU  # what the engine is told
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    alternatives: set[Alternative] = field(default_factory=set)
    answers: dict[str, object] = field(default_factory=dict)  # of externs that nothing supplies
    hardware: torch.device = CPU  # the device that this process has
    autocast: torch.dtype | None = None
    has_queries_first: bool = False  # in the result of attention, as a GPU's kernels lay it out
    is_careful: bool = False  # runs nothing on a GPU once it is hazardous
    wasted: int = 0  # the elements of a result that was too large to keep

    @property
    def runs_on(self) -> torch.device:
        """The CPU stands in for a device that is not there."""
        return self.device if self.device == self.hardware else CPU

    def add_input(self, name: str, value: torch.Tensor, **members: Any) -> Input:
        made = Input(name, value, **members)
        self.nodes.append(made)
        return made

    def add_call(self, target: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        """Raises what PyTorch does."""
        made = Call(target, tuple(args), kwargs)
        arguments = map_leaves((made.args, kwargs), _real)
        _require_safety(word_of(target), tensors_in(arguments), self.runs_on)
        if self.runs_on.type == "cuda" and not self.autocast and not is_custom(target):
            faults = known_faults(word_of(target), arguments[0], arguments[1], counts_nan=False)
            if faults:
                raise ValueError(faults[0])
        made.value = self.laid_out(target, self._evaluate(target, arguments))
        if isinstance(made.value, torch.Tensor) and made.value.numel() > MAX_ELEMENTS:
            self.wasted = made.value.numel()
            raise ValueError("the result is too large")
        self.nodes.append(made)
        return made

    def _evaluate(self, target: Any, arguments: Any) -> Any:
        """On the CPU if it can be: there an odd argument raises, where a GPU might fault."""
        device = self.runs_on
        is_plain = self.autocast is None and not is_custom(target)
        if device == CPU or is_plain:
            try:
                with autocasting(CPU, self.autocast):
                    return invoke(target, *arguments)
            except Exception as error:
                if device == CPU or not lacks_cpu_kernel(error):
                    raise
        if self.is_careful and self.is_hazardous():
            raise ValueError("a GPU's kernel may fault on these operands")
        with watching(device), autocasting(device, self.autocast):
            return moved(invoke_on(device, target, *moved(arguments, device)), CPU)

    def laid_out(self, target: Any, value: Any) -> Any:
        """A result as the engine is told of it."""
        if not self.has_queries_first or word_of(target) != ATTENTION or value.dim() < 3:
            return value
        return value.transpose(-2, -3).contiguous().transpose(-2, -3)

    def result(self, node: Call, index: int) -> Call:
        for user in self.users(node):
            if user.target is operator.getitem and user.args[1] == index:
                return user
        return self.add_call(operator.getitem, (node, index), {})

    def return_copy_of(self, node: Node) -> None:
        """The engine refuses a rewrite that changes what storage, strides or offset the caller
        sees. A compiler may drop a `clone` or an `alias_copy`, but it keeps a roll by 0."""
        roll = torch.ops.aten.roll.default
        copy = Call(roll, (node, [0]), {}, roll(node.value, [0]))
        self.nodes.append(copy)
        self.outputs.append(copy)

    def tensors(self) -> list[torch.Tensor]:
        return tensors_in([node.value for node in self.nodes])

    def size(self) -> int:
        """The elements of its largest tensor."""
        return max((tensor.numel() for tensor in self.tensors()), default=0)

    def is_hazardous(self) -> bool:
        """A GPU's kernel may divide by a size of 0, or load 16 bytes from an odd address."""
        if any(tensor.numel() == 0 for tensor in self.tensors()):
            return True
        inputs = (node.value for node in self.nodes if isinstance(node, Input))
        return any(each.storage_offset() * each.element_size() % 16 for each in inputs)

    def calls(self, word: str) -> list[Call]:
        """Of the op with this bare name."""
        calls = (node for node in self.nodes if isinstance(node, Call))
        return [call for call in calls if word_of(call.target) == word]

    def masks(self) -> list[Node]:
        """Those that SDPA is given."""
        return [mask for call in self.calls(ATTENTION) for mask in call.args[3:4] if mask]

    def biases(self) -> list[Input]:
        """The float inputs whose only use is to be added to attention's scores."""
        added = self.masks()
        added += [each for call in self.calls("where") if call in added for each in operands(call)]
        if self.calls("softmax") or (self.calls("amax") and self.calls("exp")):
            added += [operand for call in self.calls("add") for operand in operands(call)]
        inputs = (node for node in added if isinstance(node, Input) and len(self.users(node)) == 1)
        return [node for node in inputs if node.value.is_floating_point()]

    def users(self, node: Node) -> list[Call]:
        return [user for user in self.nodes if isinstance(user, Call) and node in operands(user)]

    def signature(self) -> str:
        """Equal for examples that are the same graph."""
        numbers = {node: number for number, node in enumerate(self.nodes)}

        def number(argument: Any) -> Any:
            return {numbers[argument]} if isinstance(argument, Node) else argument

        parts = [
            (node.kind, node.requires_grad, node.value.dtype, geometry(node.value), node.meta)
            if isinstance(node, Input)
            else (str(node.target), map_leaves((node.args, node.kwargs), number), node.meta)
            for node in self.nodes
        ]
        settings = (self.stage, self.device, self.autocast, self.has_queries_first, self.answers)
        return repr((settings, parts, [*map(number, self.outputs)]))


def _require_safety(word: str, tensors: list[torch.Tensor], device: torch.device) -> None:
    """Raises for operands that the op's kernels do not check, and would misread or crash on."""
    if _BATCH_NORM.fullmatch(word) and any(t.shape != tensors[0].shape[1:2] for t in tensors[1:]):
        raise ValueError("the statistics of a batch norm have one number for each channel")
    if word == ATTENTION and any(t.dim() > 2 and t.shape[-3] == 0 for t in tensors[:3]):
        raise ValueError("attention divides by the number of heads")
    if word == ATTENTION and len({tensor.shape[-2:-1] for tensor in tensors[1:3]}) > 1:
        raise ValueError("attention needs a value for each key")
    if word == ATTENTION and device != CPU and len({t.shape[-1:] for t in tensors[:2]}) > 1:
        raise ValueError("attention needs queries and keys of one size")
    if _ATTENTION_KERNEL.fullmatch(word) and not _suit_a_kernel(word, *tensors[:4]):
        raise ValueError("the operands do not suit a GPU's attention kernel")


def _suit_a_kernel(word: str, *operands: torch.Tensor) -> bool:
    """Of the queries, keys and values, and any bias."""
    if any(tensor.dim() != 4 or not tensor.numel() for tensor in operands):
        return False
    if any(tensor.dtype != operands[0].dtype or tensor.stride(3) != 1 for tensor in operands):
        return False
    steps = (
        step for t in operands[:3] for step in (t.shape[3], t.storage_offset(), *t.stride()[:3])
    )
    dtypes = (torch.float16, torch.bfloat16, torch.float32 if "efficient" in word else None)
    if operands[0].dtype not in dtypes or any(step % 8 for step in steps):
        return False
    query, key, value, *biases = (list(tensor.shape) for tensor in operands)
    if query[0] != key[0] or query[1] % key[1] or query[3] != key[3] or key[:3] != value[:3]:
        return False
    scores = [*query[:3], key[2]]
    pairs = (pair for bias in biases for pair in zip(bias, scores, strict=True))
    return all(size in (1, whole) for size, whole in pairs)


def _real(argument: Any) -> Any:
    if isinstance(argument, Node):
        return argument.value
    return CPU if isinstance(argument, torch.device) else argument


def invoke(target: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(target, str):
        return getattr(args[0], target)(*args[1:], **kwargs)
    return target(*args, **kwargs)


def invoke_on(device: torch.device, target: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """For operands that are on the device."""
    if device != CPU and _may_assert(target, tensors_in([args, kwargs])):
        rehearse(partial(invoke, target), args, kwargs)
    return invoke(target, args, kwargs)


def _may_assert(target: Any, tensors: list[torch.Tensor]) -> bool:
    """Whether a GPU's kernel may check the elements, as it does indices and probabilities."""
    if is_custom(target):
        return False
    has_integers = any(not tensor.is_floating_point() for tensor in tensors)
    return has_integers or bool(_CHECKS_ELEMENTS.search(str(target)))


def is_custom(target: object) -> bool:
    if isinstance(target, OpOverload | OpOverloadPacket):
        return not str(target).startswith(("aten.", "prims."))
    return isinstance(target, HigherOrderOperator)


def autocasting(device: torch.device, dtype: torch.dtype | None) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, dtype, cache_enabled=False) if dtype else nullcontext()


def operands(call: Call) -> list[Node]:
    found: list[Any] = []
    map_leaves((call.args, call.kwargs), found.append)
    return [item for item in found if isinstance(item, Node)]


def learns(node: Input) -> bool:
    dtype = node.value.dtype
    is_trainable = dtype.is_floating_point and dtype.itemsize > 1
    return is_trainable and node.requires_grad and node.kind != "constant"


def geometry(tensor: torch.Tensor) -> tuple[Shape, Shape, int]:
    return list(tensor.shape), list(tensor.stride()), int(tensor.storage_offset())


def blank(shape: Shape, dtype: torch.dtype, layout: str, fill: int = 1) -> torch.Tensor:
    """A tensor that is laid out in one of the LAYOUTS. A number may follow "offset"."""
    if math.prod(shape) > MAX_ELEMENTS or min(shape, default=0) < 0:
        raise ValueError("no example has such a shape")
    if layout == "contiguous":
        return torch.full(shape, fill, dtype=dtype)
    order = list(range(len(shape)))
    if layout == "reversed":
        order.reverse()
    elif layout == "channels_last":
        order = [*order[:1], *order[2:], *order[1:2]]
    elif layout == "heads":  # as a projection leaves the heads of attention
        order[-3:-1] = reversed(order[-3:-1])
    strides, step = [0] * len(shape), 2 if layout == "spaced" else 1
    for dim in reversed(order[layout == "expanded" :]):
        strides[dim] = step
        step *= max(shape[dim], 1)
    offset = int(layout.removeprefix("offset") or 3) if layout.startswith("offset") else 0
    return torch.full([step + offset], fill, dtype=dtype).as_strided(shape, strides, offset)


@cache
def find_op(name: str) -> Any:
    """The function for a name such as "aten::add.Tensor", "aten::add" or "python::index"."""
    namespace, _, rest = name.partition("::")
    family, _, overload = rest.partition(".")
    found: Any
    if namespace == "python":
        found = _PYTHON_OPS.get(family) or vars(torch.nn.functional).get(family)
    else:
        found = getattr(getattr(torch.ops, namespace, None), family, None)
        found = getattr(found, overload, None) if overload else found
    if found is None or not callable(found):
        advice = "" if namespace in ("aten", "prims", "python") else ": load it with --import"
        raise Unavailable(f"PyTorch has no op {namespace}.{family}{advice}")
    if namespace == "aten" and _FORBIDDEN.fullmatch(family):
        raise Unavailable(f"{namespace}.{family} is never run")
    return found


def is_pointwise(target: object) -> bool:
    if target is operator.truediv:
        return True
    return isinstance(target, OpOverload) and torch.Tag.pointwise in target.tags


def word_of(target: object) -> str:
    """The bare name of an op, a function or a method."""
    return str(getattr(target, "__name__", target)).partition(".")[0].strip("_")


def whole_storage(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.as_strided([tensor.untyped_storage().nbytes() // tensor.element_size()], [1], 0)


def converted(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A copy with the same strides and offset."""
    return whole_storage(tensor).to(dtype, copy=True).as_strided(*geometry(tensor))
