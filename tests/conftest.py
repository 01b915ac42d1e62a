"""Fixtures for all of the Python tests."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def tool():
    """The path of the `rewright` tool: $REWRIGHT_TOOL, or the one in build/."""
    path = Path(os.environ.get("REWRIGHT_TOOL", ROOT / "build" / "rewright")).resolve()
    if not path.is_file():
        pytest.fail(f"{path} does not exist: run ./run build, or set REWRIGHT_TOOL", pytrace=False)
    return path
