"""The cache across processes: through `--cache`, and through a host with a custom pass."""

import ctypes
import json
import os
import resource
import shutil
import signal
import subprocess
from collections import namedtuple
from pathlib import Path

import pytest
from building import sanitizer_flags

ROOT = Path(__file__).resolve().parents[2]
GRAPH = """\
def forward(self, w: "f32[4]", x: "f32[4]"):
    # first
    mul: "f32[4]" = torch.ops.aten.mul.Tensor(x, 1)
    return (torch.ops.aten.add.Tensor(mul, w),)
"""
RULES = 'import "more.rw"\nparam k: int = 1\nrule r { match x * c where c == k rewrite x }\n'

Outcome = namedtuple("Outcome", "cache text stats warnings")


@pytest.fixture
def opt(tool, tmp_path):
    def run(*words, graph=GRAPH, rules=RULES, more="", cache="cache", **options):
        (tmp_path / "rules.rw").write_text(rules)
        (tmp_path / "more.rw").write_text(more)
        command = [tool, "opt", "-", "-r", "rules.rw", "--stage", "post_grad", "--stats", "-"]
        command += [*words, *(["--cache", cache] if cache else [])]
        done = subprocess.run(
            command, cwd=tmp_path, input=graph, text=True, capture_output=True, **options
        )
        assert done.returncode == 0, done.stderr
        start = done.stdout.rindex("\n{\n") + 1
        stats = json.loads(done.stdout[start:])
        del stats["seconds"]
        return Outcome(stats.pop("cache"), done.stdout[:start], stats, done.stderr)

    return run


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/graphs/*.*.py")), ids=lambda p: p.stem)
def test_a_hit_gives_what_a_run_gives(opt, path):
    words = ("--stage", path.suffixes[0][1:], "--pass", "thread-effects", "--pass", "lift-params")
    files = {"graph": path.read_text(), "rules": 'import "std/all.rw"'}
    runs = [opt(*words, **files, cache=cache) for cache in (None, "a/b", "a/b")]
    assert [run.cache for run in runs] == ["off", "miss", "hit"]
    assert runs[0][1:] == runs[1][1:] == runs[2][1:]


def test_a_hit_warns_of_the_mode_again(opt):
    graph = GRAPH.replace("add.Tensor", "add_.Tensor")
    miss, hit = opt(graph=graph), opt(graph=graph)
    assert (hit.cache, hit.stats["mutation"]) == ("hit", "barrier")
    assert "ran in barrier mode" in hit.warnings
    assert hit[1:] == miss[1:]


def test_whatever_may_change_the_result_changes_the_key(opt):
    changes = [
        ((), {}),
        (("--stage", "joint"), {}),
        (("--mutation", "precise"), {}),
        (("--unchecked",), {}),
        (("-D", "k=2"), {}),
        (("--static", "w"), {}),
        (("--params", "w"), {}),
        (("--static", "x"), {}),
        (("--pass", "freeze"), {}),
        (("--pass", "freeze", "--pass", "lift-params"), {}),
        (("--pass", "lift-params", "--pass", "freeze"), {}),
        ((), {"rules": RULES.replace("==", "!=")}),
        ((), {"rules": RULES.replace("== k", "== 1.0")}),
        ((), {"rules": RULES.replace("== k", "== 1.0000000000000002")}),
        ((), {"more": "rule s { match x + y rewrite y - x * -1 }"}),
        ((), {"more": "rule s { match -x rewrite x[0, 1] }"}),
        ((), {"more": "rule s { match -x rewrite x[[0, 1]] }"}),
        ((), {"graph": GRAPH.replace("x, 1", "x, 1.0")}),
        ((), {"graph": GRAPH.replace("(mul, w)", "(w, mul)")}),
        ((), {"graph": GRAPH.replace('w: "f32[4]"', 'w: "f32[4][2]cpu"')}),
        ((), {"graph": GRAPH.replace("f32", "f16")}),
        ((), {"graph": GRAPH.replace("mul:", "product:").replace("(mul,", "(product,")}),
    ]
    misses = [opt(*words, **files) for words, files in changes]
    hits = [opt(*words, **files) for words, files in changes]
    assert [run.cache for run in misses] == ["miss"] * len(changes)
    assert hits == [run._replace(cache="hit") for run in misses]


def test_comments_are_not_in_the_key_and_are_not_stale(opt):
    opt(graph=GRAPH.replace("x, 1", "x, 2"))
    graph = GRAPH.replace("x, 1", "x, 2").replace("first", "second")
    hit = opt(graph=graph, rules=f"# a comment\n\n{RULES}")
    assert (hit.cache, hit.text) == ("hit", opt(graph=graph, cache=None).text)


def test_a_damaged_or_cut_entry_is_a_miss_and_is_mended(opt, tmp_path):
    opt("-D", "k=2")
    (other,) = (tmp_path / "cache").iterdir()
    first = opt()
    (entry,) = set((tmp_path / "cache").iterdir()) - {other}
    whole = entry.read_bytes()
    places = [0, 31, 32, 63, 64, len(whole) // 2, len(whole) - 1]
    damaged = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in places]
    for data in [*damaged, *(whole[:i] for i in places), whole + b"\0", other.read_bytes()]:
        entry.write_bytes(data)
        assert opt() == first
        assert entry.read_bytes() == whole


def obey_file_modes():
    """Root may write anywhere, until it gives up the capability to."""
    drop_from_bounding_set, override_modes = 24, 1
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(drop_from_bounding_set, override_modes, 0, 0, 0) == 0


def test_a_read_only_folder_is_a_warning_and_still_hits(opt, tmp_path):
    first = opt()
    (tmp_path / "cache").chmod(0o555)
    assert opt(preexec_fn=obey_file_modes) == first._replace(cache="hit")
    other = opt("--unchecked", preexec_fn=obey_file_modes)
    warning = "warning: cannot write to the cache 'cache': Permission denied\n"
    assert other[:3] == first[:3]
    assert warning in other.warnings


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def test_a_folder_that_cannot_take_the_entry_is_a_warning(opt, tmp_path):
    plain = opt(cache=None)
    environment = {**os.environ, "GCOV_PREFIX": str(tmp_path)}  # the limit would cut its counts
    runs = {
        "File too large": opt(preexec_fn=limit_file_size, env=environment),
        "over its size cap": opt("--cache-size", "100"),
        "Not a directory": opt(cache="rules.rw"),
    }
    for reason, run in runs.items():
        assert run[:3] == ("miss", plain.text, plain.stats)
        assert "warning: cannot write to the cache" in run.warnings
        assert reason in run.warnings
    assert list((tmp_path / "cache").iterdir()) == []


def test_the_cap_removes_what_was_used_least_lately_and_nothing_foreign(opt, tmp_path):
    folder, entries = tmp_path / "cache", []
    for k in (2, 3, 4):
        opt("-D", f"k={k}")
        entries += set(folder.iterdir()) - set(entries)
        os.utime(entries[-1], (k, k))
    foreign, abandoned = folder / "notes.txt", Path(f"{entries[0]}.1.0")
    for path in (foreign, abandoned):
        path.write_text("x" * 10_000)
        os.utime(path, (1, 1))
    assert opt("-D", "k=2").cache == "hit"
    opt("-D", "k=5", "--cache-size", str(3 * entries[0].stat().st_size))
    assert [path.exists() for path in entries] == [True, False, True]
    assert (foreign.exists(), abandoned.exists()) == (True, False)


@pytest.fixture(scope="module")
def host(tool, tmp_path_factory):
    """A program in a folder of its own, which looks for the library there first."""
    path = tmp_path_factory.mktemp("host") / "host"
    command = ["cc", Path(__file__).with_name("cache_host.c"), "-o", path, f"-I{ROOT}/include"]
    command += [f"-L{tool.parent}", "-lrewright", f"-Wl,-rpath,$ORIGIN:{tool.parent}"]
    subprocess.run([*command, *sanitizer_flags(tool)], check=True)
    return path


def graph_for(identity, number=0):
    return f"def forward(self, x):\n    y = x * '{identity}{number}';  x = None\n    return y"


def run_host(host, folder, identity, joint="J"):
    done = subprocess.run(
        [host, folder, "0", "1", identity, joint], text=True, capture_output=True, check=True
    )
    use, graph = done.stdout.strip().split("\n", 1)
    assert (graph, done.stderr) == (graph_for(identity), "")
    return use


def test_the_identity_of_each_custom_pass_is_in_the_key(host, tmp_path):
    steps = ["A J", "A J", "B J", "- J", "- J", "A K", "A -", "A J"]
    assert [run_host(host, tmp_path, *step.split()) for step in steps] == [
        *("miss 1", "hit 0", "miss 1"),
        *("bypass 1", "bypass 1", "miss 1", "bypass 1", "hit 0"),
    ]
    assert len(list(tmp_path.iterdir())) == 3


def test_another_engine_key_misses(host, tool, tmp_path):
    """The other engine is this one with its key overwritten; test_build.py has what makes a key."""
    key = subprocess.check_output([host]).strip()
    other = Path(shutil.copy(host, tmp_path))
    (library,) = tool.parent.glob("librewright.so.?")
    (tmp_path / library.name).write_bytes(library.read_bytes().replace(key, key[::-1]))
    assert subprocess.check_output([other]).strip() == key[::-1]
    uses = [run_host(program, tmp_path / "cache", "A") for program in (host, other, other, host)]
    assert uses == ["miss 1", "miss 1", "hit 0", "hit 0"]


@pytest.mark.parametrize("max_bytes", ["0", "2000"])
def test_eight_writers_some_killed_give_no_wrong_result(host, tmp_path, max_bytes):
    rounds, folder = 150, tmp_path / "cache"

    def start(count, identity="A", **options):
        command = [host, folder, max_bytes, str(count), identity, "J"]
        return subprocess.Popen(command, text=True, stdout=subprocess.PIPE, **options)

    # The limit kills this one within a write, and so it leaves half an entry.
    with start(rounds, preexec_fn=limit_file_size) as cut:
        assert cut.wait() == -signal.SIGXFSZ
    assert [path.stat().st_size for path in folder.iterdir()] == [100]

    doomed = [start(10**9, identity) for identity in "AAB"]
    survivors = [start(rounds, stderr=subprocess.PIPE) for _ in range(5)]
    for i, writer in enumerate(doomed):
        with writer:
            for _ in range(100 * (i + 1)):
                writer.stdout.readline()
            writer.kill()
    outputs = [writer.communicate() for writer in survivors]
    outputs.append(start(rounds, stderr=subprocess.PIPE).communicate())
    for output, warnings in outputs:
        graphs = [part.split("\n", 1)[1] for part in output.strip().split("\n\n")]
        assert (graphs, warnings) == ([graph_for("A", i) for i in range(rounds)], "")
    if max_bytes == "0":
        assert outputs[-1][0].count("hit 0") == rounds
    else:
        assert 0 < sum(path.stat().st_size for path in folder.iterdir()) <= int(max_bytes)
