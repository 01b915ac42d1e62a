"""REWRIGHT_REPORT: one page for all the graphs that passes rewrite.

The file is the engine's page, and then a line for each graph. So it is whole after every call, and
costs no more for the hundredth graph than for the first. Processes share it: each holds a shared
lock on it for as long as it lives, and only one that finds no other there starts it afresh.
"""

import fcntl
import functools
import inspect
import itertools
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch.fx import Graph

from ._explain import ENGINE_FORMATS, page_line, split_page
from ._fx.host import Host
from ._fx.inference import name_in_aot_autograd
from ._plan import Plan, Stage
from ._rules import log
from ._torch import CompileContext, TracingContext


class ReportFile:
    def __init__(self, path: str) -> None:
        self.is_writable = True
        self._path = path
        with self._warning_of_failure():
            self._descriptor = _opened(path)

    def add(self, stage: Stage, graphs: dict[str, dict[str, Any]]) -> None:
        """`graphs` has the page's data for one call's graph, at "", and for its nested ones."""
        with _lock, self._warning_of_failure():
            labels = _labels(stage)
            lines = [page_line(data | labels | _part(path)) for path, data in graphs.items()]
            if not os.fstat(self._descriptor).st_nlink:  # the user has deleted it
                deleted, self._descriptor = self._descriptor, _opened(self._path)
                os.close(deleted)
            _append(self._descriptor, "".join(lines))

    @contextmanager
    def _warning_of_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.is_writable = False
            log.warning("cannot write %s for REWRIGHT_REPORT: %s", self._path, error.strerror)


_files: dict[str, ReportFile] = {}
_lock = threading.Lock()


def report_file() -> ReportFile | None:
    """The one that is asked for, unless it cannot be written."""
    path = os.environ.get("REWRIGHT_REPORT")
    if not path:
        return None
    with _lock:
        if path not in _files:
            _files[path] = ReportFile(os.path.abspath(path))
        return _files[path] if _files[path].is_writable else None


def _opened(path: str) -> int:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    try:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.ftruncate(descriptor, 0)
            _append(descriptor, _empty_page())
        fcntl.flock(descriptor, fcntl.LOCK_SH)  # this waits until another has started the page
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _append(descriptor: int, text: str) -> None:
    """In one write, so that no other process's line gets in between. A second only fails."""
    data = text.encode()
    while data:
        data = data[os.write(descriptor, data) :]


@functools.cache
def _empty_page() -> str:
    graph = Graph()
    graph.output(None)
    host = Host(graph, [], "pre_grad")
    return split_page(
        host.mirror.explain(Plan(0, 0, ()), host, None, ENGINE_FORMATS.index("html"))
    )[0]


# ---- What the page calls a graph ----

_serials = itertools.count(1)
# Dynamo's own ids start again when it is reset.
_compilations: weakref.WeakKeyDictionary[CompileContext, int] = weakref.WeakKeyDictionary()


def _labels(stage: Stage) -> dict[str, object]:
    labels: dict[str, object] = {"stage": stage, "process": _process_name()}
    context = CompileContext.try_get()
    if context is None:
        serial = next(_serials)
        return labels | {"compilation": serial, "title": f"call {serial}"}
    if context not in _compilations:
        _compilations[context] = next(_serials)
    return labels | {
        "compilation": _compilations[context],
        "attempt": context.attempt,
        "title": f"[{context.compile_id}] {_function_name()}".strip(),
    }


def _function_name() -> str:
    """That of the frame, or if it is a wrapper, which takes `*args`, the `forward` within it."""
    codes = TracingContext.get_traced_code()
    if not codes:
        return ""
    code = codes[0]
    if code.co_flags & inspect.CO_VARARGS:
        # An inlined function is listed once it has returned.
        code = next((each for each in reversed(codes) if each.co_name == "forward"), code)
    return str(getattr(code, "co_qualname", code.co_name)).rpartition("<locals>.")[2]


def _part(path: str) -> dict[str, str]:
    directions = [word for word in ("forward", "backward") if name_in_aot_autograd().endswith(word)]
    return {"part": " ".join([*directions, path]).strip()}


def _process_name() -> str:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return f"rank {torch.distributed.get_rank()} (process {os.getpid()})"
    return f"process {os.getpid()}"
