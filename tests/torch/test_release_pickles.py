"""The pickles of each release open, and rewrite as they did. See tests/release/README.md."""

import pytest
from release.replay import RELEASES, pickle_output

PICKLES = [path for release in RELEASES for path in sorted(release.glob("pickles/*.pickle"))]
assert PICKLES


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_a_pickle_opens_and_rewrites(path, monkeypatch):
    monkeypatch.chdir(path.parents[1])
    assert pickle_output(path) == path.with_suffix(".txt").read_text()
