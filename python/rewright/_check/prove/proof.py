"""What a proof comes to. This needs no solver."""

from dataclasses import dataclass, field
from typing import Any

from rewright._check.verdict import Verdict


@dataclass
class Proof:
    verdict: str  # "exact", "real", "refuted" or "unknown"
    reason: str = ""  # why it is unknown
    rank: int = 0  # the bounds within which it is proved
    length: int = 0
    provisos: list[str] = field(default_factory=list)  # what else it leaves out

    @property
    def is_proved(self) -> bool:
        return self.verdict in ("exact", "real")

    def __str__(self) -> str:
        if self.is_proved:
            scope = [f"ranks up to {self.rank}", f"lists up to {self.length}", *self.provisos]
            return f"{self.verdict} for {', '.join(scope)}"
        return f"{self.verdict}: {self.reason}" if self.reason else self.verdict


@dataclass
class ProvedVerdict(Verdict):
    proof: Proof = field(default_factory=lambda: Proof("unknown"))

    @staticmethod
    def of(verdict: Verdict, proof: Proof) -> "ProvedVerdict":
        members: dict[str, Any] = {**vars(verdict), "proof": proof}
        return ProvedVerdict(**members)
