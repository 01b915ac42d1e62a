"""Fixtures for the tests that use PyTorch."""

import itertools
import sys
import textwrap

import pytest
import torch
from torch._inductor import config


@pytest.fixture(autouse=True)
def this_interpreter(monkeypatch):
    """The tool finds PyTorch and the package where these tests have them."""
    monkeypatch.setenv("REWRIGHT_PYTHON", sys.executable)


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


@pytest.fixture
def fresh_compiler():
    """Turns PyTorch's caches off, since a hit would call no pass."""
    torch.manual_seed(0)
    torch.compiler.reset()
    with (
        config.patch(fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield
