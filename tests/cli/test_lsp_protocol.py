"""`rewright lsp` on the wire: what no well-behaved client would send, and long sessions."""

import json
import os
import random
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from language import ROOT

URI = "untitled:a"
DOCUMENT = {"textDocument": {"uri": URI}}


def framed(body):
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def message(method, params=None, **more):
    return framed(
        json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
    )


def opening(text):
    return message(
        "textDocument/didOpen", {"textDocument": {"uri": URI, "version": 1, "text": text}}
    )


def changing(text, **more):
    return message(
        "textDocument/didChange", {**DOCUMENT, "contentChanges": [{"text": text, **more}]}
    )


START = message("initialize", {"capabilities": {}}, id="start")
END = message("shutdown", id="end") + message("exit")


def read_message(stream):
    """Anything else on standard output fails here."""
    header = stream.readline()
    if not header:
        return None
    size = int(re.fullmatch(rb"Content-Length: (\d+)\r\n", header)[1])
    assert stream.readline() == b"\r\n"
    return json.loads(stream.read(size).decode())


@pytest.fixture
def session(tool, tmp_path):
    """Sends all of the input at once, and gives the messages that came back."""

    def run(*parts, status=0):
        (tmp_path / "input").write_bytes(b"".join(parts))
        environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
        with (tmp_path / "input").open() as source, (tmp_path / "output").open("w+b") as output:
            streams = {"stdin": source, "stdout": output, "stderr": subprocess.PIPE}
            done = subprocess.run(
                [tool, "lsp"], **streams, env=environment, cwd=tmp_path, timeout=300
            )
            assert (done.returncode, done.stderr) == (status, b"")
            output.seek(0)
            return list(iter(lambda: read_message(output), None))

    return run


def outcomes(messages):
    return [(each["id"], each.get("error", {}).get("code")) for each in messages if "id" in each]


def test_the_life_of_a_session(session):
    def ask(number):
        return message("textDocument/documentSymbol", DOCUMENT, id=number)

    cancel = message("$/cancelRequest", {"id": 3})
    shutdown, leave = message("shutdown", id=4), message("exit")
    answers = session(
        ask(1), opening("?"), START, START, ask(3), cancel, shutdown, ask(5), leave, ask(6)
    )
    assert outcomes(answers) == [
        (1, -32002), ("start", None), ("start", -32600), (3, None), (4, None), (5, -32600),
    ]  # fmt: skip
    assert len(answers) == 6
    assert session(status=1) == session(leave, status=1) == []
    session(START, leave, status=1)
    session(START, shutdown)
    *_, last = session(START, opening("?"), ask(1)[:-5], status=1)
    assert len(last["params"]["diagnostics"]) == 1


def test_it_ends_when_the_editor_stops_reading(tool):
    reader, writer = os.pipe()
    os.close(reader)
    with subprocess.Popen(
        [tool, "lsp"], stdin=subprocess.PIPE, stdout=writer, stderr=subprocess.PIPE
    ) as server:
        os.close(writer)
        server.stdin.write(START)
        server.stdin.flush()
        assert server.wait(60) == 1


def hovering(position):
    return message("textDocument/hover", {**DOCUMENT, "position": position}, id=7)


