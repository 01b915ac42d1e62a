"""Past a limit on graph text, the refusal names the limit, and needs less than 2 GB."""

import re
import resource
import subprocess

import pytest

HEADER = "def forward(self, x):\n"
NESTED = "    class g(torch.nn.Module):\n        def forward(self, x):\n            return x\n"
CASES = {
    "nodes": (lambda: HEADER + (" x=" + "-" * 100 + "x\n") * 42_000, "more nodes"),
    "list": (lambda: HEADER + " x=[" + "1," * 4_200_000 + "]\n", "more parts"),
    "graphs": (lambda: "class m(torch.nn.Module):\n" + NESTED * 50_001, "more graphs"),
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


@pytest.mark.parametrize("case", CASES)
def test_the_limit_is_named(tool, case):
    text, message = CASES[case]
    # AddressSanitizer reserves terabytes of address space.
    cap = None if b"__asan_init" in tool.read_bytes() else cap_memory
    command = [tool, "opt", "--stage", "joint", "-"]
    done = subprocess.run(command, input=text(), capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 1
    assert re.match(rf"[^:]+:\d+:\d+: error: .*{message} than the limit of \d+\n", done.stderr)
    assert len(done.stderr) < 500
