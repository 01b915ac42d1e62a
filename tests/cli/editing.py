"""An editor for the tests of `rewright lsp`: pytest-lsp's client, without the `await`s.

In a text, `‸` marks the cursor. Ranges come back as the text that they cover.
"""

import asyncio
import os
import re
from functools import cache
from pathlib import Path
from textwrap import dedent
from urllib.parse import unquote

import pytest_lsp
from lsprotocol import types
from pygls.protocol import default_converter

CURSOR = "‸"
PATIENCE = 30  # seconds
# A converter compiles code for each type that it meets, which takes longer than a test does.
shared_converter = cache(default_converter)


def position_after(text):
    lines = re.split(r"\r\n|\r|\n", text)
    return types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)


def offset_at(text, position):
    start = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", text))][position.line]
    units = text[start:].encode("utf-16-le")[: 2 * position.character]
    return start + len(units.decode("utf-16-le"))


def applied(text, edits):
    spans = [(offset_at(text, e.range.start), offset_at(text, e.range.end), e) for e in edits]
    for start, end, edit in sorted(spans, key=lambda span: -span[0]):
        text = text[:start] + edit.new_text + text[end:]
    return text


class Editor:
    def __init__(self, tool, folder, *options, client="visual-studio-code"):
        self.folder = folder
        self.texts, self.versions, self.published = {}, {}, {}
        self.cursor = None
        self.loop = asyncio.new_event_loop()
        self.client = pytest_lsp.LanguageClient(converter_factory=shared_converter)

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def on_diagnostics(params):
            self.published[params.uri] = params

        environment = {**os.environ, "XDG_CACHE_HOME": str(folder / ".cache")}
        self.wait(self.client.start_io(str(tool), "lsp", *map(str, options), env=environment))
        capabilities = pytest_lsp.client_capabilities(client)
        params = types.InitializeParams(capabilities, root_uri=folder.as_uri())
        self.capabilities = self.wait(self.client.initialize_session(params)).capabilities

    def wait(self, work):
        return self.loop.run_until_complete(asyncio.wait_for(work, PATIENCE))

    def wait_until(self, condition):
        async def watch():
            while not condition():
                await asyncio.sleep(0.002)

        self.wait(watch())

    def notify(self, method, params):
        async def send():
            self.client.protocol.notify(method, params)

        self.wait(send())

    def request(self, method, params):
        async def send():
            return await self.client.protocol.send_request_async(method, params)

        return self.wait(send())

    def quit(self):
        self.wait(self.client.shutdown_session())
        self.wait(self.client.stop())
        self.loop.close()
        assert self.client._server.returncode == 0

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def document(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def save(self, name, text, encoding="utf-8"):
        """Writes a file without the server's knowing."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dedent(text).encode(encoding))

    def text(self, name):
        uri = self.uri(name)
        if uri in self.texts:
            return self.texts[uri]
        data = Path(unquote(uri.removeprefix("file://"))).read_bytes()
        return data.decode("utf-16" if data.startswith(b"\xff\xfe") else "utf-8-sig")

    def covered(self, name, span):
        text = self.text(name)
        return text[offset_at(text, span.start) : offset_at(text, span.end)]

    def type(self, text, name="main.rw"):
        """Opens a buffer with that text, or replaces all of it."""
        uri = self.uri(name)
        before, _, after = dedent(text).partition(CURSOR)
        self.cursor = self.document(name), position_after(before)
        if uri in self.texts:
            self.change(name, types.TextDocumentContentChangeWholeDocument(before + after))
        else:
            self.versions[uri] = self.versions.get(uri, 0) + 1
            item = types.TextDocumentItem(uri, "rewright", self.versions[uri], before + after)
            self.notify("textDocument/didOpen", types.DidOpenTextDocumentParams(item))
        self.texts[uri] = before + after

    def change(self, name, *changes):
        uri = self.uri(name)
        self.versions[uri] += 1
        document = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        self.notify("textDocument/didChange", types.DidChangeTextDocumentParams(document, changes))

    def edit(self, name, edits):
        """Sends the edits as changes of ranges, the last first."""
        edits = sorted(edits, key=lambda edit: edit.range.start, reverse=True)
        self.change(
            name, *(types.TextDocumentContentChangePartial(e.range, e.new_text) for e in edits)
        )
        self.texts[self.uri(name)] = applied(self.text(name), edits)

    def close(self, name):
        del self.texts[self.uri(name)]
        self.notify("textDocument/didClose", types.DidCloseTextDocumentParams(self.document(name)))

    def diagnostics(self, name="main.rw"):
        """Those of an open buffer's present text."""
        uri = self.uri(name)
        self.wait_until(
            lambda: uri in self.published and self.published[uri].version == self.versions[uri]
        )
        return list(self.published[uri].diagnostics)

    def marks(self, name="main.rw"):
        return [self.covered(name, each.range) for each in self.diagnostics(name)]

    def expect_marks(self, name, marks):
        """For a file whose diagnostics follow from a change to another."""

        def shown():
            params = self.published.get(self.uri(name))
            return [self.covered(name, each.range) for each in params.diagnostics] if params else []

        self.wait_until(lambda: shown() == marks)

    def ask(self, method, params_type, text=None, **more):
        if text is not None:
            self.type(text)
        document, position = self.cursor
        params = params_type(text_document=document, position=position, **more)
        return self.request(f"textDocument/{method}", params)

    def places(self, locations):
        """Each as the file's name, the line from 1, and the text."""
        return sorted(
            (
                unquote(each.uri).rpartition("/")[2],
                each.range.start.line + 1,
                self.covered(each.uri, each.range),
            )
            for each in locations or []
        )
