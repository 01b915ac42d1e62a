"""Through torch.compile and Inductor."""

import copy

import pytest
import torch
import transformers
from fx_graphs import aten
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass

import rewright

HOOKS = [
    "pre_grad_custom_pass",
    "joint_custom_pre_pass",
    "joint_custom_post_pass",
    "post_grad_custom_pre_pass",
    "post_grad_custom_post_pass",
]
SIZES = {
    "vocab_size": 32,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "attn_implementation": "eager",
}


pytestmark = pytest.mark.usefixtures("fresh_compiler")


def fired(options):
    return [p.fired for p in options.values()]


def test_llama_with_dynamic_shapes(rules):
    path = rules("""
        rule square in pre_grad { match aten.pow(x, 2) rewrite x * x }
        rule softmax in joint {
            let e = aten.exp(x - aten.amax(x, [-1], True))
            match e / aten.sum(e, [-1], True)
            rewrite aten.exp(aten.log_softmax(x, -1))
        }
        rule mean in post_grad {
            match aten.mean(x, [-1], True) + eps
            rewrite aten.sum(x, [-1], True) / x.shape[-1] + eps
        }
    """)
    model = transformers.LlamaModel(transformers.LlamaConfig(**SIZES, num_key_value_heads=1)).eval()
    options = rewright.options(path)
    compiled = torch.compile(model, options=options, dynamic=True, fullgraph=True)
    with torch.no_grad():
        for shape in [(3, 5), (4, 7)]:
            tokens = torch.randint(32, shape)
            torch.testing.assert_close(
                compiled(tokens, use_cache=False)[0], model(tokens, use_cache=False)[0]
            )
    assert [set(each) for each in fired(options)] == [{"square"}, {"softmax"}, {"mean"}]


def test_bert_in_training(rules):
    path = rules("""
        rule gelu in pre_grad {
            match aten.gelu(x)
            rewrite 0.5 * x * (1 + aten.erf(x * 0.7071067811865476))
        }
        rule rsqrt in joint { match aten.rsqrt(x) rewrite aten.reciprocal(aten.sqrt(x)) }
        rule addmm in post_grad { match aten.addmm(c, a, b) rewrite aten.mm(a, b) + c }
        rule backward in post_grad once {
            match aten.mm(aten.permute(a, [1, 0]), b)
            rewrite aten.contiguous(aten.t(aten.mm(aten.t(b), a)))
        }
    """)
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    model = transformers.BertModel(transformers.BertConfig(**SIZES, **no_dropout)).train()
    reference = copy.deepcopy(model)
    options = rewright.options(path)
    tokens, weights = torch.randint(32, (2, 8)), torch.randn(2, 8, 16)

    def step(forward, module):
        output = forward(tokens)
        loss = (output.last_hidden_state * weights).sum() + output.pooler_output.sum()
        return loss, torch.autograd.grad(loss, list(module.parameters()))

    actual = step(torch.compile(model, options=options), model)
    torch.testing.assert_close(actual, step(reference, reference), rtol=1e-4, atol=1e-4)
    assert [set(each) for each in fired(options)] == [{"gelu"}, {"rsqrt"}, {"addmm", "backward"}]


