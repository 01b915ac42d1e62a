"""Counts that travel with the entries of PyTorch's caches, for `Pass.applied`.

A hit calls no pass, and PyTorch has no hook that tells of one. So five of its functions are
wrapped, once a pass has been asked for its uuid. The wrappers change no key and no result. They add
one attribute of plain data to an entry, which goes wherever the entry goes: to another process, a
remote cache, or the artifacts of `torch.compiler.save_cache_artifacts`.

Each call of a pass is stored with the one entry whose hit would skip it:

- A compiled FX graph has the calls that were made in compiling it, which are the post-grad ones.
- An entry of AOTAutograd has those between its lookup and its first FX graph: the joint ones, and
  the pre-grad ones if those come after the lookup. A hit in it loads its FX graphs, with theirs.
"""

import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ._counts import Counts
from ._plan import Report
from ._torch import TracingContext, cache_owners

# A pass's uuid, its place among the compilation's passes that have that uuid, and what fired.
_Call = tuple[str, int, dict[str, int]]
_ATTRIBUTE = "rewright_calls"


class Applied:
    """What one pass has done to graphs, in this process or in the one that filled a cache."""

    def __init__(self) -> None:
        self.counts = Counts()
        self._uuid: str | None = None

    def note_uuid(self, uuid: str) -> None:
        """The pass is about to be part of a key, so a hit may stand for calls of it."""
        _wrap_caches()
        self._uuid = uuid
        _latest_by_uuid[uuid] = self
        alike = _compilation().passes.setdefault(uuid, [])
        if self not in alike:
            alike.append(self)

    def add(self, report: Report) -> None:
        self.counts.add(report)
        if self._uuid is None:
            return
        compilation = _compilation()
        alike = compilation.passes.get(self._uuid, [])
        calls = _compiling.get(compilation.calls)
        calls.append((self._uuid, alike.index(self) if self in alike else 0, report.fired))


@dataclass
class _Compilation:
    """One attempt to compile a frame. It lasts until its backward graphs are compiled."""

    # By uuid, in the order in which they gave it.
    passes: dict[str, list[Applied]] = field(default_factory=dict)
    # The calls for each entry of AOTAutograd, by its key. A frame may be split into several.
    entries: dict[str, list[_Call]] = field(default_factory=dict)
    # Where a call goes now: to one of those, or to a list that nothing reads.
    calls: list[_Call] = field(default_factory=list)


_compilations: weakref.WeakKeyDictionary[TracingContext, _Compilation] = weakref.WeakKeyDictionary()
# For a pass within another, which asked for the uuid before the compilation.
_latest_by_uuid: weakref.WeakValueDictionary[str, Applied] = weakref.WeakValueDictionary()
# The calls of the FX graph that is being compiled, and of the entry that is being loaded.
_compiling: ContextVar[list[_Call]] = ContextVar("rewright.compiling")
_loading: ContextVar[list[_Call] | None] = ContextVar("rewright.loading", default=None)


def _compilation() -> _Compilation:
    context = TracingContext.try_get()
    return _compilations.setdefault(context, _Compilation()) if context else _Compilation()


@contextmanager
def _collected(variable: ContextVar[Any]) -> Iterator[list[_Call]]:
    calls: list[_Call] = []
    token = variable.set(calls)
    try:
        yield calls
    finally:
        variable.reset(token)


def _credit(calls: list[_Call]) -> None:
    passes = _compilation().passes
    for uuid, place, fired in calls:
        alike = passes.get(uuid, [])
        applied = alike[place] if place < len(alike) else _latest_by_uuid.get(uuid)
        if applied is not None:
            applied.counts.add(Report(fired, {}, None, "hit", ""))


# ---- The wrappers. Each takes PyTorch's function first ----


def _look_up_entry(look_up: Callable[..., Any], key: str, *args: Any, **kwargs: Any) -> Any:
    compilation = _compilation()
    compilation.calls = compilation.entries[key] = []
    return look_up(key, *args, **kwargs)


def _save_entry(save: Callable[..., Any], key: str, entry: Any, *args: Any, **kwargs: Any) -> Any:
    if calls := _compilation().entries.get(key):
        setattr(entry, _ATTRIBUTE, calls)
    return save(key, entry, *args, **kwargs)


def _load_entry(load: Callable[..., Any], entry: Any, *args: Any, **kwargs: Any) -> Any:
    """If its backward graph has left the cache, this raises after it has loaded the forward one."""
    with _collected(_loading) as calls:
        loaded = load(entry, *args, **kwargs)
    _credit([*getattr(entry, _ATTRIBUTE, ()), *calls])
    return loaded


def _compile_graph(compile: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    _compilation().calls = []
    with _collected(_compiling) as calls:
        graph = compile(*args, **kwargs)
    if calls:
        setattr(graph, _ATTRIBUTE, calls)
    return graph


def _load_graph(load: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """It gives None for the graph if its code has left the cache."""
    graph, info = load(*args, **kwargs)
    calls = getattr(graph, _ATTRIBUTE, [])
    if (of_entry := _loading.get()) is not None:
        of_entry.extend(calls)
    else:
        _compilation().calls = []
        _credit(calls)
    return graph, info


_WRAPPERS: dict[str, Callable[..., Any]] = {
    "_lookup": _look_up_entry,
    "save": _save_entry,
    "wrap_post_compile": _load_entry,
    "fx_codegen_and_compile": _compile_graph,
    "cache_hit_post_compile": _load_graph,
}
_wrapping = threading.Lock()


def _wrapped(function: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(function, *args, **kwargs)

    return wrapped


def _wrap_caches() -> None:
    owners = cache_owners()
    with _wrapping:
        while _WRAPPERS:
            name, wrapper = _WRAPPERS.popitem()
            owner = owners[name]
            wrapped = _wrapped(getattr(owner, name), wrapper)
            is_static = isinstance(vars(owner)[name], staticmethod)
            setattr(owner, name, staticmethod(wrapped) if is_static else wrapped)