@pytest.mark.parametrize(
    ("malformed", "expected"),
    [
        (framed(b"{"), [(None, -32700)]),
        (framed(b""), [(None, -32700)]),
        (framed(b'"\xff"'), [(None, -32700)]),
        (framed(b"[" * 100_000), [(None, -32700)]),
        (b"Content-Length: 1\r\n\r\n{}", [(None, -32700)] * 2),
        (b"Content-Length: many\r\n\r\n{}", [(None, -32700)]),
        (b"Content-Length: -2\r\n\r\n{}", [(None, -32700)]),
        (b"Content-Length: 99999999999999999999\r\n\r\n{}", [(None, -32700)]),
        (b"Content-Type: text\r\n\r\n{}", [(None, -32700)]),
        (b'{"no": "header"}\n', [(None, -32700)]),
        (b"\0" * 200_000, [(None, -32700)]),
        (framed(b"[]"), [(None, -32600)]),
        (framed(b'{"jsonrpc": "2.0", "id": 7}'), [(7, -32600)]),
        (framed(b'{"id": 7, "method": "shutdown"}'), [(7, -32600)]),
        (message("shutdown", id=[]), [(None, -32600)]),
        (message("nothing", id=7), [(7, -32601)]),
        (message("textDocument/hover", id=7), [(7, -32602)]),
        (hovering({"line": -1, "character": 0}), [(7, -32602)]),
        (hovering({"line": "0", "character": 0}), [(7, -32602)]),
        (message("textDocument/formatting", {"textDocument": {"uri": "b"}}, id=7), [(7, -32602)]),
        # These need no error.
        (hovering({"line": 2**40, "character": 2**40}), [(7, None)]),
        (b"\r\ncontent-type: a\ncontent-length:2\n\n{}\r\n", [(None, -32600)]),
        (framed(b'{"jsonrpc": "2.0", "id": 7, "result": null}'), []),
        (message("nothing") + message("textDocument/didOpen", 1) + changing("?", range=1), []),
    ],
    ids=lambda value: ascii(value[-30:]) if isinstance(value, bytes) else "",
)
def test_a_malformed_message_gets_an_error_and_the_server_goes_on(session, malformed, expected):
    symbols = message("textDocument/documentSymbol", DOCUMENT, id=8)
    answers = session(START, opening("def f() = 1"), malformed, symbols, END)
    assert outcomes(answers) == [("start", None), *expected, (8, None), ("end", None)]
    assert [each["result"][0]["name"] for each in answers if each.get("id") == 8] == ["f"]


def test_rule_files_cannot_read_the_protocol(session):
    text = 'import "/dev/stdin" test "t" { graph from "/dev/stdin" expect refused users 0 }'
    padding = message("nothing", "x" * 200_000)
    answers = session(START, opening(text), hovering({"line": 0, "character": 0}), padding, END)
    assert outcomes(answers) == [("start", None), (7, None), ("end", None)]


def test_opening_an_import_under_another_spelling_of_its_uri_keeps_its_errors(session, tmp_path):
    """Neovim leaves `(` as it is, and writes `%c3` for the server's `%C3`."""
    faulty = "def f() = nope"
    (tmp_path / "é(1).rw").write_text(faulty)

    def opened(name, text):
        document = {"uri": f"{tmp_path.as_uri()}/{name}", "version": 1, "text": text}
        checked = {"textDocument": document, "range": {"start": end_of(""), "end": end_of("")}}
        return message("textDocument/didOpen", {"textDocument": document}) + message(
            "textDocument/codeAction", checked, id=1
        )

    answers = session(
        START, opened("a.rw", 'import "é(1).rw"'), opened("%c3%a9(1).rw", faulty), END
    )
    published = [each["params"] for each in answers if "params" in each]
    shown = {unquote(each["uri"]): len(each["diagnostics"]) for each in published}
    assert list(shown.values()) == [1, 1]


def test_memory_does_not_grow_with_edits(tool, tmp_path):
    # AddressSanitizer would keep what is freed. It finds leaks by itself, at the end.
    options = f"{os.environ.get('ASAN_OPTIONS', '')}:quarantine_size_mb=1"
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [tool, "lsp"], **streams, env={**os.environ, "ASAN_OPTIONS": options}
    ) as server:

        def peak_after(edits):
            for number in range(edits):
                text = f"# {'long ' * 2000}\ndef f(a) = a + b{number}"
                server.stdin.write(changing(text) + hovering({"line": 1, "character": 4}))
                server.stdin.flush()
                while read_message(server.stdout).get("id") != 7:
                    pass
            status = Path(f"/proc/{server.pid}/status").read_text()
            return int(re.search(r"VmRSS:\s*(\d+) kB", status)[1])

        server.stdin.write(START + opening(""))
        early, late = peak_after(300), peak_after(1700)
        server.communicate(END)
    assert server.returncode == 0
    assert late - early < 4000  # keeping each text alone would take 17,000


