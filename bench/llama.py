"""A Llama-shaped post-grad graph of any size, and the rules that fuse 5% of its nodes."""

from __future__ import annotations

from graphs import BF16, CONTIGUOUS, F32, Dtype, Graph, Node, Type
from patterns import Call, Rule, Variable

BATCH, LENGTH, HEADS, HEAD_WIDTH, HIDDEN = 2, 8, 4, 16, 128
WIDTH = HEADS * HEAD_WIDTH
EPSILON, SCALE = 1e-06, 0.25

X, MASK = Variable("x"), Variable("mask")
FUSIONS = [
    Rule("rsqrt_eps", Call.of("aten.rsqrt.default", Call.of("aten.add.Tensor", X, EPSILON))),
    Rule("scale_mask", Call.of("aten.add.Tensor", Call.of("aten.mul.Tensor", X, SCALE), MASK)),
    Rule(
        "stable_exp",
        Call.of(
            "aten.exp.default",
            Call.of("aten.sub.Tensor", X, Call.of("aten.amax.default", X, [-1], True)),
        ),
    ),
    Rule(
        "silu",
        Call.of(
            "aten.div.Tensor",
            X,
            Call.of(
                "aten.add.Tensor", Call.of("aten.exp.default", Call.of("aten.neg.default", X)), 1
            ),
        ),
    ),
]
TWICE_IN_A_LAYER = {"rsqrt_eps", "rms_norm"}


def cast_of(x: Call | Variable, dtype: Dtype) -> Call:
    return Call.of("prims.convert_element_type.default", x, dtype)


def rms_norm_rule() -> Rule:
    wide = cast_of(X, F32)
    mean = Call.of("aten.mean.dim", Call.of("aten.pow.Tensor_Scalar", wide, 2), [-1], True)
    scale = Call.of("aten.rsqrt.default", Call.of("aten.add.Tensor", mean, EPSILON))
    pattern = cast_of(Call.of("aten.mul.Tensor", wide, scale), BF16)
    return Rule("rms_norm", pattern, written=f"aten.rms_norm(x, _, None, {EPSILON})")


def softmax_rule() -> Rule:
    wide = cast_of(X, F32)
    shifted = Call.of("aten.sub.Tensor", wide, Call.of("aten.amax.default", wide, [-1], True))
    exp = Call.of("aten.exp.default", shifted)
    quotient = Call.of("aten.div.Tensor", exp, Call.of("aten.sum.dim_IntList", exp, [-1], True))
    return Rule("softmax", cast_of(quotient, BF16), written="aten.softmax(x, -1)")


# Two of these name an op that the graph has written out.
WHOLE_OP_FUSIONS = [rms_norm_rule(), FUSIONS[1], softmax_rule(), FUSIONS[3]]


def layers_in(nodes: int, activation: str | None) -> int:
    return round(nodes / (111 if activation else 100))


def fusions_in(
    nodes: int, activation: str | None = None, rules: list[Rule] = FUSIONS
) -> dict[str, int]:
    """How often each rule must fire on `Llama(nodes, activation)`."""
    layers = layers_in(nodes, activation)
    return {rule.name: layers * (2 if rule.name in TWICE_IN_A_LAYER else 1) for rule in rules}


