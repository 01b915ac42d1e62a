"""Rules that are given as text."""

import gc
import pickle

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import rewright

RULE = "rule twice { match aten.neg(aten.neg(x)) rewrite x }"


def traced():
    return make_fx(lambda x: x.neg().neg().sin(), tracing_mode="fake")(torch.ones(2))


def fired(rules_pass):
    rules_pass(traced().graph)
    return rules_pass.fired


def test_text_stands_wherever_a_path_does(rules):
    text = rewright.Text(RULE)
    assert fired(rewright.Pass(text, "post_grad")) == {"twice": 1}
    assert fired(rewright.options([rules(""), text])["joint_custom_pre_pass"]) == {"twice": 1}
    assert rewright.Pipeline(joint=text).run(traced(), "joint").fired == {"twice": 1}


def test_the_identity_is_that_of_the_meaning(rules):
    def uuid(source):
        return rewright.Pass(source, "joint").uuid()

    assert uuid(rewright.Text(f"# ü\n{RULE}", "other")) == uuid(rules(RULE))
    assert uuid(rewright.Text(RULE.replace("neg", "conj"))) != uuid(rules(RULE))


def test_a_pickle_holds_the_text_and_finds_its_imports(rules, tmp_path, monkeypatch):
    monkeypatch.chdir(rules(RULE.replace("twice", "pickled"), "imported.rw").parent)
    original = rewright.Pass(rewright.Text('import "imported.rw"'), "joint")
    data, uuid = pickle.dumps(original), original.uuid()
    del original
    gc.collect()
    monkeypatch.chdir(tmp_path.parent)
    loaded = pickle.loads(data)
    assert (loaded.uuid(), fired(loaded)) == (uuid, {"pickled": 1})


def test_faults():
    with pytest.raises(rewright.Error, match=r"mine:2:6: error"):
        rewright.Pass(rewright.Text("\nrule {", "mine"), "joint")
    with pytest.raises(rewright.Error, match=r"rewright\.Text"):
        rewright.Pass(RULE, "joint")
    with pytest.raises(rewright.Error, match="as a string"):
        rewright.Text(None)
