"""On any release of PyTorch the package works, or says which releases it supports."""

import re
import runpy
from pathlib import Path

import pytest
import torch
from fx_graphs import traced
from torch._inductor import config, pattern_matcher
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import rewright
from rewright import _torch

ROOT = Path(__file__).resolve().parents[2]
OLDEST, NEWEST = (".".join(map(str, release)) for release in (_torch.OLDEST, _torch.NEWEST))


def imported_again():
    return runpy.run_path(_torch.__file__, run_name="rewright._torch_again")


def assert_refused(name):
    wanted = f"supports PyTorch {OLDEST} to {NEWEST}, .*{re.escape(torch.__version__)}: .*{name}"
    with pytest.raises(rewright.Error, match=wanted) as caught:
        imported_again()
    assert isinstance(caught.value, ImportError)


@pytest.fixture
def another_release(monkeypatch):
    """This release under a number that is not supported, and that asks no more names of it."""
    number = "3.0.0a0+git" if _torch.RELEASE >= _torch.NEWEST else "2.9.0a0+git"
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(number))


def test_this_release_has_the_names_that_are_not_checked_at_import():
    _torch.check_the_rest()


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (torch._higher_order_ops.effects, "_get_effect"),
        (torch._C, "_len_torch_dispatch_stack"),
        (torch._dynamo.symbolic_convert, "tls"),
        (torch._dynamo.symbolic_convert.TensorifyState, "specialize"),
        (torch.fx.Graph, "_target_to_str"),
        (ShapeEnv, "_check_frozen"),  # it is only ever set, which could not fail
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_missing_name_is_an_error_at_import(monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    assert_refused(name)


def test_so_is_an_attribute_that_instances_no_longer_get(monkeypatch):
    monkeypatch.setattr(torch.fx.GraphModule, "__init__", lambda self: None)
    assert_refused("GraphModule has no attribute '_create_node_hooks'")


def test_so_is_a_missing_setting(monkeypatch):
    monkeypatch.delitem(config._config, "freezing")
    assert_refused("freezing")


def test_another_release_with_every_name_is_taken(another_release):
    assert imported_again()["RELEASE"] in ((3, 0), (2, 9))


def test_another_release_has_the_slow_modules_checked_too(another_release, monkeypatch):
    monkeypatch.delattr(pattern_matcher, "is_mutation_op")
    assert_refused("is_mutation_op")


def test_another_release_has_the_keys_of_meta_checked_too(another_release, monkeypatch, tmp_path):
    for file in _torch.WORDS:
        text = (Path(torch.__file__).parent / file).read_text(encoding="utf-8")
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text.replace("unbacked_bindings", "bound"), encoding="utf-8")
    monkeypatch.setattr(torch, "__file__", str(tmp_path / "__init__.py"))
    assert_refused("unbacked_bindings")


def test_a_name_that_is_missed_while_a_replacement_is_tried_is_no_mere_refusal(monkeypatch):
    monkeypatch.delattr("torch.nn.attention.flex_attention._apply_kernel_options")
    _torch.flex_kernel_options.cache_clear()
    rule = "rule r { match -q rewrite rewright.band_attention(q, q, q, 1.0, None, 0) }"
    module = traced(torch.neg, torch.ones(1, 1, 128, 16))
    with pytest.raises(rewright.Error, match=f"{OLDEST} to {NEWEST}.*_apply_kernel_options"):
        rewright.Pass(rewright.Text(rule), "joint")(module.graph)


def test_the_manual_and_the_metadata_name_the_same_releases():
    assert f"PyTorch {OLDEST} to {NEWEST}" in (ROOT / "docs" / "pytorch.md").read_text()
    required = set(re.findall(r'"torch([<>=][^"]*)"', (ROOT / "pyproject.toml").read_text()))
    assert required == {f">={OLDEST},<{_torch.NEWEST[0]}.{_torch.NEWEST[1] + 1}"}
