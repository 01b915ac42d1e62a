"""Compiled rules, with all that they were compiled from."""

import copy
import hashlib
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from weakref import WeakValueDictionary

from torch._inductor import inductor_prims  # noqa: F401 (registers an op that the library makes)

from . import _native
from ._error import Error
from ._extern import Extern
from ._ops import band_attention  # noqa: F401 (so does this)
from ._ops.attention import kernel_settings, may_choose_kernel
from ._ops.code import digest_of_traced_code
from ._ops.names import UNKNOWN, Names
from ._plan import Report

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
Externs = Mapping[str, Callable[..., object]]

log = logging.getLogger("rewright")


def log_run(stage: str, report: Report) -> None:
    if report.warnings:
        log.warning("%s: %s", stage, report.warnings)
    if log.isEnabledFor(logging.INFO):
        log.info("%s %s", stage, report.summary())


class RuleSet:
    """Compiled rules, their externs, and the identity that caches know them by.

    The files are read once, here, so the rules and their identity always agree. A pickle holds the
    paths and a digest, and names `_reload`, which must therefore stay in this module.
    """

    def __init__(
        self, files: Paths, include: Paths, params: Mapping[str, object], externs: Externs
    ) -> None:
        files, include = _listed(files), _listed(include)
        for word, given in (("params", params), ("externs", externs)):
            if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
                raise Error(f"{word} must be a mapping from names, not {given!r}")
        self.compiled = _native.Rules(files, include, dict(params), _RuleNames())
        self.externs = {name: _find_extern(name, externs) for name in self.compiled.externs()}
        self._files = tuple(os.path.abspath(f) if os.path.exists(f) else f for f in files)
        self._include = tuple(os.path.abspath(directory) for directory in include)
        self._params = copy.deepcopy(dict(sorted(params.items())))
        if text := self.compiled.warnings():
            log.warning("%s", text)
        _alive[id(self)] = self

    def identity(self, *settings: str) -> str | None:
        """A digest of all that decides what the rules do, or None if that is not known."""
        identities = {n: f.identity for n, f in self.externs.items() if isinstance(f, Extern)}
        if nameless := self.externs.keys() - identities.keys():
            warnings.warn(
                f"rewright: no identity is given for the extern {', '.join(sorted(nameless))}, so "
                "caches are bypassed; use rewright.Extern(function, identity)",
                stacklevel=3,
            )
            return None
        kernels = kernel_settings() if may_choose_kernel(self.compiled) else ()
        code = digest_of_traced_code(self.compiled)
        parts = (self._meaning(), code, settings, sorted(identities.items()), kernels)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    @cached_property
    def reads_elements(self) -> bool:
        """Whether a guard or an extern of the user's own files may look into a tensor."""
        expressions = json.loads(self.compiled.describe())["expressions"]
        return any(each.get("reads_elements") for each in expressions)

    def _meaning(self) -> str:
        return f"{_native.ENGINE_KEY} {self.compiled.digest()}"

    def __reduce__(self) -> tuple[Callable[..., "RuleSet"], tuple[object, ...]]:
        # PyTorch 2.10 hashes this pickle, so it holds no comment, address or count.
        return _reload, (self._meaning(), self._files, self._include, self._params, self.externs)


_alive: WeakValueDictionary[int, RuleSet] = WeakValueDictionary()


def _reload(
    meaning: str, files: list[str], include: Paths, params: Mapping[str, object], externs: Externs
) -> RuleSet:
    for reference in _alive.valuerefs():
        if (original := reference()) is not None and original._meaning() == meaning:
            # The files may have changed or gone since they were read.
            rules = RuleSet.__new__(RuleSet)
            vars(rules).update(vars(original), externs=externs, _files=files, _include=include)
            rules._params = dict(params)
            _alive[id(rules)] = rules
            return rules
    rules = RuleSet(files, include, params, externs)
    # Digests are comparable only within one engine. Another takes the files as they are now.
    is_same_engine = meaning.startswith(f"{_native.ENGINE_KEY} ")
    if is_same_engine and rules._meaning() != meaning:
        # The process that pickled the pass may cache our results under the old identity.
        raise Error(f"{', '.join(files)}: the rules changed since they were pickled")
    return rules


class _RuleNames(Names):
    """Names for compiling rules."""

    def encode(self, constant: object) -> tuple[int, str]:
        """Refuses a param that only a label could name: no later run or cache would know it."""
        kind, text = super().encode(constant)
        if kind == _native.OPAQUE or constant is UNKNOWN:
            raise Error(f"a param cannot be {constant!r}: rules have no value of that kind")
        return kind, text


def _listed(paths: Paths) -> tuple[str, ...]:
    if isinstance(paths, str | bytes | os.PathLike):
        paths = [paths]
    try:
        return tuple(os.fsdecode(path) for path in paths)
    except TypeError:
        raise Error(f"{paths!r} is not a path or a list of paths") from None


def _find_extern(name: str, externs: Externs) -> Callable[..., object]:
    if not callable(externs.get(name)):
        raise Error(
            f"the rules declare the extern {name}: give it as externs={{{name!r}: function}}"
        )
    return externs[name]
