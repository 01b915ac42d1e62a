"""Seeded random calls of PyTorch's ops. Most are valid, and some have one thing wrong.

Arguments are drawn by their names and types in the schema. A recipe supplies those that must fit
together, such as the operands of a convolution.
"""

import math
import random

import torch

FLOATS = [torch.float32, torch.float32, torch.float16, torch.bfloat16, torch.float64]
DTYPES = [*FLOATS, torch.bool, torch.uint8, torch.int32, torch.int64, torch.complex64]
FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last]
SIZES = [1, 2, 3, 3, 4, 5, 6]
NUMBERS = [2, 3, 1, 0.5, 2.0, -1, True]
NUMERIC = ("number", "float")
RECIPES = {}


class Size(int):
    """An integer argument that may be written in terms of symbols."""


class Draw(random.Random):
    """The choices for one call."""

    def __init__(self, seed):
        super().__init__(seed)
        self.dtype = self.choice(FLOATS if self.chance(0.6) else DTYPES)
        self.shape = self.sizes(self.choice([0, 1, 2, 2, 3, 3, 4, 4, 4, 5]))
        self.faulty = self.chance(0.3)

    def chance(self, probability):
        return self.random() < probability

    def slip(self):
        return self.faulty and self.chance(0.25)

    def size(self):
        return 0 if self.chance(0.01) else self.choice(SIZES)

    def sizes(self, rank):
        return [self.size() for _ in range(rank)]

    def dim(self, rank=None):
        rank = max(len(self.shape) if rank is None else rank, 1)
        return self.choice([rank, -rank - 1]) if self.slip() else self.randrange(-rank, rank)

    def dims(self):
        return [self.dim() for _ in range(self.choice([0, 1, 1, 1, 2]))]

    def size_at(self, dim):
        return self.shape[dim % len(self.shape)] if self.shape else 1

    def resized(self, dim, *sizes):
        dim %= max(len(self.shape), 1)
        return [*self.shape[:dim], *sizes, *self.shape[dim + 1 :]]

    def broadcastable(self, shape):
        kept = shape[self.choice([0, 0, self.randint(0, len(shape))]) :]
        return [1 if self.chance(0.2) else size for size in kept]

    def strides(self, shape):
        order = list(range(len(shape)))
        style = self.choice(["plain", "plain", "channels last", "permuted", "gapped"])
        if style == "channels last":
            order = order[:1] + order[2:] + order[1:2]
        elif style != "plain":
            self.shuffle(order)
        strides, step = [0] * len(shape), 1
        for dim in reversed(order):
            scale = self.choice([0, 1, 1, 2]) if style == "gapped" else 1
            strides[dim] = step * scale
            step *= max(shape[dim], 1) * max(scale, 1)
        return strides

    def tensor(self, shape, dtype=None, fill=1):
        if self.slip():
            shape = self.choice([[*shape, 2], shape[1:], [*shape[:-1], 2 * self.size()]])
        dtype = self.choice(DTYPES) if self.slip() else dtype or self.dtype
        strides = self.strides(shape)
        length = 1 + sum(size * stride for size, stride in zip(shape, strides, strict=True))
        return torch.full([length], fill, dtype=dtype).as_strided(shape, strides)

    def optional(self, shape):
        return self.tensor(shape) if self.chance(0.7) else None

    def index(self, shape):
        return self.tensor(shape, torch.int64, fill=0)

    def regrouped(self, shape):
        """Another shape with as many elements."""
        factors = [f for size in shape for f in {4: [2, 2], 6: [2, 3]}.get(size, [size])]
        if self.chance(0.2):
            self.shuffle(factors)
        sizes = []
        for factor in factors + [1] * self.chance(0.2) + [2] * self.slip():
            if sizes and self.chance(0.4):
                sizes[-1] *= factor
            else:
                sizes.append(factor)
        return sizes

    def with_free_size(self, shape, probability=0.2):
        return [-1 if self.chance(probability) else Size(size) for size in shape]


def by_schema(draw, argument, is_first):
    """A value for an argument that no recipe gave."""
    kind = str(argument.real_type)
    if kind.startswith("Optional[") and draw.chance(0.5):
        return None
    kind = kind.removeprefix("Optional[").removesuffix("]") if "Optional" in kind else kind
    if kind == "Tensor" and is_first:
        return draw.tensor(draw.shape)
    if kind == "Tensor" and argument.name == "mask":
        return draw.tensor(draw.broadcastable(draw.shape), torch.bool)
    if kind == "Tensor":
        dtype = draw.choice(DTYPES) if draw.chance(0.3) else None
        return draw.tensor(draw.broadcastable(draw.shape), dtype)
    if argument.name in ("size", "shape"):
        return [Size(size) for size in draw.sizes(draw.randint(0, 4))]
    if "dim" in argument.name.removeprefix("keepdim") or "axis" in argument.name:
        return draw.dims() if kind.startswith("List") else draw.dim()
    if argument.default_value is not None and argument.name != "alpha" and kind in NUMERIC:
        return argument.default_value
    return draw.choice(
        {
            "number": NUMBERS,
            "int": SIZES,
            "float": [0.0, 0.5],
            "bool": [False, True],
            "ScalarType": DTYPES,
            "MemoryFormat": FORMATS,
            "Layout": [torch.strided],
            "Device": [torch.device("cpu")],
            "Generator": [None],
        }.get(kind, [argument.default_value])
    )