class Llama(Graph):
    """A layer has 100 nodes, its weights included.

    With `activation`, that op follows each matmul and each rotation: 11 more nodes a layer, none
    inside a fusion. `relu_` makes them writes, and `relu` is the same graph without the writes.
    """

    def __init__(self, nodes: int, activation: str | None = None) -> None:
        super().__init__()
        self.activation = activation
        x = self.input(BF16, BATCH, LENGTH, WIDTH)
        self.cos = self.input(BF16, 1, 1, LENGTH, HEAD_WIDTH)
        self.sin = self.input(BF16, 1, 1, LENGTH, HEAD_WIDTH)
        self.mask = self.input(BF16, BATCH, 1, LENGTH, LENGTH)
        for _ in range(layers_in(nodes, activation)):
            x = self.pointwise("aten.add.Tensor", x, self.attention(self.norm(x)))
            x = self.pointwise("aten.add.Tensor", x, self.feed_forward(self.norm(x)))

    def activate(self, x: Node) -> Node:
        return self.pointwise(f"aten.{self.activation}.default", x) if self.activation else x

    def cast(self, x: Node, dtype: Dtype) -> Node:
        type = Type.dense(dtype, x.type.shape)
        return self.call("prims.convert_element_type.default", type, x, dtype)

    def reshape(self, x: Node, *shape: int) -> Node:
        return self.call("aten.reshape.default", Type.dense(x.type.dtype, shape), x, list(shape))

    def permute(self, x: Node, *dims: int) -> Node:
        shape = tuple(x.type.shape[dim] for dim in dims)
        strides = tuple(x.type.strides[dim] for dim in dims)
        return self.call("aten.permute.default", Type(x.type.dtype, shape, strides), x, list(dims))

    def copy_as(self, x: Node, *shape: int) -> Node:
        type = Type.dense(x.type.dtype, x.type.shape)
        return self.reshape(self.call("aten.clone.default", type, x, CONTIGUOUS), *shape)

    def reduce(self, op: str, x: Node) -> Node:
        return self.call(op, Type.dense(x.type.dtype, (*x.type.shape[:-1], 1)), x, [-1], True)

    def matmul(self, op: str, a: Node, b: Node, *shape: int) -> Node:
        type = Type.dense(BF16, (*a.type.shape[:-1], b.type.shape[-1]))
        return self.activate(self.reshape(self.call(op, type, a, b), *shape))

    def linear(self, rows: Node, width: int) -> Node:
        weight = self.permute(self.input(BF16, width, rows.type.shape[1]), 1, 0)
        return self.matmul("aten.mm.default", rows, weight, BATCH, LENGTH, width)

    def norm(self, x: Node) -> Node:
        wide = self.cast(x, F32)
        mean = self.reduce("aten.mean.dim", self.pointwise("aten.pow.Tensor_Scalar", wide, 2))
        padded = self.pointwise("aten.add.Tensor", mean, EPSILON)
        unit = self.pointwise("aten.mul.Tensor", wide, self.pointwise("aten.rsqrt.default", padded))
        weight = self.input(BF16, WIDTH)
        scaled = self.call("aten.mul.Tensor", x.type, weight, self.cast(unit, BF16))
        return self.reshape(scaled, BATCH * LENGTH, WIDTH)

    def heads(self, rows: Node) -> Node:
        split = self.reshape(self.linear(rows, WIDTH), BATCH, LENGTH, HEADS, HEAD_WIDTH)
        return self.permute(split, 0, 2, 1, 3)

    def rotate(self, x: Node) -> Node:
        half = HEAD_WIDTH // 2
        half_type = Type(BF16, (*x.type.shape[:-1], half), x.type.strides)
        straight = self.pointwise("aten.mul.Tensor", x, self.cos)
        high = self.call("aten.slice.Tensor", half_type, x, 3, half, 2**63 - 1)
        negated = self.pointwise("aten.neg.default", high)
        low = self.call("aten.slice.Tensor", half_type, x, 3, 0, half)
        joined = self.call("aten.cat.default", Type.dense(BF16, x.type.shape), [negated, low], -1)
        turned = self.pointwise("aten.mul.Tensor", joined, self.sin)
        return self.activate(self.pointwise("aten.add.Tensor", straight, turned))

    def softmax(self, x: Node) -> Node:
        wide = self.cast(x, F32)
        shifted = self.pointwise("aten.sub.Tensor", wide, self.reduce("aten.amax.default", wide))
        exp = self.pointwise("aten.exp.default", shifted)
        total = self.reduce("aten.sum.dim_IntList", exp)
        return self.cast(self.pointwise("aten.div.Tensor", exp, total), BF16)

    def attention(self, rows: Node) -> Node:
        batches = BATCH * HEADS
        query = self.copy_as(self.rotate(self.heads(rows)), batches, LENGTH, HEAD_WIDTH)
        key = self.permute(self.rotate(self.heads(rows)), 0, 1, 3, 2)
        key = self.copy_as(key, batches, HEAD_WIDTH, LENGTH)
        scores = self.matmul("aten.bmm.default", query, key, BATCH, HEADS, LENGTH, LENGTH)
        scaled = self.pointwise("aten.mul.Tensor", scores, SCALE)
        weights = self.softmax(self.pointwise("aten.add.Tensor", scaled, self.mask))
        weights = self.reshape(weights, batches, LENGTH, LENGTH)
        value = self.copy_as(self.heads(rows), batches, LENGTH, HEAD_WIDTH)
        mixed = self.matmul("aten.bmm.default", weights, value, BATCH, HEADS, LENGTH, HEAD_WIDTH)
        merged = self.copy_as(self.permute(mixed, 0, 2, 1, 3), BATCH * LENGTH, WIDTH)
        return self.linear(merged, WIDTH)

    def feed_forward(self, rows: Node) -> Node:
        gate = self.linear(rows, HIDDEN)
        exp = self.pointwise("aten.exp.default", self.pointwise("aten.neg.default", gate))
        silu = self.pointwise("aten.div.Tensor", gate, self.pointwise("aten.add.Tensor", exp, 1))
        product = self.pointwise("aten.mul.Tensor", silu, self.linear(rows, HIDDEN))
        return self.linear(self.reshape(product, BATCH * LENGTH, HIDDEN), WIDTH)
