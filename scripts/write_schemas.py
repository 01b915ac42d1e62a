"""Writes rules/torch/schemas.rw from the installed PyTorch.

Each overload gets its schema, and the facts that PyTorch itself records: its tags, its dispatch
keys and its derivative formulas. Clauses only add, so a fact that needs a condition is left out
here and stated in the other files of rules/torch/.
"""

# torchgen has no type annotations that mypy may use.
# mypy: disable-error-code="import-untyped"

import argparse
import importlib
import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torchgen
from torch._inductor.decomposition import select_decomp_table
from torchgen.api.autograd import match_differentiability_info
from torchgen.api.python import PythonSignatureGroup, signature
from torchgen.gen import parse_native_yaml
from torchgen.packaged.autograd.gen_python_functions import sort_overloads
from torchgen.packaged.autograd.load_derivatives import load_derivatives

# PyTorch has no stubs for these.
Overload = Any  # a torch._ops.OpOverload
Native = Any  # an entry of native_functions.yaml, with its derivative formulas

TARGET = Path(__file__).resolve().parent.parent / "rules" / "torch" / "schemas.rw"

# Importing these registers ops.
MODULES = ("torch._inductor.inductor_prims", "torch.distributed._functional_collectives")
COLLECTIVES = ("_c10d_functional", "_c10d_functional_autograd", "c10d_functional")
NAMESPACES = (
    *("aten", "prims", "rngprims", "inductor", "inductor_prims"),
    *("fsdp", "mempool", "profiler", "streams"),
    *COLLECTIVES,
)
# Traced graphs hold these, though the dispatcher does not.
JIT_ONLY = (
    "aten::element_size",
    "aten::is_non_overlapping_and_dense",
    "aten::is_strides_like_format",
    "aten::size",
    "aten::stride",
    "aten::sym_size",
    "aten::sym_stride",
)
# An op with one of these parameters draws random numbers only for some of its values.
RANDOM_SWITCHES = {"train", "training", "dropout", "dropout_p"}
# What these keep for the backward pass depends on which operands are tensors.
CONDITIONAL_SAVES = {
    "aten::mul.Tensor",
    "aten::mul_.Tensor",
    "aten::div.Tensor",
    "aten::div_.Tensor",
}


def find_overload(name: str) -> Overload:
    namespace, _, rest = name.partition("::")
    family, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), family), overload or "default")


def load_natives() -> dict[str, Native]:
    packaged = Path(torchgen.__file__).parent / "packaged"
    tables = [
        str(packaged / "ATen/native" / f"{name}.yaml") for name in ("native_functions", "tags")
    ]
    derivatives, _ = load_derivatives(str(packaged / "autograd/derivatives.yaml"), *tables)
    functions = parse_native_yaml(tables[0], tables[1]).native_functions
    natives = match_differentiability_info(functions, derivatives)
    return {f"aten::{native.func.func.name}": native for native in natives}


def has_kernel(name: str, *keys: str) -> bool:
    return name not in JIT_ONLY and any(
        torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in keys
    )


def is_out_variant(op: Overload) -> bool:
    return any(argument.is_out for argument in op._schema.arguments)


def gives_tensor(op: Overload) -> bool:
    return any("Tensor" in str(result.type) for result in op._schema.returns)


def in_parser_order(names: list[str], natives: dict[str, Native]) -> list[str]:
    """Orders one family as Python's argument parser tries it, with the `out=` overloads last."""
    if len(names) == 1:
        return names
    ordered = []
    for out in (False, True):
        part = [name for name in names if is_out_variant(find_overload(name)) == out]
        functions = [natives[name].func for name in part if name in natives]
        groups = [PythonSignatureGroup(signature(each), each, None) for each in functions]
        ordered += [f"aten::{group.base.func.name}" for group in sort_overloads(groups)]
        ordered += [name for name in part if name not in natives]
    return ordered


def schema_text(op: Overload) -> str:
    text = re.sub(r"__torch__[\w.]*(\[\])?|Dict\(.*?\)", "Any", str(op._schema))
    text = re.sub(r"Tensor\[\](\(\w+!?\))", r"Tensor\1[]", text)
    text = re.sub(r"\) -> (\S+ \w+)$", r") -> (\1)", text)
    # This schema claims a write for what is only a view.
    return text.replace("!", "") if op._schema.name == "prims::as_strided" else text


