"""Calls made up from schemas, for the overloads that no sample reaches. Most of them raise."""

import re

import torch
import torch._inductor.inductor_prims

from .call import make_call

SHAPES = ((2, 2), (2,), (2, 2, 2), (2, 2, 2, 2), (1,))
INDEX = re.compile(r"ind(ex|ices)|offsets|target|pivots|lengths")
MASK = re.compile(r"mask|condition")

# Kernels that trust their arguments, and may crash on made-up ones; and ops that print or change
# the process.
UNSAFE = re.compile(
    r"backward|sparse|nested|mkldnn|fbgemm|quantiz|_q_|rnn|lstm|gru|_pack|_cufft|_print|_test_"
    r"|_sobol|_fft_|_ctc_|embedding_bag|_unsafe_(masked_)?index|_transform|_native_multi|_nnpack"
    r"|_reshape_alias|_batch_dim|_fused_|_cummax|_cummin|_int[48]|_dyn_quant|_foobar|ldl_solve"
    r"|lu_solve|lu_unpack|batch_norm|_cdist|_pdist|unpool|fractional|_segment|_histogramdd|_padded"
    r"|_convert_indices"
)


def make_tensor(name, shape, dtype):
    if INDEX.search(name):
        return torch.zeros(shape, dtype=torch.int64)
    return torch.rand(shape) < 0.5 if MASK.search(name) else (torch.rand(shape) + 1).to(dtype)


def make_argument(argument, shape, dtype, flag):
    """Raises KeyError for a type that it cannot make."""
    name, kind = argument.name, re.sub(r"Optional\[(.*?)\]", r"\1", str(argument.real_type))
    if kind == "Tensor":
        return make_tensor(name, shape, dtype)
    if kind == "List[Tensor]":
        return [make_tensor(name, shape, dtype) for _ in range(1 + flag)]
    if kind == "bool":
        return flag
    if argument.has_default_value():
        return argument.default_value
    if str(argument.real_type).startswith("Optional"):
        return None
    number = 0 if "dim" in name else 1
    sizes = list(shape) if name in ("size", "shape") else [number] * (argument.N or 1)
    return {
        **{"int": number, "List[int]": sizes, "float": 0.5, "number": 2},
        **{"List[number]": [2] * (1 + flag), "ScalarType": dtype, "Device": torch.device("cpu")},
    }[kind]


def calls_of(name):
    namespace, family, overload = re.fullmatch(r"(\w+)::(\w+)\.?(\w*)", name).groups()
    op = getattr(getattr(getattr(torch.ops, namespace), family), overload or "default")
    for dtype, shape in [*((torch.float32, each) for each in SHAPES), (torch.int64, SHAPES[0])]:
        calls = []
        for flag in (False, True):
            try:
                values = [
                    (each, make_argument(each, shape, dtype, flag)) for each in op._schema.arguments
                ]
            except KeyError:
                return
            args = [value for each, value in values if not each.kwarg_only]
            kwargs = {each.name: value for each, value in values if each.kwarg_only}
            calls.append(make_call(f"torch.ops.{op}", args, kwargs))
        yield list({call.text: call for call in calls if call}.values())


def generated_calls(covered, works):
    """For each overload outside `covered`, the calls with the first shape for which any `works`."""
    torch.default_generator.manual_seed(0)
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        callee = "torch.ops." + name.replace("::", ".") + ("" if "." in name else ".default")
        if (
            name.startswith(("aten::", "prims::"))
            and callee not in covered
            and not UNSAFE.search(name)
        ):
            for calls in calls_of(name):
                if working := [call for call in calls if works(call)]:
                    yield from working
                    break
