"""`rewright lsp --import`: custom ops need no declaration, and Python stays out of the protocol."""

import json
import subprocess

MODULE = """
import sys, torch
print("noise", sys.stdin.read())

@torch.library.custom_op("edited::scale", mutates_args=["out"])
def scale(out: torch.Tensor, factor: float) -> None: ...
"""
RULES = "rule r { match edited.scale(x, 1.0).out rewrite x + nope }"


def test_imported_ops_are_checked_and_shown(tool, tmp_path):
    (tmp_path / "ops.py").write_text(MODULE)
    document = {"textDocument": {"uri": "untitled:a", "text": RULES}}
    place = {**document, "position": {"line": 0, "character": RULES.index("scale")}}
    messages = [
        {"id": 1, "method": "initialize", "params": {}},
        {"method": "textDocument/didOpen", "params": document},
        {"id": 2, "method": "textDocument/hover", "params": place},
        {"id": 3, "method": "textDocument/definition", "params": place},
        {"id": 4, "method": "shutdown"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **each}) for each in messages]
    text = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    command = [tool, "lsp", "--import", tmp_path / "ops.py"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    before, *parts = done.stdout.split(b"Content-Length: ")
    answers = {each.get("id"): each for each in (json.loads(p.split(b"\n", 2)[2]) for p in parts)}
    assert before == b"" and b"noise" in done.stderr
    (diagnostic,) = answers[None]["params"]["diagnostics"]
    assert diagnostic["message"].startswith("unknown name 'nope'")
    assert "writes out" in answers[2]["result"]["contents"]["value"]
    assert answers[3]["result"] is None