def test_resnet_18(rules):
    path = rules("""
        rule relu in pre_grad { match aten.relu(x) rewrite aten.clamp_min(x, 0) }
        rule column in joint {
            match aten.unsqueeze(aten.unsqueeze(x, -1), -1)
            rewrite aten.view(x, [*x.shape, 1, 1])
        }
        rule back in post_grad { match aten.clamp_min(x, 0) rewrite aten.relu(x) }
    """)
    layout = {"layer_type": "basic", "depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
    model = transformers.ResNetModel(transformers.ResNetConfig(**layout)).eval()
    options = rewright.options(path)
    images = torch.randn(1, 3, 32, 32)
    with torch.no_grad():
        actual = torch.compile(model, options=options)(images).pooler_output
        torch.testing.assert_close(actual, model(images).pooler_output, rtol=1e-4, atol=1e-4)
    assert fired(options) == [{"relu": 17}, {"column": 80}, {"back": 17}]


def test_all_five_hooks_and_subgraphs(rules):
    def program(x, y):
        return torch.cond(x.sum() > 0, lambda a, b: a @ b, lambda a, b: b @ a, (x, y))

    path = rules("rule swap once { match a @ b rewrite b @ a }")
    options = rewright.options(path, hooks=HOOKS)
    x, y = torch.rand(2, 2), torch.rand(2, 2)
    assert list(options) == HOOKS
    torch.testing.assert_close(torch.compile(program, options=options)(x, y), y @ x)
    assert fired(options) == [{"swap": 2}] + [{"swap": 4}] * 4


def test_new_ops_that_inductor_cannot_lower_as_they_are(rules):
    def program(q, k, v):
        return torch.softmax(q @ k.transpose(2, 3), -1) @ v, q.tanh(), -k

    path = rules("""
        rule attention in pre_grad {
            match aten.softmax(q @ aten.transpose(k, 2, 3), -1) @ v
            rewrite fx_test.scaled_sum(q, fx_test.scaled_sum(k, v))
        }
        rule composite in post_grad {
            match fx_test.scaled_sum(q, fx_test.scaled_sum(k, v))
            rewrite aten.scaled_dot_product_attention(q, k, v, scale=1.0)
        }
        rule decomposed in post_grad {
            match aten.tanh(x)
            let zero = aten.full(x.shape, 0.0) * aten.arange(0, 16, 2)
            rewrite aten.mish(x) * zero + aten.sinh(x) / aten.cosh(x)
        }
        rule writing in post_grad once allow effect {
            match -x
            let zero = aten.native_dropout(aten.randn(x.shape), 0.5, True)[0] * 0
            rewrite fx_test.negate_into(result=aten.empty_like(x), x=x + zero).result
        }
    """)
    inputs = torch.randn(3, 2, 2, 4, 8).unbind()
    options = rewright.options(path)
    torch.testing.assert_close(torch.compile(program, options=options)(*inputs), program(*inputs))
    assert options["post_grad_custom_pre_pass"].fired.keys() == {
        "composite",
        "decomposed",
        "writing",
    }


def test_parameters_are_static_in_every_stage(rules):
    path = rules("""
        extern see(static: bool, other: bool) -> bool
        rule r { match aten.mm(x, w) where see(x.is_static, w.is_static) rewrite aten.mm(w, x) }
    """)
    seen = []
    see = rewright.Extern(lambda *flags: bool(seen.append(flags)), "1")
    weight = torch.nn.Parameter(torch.randn(2, 2))
    options = rewright.options(path, externs={"see": see})
    with torch.no_grad():
        torch.compile(lambda x: torch.mm(x, weight), options=options)(torch.randn(2, 2))
    assert seen == [(False, True)] * 3


def test_options_has_only_the_stages_with_rules(rules):
    path = rules("rule r in joint, post_grad { match -x + y rewrite y - x }")
    assert list(rewright.options(path)) == ["joint_custom_pre_pass", "post_grad_custom_pre_pass"]
    late = rewright.options([path], hooks="post_grad_custom_post_pass")
    assert list(late) == ["joint_custom_pre_pass", "post_grad_custom_post_pass"]
    with pytest.raises(rewright.Error, match="'post' is not a hook"):
        rewright.options(path, hooks="post")


def test_options_keeps_a_pass_that_is_already_configured(rules):
    seen = []

    class Spy(CustomGraphPass):
        def __call__(self, graph):
            seen.extend(node.target for node in graph.nodes)

        def uuid(self):
            return "spy"

    with config.patch(joint_custom_pre_pass=Spy()):
        options = rewright.options(rules("rule r in joint once { match a @ b rewrite b @ a }"))
    x, y = torch.rand(2, 2), torch.rand(2, 2)
    torch.testing.assert_close(torch.compile(lambda a, b: a @ b, options=options)(x, y), y @ x)
    assert aten.mm.default in seen
