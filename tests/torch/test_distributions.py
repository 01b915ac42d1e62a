"""The source distribution and its wheel install outside the checkout, and rewrite a graph.

There is one build, without optimization: pip installs the source distribution, and keeps the wheel
that it made on the way in its cache. The work is in one test, so that no second worker repeats it.
"""

import email
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOTICES = "THIRD-PARTY-NOTICES.txt"
MAKE_SDIST = "import sys, scikit_build_core.build as backend; backend.build_sdist(sys.argv[1])"
GRAPH = 'def forward(self, x: "f32[4]"):\n    return (1 / x.sqrt(),)\n'
REWRITE = """
import sys, torch, rewright
from torch.fx.experimental.proxy_tensor import make_fx

assert rewright._native.__file__.startswith(sys.prefix), rewright._native.__file__
x = torch.rand(4) + 1
module = make_fx(lambda x: x.sqrt().reciprocal(), tracing_mode="fake")(x)
fusion = rewright.Pass("std/norms.rw", "post_grad")
fusion(module.graph)
module.recompile()
assert fusion.fired == {"fuse_rsqrt": 1} and "rsqrt" in module.code
torch.testing.assert_close(module(x), x.rsqrt())
"""


def run(*words, status=0, **options):
    done = subprocess.run(words, text=True, capture_output=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def make_sdist(folder):
    """From a copy of the checkout, since making one leaves the parsers among the sources."""

    def left_out(parent, names):
        if Path(parent) != ROOT:
            return shutil.ignore_patterns("__pycache__", "node_modules", "*.so")(parent, names)
        unwanted = shutil.ignore_patterns(".*", "build*", "dist", "generated")(parent, names)
        return unwanted - {".gitignore"}

    sources = shutil.copytree(ROOT, folder / "sources", ignore=left_out, symlinks=True)
    run(sys.executable, "-c", MAKE_SDIST, folder, cwd=sources)
    shutil.rmtree(sources)
    return next(folder.glob("rewright-*.tar.gz"))


def without_generators(folder):
    """Environment variables under which neither the shell nor CMake finds re2c or Lemon."""
    folder.mkdir()
    searched = [*os.get_exec_path(), "/usr/local/bin", "/usr/bin", "/bin"]
    for program in (path for place in searched for path in Path(place).glob("*")):
        link = folder / program.name
        if program.name not in ("re2c", "lemon") and not link.is_symlink():
            link.symlink_to(program.absolute())
    hidden = ";".join(searched)
    return {
        **{name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        "PATH": str(folder),
        "CMAKE_ARGS": f"-DCMAKE_IGNORE_PATH={hidden}",
    }


def install(package, prefix, *options, **where):
    """Into a new virtual environment, which borrows PyTorch and the build's tools from this one."""
    venv.create(prefix, symlinks=True)
    packages = sysconfig.get_path("purelib", vars={"base": str(prefix)})
    Path(packages, "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    pip = [prefix / "bin" / "python", "-m", "pip", "install", "--no-index", "--ignore-installed"]
    run(*pip, *options, package, **where)


def assert_tool_rewrites(prefix, **where):
    opt = [prefix / "bin" / "rewright", "opt", "-r", "std/norms.rw", "-", "--stage", "pre_grad"]
    assert "rsqrt" in run(*opt, input=GRAPH, **where)


def assert_describes_itself(wheel):
    with zipfile.ZipFile(wheel) as archive:
        info = next(p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info"))
        metadata = email.message_from_string((info / "METADATA").read_text(encoding="utf-8"))
        notices = (info / "licenses" / NOTICES).read_text(encoding="utf-8")
    assert metadata["Description-Content-Type"] == "text/markdown"
    assert metadata.get_payload().startswith("# Rewright\n")
    assert metadata.get_all("License-File") == [NOTICES]
    for name in ("xxHash", "mimalloc", "Jansson", "Lemon", "re2c"):
        assert f"\n{name}\n===" in notices


def test_both_distributions_install_and_rewrite_a_graph(tmp_path):
    sdist = make_sdist(tmp_path)
    with tarfile.open(sdist) as archive:
        parsers = [member for member in archive if "/generated/" in member.name]
        assert parsers
        assert not any(bytes(tmp_path) in archive.extractfile(file).read() for file in parsers)

    where = {"cwd": tmp_path, "env": without_generators(tmp_path / "programs")}
    # A checkout cannot be built there, so the source distribution has no help.
    hiding = where["env"]["CMAKE_ARGS"]
    refusal = run("cmake", "-S", ROOT, "-B", "checkout", hiding, status=1, **where)
    assert "apt-get install re2c lemon\n" in refusal

    quickly = ["-Ccmake.build-type=Debug", "-Ccmake.define.CMAKE_C_FLAGS_DEBUG=-O0"]
    options = ["--no-build-isolation", "--cache-dir", tmp_path / "cache", *quickly]
    install(sdist, tmp_path / "from_sdist", *options, **where)
    assert_tool_rewrites(tmp_path / "from_sdist", **where)

    (wheel,) = (tmp_path / "cache").rglob("rewright-*-cp310-abi3-*.whl")
    assert_describes_itself(wheel)
    install(wheel, tmp_path / "from_wheel", **where)
    assert_tool_rewrites(tmp_path / "from_wheel", **where)
    run(tmp_path / "from_wheel" / "bin" / "python", "-c", REWRITE, **where)
