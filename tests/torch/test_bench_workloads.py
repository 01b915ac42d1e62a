"""The benchmark's generated graphs are true to PyTorch, and its rules fire as it expects."""

import importlib
import json
import subprocess
from pathlib import Path

import pytest
import torch

ACTIVATIONS = [None, "hardtanh", "hardtanh_"]


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "bench")
    return importlib.import_module


def layout(shape, strides):
    return [(size, stride if size > 1 else 0) for size, stride in zip(shape, strides, strict=True)]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_annotations_are_what_pytorch_computes(bench, activation):
    graph = bench("llama").Llama(200, activation)
    values = {
        node.name: torch.ones(node.type.shape, dtype=getattr(torch, node.type.dtype.name))
        for node in graph.inputs
    }
    for node in graph.calls:
        call = f"torch.ops.{node.op}({', '.join(map(repr, node.arguments))})"
        value = values[node.name] = eval(call, {"torch": torch}, values)
        assert str(value.dtype) == repr(node.type.dtype), call
        assert layout(value.shape, value.stride()) == layout(node.type.shape, node.type.strides)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_only_the_fusions_fire(bench, tool, tmp_path, activation):
    workloads = bench("workloads")
    files = workloads.Files(tmp_path / "inputs", seed=1)
    rules = files.path(workloads.llama_rules(1000, fusing=True, seed=1))
    graph = files.path(workloads.llama_graph(1000, activation))
    stats = tmp_path / "stats.json"
    command = [tool, "opt", "-r", rules, graph, "--stage", "pre_grad", "--stats", stats]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    fired = json.loads(stats.read_text())["fired"]
    assert fired == bench("llama").fusions_in(1000, activation)