AT_A_POSITION = (
    *("completion", "hover", "signatureHelp", "definition", "references", "documentHighlight"),
    *("prepareRename", "rename"),
)
SWEPT = """\
import "a.rw" # é😀
op d::q(Tensor(a!) r, int k=1) -> () { writes r if k }
param n: int = 2
spell t.f(a, *b) = d.q(a)
def f(a, k=1) { let b, c = a return [i for i in b[:n]] }
pattern p(x) = (g := d.q(x, k=_)).r | -x
rule r in joint { match p(y: Tensor) where y.rank rewrite f(y, k=2) }
disable r
test "t" { graph "def f(x): return x" expect r fires 0 }
"""


def end_of(text):
    lines = text.split("\n")
    return {"line": len(lines) - 1, "character": len(lines[-1].encode("utf-16-le")) // 2}


def ranges_in(value):
    if isinstance(value, dict) and value.keys() == {"start", "end"}:
        yield [(value[key]["line"], value[key]["character"]) for key in ("start", "end")]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from ranges_in(item)


def test_every_request_at_every_position_of_cut_files(session, tmp_path):
    """Each cut is asked about where it ends; and a few, of the end or the middle, everywhere."""
    (tmp_path / "a.rw").touch()
    choices = random.Random(20)
    cases = [(SWEPT[:end], [end]) for end in range(len(SWEPT) + 1)]
    for cut in choices.sample(range(len(SWEPT)), 2):
        for text in (SWEPT[:cut], SWEPT[:cut] + SWEPT[cut + choices.randrange(1, 30) :]):
            cases.append((text, range(len(text) + 1)))
    parts, texts = [], []
    for text, offsets in cases:
        parts.append(changing(text))
        whole = {"start": end_of(""), "end": end_of(text)}
        asked = [
            (method, {"range": whole}) for method in ("codeAction", "documentSymbol", "formatting")
        ]
        for offset in offsets:
            params = {"position": end_of(text[:offset]), "newName": "z"}
            asked += [(method, params) for method in AT_A_POSITION]
        for method, params in asked:
            parts.append(message(f"textDocument/{method}", {**DOCUMENT, **params}, id=len(texts)))
            texts.append((text, method))

    answers = [
        each for each in session(START, opening(""), *parts, END) if type(each.get("id")) is int
    ]
    assert [each["id"] for each in answers] == list(range(len(texts)))
    answered = set()
    for (text, method), answer in zip(texts, answers, strict=True):
        if "error" in answer:
            assert (answer["error"]["code"], "rename" in method.lower()) == (-32803, True)
        elif answer["result"]:
            answered.add(method)
            is_here = method != "completion" and "file://" not in json.dumps(answer)
            lines = text.split("\n")
            for start, end in ranges_in(answer) if is_here else ():
                assert start <= end and end[1] <= end_of(lines[end[0]])["character"], (text, answer)
    assert answered == {method for _, method in texts}


def test_renaming_any_name_of_real_rules_keeps_them_sound(session, tool, tmp_path):
    """The compiler has its own idea of scopes, and is the judge."""
    choices = random.Random(20)
    samples = [
        ROOT / "rules" / "std" / f"{name}.rw" for name in ("attention", "frozen", "split_cat")
    ]
    paths = []
    for sample in samples:
        text = re.sub(r'(?m)^import "', 'import "std/', sample.read_text(encoding="utf-8"))
        text = re.sub(r'(?ms)^test ".*?^}\n|#.*?$', "", text)
        words = choices.sample(list(re.finditer(r"[a-z]\w*", text)), 80)
        asks = [
            message(
                "textDocument/rename",
                {**DOCUMENT, "position": end_of(text[: word.start()]), "newName": f"new_{number}"},
                id=number,
            )
            for number, word in enumerate(words)
        ]
        answers = session(START, opening(text), *asks, END)
        edits = {
            tuple(next(ranges_in(edit))): edit["newText"]
            for answer in answers
            if type(answer.get("id")) is int and "result" in answer
            for edit in answer["result"]["changes"][URI]
        }
        assert len(set(edits.values())) > 10
        lines = text.split("\n")
        for ((line, start), (_, end)), name in sorted(edits.items(), reverse=True):
            lines[line] = lines[line][:start] + name + lines[line][end:]
        paths.append(tmp_path / sample.name)
        paths[-1].write_text("\n".join(lines))
    done = subprocess.run([tool, "check", *paths], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
