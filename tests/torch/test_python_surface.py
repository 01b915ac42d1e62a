"""The package's public names and signatures are pinned by tests/surface/python.txt."""

import dataclasses
import inspect
from pathlib import Path

from pinning import assert_pinned

import rewright
import rewright.inductor


def signature(function):
    """Without annotations, whose text differs between versions of Python and PyTorch."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def members(owner):
    if dataclasses.is_dataclass(owner):
        yield from (field.name for field in dataclasses.fields(owner) if field.name[0] != "_")
    for name, member in vars(owner).items():
        if name in ("__init__", "__call__") or not name.startswith("_"):
            is_method = callable(member) or isinstance(member, classmethod)
            yield name + (signature(getattr(owner, name)) if is_method else "")


def surface(module, prefix=""):
    for public in module.__all__:
        name, value = prefix + public, getattr(module, public)
        if inspect.isclass(value):
            yield f"class {name}({', '.join(base.__name__ for base in value.__bases__)})"
            yield from (f"{name}.{member}" for member in members(value))
        else:
            yield name + (signature(value) if callable(value) else "")


def test_names_and_signatures():
    names = [*surface(rewright), *surface(rewright.inductor, "inductor.")]
    assert_pinned(names, Path(__file__).parents[1] / "surface" / "python.txt")
