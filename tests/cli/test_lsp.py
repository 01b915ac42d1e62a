"""What `rewright lsp` tells an editor, through pytest-lsp's client."""

import json
import subprocess

import pytest
from editing import CURSOR, Editor, applied, position_after
from language import ROOT
from lsprotocol import types
from pygls.exceptions import JsonRpcException

pytestmark = pytest.mark.filterwarnings("error::pytest_lsp.LspSpecificationWarning")


@pytest.fixture
def editor(tool, tmp_path):
    folder = tmp_path / "my rules é#%41"
    folder.mkdir()
    session = Editor(tool, folder)
    yield session
    session.quit()


def rule(pattern, rest="rewrite x"):
    return f"rule r {{\n    match {pattern}\n    {rest}\n}}\n"


# ---- Diagnostics ----

TEST = (
    'test "t" {{\n    graph """\n    def f(x: "f32[2]"):\n        return {}\n    """\n    {}\n}}\n'
)
ONE_LINE = 'test "é😀" {{ graph "{}" expect graph "{}" }}'
MARKS = [
    (rule("aten.rleu(x)"), ["aten.rleu"]),
    (rule("aten.add.Tensr(x, x)"), ["Tensr"]),
    (rule("aten.sum(x, dimm=[0, 1])"), ["dimm"]),
    (rule("aten.relu(x, x, 1)"), ["aten.relu(x, x, 1)"]),
    (rule("-x", "where (x.shpe) rewrite (yy)"), ["shpe", "yy"]),
    (rule("-x", "where x.rank = 1"), ["="]),
    (rule("-x == x"), ["=="]),
    (rule("x + (other: Tensor)"), ["other"]),
    (rule("-x", "rewrite -x"), ["r"]),
    (rule("-x", 'where "😀é" == "😀" + nope rewrite x'), ["nope"]),
    (rule("-x", "where 99999999999999999999 rewrite x"), ["99999999999999999999"]),
    ('import "absent.rw"', ['"absent.rw"']),
    ("\ufeff" + rule("aten.rleu(x)").replace("\n", " "), ["aten.rleu"]),
    ("#\r\r\n" + rule("\xa0\033[1maten.rleu(x)").replace("\n", "\r\n"), ["aten.rleu"]),
    (rule("-x") + TEST.format("torch.neg(valeu)", "expect r fires 1"), ["valeu"]),
    (rule("-x") + 'test "t" { graph "def f(x): return yy" expect r fires 1 }', ["yy"]),
    (rule("-x") + ONE_LINE.format("def f(x): return x", "def f(x): return yy"), ["yy"]),
    (rule("-x") + ONE_LINE.format("def f(x): return zz", "def f(x): return yy"), ["zz", "yy"]),
    (
        rule("-x") + ONE_LINE.format("", r"def f(x):\n return yy"),
        ['""', r'"def f(x):\n return yy"'],
    ),
    (rule("-(-x)") + TEST.format("(-x).sin()", "expect r fires 1"), ["expect r fires 1"]),
    (rule("-(-x)") + TEST.format("(-(-x)).sin()", "expect r fires 1"), []),
    ("a\0b", [""]),
]


def test_diagnostics_cover_exactly_what_is_wrong(editor):
    for text, marks in MARKS:
        editor.type(text)
        assert editor.marks() == marks, text


