"""`options` keeps the passes that are already configured, whatever their class."""

import pickle

import pytest
import torch
from differential import last_graph
from torch._inductor import compile_fx, config, custom_graph_pass

import rewright
from rewright import _options

SWAP = rewright.Text("rule swap in post_grad once { match a @ b rewrite b @ a }")
# The class came with PyTorch 2.12.
AWARE = getattr(custom_graph_pass, "CustomInferenceAwareGraphPass", None)


class Aware(AWARE or custom_graph_pass.CustomGraphPass):
    def __init__(self):
        self.calls = []

    def __call__(self, graph, **told):
        self.calls.append(told)

    def __deepcopy__(self, memo):
        return self

    def uuid(self):
        return "aware"


class Empty(Aware):
    """As a manager of passes is before any are added to it."""

    def __len__(self):
        return 0


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("takes_lists", sorted({False, _options.HOOKS_TAKE_LISTS}))
@pytest.mark.parametrize("kind", [Aware, Empty])
def test_a_configured_pass_is_called_as_inductor_would(monkeypatch, takes_lists, kind):
    monkeypatch.setattr(_options, "HOOKS_TAKE_LISTS", takes_lists)
    configured = kind()
    with config.patch(post_grad_custom_pre_pass=configured):
        options = pickle.loads(pickle.dumps(rewright.options(SWAP)))
    configured, _ = _options.passes_in(options["post_grad_custom_pre_pass"])

    def backend(module, inputs):
        return compile_fx.compile_fx(module, inputs, last_graph.inner_compile, options)

    x, y = torch.rand(2, 2), torch.rand(2, 2)
    torch.testing.assert_close(torch.compile(lambda a, b: a @ b, backend=backend)(x, y), y @ x)
    assert configured.calls == [{"is_inference": True} if AWARE else {}]
