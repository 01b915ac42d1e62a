"""The installed package, seen from outside."""

import importlib.metadata
import subprocess
import sys
import sysconfig
from pathlib import Path

import rewright


def test_importing_the_package_does_not_import_pytorch_nor_a_pass_all_of_inductor():
    program = """
import sys, rewright
rewright.Error, rewright.Extern(print, "1"), rewright.__version__
assert "torch" not in sys.modules
rewright.Pass("std/all.rw", "joint")
assert "torch" in sys.modules
assert not {"torch._inductor.pattern_matcher", "torch._inductor.lowering"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_public_names():
    assert dir(rewright) == [
        *("Comparison", "CustomPass", "Error", "Extern", "Flatten", "Pass", "Pipeline", "Result"),
        *("StaticAudit", "Text", "Tuned", "__version__", "compare", "options", "tune"),
    ]
    assert all(hasattr(rewright, name) for name in dir(rewright))


def test_the_tool_comes_with_the_package_and_all_versions_agree():
    tool = Path(sysconfig.get_path("scripts"), "rewright")
    output = subprocess.run([tool, "--version"], check=True, capture_output=True, text=True).stdout
    assert rewright.__version__ in output
    assert rewright.__version__ == importlib.metadata.version("rewright")


def test_the_package_is_typed_and_uses_the_stable_abi():
    folder = Path(rewright.__file__).parent
    assert (folder / "py.typed").exists()
    assert (folder / "_native.abi3.so").exists()
