"""std/speed.rw on many architectures: the results stay, and no mask that could go is left."""

import pytest
import torch
import torch.nn.functional as F
from model_families import FAMILIES, VISION, family_batch, family_model

import rewright

SDPA = (F.scaled_dot_product_attention, torch.ops.aten.scaled_dot_product_attention.default)
# One family for each way of writing attention out. Some others have no SDPA to begin with.
EAGER = [
    "bart",
    "beit",
    "clip_text_model",
    "falcon",
    "gemma",
    "opt",
    "phi",
    "swin",
    "t5",
    "whisper",
]
# It clamps its scores.
UNFUSED = {"xglm"}


class Watcher(torch.fx.Interpreter):
    """Runs a graph as it is, and keeps the masks that SDPA is given, at their full size."""

    def __init__(self, module):
        super().__init__(module)
        self.masks = []

    def call_function(self, target, args, kwargs):
        mask = kwargs.get("attn_mask", (*args, None)[3]) if target in SDPA else None
        if mask is not None:
            query, key = args[:2]
            self.masks.append(mask.expand(*query.shape[:-1], key.shape[-2]))
        return super().call_function(target, args, kwargs)


def could_go(mask):
    """Whether it hides nothing or just the future, and is no bias."""
    shown, hidden = (mask, ~mask) if mask.dtype == torch.bool else (mask == 0, mask < -1e4)
    past = torch.ones_like(shown).tril()
    return bool(shown.all()) or (shown.equal(past) and hidden.equal(~past))


@pytest.fixture(scope="module")
def speed():
    return rewright.Pass("std/speed.rw", "pre_grad")


def rewritten_run(graph_pass, model, batch, tolerance=1e-4):
    """Asserts that the results are eager's, and gives the watcher of the one graph."""
    watchers = []

    def backend(module, _):
        graph_pass(module.graph)
        module.graph.lint()
        watchers.append(Watcher(module))
        return watchers[-1].run

    torch.compiler.reset()
    with torch.no_grad():
        found = torch.compile(model, backend=backend, fullgraph=True)(**batch)
        torch.testing.assert_close(found[0], model(**batch)[0], atol=tolerance, rtol=tolerance)
    (watcher,) = watchers
    return watcher


def softmaxes(watcher):
    return [node for node in watcher.module.graph.nodes if "softmax" in str(node.target)]


@pytest.mark.parametrize(
    ("name", "attention"),
    [*((name, None) for name in FAMILIES), *((name, "eager") for name in EAGER)],
)
def test_keeps_the_results_and_leaves_no_idle_mask(speed, name, attention):
    torch.manual_seed(0)
    model = family_model(name, attention)
    plain = rewritten_run(speed, model, family_batch(name, padded=False))
    assert [mask.shape for mask in plain.masks if could_go(mask)] == []
    assert bool(softmaxes(plain)) == (name in UNFUSED)
    if name not in VISION:
        padded = rewritten_run(speed, model, family_batch(name, padded=True))
        assert bool(softmaxes(padded)) == (name in UNFUSED)
        assert padded.masks or name in UNFUSED


@pytest.mark.parametrize("name", ["bloom", "codegen", "gpt_neo", "mpt"])
def test_fuses_attention_that_mixes_precisions(speed, name):
    torch.manual_seed(0)
    model = family_model(name).bfloat16()
    assert not softmaxes(rewritten_run(speed, model, family_batch(name, padded=True), 8e-2))


@pytest.mark.parametrize("name", ["bert", "llama"])
def test_an_idle_mask_that_is_data_stays_and_is_seen(speed, name):
    batch = family_batch(name, padded=True)
    batch["attention_mask"].fill_(1)
    watcher = rewritten_run(speed, family_model(name), batch)
    assert [could_go(mask) for mask in watcher.masks] == [True]