def random_arguments(op, seed):
    """The arguments of a call, by name and in the schema's order."""
    draw = Draw(f"{op} {seed}")
    recipe = RECIPES.get(op.overloadpacket.__name__)
    given = {"pin_memory": None, "requires_grad": False, "sparse": False}
    given.update(recipe(draw, op) if recipe else {})
    arguments = {}
    for argument in op._schema.arguments:
        is_first = not any(isinstance(value, torch.Tensor) for value in arguments.values())
        name = argument.name
        arguments[name] = given[name] if name in given else by_schema(draw, argument, is_first)
    return arguments


def recipe(names):
    def register(function):
        RECIPES.update(dict.fromkeys(names.split(), function))
        return function

    return register


@recipe("where")
def where(draw, op):
    return {"condition": draw.tensor(draw.broadcastable(draw.shape), torch.bool)}


@recipe("div divide")
def divide(draw, op):
    return {"rounding_mode": draw.choice([None, "floor", "trunc", "nearest"])}


@recipe("masked_fill fill")
def fill(draw, op):
    return {"value": draw.tensor([]) if op._overloadname == "Tensor" else draw.choice(NUMBERS)}


@recipe("_softmax_backward_data _log_softmax_backward_data")
def softmax_backward(draw, op):
    return {"output": draw.tensor(draw.shape), "input_dtype": draw.dtype}


@recipe("mm addmm _addmm_activation bmm baddbmm _int_mm")
def matrix_product(draw, op):
    name = op.overloadpacket.__name__
    draw.dtype = torch.int8 if name == "_int_mm" else draw.dtype
    batch = draw.sizes(name.startswith("b"))
    m, k, n = draw.sizes(3)
    a, b = draw.tensor([*batch, m, k]), draw.tensor([*batch, k, n])
    first = draw.tensor(draw.broadcastable([*batch, m, n])) if "add" in name else a
    return {"self": first, "mat1": a, "mat2": b, "batch1": a, "batch2": b, "alpha": 1}


@recipe("_scaled_mm")
def scaled_product(draw, op):
    draw.dtype = torch.float8_e4m3fn
    one = torch.ones([])
    return {
        "self": torch.ones(16, 32, dtype=draw.dtype),
        "mat2": torch.ones(48, 16 if draw.slip() else 32, dtype=draw.dtype).t(),
        **{"scale_a": one, "scale_b": one, "bias": None, "scale_result": None},
        "out_dtype": draw.choice([None, torch.float32, torch.bfloat16]),
    }


@recipe("matmul linalg_matmul")
def matmul(draw, op):
    batch = draw.broadcastable(draw.shape[:-2])
    inner = draw.size_at(-1)
    return {"other": draw.tensor(draw.choice([[inner], [*batch, inner, draw.size()]]))}


@recipe("mv dot outer")
def vector_product(draw, op):
    draw.shape = draw.sizes(2 if op.overloadpacket.__name__ == "mv" else 1)
    return dict.fromkeys(["vec", "tensor", "vec2"], draw.tensor(draw.shape[-1:]))


@recipe("linear")
def linear(draw, op):
    width = draw.size()
    return {"weight": draw.tensor([width, draw.size_at(-1)]), "bias": draw.optional([width])}


@recipe("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu")
def attention(draw, op):
    # The bare kernel trusts its caller, and so is given only what it can read.
    bare = op.overloadpacket.__name__.startswith("_")
    draw.faulty &= not bare
    batch = draw.choices(SIZES, k=2 if bare else draw.choice([1, 2, 2, 2]))
    queries, keys, width = draw.choices(SIZES, k=3)
    shared = [*batch[:-1], 1] if not bare and draw.chance(0.2) else batch
    mask = draw.broadcastable([*batch, queries, keys])
    mask = draw.tensor(mask, draw.choice([torch.bool, draw.dtype]))
    return {
        "query": draw.tensor([*batch, queries, width]),
        "key": draw.tensor([*shared, keys, width]),
        "value": draw.tensor([*shared, keys, width if bare or draw.chance(0.8) else 2]),
        "attn_mask": mask if not bare and draw.chance(0.4) else None,
        "dropout_p": draw.choice([0.0, 0.0, 0.0, 0.5]),
        "is_causal": draw.chance(0.2),
    }


