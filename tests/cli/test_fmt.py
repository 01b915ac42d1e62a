"""`rewright fmt`: its style, the three things that it promises, and how it treats files."""

import os
import random
import re
import resource
import shutil
import subprocess
from functools import partial
from pathlib import Path
from textwrap import dedent

import pytest
from building import sanitizer_flags
from language import ROOT

MESSY = "rule  r{match-(-x)# twice\n\trewrite x}"
TIDY = "rule r {\n    match -(-x)  # twice\n    rewrite x\n}\n"


def fmt(tool, *words, **options):
    return subprocess.run([tool, "fmt", *words], capture_output=True, check=False, **options)


def formatted(tool, text):
    done = fmt(tool, "-", input=text.encode())
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode()


LINES = [
    'import "std/all"',
    "disable a, std.b",
    "param sizes: int[]? = [1, -2]",
    "extern pick(a: Tensor, b: list[int] = [0]) -> bool",
    "def f(x, k=-1) = x[k:, ::2, ..., a + 1:-1] ** -k * [*x, *[1] * 2] if not x else ~x",
    "def g(x) = [y for y, z in zip(x, x) if y is not None and y not in (1,)]",
    "pattern p(x) = (f := aten.amax | aten.amin)(x: Tensor, *a, dim=[0], **b).values",
    "rule r in joint, post_grad for inference priority -1 once { match -x rewrite (x) }",
    "rule match { match aten.where(match, where) where where.rank rewrite rewrite }",
    'test "t" in joint { graph "def f(x): return x" with off expect r fires -1 }',
    "spell torch.linalg.* = aten.linalg_*",
    "spell Tensor.f(self, *rest, k=1) = aten.f(self)",
    "op a::b.c(Tensor(a! -> a|b)[]? x, *, Device d=cuda:0, ...) -> (Tensor(a) y, Dict(str, t))",
    "op a::b, a::c.d { returns -x  writes x if (y)  means [x]  tags engine.batches }",
    "op a::b {}",
    "def h() = 1 .real + 0x1F + 1_0.e-3 - -1",
]
TOKEN = re.compile(
    r"""\#[^\n]*|r?(?:\"\"\".*?\"\"\"|'''.*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    |-9223372036854775808|\$\d+!\ *->|\.\.\.|0x\w+|(?:\d[\d_]*\.?\d*|\.\d+)(?:e[+-]?\d+)?|\w+
    |:=|->|\*\*|//|<<|>>|[<>=!]=|\S""",
    re.VERBOSE | re.DOTALL,
)


def test_the_spaces_within_a_line(tool):
    tidy = "\n".join([*LINES, ""])
    assert formatted(tool, tidy) == tidy
    assert formatted(tool, " \t ".join(TOKEN.findall(tidy))) == tidy


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        (" \n\n", ""),
        ("\n\n   # alone   ", "# alone\n"),
        (
            "def a() = 1 # one\n\n\n\n  # two\ndef b() = 2",
            "def a() = 1  # one\n\n# two\ndef b() = 2\n",
        ),
        ("```rw\ndef a() = \\\n1\n```", "```rw\ndef a() =\n    1\n```\n"),
        (
            "rule r\n{\n\n# first\nmatch a\n, b where c\n\n\nand d rewrite e\n# last\n\n}",
            """\
            rule r {
                # first
                match a, b
                where c

                    and d
                rewrite e
                # last
            }
            """,
        ),
        (
            "def f(a,\nb) = g(a, [b,\nb],\nh(\na and\nb,\n# why\n))",
            """\
            def f(a,
                  b) = g(a, [b,
                             b],
                         h(
                             a and
                                 b,
                             # why
                         ))
            """,
        ),
        (
            "op a::b,\na::c {\nreturns x\nif y and\nz }",
            "op a::b,\n   a::c {\n    returns x\n        if y and\n            z\n}\n",
        ),
        (
            f"def long_name(a,\n{'b' * 90}) = f(a,\n{'c' * 90})",
            f"def long_name(a,\n        {'b' * 90}) = f(a,\n            {'c' * 90})\n",
        ),
        (
            f"rule r {{ match -{'x' * 40} rewrite {'x' * 40} }}",
            f"rule r {{\n    match -{'x' * 40}\n    rewrite {'x' * 40}\n}}\n",
        ),
        (
            'test "t" { graph """\n\tdef f(x):  \n\t\treturn x #\n""" expect r fires 0 }',
            'test "t" {\n    graph """\n\tdef f(x):  \n\t\treturn x #\n"""\n'
            "    expect r fires 0\n}\n",
        ),
    ],
)
def test_line_breaks_and_indentation(tool, before, after):
    assert formatted(tool, before) == dedent(after)
    assert formatted(tool, dedent(after)) == dedent(after)


