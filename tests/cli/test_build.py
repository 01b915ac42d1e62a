"""What the build makes besides the tool: the installed tree, the embedded rules, the checks."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from building import sanitizer_flags

ROOT = Path(__file__).resolve().parents[2]
TOY_OUTPUT = """\
before: 12 24 24 32
fired cancel_negations 1
fired fuse_multiply_add 1
input weight (static)
input bias (static)
input x
call toy::fma.default (new)
{}after: 12 24 24 32
"""


def run(*words, status=0, **options):
    done = subprocess.run(words, text=True, capture_output=True, timeout=120, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_example_host_builds_against_an_installed_tree_that_has_moved(tool, tmp_path):
    run("cmake", "--install", tool.parent, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    version = run(tool, "--version")
    assert run(prefix / "bin" / "rewright", "--version") == version
    assert (prefix / "share" / "man" / "man1" / "rewright.1").is_file()
    assert (prefix / "share" / "bash-completion" / "completions" / "rewright").is_file()

    host = shutil.copytree(ROOT / "examples" / "host", tmp_path / "host")
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", *sanitizer_flags(tool)]
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={' '.join(flags)}"]
    run("cmake", "-G", "Ninja", "-S", host, "-B", host / "build", *options)
    run("cmake", "--build", host / "build")
    assert run("build/toy", "toy.rw", cwd=host) == TOY_OUTPUT.format("")
    assert run("build/toy", "toy.rw", "cache", cwd=host) == TOY_OUTPUT.format("cache hits 0\n")
    assert "mimalloc" not in run("readelf", "-d", host / "build" / "toy")

    package = next(prefix.rglob("rewright.pc"))
    flags += shlex.split(run("pkg-config", "--cflags", "--libs", package))
    run("cc", "toy.c", "-o", "toy", *flags, cwd=host)
    environment = {**os.environ, "LD_LIBRARY_PATH": str(package.parents[1])}
    output = run("./toy", "toy.rw", "cache", cwd=host, env=environment)
    assert output == TOY_OUTPUT.format("cache hits 1\n")


def test_the_library_exports_its_header_and_no_more(tool):
    exported = run("nm", "-D", "--defined-only", tool.parent / "librewright.so")
    header = (ROOT / "include" / "rewright.h").read_text()
    declared = re.findall(r"^RW_API [^(]*\b(rw_\w+)\(", header, re.M)
    assert {line.split()[-1] for line in exported.splitlines()} == set(declared)


UNLOADING_HOST = """
#include <dlfcn.h>
#include <pthread.h>

static void *use_and_unload(void *path) {
    void *library = dlopen(path, RTLD_NOW);
    void *(*make)(void) = dlsym(library, "rw_context_new");
    void (*discard)(void *) = dlsym(library, "rw_context_free");
    discard(make());
    dlclose(library);
    return 0;
}

