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

from . import _native
from ._error import Error
from ._extern import Extern
from ._ops import band_attention  # noqa: F401 (so does this)
from ._ops.attention import kernel_settings, may_choose_kernel
from ._ops.code import UncoveredError, digest_of_code, traced_code
from ._ops.names import UNKNOWN, Names
from ._plan import Report
from ._text import Text

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
Sources = Path | Text | Iterable[Path | Text]
RuleNames = str | Iterable[str]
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
    paths, any texts and a digest, and names `_reload`, which must therefore stay in this module.
    """

    untraced: tuple[object, ...] = ()  # composite ops whose new calls stay whole in every stage

    def __init__(
        self,
        files: Sources,
        include: Paths,
        params: Mapping[str, object],
        externs: Externs,
        disable: RuleNames = (),
    ) -> None:
        files, include = _sources(files), _listed(include)
        for word, given in (("params", params), ("externs", externs)):
            if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
                raise Error(f"{word} must be a mapping from names, not {given!r}")
        sources = tuple((f.name, _encoded(f)) if isinstance(f, Text) else f for f in files)
        self._disabled = _rule_names(disable)
        self.compiled = _native.Rules(
            sources, include, dict(params), _RuleNames(), (), None, self._disabled
        )
        self.externs = {name: _find_extern(name, externs) for name in self.compiled.externs()}
        self._files = tuple(map(_absolute, files))
        self._include = _directories(files, include)
        self._params = copy.deepcopy(dict(sorted(params.items())))
        if text := self.compiled.warnings():
            log.warning("%s", text)
        _alive[id(self)] = self

    def identity(self, *settings: object, code: Iterable[object] = ()) -> str | None:
        """A digest of all that decides what the rules do, or None if that is not known.

        `code` has functions and objects that also decide it.
        """
        identities = {n: f.identity for n, f in self.externs.items() if isinstance(f, Extern)}
        if nameless := self.externs.keys() - identities.keys():
            warnings.warn(
                f"rewright: no identity is given for the extern {', '.join(sorted(nameless))}, so "
                "caches are bypassed; use rewright.Extern(function, identity)",
                stacklevel=3,
            )
            return None
        kernels = kernel_settings() if may_choose_kernel(self.compiled) else ()
        try:
            traced = digest_of_code([*code, *traced_code(self.compiled)])
        except UncoveredError as reason:
            warnings.warn(f"rewright: {reason}, so caches are bypassed", stacklevel=3)
            return None
        parts = (self._meaning(), traced, settings, sorted(identities.items()), kernels)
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
        state = (self._meaning(), self._files, self._include, self._params, self.externs)
        return _reload, (*state, self._disabled) if self._disabled else state


_alive: WeakValueDictionary[int, RuleSet] = WeakValueDictionary()


def _reload(
    meaning: str,
    files: tuple[str | Text, ...],
    include: Paths,
    params: Mapping[str, object],
    externs: Externs,
    disabled: tuple[str, ...] = (),
) -> RuleSet:
    for reference in _alive.valuerefs():
        if (original := reference()) is not None and original._meaning() == meaning:
            # The files may have changed or gone since they were read.
            rules = RuleSet.__new__(RuleSet)
            vars(rules).update(vars(original), externs=externs, _files=files, _include=include)
            rules._params, rules._disabled = dict(params), disabled
            _alive[id(rules)] = rules
            return rules
    rules = RuleSet(files, include, params, externs, disabled)
    # Digests are comparable only within one engine. Another takes the files as they are now.
    is_same_engine = meaning.startswith(f"{_native.ENGINE_KEY} ")
    if is_same_engine and rules._meaning() != meaning:
        # The process that pickled the pass may cache our results under the old identity.
        names = (each.name if isinstance(each, Text) else each for each in files)
        raise Error(f"{', '.join(names)}: the rules changed since they were pickled")
    return rules


class _RuleNames(Names):
    """Names for compiling rules."""

    def encode(self, constant: object) -> tuple[int, str]:
        """Refuses a param that only a label could name: no later run or cache would know it."""
        kind, text = super().encode(constant)
        if kind == _native.OPAQUE or constant is UNKNOWN:
            raise Error(f"a param cannot be {constant!r}: rules have no value of that kind")
        return kind, text


def _sources(given: Sources) -> tuple[str | Text, ...]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        given = [given]
    return tuple(each if isinstance(each, Text) else _rule_path(each) for each in given)


def _rule_path(given: Path) -> str:
    try:
        path = os.fsdecode(given)
    except TypeError:
        raise Error(f"{given!r} is not a path or a list of paths") from None
    if ("\n" in path or "{ " in path) and not os.path.exists(path):
        raise Error("a string is the path of a rule file: give rules as rewright.Text(string)")
    return path


def _encoded(source: Text) -> bytes:
    return source.text.encode(errors="backslashreplace")


def _absolute(source: str | Text) -> str | Text:
    if isinstance(source, str) and os.path.exists(source):
        return os.path.abspath(source)
    return source


def _directories(files: tuple[str | Text, ...], include: tuple[str, ...]) -> tuple[str, ...]:
    """Where a process with another working directory will find the same imports."""
    beside = [os.path.dirname(each.name) for each in files if isinstance(each, Text)]
    return tuple(dict.fromkeys(map(os.path.abspath, (*beside, *include))))


def _listed(paths: Paths) -> tuple[str, ...]:
    if isinstance(paths, str | bytes | os.PathLike):
        paths = [paths]
    try:
        return tuple(os.fsdecode(path) for path in paths)
    except TypeError:
        raise Error(f"{paths!r} is not a path or a list of paths") from None


def _rule_names(given: RuleNames) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(name, str) for name in names):
        raise Error(f"disable takes the names of rules, not {given!r}")
    return tuple(sorted(set(names)))


def _find_extern(name: str, externs: Externs) -> Callable[..., object]:
    if not callable(externs.get(name)):
        raise Error(
            f"the rules declare the extern {name}: give it as externs={{{name!r}: function}}"
        )
    return externs[name]
