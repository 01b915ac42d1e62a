"""Rewrite PyTorch's compiler graphs by rules.

model = torch.compile(model, options=rewright.options("fusions.rw"))
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._error import Error
from ._extern import Extern
from ._native import VERSION

__version__: str = VERSION
__all__ = ["Error", "Extern", "Pass", "__version__", "options"]

# These import PyTorch, so they are loaded when first used.
_LAZY = {"Pass": "._pass", "options": "._options"}

if TYPE_CHECKING:
    from ._options import options
    from ._pass import Pass
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name], __name__), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