int main(int count, char **words) {
    pthread_t thread;
    return pthread_create(&thread, 0, use_and_unload, words[1]) || pthread_join(thread, 0);
}
"""


def test_a_thread_may_end_after_it_has_closed_the_library(tool, tmp_path):
    (tmp_path / "host.c").write_text(UNLOADING_HOST)
    run("cc", "host.c", "-o", "host", "-pthread", "-ldl", *sanitizer_flags(tool), cwd=tmp_path)
    run(tmp_path / "host", tool.parent / "librewright.so")


def test_a_missing_library_names_its_package(tmp_path):
    hidden = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    output = run("cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, *hidden, status=1)
    assert "apt-get install libxxhash-dev libjansson-dev libmimalloc-dev libcunit1-dev" in output


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def embed(tool, tmp_path_factory):
    def generate(files, salt="salt", status=0):
        folder = tmp_path_factory.mktemp("checkout")
        write_files(folder, {**files, "manifest": "\n".join([salt, *files, ""])})
        messages = run(tool.parent / "rewright_embed", "manifest", "out", cwd=folder, status=status)
        return messages if status else (folder / "out").read_text()

    return generate


def test_the_engine_key_follows_sources_and_salt_but_not_place(embed):
    files = {"base/a.c": "int a;", "rules/std/b.rw": "def b() = 1"}
    assert embed(files) == embed(files)
    outputs = [
        embed(files),
        embed(files, salt="other"),
        embed({**files, "base/a.c": "int b;"}),
        embed({**files, "base/b.c": ""}),
        embed({**files, "rules/std/b.rw": "def b() = 2"}),
    ]
    assert len({re.search(r'engine_key\[\] = "(\w{32})"', text)[1] for text in outputs}) == 5


def test_entries_are_by_family_with_schemas_first(embed):
    block, schema = "op a::f.x, a::f.y, a::e { tags t }", "op a::f.x() -> ()"
    texts = [f"{block}\ndef z() = 1", f"{schema}\nspell t.* = a.*"]
    output = embed({"rules/torch/a.rw": texts[0], "rules/torch/b.rw": texts[1]})
    keys = re.search(r'shipped_keys\[\] = "(.*)"', output)[1].replace("\\000", "\0")
    rows = (map(int, row) for row in re.findall(r"\{(\d+), (\d+), (\d+), (\d+)\}", output))
    assert [(keys[key:].split("\0")[0], texts[file][a:b]) for key, file, a, b in rows] == [
        ("=t.*", "spell t.* = a.*"),
        ("a::e", block),
        ("a::f", schema),
        ("a::f", block),
        ("z", "def z() = 1"),
    ]


@pytest.mark.parametrize("text", ["op a::b(", "param n: int = 1"])
def test_a_fault_in_shipped_ops_fails_the_build(embed, text):
    assert embed({"rules/torch/a.rw": text}, status=1).startswith("rules/torch/a.rw:1:")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("_fx/a.py", "from rewright._pipeline.stage import Result", "_fx may not import _pipeline"),
        ("_fx/a.py", "def f():\n    from .. import _pass", "_fx may not import _pass"),
        ("_ops/a.py", "import rewright._fx.host", "_ops may not import _fx"),
        ("_ops/a.py", "from rewright import Pass", "_ops may not import __init__"),
        ("_check/generate/a.py", "from ..compare import sides", "may not import _check.compare"),
        ("_fx/a.py", "from torch._ops import OpOverload", "take torch._ops.OpOverload from _torch"),
        ("_fx/a.py", "from torch.fx import node as n\nn._get()", "take torch.fx.node._get from"),
        ("_fx/a.py", "import torch.fx.experimental.a", "take torch.fx.experimental.a from"),
        ("_fx/a.py", "def f(node):\n    return node._rank", "list the attribute _rank in _torch"),
        ("_fx/a.py", "getattr(print, '_rank', None)", "list the attribute _rank in _torch"),
        ("_new/a.py", "", "_new has no place"),
    ],
)
def test_the_order_of_the_python_package_is_checked(tmp_path, file, text, message):
    check = (sys.executable, ROOT / "tools" / "check_layers.py", tmp_path)
    package = tmp_path / "python" / "rewright"
    write_files(package, {"_fx/b.py": "import torch\nfrom . import c\nfrom .._ops import names"})
    run(*check)
    write_files(package, {file: text})
    assert message in run(*check, status=1)


def test_the_order_of_folders_is_checked(tmp_path):
    check = (sys.executable, ROOT / "tools" / "check_layers.py", tmp_path)
    write_files(tmp_path, {"graph/a.c": '#include "base/a.h"', "cli/a.c": '#include "rewright.h"'})
    run(*check)
    write_files(tmp_path, {"base/b.h": '#include "graph/a.h"', "cli/b.c": '#include "base/a.h"'})
    assert re.findall(r"^(\S+):1:", run(*check, status=1), re.M) == ["base/b.h", "cli/b.c"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"graph/a.c": '#include "graph/text/read.h"'}, "may not include graph/text/read.h"),
        ({"check/test/a.c": '#include "check/explain/a.h"'}, "may not include check/explain/a.h"),
        ({"graph/new/a.c": ""}, "graph/new/ has no place"),
        (
            {"ops/a.h": "void compile(int x);", "dsl/a.c": "void compile(int x) {\n}\n"},
            "ops/ may not use compile, which is in dsl/",
        ),
    ],
)
def test_subfolders_and_declarations_do_not_get_round_the_order(tmp_path, files, message):
    write_files(tmp_path, files)
    assert message in run(sys.executable, ROOT / "tools" / "check_layers.py", tmp_path, status=1)
