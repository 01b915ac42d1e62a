"""What each release read and wrote still means the same. See tests/release/README.md."""

import json
import re

import pytest
from building import sanitizer_flags
from pinning import json_types
from release.replay import RELEASES, commands, host_outputs, run

# Prose and times: only their types must stay.
FREE_KEYS = re.compile(r"\.(message|hint|note|seconds\.\w+)$")
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def each_file(names_of):
    cases = [(release, name) for release in RELEASES for name in names_of(release)]
    assert cases
    ids = [f"{release.name}-{name}" for release, name in cases]
    return pytest.mark.parametrize(("release", "name"), cases, ids=ids)


def leaves(value, path=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}")
    elif isinstance(value, list):
        yield f"{path} has {len(value)} items"
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    elif FREE_KEYS.search(path):
        yield f"{path} is a {type(value).__name__}"
    else:
        yield f"{path} = {value!r}"


def stored(release, name):
    return (release / "written" / name).read_text()


def lost(items_of, old, new):
    return set(items_of(json.loads(old))) - set(items_of(json.loads(new)))


@each_file(commands)
def test_a_command_writes_what_it_did(tool, release, name):
    done = run(release, tool, *commands(release)[name])
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    if name.endswith(".json"):
        assert lost(leaves, stored(release, name), done.stdout) == set()
    else:
        assert done.stdout == stored(release, name)


@each_file(lambda release: sorted(path.name for path in release.glob("written/*.py")))
def test_a_written_graph_is_read_with_nothing_lost(tool, release, name):
    done = run(release, tool, "opt", f"written/{name}", "--stage", "pre_grad")
    assert (done.stdout, done.stderr) == (stored(release, name), "")


@each_release
def test_a_host_with_the_old_header_runs_on_this_library(tool, tmp_path, release):
    outputs = host_outputs(release, tool, tmp_path, sanitizer_flags(tool))
    assert outputs["host.txt"] == stored(release, "host.txt")
    assert lost(json_types, stored(release, "host.json"), outputs["host.json"]) == set()


@each_release
def test_the_host_calls_every_function_of_its_header(release):
    functions = re.findall(r"RW_API .*?(rw_\w+)\(", (release / "include/rewright.h").read_text())
    called = re.findall(r"(rw_\w+)\(", (release / "host.c").read_text())
    assert functions and set(functions) - set(called) == set()
