"""Disabled rules, graphs for inference, and nested graphs, from Python."""

import gc
import json
import pickle
import subprocess

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch.utils.checkpoint import checkpoint

import rewright

RSQRT = "{ match aten.reciprocal(aten.sqrt(x)) rewrite aten.rsqrt(x) }"
ALWAYS = rewright.Text(f"rule r {RSQRT}")
SERVING = rewright.Text(f"rule r for inference {RSQRT}")
X = torch.rand(2, 4) + 1


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(4))

    def forward(self, x):
        return (x * self.weight).sqrt().reciprocal()


class Branches(Model):
    def forward(self, x):
        def inner(t):
            return torch.cond(t.sum() > 1, lambda u: u.sqrt().reciprocal(), torch.sin, (t,))

        return torch.cond(x.sum() > 0, inner, torch.cos, (super().forward(x),))


def export(model, grad):
    with torch.set_grad_enabled(grad):
        return torch.export.export(model, (X,))


def fired(rules, graph, **settings):
    rules_pass = rewright.Pass(rules, "pre_grad", **settings)
    rules_pass(graph)
    return rules_pass.fired


def test_disabling():
    assert fired(ALWAYS, export(Model(), True).graph, disable="r") == {}
    assert rewright.options(ALWAYS, disable=["r"]) == {}
    with pytest.raises(rewright.Error, match="no rule 'q' to disable"):
        rewright.options(ALWAYS, disable="q")
    with pytest.raises(rewright.Error, match="names of rules"):
        rewright.options(ALWAYS, disable=[1])


def test_each_setting_is_in_the_identity_and_the_pickle():
    settings = [{}, {"disable": "r"}, {"inference": True}, {"inference": False}, {"nested": True}]
    passes = [rewright.Pass(SERVING, "pre_grad", **each) for each in settings]
    uuids, data = [each.uuid() for each in passes], pickle.dumps(passes)
    assert len(set(uuids)) == len(settings)
    assert rewright.Pass([rewright.Text("disable r"), SERVING], "pre_grad").uuid() == uuids[1]
    del passes
    gc.collect()
    assert [each.uuid() for each in pickle.loads(data)] == uuids


@pytest.mark.parametrize("grad_at_call", [True, False])
@pytest.mark.parametrize("grad", [True, False])
def test_an_export_is_for_inference_if_it_was_made_without_grad(grad, grad_at_call):
    program = export(Model(), grad)
    expected = {} if grad else {"r": 1}
    with torch.set_grad_enabled(grad_at_call):
        assert rewright.Pipeline(pre_grad=SERVING).run(program, "pre_grad").fired == expected
        assert fired(SERVING, program.graph) == expected


def test_the_caller_has_the_last_word_and_the_cache_knows_it(tmp_path):
    assert fired(SERVING, export(Model(), False).graph, inference=False) == {}
    assert fired(SERVING, export(Model(), True).graph, inference=True) == {"r": 1}
    pipeline, program = rewright.Pipeline(pre_grad=SERVING, cache=tmp_path), export(Model(), True)
    results = [pipeline.run(program, "pre_grad", inference=each) for each in (None, True, True)]
    assert [(len(r.fired), r.cache) for r in results] == [(0, "miss"), (1, "miss"), (1, "hit")]


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("stage", ["pre_grad", "post_grad"])
@pytest.mark.parametrize(("grad", "learns"), [(True, True), (True, False), (False, True)])
def test_a_compilation_is_for_inference_unless_it_has_a_backward(stage, grad, learns):
    rules_pass = rewright.Pass(SERVING, stage)

    def backend(module, _):
        rules_pass(module.graph)
        module.recompile()
        return module

    if stage == "post_grad":
        backend = aot_autograd(fw_compiler=backend)
    with torch.set_grad_enabled(grad):
        torch.compile(Model().requires_grad_(learns), backend=backend)(X)
    assert rules_pass.fired == ({} if grad and learns else {"r": 1})


def test_an_export_for_inference_is_not_refused_for_autograd():
    class Writes(Model):
        def forward(self, x):
            return (x * self.weight).clamp(min=0).add_(1)

    rules = rewright.Text("rule r { match aten.clamp(x, min=0) rewrite aten.relu(x) }")
    assert fired(rules, export(Writes(), True).graph) == {}
    assert fired(rules, export(Writes(), False).graph) == {"r": 1}


@pytest.mark.usefixtures("fresh_compiler")
def test_a_pass_enters_a_checkpoint():
    rules_pass = rewright.Pass(ALWAYS, "pre_grad", nested=True)
    seen = {}

    def backend(module, _):
        seen["skipped"] = rewright.Pass(ALWAYS, "pre_grad").explain(module.graph)
        seen["json"] = json.loads(rules_pass.explain(module.graph, format="json"))
        rules_pass(module.graph)
        seen["code"] = module.wrap_body_0.code
        return module

    def model(x):
        return checkpoint(lambda t: t.sqrt().reciprocal() + 1, x, use_reentrant=False)

    x = X.clone().requires_grad_()
    torch.testing.assert_close(torch.compile(model, backend=backend)(x), model(x))
    assert rules_pass.fired == {"r": 1}
    assert "rsqrt" in seen["code"]
    assert "nested=True" in seen["skipped"]
    assert [node["graph"] for node in seen["json"]["rules"][0]["fired"]] == ["wrap_body_0"]


def test_a_pipeline_enters_copies_at_any_depth(tmp_path):
    module = export(Branches(), False).module()
    before = module.print_readable(print_output=False)
    assert rewright.Pipeline(pre_grad=ALWAYS).run(module, "pre_grad").fired == {"r": 1}
    pipeline = rewright.Pipeline(pre_grad=ALWAYS, nested=True, cache=tmp_path)
    for use in ("miss", "hit"):
        result = pipeline.run(module, "pre_grad")
        assert (result.fired, result.cache) == ({"r": 2}, use)
        assert ".reciprocal.default(" not in result.module.print_readable(print_output=False)
        torch.testing.assert_close(result.module(X), module(X))
    assert module.print_readable(print_output=False) == before


def test_a_nested_graph_is_typed_under_its_callers_autocast():
    class Casts(torch.nn.Module):
        def forward(self, x):
            with torch.autocast("cpu"):
                return (-x) @ (-x.T)

    rules = rewright.Text("rule r { match (-a) @ (-b) rewrite a @ b }")
    assert fired(rules, export(Casts(), False).graph, nested=True) == {"r": 1}


def test_a_failure_in_the_outer_graph_restores_the_nested_ones():
    rules = rewright.Text("rule loop { match a * b rewrite b * a }")
    program = export(Branches(), False)
    before = program.graph_module.print_readable(print_output=False)
    with pytest.raises(rewright.Error, match="out of fuel"):
        fired([ALWAYS, rules], program.graph, nested=True)
    assert program.graph_module.print_readable(print_output=False) == before


def test_check_run_skips_disabled_rules_and_the_gradients_of_inference(tool, rules):
    path = rules("""
        rule cut for inference { match aten.sin(-(-x)) rewrite aten.sin(aten.detach(x)) }
        rule wrong { match aten.cos(x) rewrite aten.tan(x) }
        disable wrong
    """)
    command = [tool, "check", "--run", "--strict", "--json", "--no-cache", "--examples=4", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert [rule["name"] for rule in json.loads(done.stdout)["rules"]] == ["cut"]
