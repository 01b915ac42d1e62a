"""The demo's rule fuses each RMSNorm of the Llama sample, and PyTorch gets the same numbers."""

import json
import subprocess
from pathlib import Path

import graph_text
import pytest
import torch

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def calls():
    """Defines the fused op, and lists the `eps` of each call of it."""
    seen = []

    def rms_norm(x, weight, eps):
        seen.append(eps)
        wide = x.float()
        return weight * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)).to(x.dtype)

    with torch.library._scoped_library("demo", "FRAGMENT") as library:
        library.define("rms_norm(Tensor x, Tensor weight, float eps) -> Tensor")
        library.impl("rms_norm", rms_norm, "CompositeExplicitAutograd")
        yield seen


@pytest.mark.parametrize("stage", ["pre_grad", "joint", "post_grad"])
def test_all_five_norms_fuse_and_the_numbers_stay(tool, calls, tmp_path, stage):
    source = ROOT / "tests" / "graphs" / f"llama_bf16.{stage}.py"
    fused = tmp_path / "fused.py"
    command = [tool, "opt", "-r", ROOT / "examples" / "rms_norm.rw", source, "--stage", stage]
    stats = json.loads(subprocess.check_output([*command, "-o", fused, "--stats", "-"]))
    assert stats["fired"] == {"fuse_rms_norm": 5}
    assert "rsqrt" not in "".join(line.split("#")[0] for line in fused.read_text().splitlines())

    expected = graph_text.run(source.read_text())
    assert calls == []
    assert expected[0].isfinite().all()
    assert expected[0].std() > 0
    torch.testing.assert_close(graph_text.run(fused.read_text()), expected, rtol=0, atol=0)
    assert calls == [1e-6] * 5
