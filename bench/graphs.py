"""A small graph model that prints as FX text and as MLIR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Shape = tuple[int, ...]
Argument = Any  # a Node, a list of nodes, or a constant


@dataclass(frozen=True)
class Dtype:
    short: str
    name: str

    def __repr__(self) -> str:
        return f"torch.{self.name}"


@dataclass(frozen=True)
class Keyword:
    """A constant that can only be passed by name."""

    text: str

    def __repr__(self) -> str:
        return self.text


CONTIGUOUS = Keyword("memory_format = torch.contiguous_format")
BF16 = Dtype("bf16", "bfloat16")
F32 = Dtype("f32", "float32")


@dataclass(frozen=True)
class Type:
    dtype: Dtype
    shape: Shape
    strides: Shape

    @staticmethod
    def dense(dtype: Dtype, shape: Sequence[int], like: Shape | None = None) -> Type:
        """Row-major, or with its dimensions laid out in the order of the strides `like`."""
        order = list(reversed(range(len(shape))))
        if like:
            order.sort(key=like.__getitem__)
        strides = [0] * len(shape)
        step = 1
        for dim in order:
            strides[dim] = step
            step *= shape[dim]
        return Type(dtype, tuple(shape), tuple(strides))

    def fx(self) -> str:
        return f'"{self.dtype.short}{list(self.shape)}{list(self.strides)}cpu"'

    def mlir(self) -> str:
        return f"tensor<{'x'.join(map(str, self.shape))}x{self.dtype.short}>"


@dataclass(eq=False, slots=True)
class Node:
    name: str
    op: str  # "aten.add.Tensor"; empty for an input
    arguments: tuple[Argument, ...]
    type: Type

    def __repr__(self) -> str:
        return self.name


def flatten(arguments: Iterable[Argument]) -> Iterator[Any]:
    for argument in arguments:
        if isinstance(argument, list):
            yield from argument
        else:
            yield argument


def operands(arguments: Iterable[Argument]) -> list[Node]:
    return [item for item in flatten(arguments) if isinstance(item, Node)]


def mlir_attribute(constant: Argument) -> str:
    if isinstance(constant, bool):
        return str(constant).lower()
    if isinstance(constant, float):
        return f"{constant:.17e}"
    if isinstance(constant, list):
        return f"array<i64: {', '.join(map(str, constant))}>"
    if isinstance(constant, Keyword):
        return f'"{constant}"'
    return constant.short if isinstance(constant, Dtype) else str(constant)


@dataclass
class Graph:
    inputs: list[Node] = field(default_factory=list)
    calls: list[Node] = field(default_factory=list)

    def __len__(self) -> int:
        """Inputs, calls and the output, which returns the last call."""
        return len(self.inputs) + len(self.calls) + 1

    def input(self, dtype: Dtype, *shape: int) -> Node:
        self.inputs.append(Node(f"arg{len(self.inputs)}_1", "", (), Type.dense(dtype, shape)))
        return self.inputs[-1]

    def call(self, op: str, type: Type, *arguments: Argument) -> Node:
        name = f"{op.split('.')[1].rstrip('_')}_{len(self.calls)}"
        self.calls.append(Node(name, op, arguments, type))
        return self.calls[-1]

    def pointwise(self, op: str, first: Node, *rest: Argument) -> Node:
        """For operands that broadcast to the first, whose layout the result takes."""
        type = Type.dense(first.type.dtype, first.type.shape, first.type.strides)
        return self.call(op, type, first, *rest)

    def fx_lines(self) -> Iterator[str]:
        yield "class GraphModule(torch.nn.Module):"
        inputs = ", ".join(f"{node}: {node.type.fx()}" for node in self.inputs)
        yield f"    def forward(self, {inputs}):"
        last_reader = {read: node for node in self.calls for read in operands(node.arguments)}
        for node in self.calls:
            call = f"torch.ops.{node.op}({', '.join(map(repr, node.arguments))})"
            reads = dict.fromkeys(operands(node.arguments))
            dead = "".join(f"{read} = " for read in reads if last_reader[read] is node)
            yield f"        {node}: {node.type.fx()} = {call}" + (f";  {dead}None" if dead else "")
        yield f"        return ({self.calls[-1]},)"

    def mlir_lines(self) -> Iterator[str]:
        """Nodes among the arguments are operands; the constant at position i is attribute ai."""
        inputs = ", ".join(f"%{node}: {node.type.mlir()}" for node in self.inputs)
        last = self.calls[-1]
        yield f"func.func @forward({inputs}) -> {last.type.mlir()} {{"
        for node in self.calls:
            reads = operands(node.arguments)
            values = ", ".join(f"%{read}" for read in reads)
            types = ", ".join(read.type.mlir() for read in reads)
            attributes = ", ".join(
                f"a{index} = {mlir_attribute(argument)}"
                for index, argument in enumerate(node.arguments)
                if not operands([argument])
            )
            call = f'"{node.op}"({values}) {{{attributes}}}'
            yield f"  %{node} = {call} : ({types}) -> {node.type.mlir()}"
        yield f"  return %{last} : {last.type.mlir()}"
        yield "}"
