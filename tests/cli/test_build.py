"""What the build makes besides the tool: the installed tree, the embedded rules, the checks."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HOST = """\
#include <rewright.h>
#include <stdio.h>
int main(void) { return printf("rewright %s\\n", rw_version()) < 0; }
"""
HOST_PROJECT = """\
cmake_minimum_required(VERSION 3.18)
project(Host C)
find_package(Rewright REQUIRED)
add_executable(host host.c)
target_link_libraries(host PRIVATE Rewright::rewright)
"""


def run(*words, status=0, **options):
    done = subprocess.run(words, text=True, capture_output=True, timeout=120, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_an_installed_tree_works_after_a_move(tool, tmp_path):
    run("cmake", "--install", tool.parent, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    version = run(tool, "--version")
    assert run(prefix / "bin" / "rewright", "--version") == version

    cache = (tool.parent / "CMakeCache.txt").read_text()
    flags = [
        f"-fsanitize={name}" for name in re.findall(r"^REWRIGHT_SANITIZE:.*=(.+)", cache, re.M)
    ]
    (tmp_path / "host.c").write_text(HOST)
    (tmp_path / "CMakeLists.txt").write_text(HOST_PROJECT)
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={' '.join(flags)}"]
    run("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", *options)
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build" / "host") == version
    assert "mimalloc" not in run("readelf", "-d", tmp_path / "build" / "host")

    package = next(prefix.rglob("rewright.pc"))
    flags += shlex.split(run("pkg-config", "--cflags", "--libs", package))
    run("cc", "host.c", "-o", "host", *flags, cwd=tmp_path)
    environment = {**os.environ, "LD_LIBRARY_PATH": str(package.parents[1])}
    assert run(tmp_path / "host", env=environment) == version


def test_the_library_exports_its_header_and_no_more(tool):
    exported = run("nm", "-D", "--defined-only", tool.parent / "librewright.so")
    header = "".join(path.read_text() for path in (ROOT / "include").glob("*.h"))
    declared = re.findall(r"^RW_API [^(]*\b(rw_\w+)\(", header, re.M)
    assert {line.split()[-1] for line in exported.splitlines()} == set(declared)


def test_a_missing_library_names_its_package(tmp_path):
    hidden = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    output = run("cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, *hidden, status=1)
    assert "apt-get install libxxhash-dev libmimalloc-dev libcunit1-dev" in output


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


def test_the_order_of_folders_is_checked(tmp_path):
    check = (sys.executable, ROOT / "tools" / "check_layers.py", tmp_path)
    write_files(tmp_path, {"graph/a.c": '#include "base/a.h"', "cli/a.c": '#include "rewright.h"'})
    run(*check)
    write_files(tmp_path, {"base/b.h": '#include "graph/a.h"', "cli/b.c": '#include "base/a.h"'})
    assert re.findall(r"^(\S+):1:", run(*check, status=1), re.M) == ["base/b.h", "cli/b.c"]