def is_always_decomposed(op: Overload) -> bool:
    """By Inductor. A decomposition that sometimes leaves the op alone returns NotImplemented."""
    function = select_decomp_table().get(op)
    if function is None or op._schema.is_mutable or not gives_tensor(op) or op.namespace != "aten":
        return False
    function = inspect.unwrap(getattr(function, "func", function))
    return inspect.isfunction(function) and "NotImplemented" not in function.__code__.co_names


def tags_of(name: str) -> Iterator[str]:
    op = find_overload(name)
    namespace, _, family = op._schema.name.partition("::")
    parameters = {argument.name for argument in op._schema.arguments}
    if torch.Tag.pointwise in op.tags:
        yield "pointwise"
    if torch.Tag.nondeterministic_seeded in op.tags and not parameters & RANDOM_SWITCHES:
        yield "random"
    if namespace in COLLECTIVES:
        yield "collective"
    # Inductor keeps `reshape`, and tracing keeps a question about sizes.
    if has_kernel(name, "CompositeImplicitAutograd") and gives_tensor(op) and family != "reshape":
        yield "composite"
    elif is_always_decomposed(op):
        yield "engine.decomposed"
    if has_kernel(name, "AutocastCPU", "AutocastCUDA"):
        yield "autocasts"
    if torch.Tag.inplace_view in op.tags:
        yield "reshapes"
    # The number in `x.to(0)` is a device.
    if torch._C._should_allow_numbers_as_tensors(family) and family != "to":
        yield "wraps_numbers"


def saved_by_formulas(op: Overload, native: Native) -> list[str]:
    formulas = [each for key, each in native.info.items() if key != "AutogradNestedTensor"]
    inputs = {saved.nctype.name for each in formulas for saved in each.all_saved_inputs}
    if op._schema.is_mutable and op._schema.name.endswith("_"):
        inputs.discard("self")  # an in-place op keeps a copy
    saved = [
        argument.name
        for argument in op._schema.arguments
        if argument.name in inputs and "Tensor" in str(argument.type)
    ]
    outputs = [saved.nctype.type for each in formulas for saved in each.all_saved_outputs]
    return saved + ["result"] * any("Tensor" in output.cpp_type() for output in outputs)


def saved_by(name: str, natives: dict[str, Native]) -> list[str] | None:
    """What autograd keeps of a call, or None where PyTorch does not record it."""
    op, native = find_overload(name), natives.get(name)
    if not (gives_tensor(op) or op._schema.is_mutable):
        return []
    if native is None or name in CONDITIONAL_SAVES or name.startswith("aten::_foreach"):
        return None
    if has_kernel(name, "CompositeImplicitAutograd"):
        return [] if op.is_view or torch.Tag.inplace_view in op.tags else None
    return saved_by_formulas(op, native) if native.info else []


def declaration(name: str, natives: dict[str, Native]) -> str:
    clauses = []
    if tags := list(tags_of(name)):
        clauses.append("tags " + ", ".join(tags))
    if re.match(r"aten::_foreach_\w+_\b", name):
        clauses.append("aliases self")  # Python's function returns the list that it wrote
    if (saved := saved_by(name, natives)) is not None:
        clauses.append("saves " + (", ".join(saved) or "nothing"))
    block = f" {{ {'  '.join(clauses)} }}" if clauses else ""
    return f"op {schema_text(find_overload(name))}{block}\n"


def schemas_text() -> str:
    for module in MODULES:
        importlib.import_module(module)
    families = defaultdict(list)
    for name in sorted({*torch._C._dispatch_get_all_op_names(), *JIT_ONLY}):
        if name.partition("::")[0] in NAMESPACES:
            families[name.partition(".")[0]].append(name)
    natives = load_natives()
    version = ".".join(torch.__version__.split(".")[:2])
    lines = [f"# Written by scripts/write_schemas.py from PyTorch {version}. Do not edit.\n\n"]
    for _, names in sorted(families.items()):
        lines += [declaration(name, natives) for name in in_parser_order(names, natives)]
    return "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", type=Path, default=TARGET, help="the file to write")
    parser.parse_args().target.write_text(schemas_text())


if __name__ == "__main__":
    main()
