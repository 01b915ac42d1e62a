"""Progress and findings: text on standard error, or one JSON document."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .common.description import Alternative, Branch, Place, Rule
from .prove.proof import ProvedVerdict
from .verdict import Verdict

_STATUSES = ("passed", "doubtful", "untested", "failed")
_PROOFS = ("exact", "real", "unknown", "refuted")
_REACH = 60  # characters shown on each side of a place in a long line


class CheckReport:
    def __init__(self, document: str) -> None:
        """`document` holds the static findings, or is empty if no JSON is wanted."""
        self._is_json = bool(document)
        self._document = json.loads(document or '{"diagnostics": [], "errors": 0, "warnings": 0}')
        self._document["rules"] = []

    @property
    def errors(self) -> int:
        return int(self._document["errors"])

    @property
    def warnings(self) -> int:
        return int(self._document["warnings"])

    def progress(self, done: int, total: int, rule: Rule, verdict: Verdict, recalled: bool) -> None:
        if self._is_json and not sys.stderr.isatty():
            return
        count = f"{verdict.examples} example{'s' * (verdict.examples != 1)}"
        if verdict.device != "cpu":
            count += f" on {verdict.device}"
        note = f"{count}, remembered" if recalled else count
        proof = f"; {verdict.proof}" if isinstance(verdict, ProvedVerdict) else ""
        status = verdict.status
        if status == "passed" and (gaps := len(verdict.missed) + len(verdict.untaken)):
            status += f", but {gaps} of its parts went unreached"
        print(f"[{done}/{total}] {rule.name}: {status} ({note}){proof}", file=sys.stderr)

    def add(self, severity: str, place: Place | None, message: str, **extra: str) -> None:
        file, line, column, text = place or (None, 0, 0, "")
        item = {"severity": severity, "file": file, "line": line, "column": column}
        if severity != "note":
            self._document["diagnostics"].append({**item, "message": message, **extra})
            self._document[f"{severity}s"] += 1
        if self._is_json:
            return
        if place is None:
            print(f"rewright: {severity}: {message}", file=sys.stderr)
            return
        excerpt = _excerpt(text, column - 1)
        print(f"{file}:{line}:{column}: {severity}: {message}\n{excerpt}", file=sys.stderr)
        if "program" in extra:
            print(f"# This program shows it:\n{extra['program']}", file=sys.stderr)

    def add_verdict(self, rule: Rule, verdict: Verdict, recalled: bool) -> None:
        file, line, column, _ = rule.place
        item: dict[str, Any] = {"name": rule.name, "file": file, "line": line, "column": column}
        item |= {"status": verdict.status, "examples": verdict.examples, "cached": recalled}
        self._document["rules"].append(item)
        item |= {"device": verdict.device, "note": verdict.note or None, "unreached": []}
        if isinstance(verdict, ProvedVerdict):
            proof = verdict.proof
            bounds = {"rank": proof.rank, "length": proof.length} if proof.is_proved else None
            item |= {"proof": proof.verdict, "proof_reason": proof.reason or None}
            item |= {"proof_bounds": bounds, "proof_provisos": proof.provisos}
        if verdict.message:
            severity = "error" if verdict.status == "failed" else "warning"
            extra = {"program": verdict.program} if verdict.program else {}
            self.add(severity, rule.place, f"the rule '{rule.name}' {verdict.message}", **extra)
        if verdict.note:
            self.add("note", rule.place, f"the rule '{rule.name}' {verdict.note}")
        for severity, place, message in _gaps(rule, verdict):
            item["unreached"].append(
                {"file": place.file, "line": place.line, "column": place.column}
            )
            self.add(severity, place, message)

    def output(self) -> str:
        if self._is_json:
            return json.dumps(self._document) + "\n"
        counts = Counter(rule["status"] for rule in self._document["rules"])
        parts = [f"{counts[status]} {status}" for status in _STATUSES if counts[status]]
        rules = self._document["rules"]
        if in_part := sum(rule["status"] == "passed" for rule in rules if rule["unreached"]):
            parts[0] += f" ({in_part} in part)"
        total = counts.total()
        proofs = Counter(rule.get("proof") for rule in self._document["rules"])
        proved = ", ".join(f"{proofs[word]} {word}" for word in _PROOFS if proofs[word])
        line = "; ".join(filter(None, [", ".join(parts), proved]))
        return f"{total} rule{'s' * (total != 1)}: {line}\n" if total else ""


def _gaps(rule: Rule, verdict: Verdict) -> Iterator[tuple[str, Place, str]]:
    """A severity, a place and a message for each part of the rule that no example reached."""
    for number, branch in verdict.missed:
        pattern = rule.patterns[number]
        alternative = Alternative(pattern, branch)
        is_call = pattern.kind == "call"
        what = pattern.families[branch][0].op.title if is_call else "this alternative"
        message = f"no example with {what} made the rule '{rule.name}' fire"
        if rule.owes(alternative):
            yield "warning", alternative.place, f"{message}, so that part is untested"
        else:
            yield "note", alternative.place, message
    for number, child in verdict.untaken:
        place = Branch(rule.expressions[number], child).place
        yield "note", place, f"no example that took this branch made the rule '{rule.name}' fire"


def _excerpt(line: str, at: int) -> str:
    """In the style of the tool's own diagnostics."""
    start = max(at - _REACH, 0)
    end = start + 2 * _REACH
    lead = "    " + "..." * (start > 0)
    shown = re.sub(r"[\0-\x1f\x7f]", " ", line[start:end]) + "..." * (end < len(line))
    return f"{lead}{shown}\n{' ' * (len(lead) + at - start)}^"
