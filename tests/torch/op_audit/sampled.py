"""Calls from PyTorch's own samples: each function, its methods, and the aten ops beneath them."""

import contextlib
import itertools
from collections import defaultdict

import torch
from torch.fx.node import _get_qualified_name
from torch.overrides import TorchFunctionMode
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .call import copy_of, make_call

DTYPES = (torch.float32, torch.int64, torch.complex64, torch.bool)
MAX_ELEMENTS = 20_000


class Collection:
    """Keeps up to `limit` calls of each callee that differ in their text or their ranks."""

    def __init__(self, limit):
        self.limit = limit
        self.by_callee = defaultdict(dict)

    def add(self, callee, args, kwargs):
        kept = self.by_callee[callee]
        call = make_call(callee, args, kwargs) if len(kept) < self.limit else None
        if call is None or any(each.numel() > MAX_ELEMENTS for each in call.tensors.values()):
            return
        key = (call.text, *((each.dim(), each.dtype) for each in call.tensors.values()))
        if key not in kept:
            with torch._C._DisableTorchDispatch(), torch.inference_mode(False), torch.no_grad():
                call.tensors = {name: copy_of(each) for name, each in call.tensors.items()}
            kept[key] = call

    def calls(self):
        return [call for kept in self.by_callee.values() for call in kept.values()]


class SpellingRecorder(TorchFunctionMode):
    def __init__(self, collection):
        super().__init__()
        self.collection = collection

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if getattr(torch.Tensor, name, None) is func:
            self.collection.add(f".{name}", args, kwargs)
        elif name != "__get__" and not isinstance(func, torch._ops.OperatorBase):
            self.collection.add(_get_qualified_name(func), args, kwargs)
        return func(*args, **kwargs)


class OverloadRecorder(TorchDispatchMode):
    def __init__(self, collection):
        super().__init__()
        self.collection = collection

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.collection.add(f"torch.ops.{func}", args, kwargs or {})
        return func(*args, **(kwargs or {}))


def spread_samples(info, count):
    """Samples from all over the list, since neighbours differ little."""
    dtype = next((each for each in DTYPES if each in info.supported_dtypes("cpu")), None)
    if dtype is None or info.name.startswith("jiterator"):  # those need a GPU
        return []
    torch.default_generator.manual_seed(0)
    needs_grad = info.supports_autograd and dtype.is_floating_point
    samples = info.sample_inputs("cpu", dtype, requires_grad=needs_grad, set_seed=False)
    samples = list(itertools.islice(samples, 8 * count))
    return samples[:: -(-len(samples) // count) or 1]


def record_sample(collection, info, sample):
    args, kwargs = (sample.input, *sample.args), sample.kwargs
    for variant in (info, *info.aliases):
        for method in (variant.method_variant, variant.inplace_variant):
            name = getattr(method, "__name__", "")
            if isinstance(sample.input, torch.Tensor) and hasattr(torch.Tensor, name):
                collection.add(f".{name}", args, kwargs)
        # Without autograd, the dispatcher shows an op before it takes it apart.
        with torch.inference_mode(), OverloadRecorder(collection), SpellingRecorder(collection):
            variant.op(*args, **kwargs)
    with OverloadRecorder(collection):
        results = [each for each in tree_leaves(info.op(*args, **kwargs)) if needs_gradient(each)]
        torch.autograd.backward(results, [torch.ones_like(each) for each in results])


def needs_gradient(value):
    return isinstance(value, torch.Tensor) and value.requires_grad


def sampled_calls(count):
    collection = Collection(count)
    for info in op_db:
        for sample in spread_samples(info, count):
            with contextlib.suppress(RuntimeError):  # an op without a backward pass, say
                record_sample(collection, info, sample)
    return collection.calls()
