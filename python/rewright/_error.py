"""The package's one exception."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """A fault in rules, in a graph or in a callback. Its message is the diagnostic."""

    __module__ = "rewright"


def failure(diagnostic: str, cause: BaseException | None) -> BaseException:
    """What to raise when the engine stops, perhaps because a callback raised `cause`."""
    if cause is None:
        return Error(diagnostic)
    if isinstance(cause, Error) or not isinstance(cause, Exception):
        return cause
    error = Error(f"{diagnostic}\n{type(cause).__name__}: {cause}".lstrip())
    error.__cause__ = cause
    return error


@contextmanager
def reported(what: str) -> Iterator[None]:
    """Turns any other Exception into an Error."""
    try:
        yield
    except Error:
        raise
    except Exception as cause:
        raise failure(f"error: {what}", cause) from cause
