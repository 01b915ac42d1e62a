"""Does what a release's folder describes. As a program, it stores the results: see README.md."""

import pickle
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASES = sorted(path.parent for path in Path(__file__).resolve().parent.glob("*/commands.txt"))


def commands(release):
    """For each file of written/ that the tool wrote, its arguments."""
    lines = (line.split(": ", 1) for line in (release / "commands.txt").read_text().splitlines())
    return {name: shlex.split(arguments) for name, arguments in lines}


def run(release, *words):
    return subprocess.run(words, cwd=release, capture_output=True, text=True, check=False)


def host_outputs(release, tool, scratch, flags=()):
    """Compiles host.c with the release's header, and runs it with the library beside `tool`."""
    host, library = scratch / "host", tool.parent
    link = [f"-L{library}", "-lrewright", f"-Wl,-rpath,{library}", *flags]
    subprocess.run(["cc", "host.c", "-Iinclude", "-o", host, *link], cwd=release, check=True)
    runs = {"host.txt": run(release, host, scratch / "cache"), "host.json": run(release, host)}
    for done in runs.values():
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return {name: done.stdout for name, done in runs.items()}


def pickle_output(path):
    """What `relu` computes after each pass in a pickle. The current folder must be the release."""
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    import rewright

    x = torch.tensor([-1.0, 2.0, -3.0])
    loaded = pickle.loads(path.read_bytes())
    lines = []
    for name, step in loaded.items() if isinstance(loaded, dict) else [(path.stem, loaded)]:
        module = make_fx(lambda x: x.relu(), tracing_mode="fake")(x)
        if isinstance(step, rewright.Pipeline):
            module = step.run(module, "post_grad").module
        else:
            step(module.graph)
            module.recompile()
        lines.append(f"{name}: {module(x).tolist()}\n")
    return "".join(lines)


def record(release, tool):
    written = release / "written"
    for name, arguments in commands(release).items():
        done = run(release, tool, *arguments)
        assert done.stdout, done.stderr
        (written / name).write_text(done.stdout)
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in host_outputs(release, tool, Path(scratch)).items():
            (written / name).write_text(text)
    for path in release.glob("pickles/*.pickle"):
        path.with_suffix(".txt").write_text(pickle_output(path))


if __name__ == "__main__":
    record(Path.cwd(), Path(sys.argv[1]).resolve())
