"""What the tests of `compare` and `tune` share."""

import pytest
import torch
from differential import last_graph
from torch._inductor import compile_fx

import rewright
from rewright._trial import timing


@pytest.fixture
def compiled(monkeypatch):
    """Inductor runs its passes but builds no kernels. Gives the graphs that it is handed."""
    graphs = []
    whole = compile_fx.compile_fx

    def compile_graph(module, inputs, **settings):
        if "inner_compile" not in settings:  # it also calls itself
            graphs.append(module)
        return whole(module, inputs, **{"inner_compile": last_graph.inner_compile} | settings)

    monkeypatch.setattr(compile_fx, "compile_fx", compile_graph)
    monkeypatch.setattr(timing, "_MOST_LAPS", 1)
    torch.manual_seed(0)
    return graphs


def options_of(*texts, **settings):
    sources = [text if text.endswith(".rw") else rewright.Text(text) for text in texts]
    return rewright.options(sources, **settings)