@recipe("view _unsafe_view reshape view_as reshape_as")
def reshape(draw, op):
    shape = draw.regrouped(draw.shape)
    free = draw.with_free_size(shape)
    return {"size": free, "shape": free, "other": draw.tensor(shape)}


@recipe("unflatten")
def unflatten(draw, op):
    dim = draw.dim()
    return {"dim": dim, "sizes": draw.with_free_size(draw.regrouped([draw.size_at(dim)]))}


@recipe("expand broadcast_to expand_as")
def expand(draw, op):
    return {
        "self": draw.tensor(draw.broadcastable(draw.shape)),
        "size": draw.with_free_size(draw.shape),
        "other": draw.tensor(draw.shape),
    }


@recipe("permute empty_permuted")
def permute(draw, op):
    rank = len(draw.shape)
    order = draw.sample(range(rank), rank)[draw.slip() :] + [0] * draw.slip()
    dims = [dim - rank * draw.chance(0.3) for dim in order]
    return {"dims": dims, "physical_layout": order, "size": draw.shape}


@recipe("movedim moveaxis")
def movedim(draw, op):
    return {"source": draw.dim(), "destination": draw.dim()}


@recipe("as_strided empty_strided new_empty_strided")
def strided(draw, op):
    return {
        "self": torch.ones(2**19, dtype=draw.dtype),
        "size": draw.shape,
        "stride": draw.strides(draw.shape)[draw.slip() :],
    }


@recipe("slice slice_scatter narrow")
def part(draw, op):
    dim, step = draw.dim(), 0 if draw.slip() else draw.choice([1, 1, 2, 3])
    start, end = draw.choice([0, 0, 1, 2, -2, -9]), draw.choice([None, 2**63 - 1, -1, 2, 4])
    length = len(range(draw.size_at(dim))[start : end : step or 1])
    source = draw.tensor(draw.resized(dim, length))
    return {"dim": dim, "start": start, "end": end, "step": step, "length": length, "src": source}


@recipe("select select_scatter")
def select(draw, op):
    dim = draw.dim()
    return {"dim": dim, "index": draw.dim(draw.size_at(dim)), "src": draw.tensor(draw.resized(dim))}


@recipe("split unsafe_split split_with_sizes unsafe_split_with_sizes")
def split(draw, op):
    dim = draw.dim()
    first = draw.randint(0, draw.size_at(dim))
    sizes = [first, draw.size_at(dim) - first + draw.slip()]
    each = sizes if op._overloadname == "sizes" else draw.size()
    return {"dim": dim, "split_size": each, "split_sizes": sizes}


@recipe("cat concat concatenate stack")
def join(draw, op):
    dim, count = draw.dim(), draw.randint(1, 3)
    shapes = [draw.resized(dim, draw.size()) for _ in range(count)] + [[0]] * draw.chance(0.1)
    if op.overloadpacket.__name__ == "stack":
        dim, shapes = draw.dim(len(draw.shape) + 1), [draw.shape] * count
    dtypes = [draw.dtype] * 9 + DTYPES[:6]
    return {"dim": dim, "tensors": [draw.tensor(shape, draw.choice(dtypes)) for shape in shapes]}


@recipe("pad constant_pad_nd")
def pad(draw, op):
    count = 2 * draw.randint(1, 2) + draw.slip()
    return {"pad": draw.choices([0, 0, 1, 2, -1], k=count)}


@recipe("repeat roll")
def repeat(draw, op):
    count = len(draw.shape) + draw.chance(0.3) - draw.slip()
    return {"repeats": draw.choices([1, 2], k=count), "shifts": [1]}


@recipe("gather scatter scatter_add scatter_reduce")
def gather(draw, op):
    shape = [draw.randint(min(size, 1), size) for size in draw.shape]
    given = {"index": draw.index(shape), "src": draw.tensor(shape), "sparse_grad": False}
    return {**given, "reduce": "sum"}


@recipe("index_select index_add index_copy")
def index_select(draw, op):
    dim, count = draw.dim(), draw.size()
    source = draw.tensor(draw.resized(dim, count))
    return {"dim": dim, "index": draw.index([count]), "source": source, "alpha": 1}


@recipe("index _unsafe_index index_put _unsafe_index_put")
def index(draw, op):
    shape = draw.sizes(draw.randint(1, 2))
    count = draw.randint(0, max(len(draw.shape) - 1, 0))
    others = [draw.index(draw.broadcastable(shape)) for _ in range(count)]
    indices = [other if draw.chance(0.5) else None for other in others]
    return {"indices": [*indices, draw.index(shape)], "values": draw.tensor([])}


@recipe("copy")
def copy(draw, op):
    return {"self": draw.tensor(draw.shape).clone()}


