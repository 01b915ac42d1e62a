"""Rewrite PyTorch's compiler graphs by rules.

model = torch.compile(model, options=rewright.options("fusions.rw"))
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._error import Error
from ._extern import Extern
from ._native import VERSION
from ._text import Text

__version__: str = VERSION
__all__ = [
    "Comparison",
    "CustomPass",
    "Error",
    "Extern",
    "Flatten",
    "Pass",
    "Pipeline",
    "Result",
    "StaticAudit",
    "Text",
    "Tuned",
    "__version__",
    "compare",
    "options",
    "tune",
]

# These import PyTorch, so they are loaded when first used.
_LAZY = {
    "Comparison": "._trial.compare",
    "CustomPass": "._pipeline.steps",
    "Flatten": "._pipeline.steps",
    "Pass": "._pass",
    "Pipeline": "._pipeline.pipeline",
    "Result": "._pipeline.stage",
    "StaticAudit": "._audit",
    "Tuned": "._trial.tune",
    "compare": "._trial.compare",
    "options": "._options",
    "tune": "._trial.tune",
}

if TYPE_CHECKING:
    from ._audit import StaticAudit
    from ._options import options
    from ._pass import Pass
    from ._pipeline.pipeline import Pipeline
    from ._pipeline.stage import Result
    from ._pipeline.steps import CustomPass, Flatten
    from ._trial.compare import Comparison, compare
    from ._trial.tune import Tuned, tune
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name], __name__), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
