"""What a pass has done, over all its calls."""

import threading
import weakref
from collections import Counter

from ._plan import Report
from ._torch import CompileContext


class Counts:
    """When Dynamo starts a compilation again, the new attempt takes the place of the one before."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fired: Counter[str] = Counter()
        self._refused: Counter[str] = Counter()
        # For each compilation, its latest attempt that called the pass, and what those calls did.
        self._attempts: weakref.WeakKeyDictionary[CompileContext, tuple[int, list[Report]]] = (
            weakref.WeakKeyDictionary()
        )

    def fired(self) -> dict[str, int]:
        with self._lock:
            return dict(self._fired)

    def refused(self) -> dict[str, int]:
        with self._lock:
            return dict(self._refused)

    def add(self, report: Report) -> None:
        compilation = CompileContext.try_get()
        with self._lock:
            if compilation is not None:
                self._reports_of(compilation).append(report)
            self._fired.update(report.fired)
            self._refused.update(report.refused)

    def _reports_of(self, compilation: CompileContext) -> list[Report]:
        attempt, reports = self._attempts.get(compilation, (compilation.attempt, []))
        if attempt != compilation.attempt:
            for abandoned in reports:
                self._fired -= Counter(abandoned.fired)
                self._refused -= Counter(abandoned.refused)
            reports = []
        self._attempts[compilation] = compilation.attempt, reports
        return reports