@recipe("embedding embedding_dense_backward")
def embedding(draw, op):
    draw.faulty &= op.overloadpacket.__name__ == "embedding"
    return {
        "weight": draw.tensor(draw.choices(SIZES, k=2)),
        "grad_output": draw.tensor([*draw.shape, 4]),
        "indices": draw.index(draw.shape),
        "padding_idx": -1,
    }


@recipe("arange iota")
def arange(draw, op):
    whole = op.namespace == "prims"
    ends = [0, 1, Size(5), Size(6), -3] + ([] if whole else [2.5])
    steps = [1, 2, -1] + ([] if whole else [0.5, 0])
    return {"start": draw.choice(ends), "end": draw.choice(ends), "step": draw.choice(steps)}


@recipe("inductor_force_stride_order")
def forced_strides(draw, op):
    given = draw.tensor(draw.shape)
    return {"input": given, "stride": list(torch.empty_like(given).stride())}


@recipe("inductor_lookup_seed inductor_random")
def seeded(draw, op):
    seeds = torch.ones(2, dtype=torch.int64)
    return {"seeds": seeds, "index": 1, "seed": seeds[0], "mode": "rand"}


@recipe("randint")
def randint(draw, op):
    return {"low": 0, "high": 2}


@recipe("layer_norm native_layer_norm rms_norm")
def layer_norm(draw, op):
    shape = draw.shape[-draw.randint(1, 2) :]
    given = {"input": draw.tensor(draw.shape), "normalized_shape": [Size(n) for n in shape]}
    draw.dtype = torch.float32 if draw.chance(0.2) else draw.dtype
    return {**given, "weight": draw.optional(shape), "bias": draw.optional(shape)}


@recipe("batch_norm native_batch_norm group_norm _native_batch_norm_legit")
@recipe("_native_batch_norm_legit_no_training _native_batch_norm_legit_functional")
def channel_norm(draw, op):
    # The native forms trust their caller.
    draw.faulty &= "native" not in op.overloadpacket.__name__
    shape = draw.choices(SIZES, k=draw.randint(2, 5))
    given = {"input": draw.tensor(shape), "num_groups": draw.choice([1, 2, shape[1]])}
    given.update({"training": True} if op._overloadname == "no_stats" else {})
    given.update({name: draw.optional(shape[1:2]) for name in ("weight", "bias")})
    statistics = {name: draw.tensor(shape[1:2]).clone() for name in ("running_mean", "running_var")}
    return {**given, **statistics, "eps": 1e-5}


def spatial_rank(draw, op):
    digits = [int(c) for c in op.overloadpacket.__name__ if c.isdigit()]
    return digits[0] if digits else draw.choice([1, 2, 2, 2, 3])


def window(draw, rank):
    return {
        "kernel_size": draw.choices([1, 2, 2, 4], k=rank),
        "stride": draw.choices([1, 2, 3], k=rank),
        "padding": draw.choices([0, 0, 1], k=rank),
        "dilation": draw.choices([1, 1, 2], k=rank),
        "output_padding": draw.choices([0, 0, 0, 1], k=rank),
        "output_size": draw.choices(SIZES, k=rank),
    }


@recipe("convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d")
def convolution(draw, op):
    name, rank = op.overloadpacket.__name__, spatial_rank(draw, op)
    given = window(draw, rank)
    transposed = "transpose" in name or (name == "convolution" and draw.chance(0.3))
    groups, inputs, outputs = draw.choice([1, 1, 2]), *draw.choices(SIZES, k=2)
    channels = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    batch = draw.sizes(name == "convolution" or draw.chance(0.8))
    return {
        **given,
        "input": draw.tensor([*batch, groups * inputs, *draw.choices([4, 8, 10], k=rank)]),
        "weight": draw.tensor(channels + given["kernel_size"]),
        "bias": draw.optional([groups * outputs]),
        "groups": groups,
        "transposed": transposed,
    }


@recipe("max_pool1d max_pool2d max_pool3d max_pool2d_with_indices avg_pool1d avg_pool2d")
@recipe("adaptive_avg_pool1d adaptive_avg_pool2d _adaptive_avg_pool2d")
@recipe("_low_memory_max_pool_with_offsets")
def pool(draw, op):
    rank = 2 if op.namespace == "prims" else spatial_rank(draw, op)
    draw.shape = draw.sizes(draw.choice([1, 2, 2])) + draw.choices([4, 8, 10], k=rank)
    return window(draw, rank)


def with_symbols(number):
    """Writes each factor of 3 or 5 as a symbol that has that value."""
    factors = []
    for prime in (3, 5):
        power = round(math.log(math.gcd(number, prime**20), prime)) if number else 0
        number //= prime**power
        factors += [f"s{prime}"] * power
    return "*".join([str(number)] * (number != 1 or not factors) + factors)
