"""The rules that each theme of program is for."""

import re
from pathlib import Path
from typing import NamedTuple

OWN = Path(__file__).with_name("rules.rw")
OPS = Path(__file__).with_name("ops.rw")
_STD = Path(__file__).resolve().parents[3] / "rules" / "std"
# These import all the rest of the library but fastmath.rw.
LIBRARY = ("std/all.rw", "std/speed.rw", "std/softmax.rw", "std/frozen.rw")
LIBRARY_PATHS = [path for path in _STD.glob("*.rw") if path.name != "fastmath.rw"]


def names_in(paths, clause=""):
    texts = (path.read_text(encoding="utf-8") for path in paths)
    return {name for text in texts for name in re.findall(rf"(?m)^rule (\w+).*{clause}", text)}


_OWN_STRIDES = names_in([OWN], "allow strides")
_LIBRARY_STRIDES = names_in(LIBRARY_PATHS, "allow strides")
# Where one of these has fired, the layouts of outputs are not compared.
MAY_CHANGE_STRIDES = _OWN_STRIDES | _LIBRARY_STRIDES


class RuleSet(NamedTuple):
    files: tuple
    params: tuple = ()
    disabled: frozenset = frozenset()

    def files_for_text(self):
        return *self.files, OPS

    def keywords(self):
        """For `Pass` and `options`. The first release has no `disable`, and can be tried too."""
        return {"params": dict(self.params)} | ({"disable": self.disabled} if self.disabled else {})


def rules_for(program):
    if program.theme == "own rules":
        rules, freeing = RuleSet((OWN,)), _OWN_STRIDES
    else:
        rules, freeing = RuleSet(LIBRARY, (("std_min_reused_reduction", 16),)), _LIBRARY_STRIDES
    # `allow strides` lets a difference reach kernels, and the values of these would show it.
    shows_strides = "strided(" in program.source or "packed(" in program.source
    return rules._replace(disabled=frozenset(freeing)) if shows_strides else rules