def scrambled(text, choices):
    """The same tokens with any white space between them, and with further comments."""
    parts = []
    for number, token in enumerate(TOKEN.findall(text)):
        breaks = ["\n", "\n\n\n\t", "  \r\n ", f" # {number} é 'a\" {{  \n", f"\n#{number}\n\n"]
        is_tight = token in "([{,}])" and choices.random() < 0.5
        if token.startswith("#") or choices.random() < 0.1:
            parts += [token, choices.choice(breaks[:3] if token.startswith("#") else breaks)]
        else:
            parts += [token, "" if is_tight else choices.choice([" ", "  ", "\t"])]
    return "".join(parts)


def tokens(path):
    return [token.rstrip() for token in TOKEN.findall(path.read_text(encoding="utf-8"))]


def test_any_layout_keeps_its_comments_and_digest_and_settles_at_once(tool, tmp_path):
    host = tmp_path / "digest"
    command = ["cc", Path(__file__).with_name("digest_host.c"), "-o", host, f"-I{ROOT}/include"]
    command += [f"-L{tool.parent}", "-lrewright", f"-Wl,-rpath,{tool.parent}"]
    subprocess.run([*command, *sanitizer_flags(tool)], check=True)

    def digests(paths):
        done = subprocess.run([host, *paths], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout
        return done.stdout.split()

    release = ROOT / "tests" / "release" / "0.1.0" / "rules"
    samples = [release / "ops.rw", ROOT / "tests" / "storages" / "rules.rw"]
    samples += sorted((ROOT / "examples" / "real").glob("*.rw"))
    samples += [ROOT / "rules" / "std" / f"{name}.rw" for name in ("masks", "norms", "split_cat")]
    copies = {
        folder: shutil.copytree(folder, tmp_path / folder.name)
        for folder in {sample.parent for sample in samples}
    }
    choices = random.Random(20)
    paths, expected = [], []
    for sample, digest in zip(samples, digests(samples), strict=True):
        for number in range(4):
            paths.append(copies[sample.parent] / f"{sample.stem}.{number}.rw")
            paths[-1].write_bytes(scrambled(sample.read_text(encoding="utf-8"), choices).encode())
            expected.append(digest)
    others = [tmp_path / f"lines.{number}.rw" for number in range(100)]
    for path in others:
        path.write_bytes(scrambled("\n".join(LINES), choices).encode())

    before = [tokens(path) for path in paths + others]
    assert fmt(tool, "--check", *paths).stderr.count(b"would be reformatted") == len(paths)
    assert fmt(tool, *paths, *others).stderr == b""
    assert [tokens(path) for path in paths + others] == before
    assert digests(paths) == expected
    second = fmt(tool, "--check", *paths, *others)
    assert (second.returncode, second.stderr) == (0, b"")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("    ", "\t").rstrip().encode(),
    ],
    ids=["bom", "utf-16", "cp1252", "crlf", "cr", "tabs"],
)
def test_a_file_becomes_utf_8_with_line_feeds(tool, tmp_path, saved):
    text = f"# café\n{TIDY}"
    path = tmp_path / "a.rw"
    path.write_bytes(saved(text))
    assert fmt(tool, path).returncode == 0
    assert path.read_bytes() == text.encode()


def test_check_changes_nothing_and_names_the_files(tool, tmp_path):
    (tmp_path / "messy.rw").write_text(MESSY)
    (tmp_path / "tidy.rw").write_text(TIDY)
    done = fmt(tool, "--check", "tidy.rw", "messy.rw", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (
        1,
        b"",
        b"messy.rw: would be reformatted\n",
    )
    assert (tmp_path / "messy.rw").read_text() == MESSY
    done = fmt(tool, "--check", "-", input=TIDY.encode())
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_faulty_file_is_left_and_the_others_are_done(tool, tmp_path):
    faulty = {"syntax.rw": f"{MESSY}\nrule {{".encode(), "binary.rw": b"\x1f\x8b\0"}
    for name, data in {**faulty, "messy.rw": MESSY.encode()}.items():
        (tmp_path / name).write_bytes(data)
    done = fmt(tool, *faulty, "absent.rw", ".", "messy.rw", cwd=tmp_path)
    assert done.returncode == 1
    for message in ("syntax.rw:3:6: error: expected a name", "gzip", "'absent.rw'", "directory"):
        assert message in done.stderr.decode()
    assert {name: (tmp_path / name).read_bytes() for name in faulty} == faulty
    assert (tmp_path / "messy.rw").read_text() == TIDY
    assert fmt(tool, "-", input=faulty["syntax.rw"]).stdout == b""


def test_a_file_is_replaced_whole_and_keeps_its_mode_and_links(tool, tmp_path):
    path, link = tmp_path / "a.rw", tmp_path / "link.rw"
    path.write_text(MESSY)
    path.chmod(0o640)
    link.symlink_to("a.rw")
    full_disk = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (10, 10))
    assert fmt(tool, link, preexec_fn=full_disk).returncode == 1
    assert path.read_text() == MESSY
    assert fmt(tool, link).returncode == 0
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == (TIDY, 0o640, True)
    assert sorted(os.listdir(tmp_path)) == ["a.rw", "link.rw"]

    os.utime(path, (1, 1))
    assert fmt(tool, path).returncode == 0
    assert path.stat().st_mtime == 1
