"""Times `rewright lsp` on a rule file, as an editor would use it.

    editor.py TOOL RULES REPEATS

Each request comes together with a keystroke, so nothing that the server has worked out is still
true. A time is the server's CPU time, from the keystroke until the answer has been read.
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

URI = "untitled:rules"
TYPED = "rule typed {\n    match aten.sum(x, "
LAST = "pattern negated(x) = -x\nrule last { match negated(aten.erfinv(x)) rewrite x }\n"
# Each request, with the text before its cursor and what its answer must hold.
REQUESTS = {
    "completion": ("rule typed {\n    match aten.", '"relu"'),
    "signatureHelp": (TYPED, "keepdim"),
    "hover": ("negated(aten.erf", "aten::erfinv"),
    "definition": ("last { match neg", "range"),
    "references": ("last { match negated(aten.erf", "range"),
    "rename": ("last { match neg", "newText"),
    "documentSymbol": ("", '"last"'),
    "formatting": ("", "newText"),
}


class Session:
    def __init__(self, tool: str, text: str) -> None:
        self.server = subprocess.Popen([tool, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.server.stdin and self.server.stdout
        self.input, self.output = self.server.stdin, self.server.stdout
        self.clock = ~self.server.pid << 3 | 2  # as Linux's clock_getcpuclockid
        self.send("initialize", {"capabilities": {}}, id=0)
        self.send("textDocument/didOpen", {"textDocument": {"uri": URI, "text": text}})
        self.read_until(b"publishDiagnostics")

    def send(self, method: str, params: Any, **more: int) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.input.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def read_until(self, word: bytes) -> str:
        self.input.flush()
        while True:
            size = int(self.output.readline().split()[1])
            body = self.output.read(size + 2)
            if word in body[:100]:
                return body.decode()

    def press_key(self) -> None:
        start = {"line": 0, "character": 1}
        change = {"range": {"start": start, "end": start}, "text": "a"}
        self.send(
            "textDocument/didChange", {"textDocument": {"uri": URI}, "contentChanges": [change]}
        )

    def time(self, key: str, expected: str, request: Any = None) -> None:
        start = time.clock_gettime(self.clock)
        self.press_key()
        if request:
            self.send(f"textDocument/{key}", request, id=1)
        answer = self.read_until(b'"id"' if request else b"publishDiagnostics")
        print(key, time.clock_gettime(self.clock) - start)
        if expected not in answer:
            sys.exit(f"{key}: expected {expected} in {answer[:500]}")

    def end(self) -> None:
        self.send("exit", None)
        self.server.communicate()


def position_after(text: str, before: str) -> dict[str, int]:
    lines = text[: text.index(before) + len(before)].split("\n")
    return {"line": len(lines) - 1, "character": len(lines[-1])}


def main(tool: str, rules: str, repeats: str) -> None:
    whole = f"#\n{Path(rules).read_text()}{LAST}def  untidy() = 1\n"
    for key, (before, expected) in REQUESTS.items():
        text = whole if before in whole else whole + TYPED
        session = Session(tool, text)
        request = {
            "textDocument": {"uri": URI},
            "position": position_after(text, before),
            "newName": "b",
        }
        for _ in range(int(repeats)):
            session.time(key, expected, request)
        session.end()
    session = Session(tool, f"{whole}def faulty() = nothing")
    for _ in range(int(repeats)):
        session.time("diagnostics", "unknown name 'nothing'")
    session.end()


if __name__ == "__main__":
    main(*sys.argv[1:])