def test_diagnostics_are_those_of_check(editor, tool):
    text = """
        param n: itn = 1
        rule a { match aten.relu(x) + y rewrite x }
        rule b { match aten.sin(x) rewrite aten.cos(x) }
        rule c { match aten.cos(x) rewrite aten.sin(x) }
        rule d in late { match aten.nothing(x) where z rewrite x }
        rule e { match (x rewrite x }
        rule f { match aten.sin(x) rewrite x }
    """
    editor.type(text)
    editor.save("main.rw", text)
    command = [tool, "check", "--json", editor.folder / "main.rw"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    expected = [
        (each["severity"], each["line"], each["column"], each["message"])
        for each in json.loads(done.stdout)["diagnostics"]
    ]
    shown = []
    for each in editor.diagnostics():
        notes = [("note", n.location.range, n.message) for n in each.related_information or []]
        for severity, span, message in [
            (each.severity.name.lower(), each.range, each.message),
            *notes,
        ]:
            shown.append((severity, span.start.line + 1, span.start.character + 1, message))
    assert {severity for severity, *_ in expected} == {"error", "warning", "note"}
    assert sorted(shown) == sorted(expected)


def test_a_failing_test_shows_its_difference_and_a_fault_in_its_file(editor):
    editor.type(rule("-(-x)") + TEST.format("x.sin()", 'expect graph "def f(x): return x.cos()"'))
    (failure,) = editor.diagnostics()
    assert editor.marks() == ['"def f(x): return x.cos()"']
    assert "x.cos()" in failure.message and "x.sin()" in failure.message
    editor.save("g.py", "def f(x):\n    return y\n")
    editor.type('test "mine" { graph from "g.py" expect refused users 0 }')
    assert editor.marks() == ['"mine"']
    assert "g.py:2:12: 'y' is not defined" in editor.diagnostics()[0].message


def test_an_unsaved_buffer_stands_in_for_an_import(editor):
    editor.save("lib/a.rw", "\ufeffpattern twice(x) = aten.rleu(x)\r\n")
    editor.type('import "lib/../lib/a.rw"\n' + rule("-x"))
    assert editor.marks() == ['"lib/../lib/a.rw"']
    editor.expect_marks("lib/a.rw", ["aten.rleu"])
    editor.type("pattern twice(x) = -(-x)", "lib/a.rw")
    assert editor.marks("lib/a.rw") == []
    editor.expect_marks("main.rw", [])

    editor.type('import "new/b.rw"\n' + rule("thrice(x)"))
    assert editor.marks() == ['"new/b.rw"']
    editor.type('import "../lib/a.rw"\npattern thrice(x) = -twice(x)', "new/b.rw")
    editor.expect_marks("main.rw", [])
    editor.close("lib/a.rw")
    editor.expect_marks("lib/a.rw", ["aten.rleu"])
    editor.close("new/b.rw")
    editor.expect_marks("lib/a.rw", [])
    editor.expect_marks("main.rw", ['"new/b.rw"'])

    editor.save("new/b.rw", "pattern thrice(x) = -x")
    editor.notify("workspace/didChangeWatchedFiles", types.DidChangeWatchedFilesParams([]))
    editor.expect_marks("main.rw", [])


def test_a_fault_that_two_checks_find_is_shown_once_and_one_in_the_library_at_its_import(editor):
    editor.type("def f() = nope", "a.rw")
    editor.type('import "a.rw"')
    assert editor.marks() == ['"a.rw"']
    assert editor.marks("a.rw") == ["nope"]
    editor.type('def std_is_half(t) = 1\nimport "std/common"')
    assert set(editor.marks()) == {'"std/common"'}
    assert editor.diagnostics()[0].message.startswith("std/common.rw:")


def test_an_import_that_is_no_text_is_shown_at_the_import_that_leads_to_it(editor):
    editor.save("lib/packed.rw", "\x1f\x8b\0", "latin-1")
    editor.save("a.rw", 'import "lib/packed.rw"')
    for path in ('"lib/packed.rw"', '"a.rw"'):
        editor.type(f'import "std/common"\nimport {path}')
        assert editor.marks() == [path]


def test_an_untitled_buffer_imports_from_the_project(editor):
    editor.save("a.rw", "pattern twice(x) = -(-x)")
    editor.type('import "a.rw"\n' + rule("tw‸ice(x)", "rewrite y"), "untitled:Untitled-1")
    assert editor.marks("untitled:Untitled-1") == ["y"]
    assert editor.places(editor.ask("definition", types.DefinitionParams)) == [("a.rw", 1, "twice")]


def test_folders_and_params_come_from_the_command_line(tool, tmp_path):
    editor = Editor(
        tool, tmp_path, "--stdio", "-I", tmp_path / "lib", "-Dn=1", client="neovim@v0.7.0"
    )
    editor.save("lib/a.rw", "param n: int")
    editor.type('import "a.rw"')
    editor.type(rule("-x"), "no_params.rw")
    assert editor.marks() == editor.marks("no_params.rw") == []
    editor.quit()


FIXES = [
    (rule("aten.{}(x)"), "rleu", "relu"),
    (rule("torch.ops.aten.{}(x)"), "rleu", "relu"),
    (rule("{}(x)"), "relu", "aten.relu"),
    (rule("aten.add.{}(x, x)"), "Tensr", "Tensor"),
    (rule("aten.sum(x, {}=[0])"), "dimm", "dim"),
    (rule("x + {}"), "unused", "_unused"),
    (rule("-x", "where x.{} > 1 rewrite x"), "ndim", "rank"),
    (rule("-x", "where x.dtype == torch.{} rewrite x"), "flaot16", "float16"),
    (rule("-x", "where x.rank {} 1 rewrite x"), "=", "=="),
    (rule("-x", "where x.is_input{}x.is_static rewrite x"), "&&", " and "),
    (rule("-x", "{} x"), "rewrit", "rewrite"),
    (rule("-x{}"), ";", ""),
    (rule("-x", "{} x"), "return", "rewrite"),
    ("pattern p(x) { {} -x }", "return", "match"),
    (rule("-x", "where x.rank < {} rewrite x"), "1e999", "inf"),
    ("op a::b() -> () { tags {} }", "engine.elidble", "engine.elidable"),
    ('import "{}"', "std/norm's.rw", "std/norms.rw"),
    ('import "std/{}"', "nroms.rw", "norms.rw"),
    ('import "std/norms" disable std.{}', "fuse_rsqr", "fuse_rsqrt"),
    ("op aten::{} { tags pointwise }", "rleu", "relu"),
    ("op a::b({}[] x) -> Tensor", "Tensr", "Tensor"),
    ("op a::b() -> () { tags {} }", "comutative", "commutative"),
    ('test "t" { graph """def f(value): return {}\n""" expect refused users 0 }', "valeu", "value"),
    ('test "t" { graph "def f(value): return {}" expect refused users 0 }', "valeu", "value"),
]


def test_suggestions_are_quick_fixes(editor):
    for template, wrong, right in FIXES:
        editor.type(template.replace("{}", wrong))
        (diagnostic,) = editor.diagnostics()
        context = types.CodeActionContext([diagnostic])
        params = types.CodeActionParams(editor.document("main.rw"), diagnostic.range, context)
        actions = editor.request("textDocument/codeAction", params)
        assert len(actions) == 1, diagnostic
        (action,) = actions
        editor.edit("main.rw", action.edit.changes[editor.uri("main.rw")])
        assert editor.text("main.rw") == template.replace("{}", right)
        assert editor.diagnostics() == []


# ---- Completion, hover and signatures ----

DECLARED = """
op demo::quant(Tensor(a!) result, Tensor input, float scale=1.0) -> ()
param width: int = 8
# Twice `negated`. ```
pattern twice(x, k=2) = -(-x) * k
rule done { match -x rewrite x }
"""
COMPLETIONS = [
    ("rule r { match aten.‸", "relu add _to_copy", "quant shape aten"),
    ("rule r {\n match aten.‸\n rewrite x\n}\nrule s { match -y rewrite y }", "relu", "y"),
    ("rule r { match torch.ops.demo.q‸", "quant", "relu"),
    ("rule r { match aten.add.‸(x, y) rewrite x }", "Tensor Scalar out", "relu shape"),
    ("rule r { match aten.sum(x, ‸", "dim= keepdim= dtype= x twice width aten", "self= match"),
    ("rule r { match aten.sum(x, dim=[0], ke‸) rewrite x }", "keepdim=", "dim= ke"),
    ("rule r { match aten.sum(x, ke‸=True) rewrite x }", "keepdim", "keepdim="),
    ("rule r { match aten.sum(x, [‸", "x", "dim="),
    ("rule r { match twice(y, ‸", "k= y", "x="),
    ("rule r { match -x where x.‸", "shape rank is_input has_tag", "relu"),
    ("rule r {\n match aten.add(x,\n where x.dtype.‸", "is_float itemsize", "shape"),
    ("rule r { match -x where x.dtype == torch.‸", "float16 channels_last", "shape"),
    ("rule r { match demo.quant(a, b).‸", "result shape", "input"),
    ("rule r { let m = aten.max.dim(x, 0) match m.‸", "values indices", "relu"),
    ("rule r { match (x: ‸", "Tensor Scalar", "aten"),
    ("rule r { match -x ‸", "where rewrite let", "aten rule"),
    ("rule r {\n match a b + c\n rewrite ‸\n}", "a c len", "r"),
    ("rule r {\n match a b\n wh‸\n}", "where", "aten"),
    ("rule r in joint, ‸", "post_grad", "shape"),
    ("rule r allow ‸", "strides", "joint"),
    ("rule r ‸", "in priority once", "match"),
    ("def f(a, b=1) { let c, d = math.‸", "sqrt pi", "len"),
    ("def f(a, b=1) { let c, d = g(e=1) return ‸", "a b c d", "e g"),
    ("op a::b(Tensor x, ‸", "Tensor SymInt", "aten"),
    ("op a::b(Tensor x) -> Tensor { ‸", "returns tags", "x"),
    ("op a::b(Tensor x) -> Tensor { returns ‸", "x like", "tags"),
    ("op aten::‸", "relu", "aten"),
    ("op aten::sum { saves ‸", "self", "tags"),
    ('test "t" { expect ‸', "done refused", "twice"),
    ('test "t" { expect refused ‸', "users", "done"),
    ('import "std/norms" disable std.‸', "fuse_rsqrt", "done"),
    ("ru‸", "rule pattern import", "match"),
    ("def f() = 1.‸", "", "and rule shape"),
    ("# aten.‸", "", "relu rule"),
    ('def f() = "aten.‸"', "", "relu"),
]


def test_completion_inside_unfinished_declarations(editor):
    for text, present, absent in COMPLETIONS:
        items = editor.ask("completion", types.CompletionParams, DECLARED + text).items
        labels = [item.label for item in items]
        assert set(present.split()) <= set(labels), text
        assert not set(absent.split()) & set(labels), text
        assert len(labels) == len(set(labels))


def test_completion_of_imports(editor):
    for name in ("a.rw", "notes.txt", "lib/b.rw", "main.rw"):
        editor.save(name, "")
    editor.type("", "unsaved.rw")

    def completed(text, **more):
        items = editor.ask("completion", types.CompletionParams, text, **more).items
        return {applied(text.replace(CURSOR, ""), [item.text_edit]) for item in items}

    found = completed('import "‸')
    assert 'import "std/norms.rw' in found
    own = {each for each in found if "std/" not in each}
    assert own == {'import "a.rw', 'import "lib/', 'import "unsaved.rw'}
    slash = types.CompletionContext(types.CompletionTriggerKind.TriggerCharacter, "/")
    assert completed('import "lib/‸"', context=slash) == {'import "lib/b.rw"'}
    assert completed('import "lib/b‸"') == {'import "lib/b.rw"'}
    assert completed("def f(x) = x /‸", context=slash) == set()


def hover(editor, text):
    found = editor.ask("hover", types.HoverParams, DECLARED + text)
    if not found:
        return None
    opening, *lines, closing = found.contents.value.split("\n")
    assert opening == f"{closing}rewright" and closing not in "\n".join(lines)
    return editor.covered("main.rw", found.range), "\n".join(lines)


def test_hover(editor):
    word, text = hover(editor, rule("aten.add_.Ten‸sor(x, x)"))
    assert word == "aten.add_.Tensor"
    schema = "aten::add_.Tensor(Tensor(a!) self, Tensor other, *, Scalar alpha=1) -> Tensor(a!)"
    assert text.startswith(f"op {schema} {{\n    writes self\n    aliases self\n    tags ")
    assert (
        "writes nothing\n    aliases self if self.is_contiguous"
        in hover(editor, rule("aten.r‸avel(x)"))[1]
    )
    assert (
        "writes running_mean, running_var if" in hover(editor, rule("aten.batch_n‸orm(x, ...)"))[1]
    )
    assert hover(editor, rule("aten.a‸dd(x, x)"))[1].count("op aten::add.") > 2
    assert "writes result\n    aliases nothing" in hover(editor, "rule r { match demo.qu‸ant(")[1]
    pattern = "# Twice `negated`. ```\npattern twice(x, k=2) = -(-x) * k"
    assert hover(editor, rule("tw‸ice(x)")) == ("twice", pattern)
    assert hover(editor, rule("x * wid‸th")) == ("width", "param width: int = 8")
    assert hover(editor, rule("-x", "let y = x +\n 1 rewrite ‸y")) == ("y", "let y = x + 1")
    assert hover(editor, rule("demo.quant(x, x, sc‸ale=1)"))[1].startswith("float scale=1.0")
    assert hover(editor, rule("aten.rl‸eu(x)")) is None
    assert hover(editor, "# tw‸ice") is None


def test_signature_help(editor):
    def shown(text):
        found = editor.ask("signatureHelp", types.SignatureHelpParams, DECLARED + text)
        if not found:
            return None
        signature = found.signatures[found.active_signature]
        start, end = signature.parameters[found.active_parameter].label
        return signature.label.partition("(")[0], signature.label[start:end]

    assert shown("rule r { match demo.quant(‸") == ("demo::quant", "Tensor(a!) result")
    assert shown("rule r { match demo.quant(f(a, b), [c, ‸") == ("demo::quant", "Tensor input")
    assert shown("rule r { match demo.quant(scale=‸") == ("demo::quant", "float scale=1.0")
    assert shown("rule r { match aten.sum(x, ‸") == ("aten::sum.dim_IntList", "int[1]? dim")
    assert shown("rule r { match aten.sum(twice(x, ‸), 1) }") == ("twice", "k=2")
    assert shown('def f(a="😀", b=1) = 1 def g() = f(1, ‸')[0] == "f"
    assert shown("op a::b(Tensor x) -> Tensor { returns like(x, ‸")[0] == "like"
    assert shown("rule r { match aten.relu(x) ‸") is None


# ---- Definitions, references and renaming ----


def definitions(editor, text=None):
    return editor.places(editor.ask("definition", types.DefinitionParams, text))


def test_definitions(editor):
    editor.save("a.rw", "# 😀\r\n" + DECLARED.lstrip(), "utf-16")
    head = 'import "a.rw"\n'
    assert definitions(editor, head + rule("tw‸ice(x)")) == [("a.rw", 5, "twice")]
    assert definitions(editor, head + "rule r { match tw‸ice(") == [("a.rw", 5, "twice")]
    assert definitions(editor, head + rule("twice(x, ‸k=1)")) == [("a.rw", 5, "k")]
    assert definitions(editor, head + rule("demo.qu‸ant(x, x)")) == [("a.rw", 2, "demo::quant")]
    assert definitions(editor, head + "disable do‸ne") == [("a.rw", 6, "done")]
    assert definitions(editor, 'import "a‸.rw"') == [("a.rw", 1, "")]
    assert definitions(editor, rule("-x", "let x = ‸x\n rewrite x")) == [("main.rw", 2, "x")]
    assert definitions(editor, rule("-x", "let x = x\n rewrite ‸x")) == [("main.rw", 3, "x")]
    assert definitions(editor, rule("-x", "rewrite ‸y")) == []


def test_the_library_can_be_opened_and_read_on(editor):
    ((file, _, name),) = definitions(editor, rule("aten.add.Ten‸sor(x, x)"))
    assert (file, name) == ("schemas.rw", "aten::add.Tensor")
    editor.type('import "std/norms"\n' + rule("std_vari‸ance(x, x)"))
    (place,) = editor.ask("definition", types.DefinitionParams)
    text = editor.text(place.uri)
    assert text == (ROOT / "rules" / "std" / "norms.rw").read_text()
    assert editor.covered(place.uri, place.range) == "std_variance"

    editor.type(text.replace("std_is_wide", "std_is_‸wide", 1), place.uri)
    assert editor.diagnostics(place.uri) == []
    assert [(file, name) for file, _, name in definitions(editor)] == [("common.rw", "std_is_wide")]
    with pytest.raises(JsonRpcException, match="shipped library"):
        editor.ask("prepareRename", types.PrepareRenameParams)


def test_references_are_found_in_the_files_that_import_this_one(editor):
    def references(text, with_definition=True):
        editor.type(text, "lib/a.rw")
        context = types.ReferenceContext(with_definition)
        return editor.places(editor.ask("references", types.ReferenceParams, context=context))

    editor.save("user.rw", 'import "lib/a.rw"\n' + rule("twice(twice(x))", "rewrite demo.f(x)"))
    editor.save("stranger.rw", "pattern twice(x) = -x\n" + rule("twice(x)"))
    text = "pattern twice(x) = -(-x)  # twice\nop demo::f(Tensor x) -> Tensor"
    uses = [("user.rw", 3, "twice")] * 2
    assert references(text.replace("twice", "‸twice", 1)) == [("a.rw", 1, "twice"), *uses]
    assert references(text.replace("twice", "‸twice", 1), False) == uses
    assert references(text.replace("::", "::‸")) == [
        ("a.rw", 2, "demo::f"),
        ("user.rw", 4, "demo.f"),
    ]
    found = editor.ask("documentHighlight", types.DocumentHighlightParams, rule("‸x + x.shape[0]"))
    assert [each.kind.name for each in found] == ["Write", "Read", "Read"]


def renamed(editor, text, name="NEW"):
    changes = editor.ask("rename", types.RenameParams, text, new_name=name).changes
    return {
        uri.rpartition("/")[2]: applied(editor.text(uri), edits) for uri, edits in changes.items()
    }


RENAMINGS = [
    "rule a { match -‸$ where $.rank rewrite aten.f(x=$).x } rule b { match -x rewrite x }",
    "rule a { match aten.cat([-‸$ for $ in xs if $.rank], x) rewrite [x for x in xs] }",
    "rule a { match -$ let x = ‸$ + 1 rewrite x }",
    "rule a { let n = $.rank match (‸$ := aten.amax | aten.amin)(y) rewrite $(y) }",
    "pattern p(‸$: Tensor) = -$  rule a { match p($=x) rewrite x }",
    "pattern ‸$(y) = -y  rule a { match $(x) rewrite x }  # x",
    "param ‸$: int = 1 def f(x) = x rule a { match y * $ rewrite y }",
    "param ‸$: int = 1 op a::b(int y) -> () { tags x if $ } op a::c(int x) -> () { saves x if x }",
    'rule ‸$ { match -x rewrite x } disable $ test "x" { graph "x" expect $ fires 1 }',
]


def test_renaming_follows_scopes(editor):
    for template in RENAMINGS:
        expected = template.replace(CURSOR, "").replace("$", "NEW")
        assert renamed(editor, template.replace("$", "x")) == {"main.rw": expected}


def test_renaming_reaches_files_that_are_not_open(editor):
    editor.save("sub/user.rw", '\ufeffimport "../main.rw" def g() = "😀" + f()\r\n')
    assert renamed(editor, "def ‸f() = 1") == {
        "main.rw": "def NEW() = 1",
        "user.rw": 'import "../main.rw" def g() = "😀" + NEW()\r\n',
    }
    with pytest.raises(JsonRpcException, match=r"user\.rw:1"):
        renamed(editor, "def ‸f() = 1", "g")


REFUSALS = [
    (rule("‸x + y"), "y", "would change what 'y' means"),
    (rule("‸x + aten.sin(x)"), "aten", "would change"),
    ("param n: int = 1\n" + rule("-‸x"), "n", "would change"),
    ("param ‸n: int = 1\n" + rule("-x"), "x", "would change"),
    ("def ‸f(a) = 1 def g() = len([])", "len", "would change what 'len' means"),
    ("def f(a, ‸b) = b", "a", "would change"),
    ("rule ‸a { match -x rewrite x }\n" + rule("-x"), "r", "would change"),
    (
        'import "std/norms" rule ‸fuse_rsqrt { match -x rewrite x } disable fuse_rsqrt',
        "a",
        "would change",
    ),
    ("def ‸f() = 1\nrule r { match f(", "g", "syntax error"),
    ("rule r { match -‸x rewrite", "y", "syntax error"),
    (rule("aten.re‸lu(x)"), "y", "graphs"),
    (rule("-x", "where le‸n([]) rewrite x"), "y", "built in"),
    (rule("-‸x"), "a b", "no name"),
    (rule("-‸x"), "", "no name"),
    (rule("-‸x"), "for", "word of the language"),
    (rule("-‸x"), "None", "word of the language"),
    ("def ‸f() = 1", "std_f", "shipped library"),
]


def test_renaming_refuses_what_it_cannot_do_rightly(editor):
    for text, name, reason in REFUSALS:
        with pytest.raises(JsonRpcException, match=reason):
            renamed(editor, text, name)


# ---- Symbols and formatting ----


def test_symbols(editor):
    editor.save("other.rw", "def twins() = 2")
    editor.type(DECLARED + 'rule unfinished { match\ntest "" { }')
    params = types.DocumentSymbolParams(editor.document("main.rw"))
    symbols = editor.request("textDocument/documentSymbol", params)
    names = ["demo::quant", "width", "twice", "done", "unfinished", '""']
    assert [each.name for each in symbols] == names
    assert [editor.covered("main.rw", each.selection_range) for each in symbols] == names
    assert editor.covered("main.rw", symbols[3].range) == "rule done { match -x rewrite x }"
    found = editor.request("workspace/symbol", types.WorkspaceSymbolParams("TWi"))
    assert [each.name for each in found] == ["twice", "twins"]


def test_formatting_keeps_the_editors_line_ends(editor):
    def edits(text):
        editor.type(text)
        options = types.FormattingOptions(tab_size=2, insert_spaces=False)
        params = types.DocumentFormattingParams(editor.document("main.rw"), options)
        return editor.request("textDocument/formatting", params)

    for end in ("\n", "\r\n"):
        tidy = end.join(["# 😀", 'def f() = "😀" + 1', "def g() = 2", ""])
        for messy in (tidy.replace(" + ", "+"), tidy.rstrip(), end + tidy + end, tidy):
            assert applied(messy, edits(messy)) == tidy
        assert not edits(tidy)
        (edit,) = edits(tidy.replace(" + ", "+"))
        assert (edit.range.start, edit.range.end.line) == (position_after(f"#{end}"), 2)
    assert edits("rule r {") is None
