"""The words of the language, the library and the environment are pinned by tests/surface/."""

import functools
import re
import subprocess

from language import ROOT
from pinning import assert_pinned

LISTS = ROOT / "tests" / "surface"
LIBRARY = ROOT / "rules" / "std"
# Any other bare word may be a user's own tag, so this set never grows: see ops/tags.c.
BARE_TAGS = {
    *("adds_dim", "assertion", "autocast_off", "autocast_on", "autocasts", "collective"),
    *("commutative", "composite", "copies_storage", "detaches", "fails", "forbids_aliases"),
    *("functionalizes_v1", "functionalizes_v2", "grad_off", "grad_on", "hides_writes"),
    *("higher_order", "literal_dims", "mode", "opaque", "pointwise", "random", "reads_offset"),
    *("reads_storage", "reads_strides", "reads_type_only", "reshapes", "restores"),
    *("returns_argument", "slices", "stateful", "tokenless", "uninitialized", "updates_input"),
    "wraps_numbers",
}
# With a wrong word in one of these places, the error lists the right ones.
WRONG_WORDS = {
    "stage": "rule r in wrong { match -x rewrite x }",
    "allow": "rule r allow wrong { match -x rewrite x }",
    "kind": "rule r { match -(x: wrong) rewrite x }",
    "clause": "op aten::sin { wrong x }",
    "with": 'test "t" { with wrong graph "def f(x): return x" expect refused users 0 }',
    "refusal": 'test "t" { graph "def f(x): return x" expect refused wrong 0 }',
}


@functools.cache
def source(*patterns):
    """The product's files that match, joined, wherever in it they lie."""
    others = re.compile(r"\.|build|dist$|tests$|bench$|examples$|scripts$|tools$")
    folders = [path for path in ROOT.iterdir() if path.is_dir() and not others.match(path.name)]
    paths = [path for folder in folders for each in patterns for path in folder.rglob(each)]
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(paths))


def table(name):
    """The text of a C array's items."""
    found = re.findall(rf"\b{name}(?:\[\w*\])+ = \{{(.*?)\}};", source("*.c"), re.S)
    assert len(found) == 1, f"the source has {len(found)} arrays named {name}"
    return found[0]


def strings(text):
    return re.findall(r'"([^"]+)"', text)


def words(tool):
    for word in re.findall(r'"([a-z]+)" +\{ return token', source("rule_lexer.re")):
        yield f"keyword {word}"
    for label, rules in WRONG_WORDS.items():
        done = subprocess.run([tool, "check", "-"], input=rules, capture_output=True, text=True)
        offered = re.search(r"'wrong' is no .*\((.*)\)", done.stderr)[1]
        yield from (f"{label} {word}" for word in offered.split(", "))
    for word in re.findall(r'\.kind = "(\w+)"', source("explain/*.c")):
        yield f"miss {word}"
    for label, name in [
        ("function", "builtins"),
        ("function", "element_questions"),
        ("attribute", "attribute_names"),
        ("type", "type_names"),
        ("tag", "known_tags"),
    ]:
        yield from (f"{label} {word}" for word in strings(table(name)))
    for word in re.findall(r"^spell (engine\.\w+)", source("*.rw"), re.M):
        yield f"spelling {word}"
    for word in re.findall(r'key == "(engine\.\w+)"', source("host.py")):
        yield f"meta {word}"
    for row in re.findall(r'\{("\w+".*?)\}', table("type_functions"), re.S):
        name, *parameters = strings(row)
        yield f"function {name}"
        yield from (f"function {name}: {i}: {each}" for i, each in enumerate(parameters))


def test_the_words_of_the_language(tool):
    assert_pinned(list(words(tool)), LISTS / "language.txt")


def test_the_engine_takes_no_further_bare_word_for_a_tag():
    assert {tag for tag in strings(table("known_tags")) if "." not in tag} == BARE_TAGS


def test_the_shipped_rules_use_only_the_engines_tags():
    rules = re.sub(r"#.*", "", "\n".join(p.read_text() for p in ROOT.glob("rules/**/*.rw")))
    given = re.findall(r"\btags\s+([\w.]+(?:\s*,\s*[\w.]+)*)", rules)
    used = {tag for clause in given for tag in re.split(r"\s*,\s*", clause)}
    used |= set(re.findall(r"has_tag\([\"']([^\"']*)", rules))
    assert "pointwise" in used
    assert used - set(strings(table("known_tags"))) == set()


def declarations(name):
    """What a file of the library declares, and the files that it imports."""
    text = re.sub(r'(?s)""".*?"""', "", (LIBRARY / name).read_text())
    own = re.findall(r"^(?:rule \w+|param \w+: \S+|(?:def|pattern) \w+\([^)]*\))", text, re.M)
    imports = re.findall(r'^import "(?:std/)?(\w+)(?:\.rw)?"', text, re.M)
    return [" ".join(each.split()) for each in own], [f"{each}.rw" for each in imports]


def importable(name):
    own, imports = declarations(name)
    return {*own, *(item for each in imports for item in (f"import {each}", *importable(each)))}


def test_the_names_of_the_library():
    """A line says what importing a file gives. So a declaration may move to one that it imports."""
    path = LISTS / "library.txt"
    files = [each.name for each in LIBRARY.glob("*.rw")]
    pinned = [line.split(": ", 1) for line in path.read_text().splitlines() if ": " in line]
    given = {name: importable(name) for name in files}
    kept = [(name, item) for name, item in pinned if item in given.get(name, ())]
    known = {item for _, item in kept}
    items = [*files, *(f"{name}: {item}" for name, item in kept)]
    for name in files:
        own, imports = declarations(name)
        items += [f"{name}: {item}" for item in own if item not in known]
        items += [f"{name}: import {each}" for each in imports]
    assert_pinned(items, path)


def test_the_keys_of_the_comment_in_a_graph():
    keys = strings(table("flag_names"))
    keys += re.findall(r'#define DIRECTIVE_\w+ "(\w+)"', source("*.h"))
    assert_pinned(keys, LISTS / "graph_keys.txt")


def test_environment_variables_and_loggers():
    code = source("*.c", "*.py")
    read = re.findall(r'(?:getenv\(|environ\.get\(|environ\[)"(\w+)"', code)
    read.remove("TENSORIFY_PYTHON_SCALARS")  # this and the two exceptions below are PyTorch's
    loggers = re.findall(r'getLogger\((?!"torch|FakeTensor)"?([^")]*)', code)
    items = [*(f"variable {name}" for name in read), *(f"logger {name}" for name in loggers)]
    assert_pinned(items, LISTS / "environment.txt")


def test_exit_statuses(tool, tmp_path):
    files = {
        "sound.rw": "rule r { match -(-x) rewrite x }",
        "warns.rw": "rule r { match x + y rewrite x }",
        "faulty.rw": "rule r {",
        "fails.rw": 'import "sound.rw" test "t" { graph "def f(x): return x" expect r fires 1 }',
        "sound.py": "def forward(self, x):\n    return x\n",
        "faulty.py": "def forward(self, x):\n    return y\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    path = LISTS / "exit_statuses.txt"
    commands = [line.split(": ", 1)[1] for line in path.read_text().splitlines()]

    def status(command):
        words = [tool, *command.split()]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, check=False).returncode

    assert_pinned([f"{status(command)}: {command}" for command in commands], path)
