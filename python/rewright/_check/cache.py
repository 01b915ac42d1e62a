"""Verdicts on disk. A folder that cannot be used, or an entry that is damaged, is only a miss."""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import torch

from rewright._native import ENGINE_KEY

from .prove.proof import Proof, ProvedVerdict
from .verdict import Verdict


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "rewright")


def key_of(*parts: object) -> str:
    """The engine's key covers this package's sources too."""
    return _digest(json.dumps([ENGINE_KEY, torch.__version__, *parts]))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "verdicts"

    def recall(self, key: str) -> Verdict | None:
        with suppress(OSError, ValueError):
            seal, text = (self._folder / key).read_text(encoding="ascii").split("\n")
            if seal == _digest(key + text):
                members = json.loads(text)
                proof = members.pop("proof", None)
                verdict = Verdict(**members)
                return ProvedVerdict.of(verdict, Proof(**proof)) if proof else verdict
        return None

    def remember(self, key: str, verdict: Verdict) -> None:
        text = json.dumps(asdict(verdict))
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._folder) as folder:
                Path(folder, key).write_text(f"{_digest(key + text)}\n{text}", encoding="ascii")
                Path(folder, key).replace(self._folder / key)
