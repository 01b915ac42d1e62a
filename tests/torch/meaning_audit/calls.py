"""Random calls of an op, from its schema. Most are near a valid one, and some are valid."""

import math

import torch

from rewright._check.common.description import NO_DEFAULT
from rewright._check.prove.dtypes import USUAL

EQUATIONS = ["ij,jk->ik", "bij,bkj->bik", "...i,...i->...", "ij->ji", "i,j->ij", "bij,j->b"]
# The kernel does not check these shapes, and reads whatever lies beyond them.
UNCHECKED = {
    "native_batch_norm_legit_no_training": (
        "input",
        "weight",
        "bias",
        "running_mean",
        "running_var",
    ),
    "inductor_force_stride_order": ("input",),
}
WORDS = {
    "approximate": ["none", "tanh", "other"],
    "rounding_mode": ["floor", "trunc", "other"],
    "padding": ["valid", "same"],
    "mode": ["constant"],
}


class Caller:
    """`dtype` is that of most tensors."""

    def __init__(self, op, random, dtype):
        self.op, self.random, self.dtype = op, random, dtype
        self.word = op.family.partition("::")[2].strip("_")
        self.shape = self.sizes(random.choice([0, 1, 1, 2, 2, 2, 3, 3, 4]))

    def size(self):
        return self.random.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4])

    def sizes(self, rank):
        return [self.size() for _ in range(rank)]

    def rarely(self, odds=0.08):
        return self.random.random() < odds

    def operands(self):
        plan = self.plan()
        return [self.operand(each, plan) for each in self.op.parameters]

    def operand(self, parameter, plan):
        name = parameter.name
        if parameter.optional and self.rarely(0.1 if name.startswith("running") else 0.4):
            return None
        if parameter.kind == "Tensor":
            if parameter.is_list:
                shapes = plan.get(name) or [self.shape] * self.random.randint(1, 3)
                return [self.tensor(name, shape) for shape in shapes]
            if self.op.wraps_numbers and name == "other" and self.rarely(0.2):
                return self.number()
            return self.tensor(name, plan.get(name, self.shape))
        if name in plan and (
            parameter.kind == "any" or self.word.startswith("inductor") or not self.rarely()
        ):
            return plan[name]
        if parameter.kind in ("device", "layout", "memory_format") or name in (
            "pin_memory",
            "path",
        ):
            return torch.device("cpu") if parameter.default is NO_DEFAULT else parameter.default
        if parameter.default is not NO_DEFAULT and self.rarely(0.3):
            return parameter.default
        if parameter.is_list:
            count = parameter.length if parameter.length > 1 else self.random.randint(0, 3)
            return [self.item(parameter) for _ in range(count)]
        return self.item(parameter)

    def item(self, parameter):
        choice = self.random.choice
        if parameter.is_dim:
            rank = len(self.shape) + self.rarely(0.2)
            return self.random.randint(-max(rank, 1), max(rank - 1, 0))
        return {
            "Scalar": self.number,
            "int": lambda: choice([-3, -2, -1, 0, 1, 1, 2, 2, 3, 5]),
            "float": lambda: choice([0.0, 0.25, 0.5]),
            "bool": lambda: choice([False, True]),
            "dtype": lambda: choice(USUAL),
            "str": lambda: choice(WORDS.get(parameter.name, EQUATIONS)),
        }[parameter.kind]()

    def number(self):
        if self.rarely():
            return self.random.choice([True, False, 1000, 1e6, -math.inf])
        return self.random.choice([0, 1, 1, 2, 2, 3, -1, -2, 0.5, 1.0, 2.0, -1.5])

    def tensor(self, name, shape):
        shape = list(shape)
        if self.rarely(0.15) and shape and name not in UNCHECKED.get(self.word, ()):
            place = self.random.randrange(len(shape))
            shape[place : place + 1] = self.random.choice(
                [[1], [1], [], [self.size()], [1, shape[place]]]
            )
        dtype = self.dtype
        if name in ("mask", "condition") or (name == "attn_mask" and self.rarely(0.5)):
            dtype = torch.bool
        if name in ("index", "indices"):
            return torch.zeros(
                shape, dtype=self.random.choice([torch.int64] * 4 + [torch.int32, dtype])
            )
        if self.rarely(0.15):
            dtype = self.random.choice(USUAL)
        low = 1 if name == "running_var" else -3 * dtype.is_signed
        step = 4 if dtype.is_floating_point else 1
        high = 1 if dtype is torch.bool else 3 * step
        numbers = [
            self.random.randint(min(low * step, high), high) / step for _ in range(math.prod(shape))
        ]
        return torch.tensor(numbers).reshape(shape).to(dtype)

    def plan(self):
        """Shapes and arguments that fit together, by the names of the parameters."""
        random, word, shape = self.random, self.word, self.shape
        b, m, k, n = self.sizes(4)
        rank = len(shape)
        dim = random.randrange(max(rank, 1))
        along = shape[dim] if shape else 1
        if "conv" in word and "convert" not in word:
            return self.convolution()
        if word == "scaled_dot_product_attention":
            batch, groups = self.sizes(random.randint(0, 1)), random.choice([1, 1, 2])
            plan = {
                "query": [*batch, b * groups, m, k],
                "key": [*batch, b, n, k],
                "value": [*batch, b, n, 2],
            }
            return plan | {"attn_mask": [m, n], "dropout_p": 0.0, "enable_gqa": groups > 1}
        if word in ("mm", "addmm", "addmm_activation"):
            return {
                "self": [m, k] if word == "mm" else random.choice([[n], [m, n], []]),
                "mat1": [m, k],
                "mat2": [k, n],
            }
        if word in ("bmm", "baddbmm"):
            return {
                "self": [b, m, k if word == "bmm" else n],
                "mat2": [b, k, n],
                "batch1": [b, m, k],
                "batch2": [b, k, n],
            }
        if word in ("matmul", "linalg_matmul", "linear"):
            other = random.choice([shape[-1:], [*shape[-1:], n], [*shape[:-2], *shape[-1:], n]])
            return {"other": other, "weight": [n, *shape[-1:]], "bias": [n]}
        if word == "addmv":
            return {"self": [m], "mat": [m, k], "vec": [k]}
        if word in ("mv", "dot", "outer"):
            return {"self": [m, k] if word == "mv" else [k], "vec": [k], "tensor": [k], "vec2": [n]}
        if word == "einsum":
            equation = random.choice(EQUATIONS)
            sizes = {"b": [b], "i": [m], "j": [k], "k": [n], ".": [2]}
            words = equation.replace("...", ".").partition("->")[0].split(",")
            return {
                "equation": equation,
                "tensors": [[s for c in each for s in sizes[c]] for each in words],
            }
        if "batch_norm" in word:
            return dict.fromkeys(["weight", "bias", "running_mean", "running_var"], shape[1:2]) | {
                "training": False
            }
        if word == "group_norm":
            return {"weight": shape[1:2], "bias": shape[1:2], "num_groups": random.randint(1, 2)}
        if word == "int_mm":
            self.dtype = torch.int8 if self.rarely(0.7) else self.dtype
            return {"self": [m, k], "mat2": [k, n]}
        if word.endswith("_norm") and "vector" not in word:
            last = shape[-random.randint(1, 2) :]
            return {"normalized_shape": last, "weight": last, "bias": last}
        if word in ("view", "unsafe_view", "reshape", "view_as", "reshape_as"):
            sizes = random.choice(
                [
                    random.sample(shape, rank),
                    [math.prod(shape[:1]), math.prod(shape[1:])],
                    [1, *shape],
                ]
            )
            written = [-1, *sizes[1:]] if self.rarely(0.4) else sizes
            return {"size": written, "shape": written, "other": sizes}
        if word in ("expand", "expand_as", "broadcast_to"):
            sizes = [
                *self.sizes(random.randint(0, 1)),
                *[self.size() if s == 1 else s for s in shape],
            ]
            return {"size": [-1 if self.rarely() else size for size in sizes], "other": sizes}
        if word == "slice_scatter":
            start, step = random.randint(-2, 2), random.randint(1, 2)
            part = [*shape[:dim], len(range(along)[start::step]), *shape[dim + 1 :]]
            return {"dim": dim, "start": start, "end": None, "step": step, "src": part}
        if word == "index":
            items = [None, ..., 0, -1, 1, slice(None), slice(1, None), slice(None, -1, 2)]
            return {"index": random.sample(items, random.randint(0, 3))}
        cut = random.randint(0, along)
        plans = {
            "permute": {
                "dims": [d - rank * self.rarely(0.3) for d in random.sample(range(rank), rank)]
            },
            "unflatten": {"dim": dim, "sizes": random.choice([[along, 1], [-1, 2], [1, -1]])},
            "split_with_sizes": {"dim": dim, "split_sizes": [cut, along - cut]},
            "split": {"dim": dim, "split_size": [cut, along - cut]}
            if "sizes" in self.op.name
            else {},
            "masked_fill": {"value": []} if "Tensor" in self.op.name else {},
            "embedding": {"weight": [m + 1, k], "padding_idx": -1, "sparse": False},
            "index_select": {"index": [n]},
            "constant_pad_nd": {
                "pad": [random.randint(-1, 2) for _ in range(2 * random.randint(0, 2))]
            },
            "repeat": {"repeats": self.sizes(rank + self.rarely(0.3))},
            "tile": {"dims": self.sizes(random.randint(0, 3))},
            "select_scatter": {"dim": dim, "src": [*shape[:dim], *shape[dim + 1 :]]},
            "adaptive_avg_pool2d": {"output_size": [1, 1]},
            "repeat_interleave": {"output_size": None},
            "roll": {"shifts": [random.randint(-4, 4)], "dims": [dim]},
            "dropout": {"train": False},
            "inductor_force_stride_order": {"stride": list(torch.empty(shape).stride())},
        }
        return plans.get(word, plans["constant_pad_nd"] if word == "pad" else {"size": shape})

    def convolution(self):
        random = self.random
        count = int(self.word[-2]) if self.word[-2].isdigit() else random.randint(1, 2)
        is_transposed = "transpose" in self.word or (
            self.word == "convolution" and self.rarely(0.5)
        )
        groups, depth, width = (random.randint(1, 2) for _ in range(3))

        def each(*options):
            return [random.choice(options) for _ in range(count)]

        weight = [groups * depth, width] if is_transposed else [groups * width, depth]
        batch = [self.size()] if self.word == "convolution" or self.rarely(0.7) else []
        plan = {
            "input": [*batch, groups * depth, *each(2, 3, 4)],
            "weight": [*weight, *each(1, 2, 2)],
        }
        plan |= {"bias": [groups * width], "groups": groups, "transposed": is_transposed}
        plan |= {
            "stride": each(1, 1, 2),
            "dilation": each(1, 1, 2),
            "output_padding": each(0, 0, 0, 1),
        }
        return plan | ({} if self.op.name.endswith("padding") else {"padding": each(0, 1)})
