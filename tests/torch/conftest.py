"""Fixtures for the tests that use PyTorch."""

import itertools
import textwrap

import pytest


@pytest.fixture
def rules(tmp_path):
    """Writes rule text to a new file, or to the one named, and gives its path."""
    numbers = itertools.count(1)

    def write(text, name=None):
        path = tmp_path / (name or f"rules{next(numbers)}.rw")
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    return write
