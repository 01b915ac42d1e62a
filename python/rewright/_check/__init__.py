"""`check --run` and `--import`. cli/run_check.c describes how the tool talks to this."""

import importlib
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator

from rewright._error import Error

Answer = Callable[[str], str]
Run = Callable[[str, bool], tuple[str, bool]]  # as Session.run

_CHANNEL = 3


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.set_inheritable(_CHANNEL, False)
    warnings.simplefilter("ignore")
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    try:
        import torch  # noqa: F401
    except (ImportError, OSError):  # the latter is for a library that does not load
        _send("no PyTorch")
        return
    _send("")
    answers, run = _services()
    for message in _messages():
        verb, _, text = message.partition(" ")
        if verb in answers:
            _send(answers[verb](text))
            continue
        output, is_fine = run(text, verb == "strict")
        sys.stdout.flush()
        sys.stderr.flush()
        _send(output)
        os._exit(0 if is_fine else 1)  # unloading PyTorch takes longer than many a check
    sys.stdout.flush()
    os._exit(0)


def _services() -> tuple[dict[str, Answer], Run]:
    try:
        importlib.import_module("rewright._torch")
    except Error as unsupported:
        return _refusals(str(unsupported))
    from .result_type import result_type
    from .session import Session

    session = Session(list(zip(sys.argv[1::2], sys.argv[2::2], strict=True)))
    answers: dict[str, Answer] = {
        "faults": lambda _: "; ".join(session.faults),
        "declare": session.declare,
        "infer": result_type,
    }
    return answers, session.run


def _refusals(fault: str) -> tuple[dict[str, Answer], Run]:
    """Services that only report the fault."""
    from .report import CheckReport

    def run(document: str, _strict: bool) -> tuple[str, bool]:
        report = CheckReport(document)
        report.add("error", None, fault)
        return report.output(), False

    return {"faults": lambda _: fault, "declare": lambda _: "", "infer": lambda _: ""}, run


def _send(text: str) -> None:
    data = text.encode(errors="surrogateescape") + b"\0"
    while data:
        data = data[os.write(_CHANNEL, data) :]


def _messages() -> Iterator[str]:
    pending = b""
    while data := os.read(_CHANNEL, 1 << 16):
        *whole, pending = (pending + data).split(b"\0")
        yield from (message.decode(errors="surrogateescape") for message in whole)
