"""Fixtures for the tests of the tool."""

import pytest
from language import Engine


@pytest.fixture
def engine(tool, tmp_path):
    return Engine(tool, tmp_path)
