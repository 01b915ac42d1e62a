"""The logger `rewright.progress`, which unlike the others is heard until it is turned off."""

import logging
import sys

log = logging.getLogger("rewright.progress")


class _Console(logging.Handler):
    """Writes to standard error, unless the program's own logging will."""

    def emit(self, record: logging.LogRecord) -> None:
        if not _reaches_console(log):
            handler = logging.StreamHandler()
            handler.setFormatter(logging.Formatter("rewright: %(message)s"))
            handler.emit(record)


def _reaches_console(logger: logging.Logger) -> bool:
    for handler in logger.handlers:
        is_console = getattr(handler, "stream", None) in (sys.stderr, sys.stdout)
        if is_console and handler.level <= logging.INFO:
            return True
    return logger.propagate and logger.parent is not None and _reaches_console(logger.parent)


log.addHandler(_Console())
# The user may have given it, or the package's logger, a level before this module was loaded.
if not log.level and not logging.getLogger("rewright").level:
    log.setLevel(logging.INFO)
