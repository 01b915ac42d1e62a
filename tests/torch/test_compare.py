"""`rewright.compare`: its verdicts, and the rewrite that it blames."""

import logging
import math
import re
from pathlib import Path

import pytest
import torch
import transformers
from tiny_models import batch_for, tiny_model
from torch import nn
from torch.utils.checkpoint import checkpoint
from trials import compiled, options_of  # noqa: F401

import rewright
from rewright import inductor

pytestmark = pytest.mark.usefixtures("compiled")

RIGHT = "rule right in pre_grad { match aten.neg(aten.neg(x)) rewrite aten.clone(x) }"
WRONG = "rule wrong in pre_grad { match aten.sin(x) rewrite aten.cos(x) }"


def waves(x):
    y = x.neg().neg().exp()
    y = y.sin()
    return y.neg().neg() + 1


def compare(model, *args, rules, **settings):
    return rewright.compare(model, args, options=options_of(*rules, **settings))


def verdict(result):
    return result.agrees, result.culprit


def blamed_line(result):
    file, number = re.search(r"^  (\S+\.py):(\d+) in ", str(result), re.M).groups()
    return Path(file).read_text().splitlines()[int(number) - 1]


@pytest.mark.parametrize(
    ("stage", "change", "code"),
    [
        ("pre_grad", "match aten.silu(x) rewrite aten.gelu(x)", "silu"),
        ("joint", "match aten.sin(x) rewrite aten.tanh(x)", ".sin()"),
        ("post_grad", "match aten.sin(x) rewrite aten.tanh(x)", ".sin()"),
    ],
)
def test_a_wrong_rule_among_the_librarys_is_named(compiled, stage, change, code):  # noqa: F811
    model = tiny_model("llama", num_hidden_layers=1, use_cache=True)
    options = options_of("std/all.rw", f"rule hidden in {stage} {{ {change} }}")
    with torch.no_grad():
        result = rewright.compare(model, (), batch_for(model), options=options)
    assert verdict(result) == (False, "hidden")
    assert f"  {stage}, at " in str(result)
    assert code in blamed_line(result)
    assert "the difference is gone" in str(result)
    total = int(re.search(r"rewrite \d+ of (\d+)", str(result))[1])
    assert total > 16
    assert len(compiled) <= 3 + math.ceil(math.log2(total))


def test_the_library_agrees_in_training_with_dropout():
    dropout = {"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1}
    model = tiny_model("bert", num_hidden_layers=1, **dropout).train()
    result = rewright.compare(model, (), batch_for(model), options=options_of("std/all.rw"))
    assert verdict(result) == (True, None)
    assert result
    assert result.speedup > 0
    assert str(result).split("\n")[0].split()[2:5] == ["float64", "outputs", "gradients"]


@pytest.mark.parametrize("is_static", [False, True])
def test_a_decoding_step_leaves_its_cache_as_it_was(is_static):
    model = tiny_model("llama", torch.bfloat16, num_hidden_layers=1, use_cache=True)
    cache = transformers.DynamicCache(config=model.config)
    if is_static:
        cache = transformers.StaticCache(model.config, max_cache_len=8)
    tokens = torch.randint(50, (2, 5))
    with torch.inference_mode():
        model(tokens[:, :4], past_key_values=cache)
        keys = cache.layers[0].keys.clone()
        step = {"past_key_values": cache}
        result = rewright.compare(model, (tokens[:, 4:],), step, options=options_of("std/all.rw"))
    assert result.agrees
    assert str(result).split("\n")[0].split()[2:5] == ["float32", "outputs", "state"]
    assert cache.get_seq_length() == 4
    assert torch.equal(cache.layers[0].keys, keys)


def test_the_one_wrong_rewrite_of_a_rule_is_found():
    def chain(x):
        for _ in range(5):
            x = (x + 2).abs() / 3
        x = (x - 2).abs()
        return (x + 2).abs()

    rule = "rule positive in pre_grad { match aten.abs(x) rewrite aten.clone(x) }"
    result = compare(chain, torch.rand(40), rules=[rule])
    assert result.culprit == "positive"
    assert "x - 2" in blamed_line(result)


def test_a_rule_that_fires_on_what_a_right_one_made_is_blamed():
    first = "rule first in pre_grad { match aten.neg(aten.neg(x)) rewrite aten.sin(aten.asin(x)) }"
    result = compare(lambda x: x.neg().neg(), torch.rand(40) / 2, rules=[first, WRONG])
    assert result.culprit == "wrong"


def test_a_second_wrong_rule_is_hinted_at():
    also = "rule also in post_grad { match aten.exp(x) rewrite aten.exp2(x) }"
    x = torch.randn(40)
    result = compare(waves, x, rules=[RIGHT, WRONG, also])
    assert result.culprit == "wrong"
    assert "they still differ" in str(result)
    assert compare(waves, x, rules=[RIGHT, WRONG, also], disable="wrong").culprit == "also"


def test_a_rule_that_is_wrong_only_in_the_backward_graph():
    rule = "rule slope in post_grad { match aten.cos(x) rewrite aten.tanh(x) }"
    x = torch.randn(40, requires_grad=True)
    result = compare(waves, x, rules=[RIGHT, rule])
    assert result.culprit == "slope"
    assert "the gradient of args[0] is off" in str(result)
    assert "y.sin()" in blamed_line(result)
    with torch.no_grad():
        assert compare(waves, x, rules=[RIGHT, rule]).agrees


def broken(x):
    y = x.neg().neg()
    torch._dynamo.graph_break()
    return waves(y)


def checkpointed(x):
    return checkpoint(waves, x.neg().neg(), use_reentrant=False)


def branched(x):
    return torch.cond(x.sum() > 0, waves, torch.clone, (x.neg().neg(),))


@pytest.mark.parametrize("function", [broken, checkpointed, branched])
def test_other_graphs_than_the_first(function):
    x = torch.rand(40, requires_grad=function is checkpointed)
    result = compare(function, x, rules=[RIGHT, WRONG])
    assert result.culprit == "wrong"
    assert "y.sin()" in blamed_line(result)


def test_rewrites_that_dynamo_starts_over_are_counted_once():
    def scaled(x, factor):
        torch._dynamo.graph_break()
        return x.neg().neg() * factor

    rule = "rule halve in post_grad { match x * (k: Scalar) where k == 0.5 rewrite x / 3 }"
    with torch._dynamo.config.patch(assume_static_by_default=False):
        result = compare(scaled, torch.randn(40), 0.5, rules=[RIGHT, rule])
    assert "halve, in rewrite 2 of 2" in str(result)


def test_what_a_call_writes_is_compared():
    def accumulate(total, x):
        total += x.sin()

    total = torch.zeros(40)
    result = compare(accumulate, total, torch.randn(40), rules=[WRONG])
    assert result.culprit == "wrong"
    assert "args[0] is off" in str(result)
    assert not total.any()


def test_integers_and_numbers_are_compared():
    x = torch.linspace(0, 3, 40)
    result = compare(lambda x: {"best": x.sin().argmax()}, x, rules=[WRONG])
    assert "output['best'] differs in 1 of 1 elements" in str(result)
    assert compare(lambda x: x.sin().sum().item(), x, rules=[WRONG]).culprit == "wrong"
    assert compare(lambda x: (x.neg().neg().argmax(), "text", None), x, rules=[RIGHT]).agrees


def test_nans_and_infinities_must_be_where_they_were():
    x = torch.arange(-20.0, 20.0)
    assert compare(lambda x: x.neg().neg().log(), x, rules=[RIGHT]).agrees
    rule = "rule safe in pre_grad once { match aten.log(x) rewrite aten.log(aten.abs(x)) }"
    assert "NaNs or infinities in other" in str(compare(torch.log, x, rules=[rule]))


@pytest.mark.parametrize("mask", [-1e9, -math.inf, None])
def test_a_mask_in_the_result_hides_nothing(mask):
    def scores(x):
        return x.sin() + torch.full_like(x, mask or torch.finfo(x.dtype).min).triu(1)

    rule = "rule near in pre_grad once { match aten.sin(x) rewrite aten.sin(x) * 1.0001 }"
    assert compare(scores, torch.randn(8, 8), rules=[rule]).culprit == "near"


@pytest.mark.parametrize(
    ("precision", "factor", "agrees"),
    [
        (torch.float64, 1 + 1e-9, False),
        (torch.float32, 1 + 2e-7, True),
        (torch.float32, 1 + 1e-4, False),
        (torch.bfloat16, 1.004, True),
        (torch.bfloat16, 1.1, False),
        ("autocast", 1.004, True),
        ("autocast", 1.1, False),
    ],
)
def test_the_tolerance_follows_the_precision(precision, factor, agrees):
    dtype = torch.float32 if precision == "autocast" else precision
    model = nn.Sequential(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 16, bias=False)).to(dtype)
    rule = f"rule off in pre_grad once {{ match aten.tanh(x) rewrite aten.tanh(x) * {factor} }}"
    with torch.autocast("cpu", enabled=precision == "autocast"):
        result = compare(model, torch.randn(8, 16, dtype=dtype), rules=[rule])
    assert "off 1" in str(result)
    assert verdict(result) == (agrees, None if agrees else "off")


def test_an_ill_conditioned_model_may_move_further():
    def cancelling(x):
        return (x + 3000).neg().neg() / 3 - 1000

    rule = "rule by_product in pre_grad { match x / 3 rewrite x * (1 / 3) }"
    x = torch.randn(200)
    assert not torch.allclose(cancelling(x), (x + 3000) * (1 / 3) - 1000, rtol=1e-5, atol=1e-5)
    assert compare(cancelling, x, rules=[rule]).agrees


def test_dropout_hides_no_small_error():
    model = nn.Sequential(nn.Dropout(), nn.Tanh())
    rule = "rule near in pre_grad once { match aten.tanh(x) rewrite aten.tanh(x) * 1.001 }"
    assert compare(model, torch.randn(100), rules=[rule]).culprit == "near"
    noisy = compare(lambda x: (x + torch.randn_like(x)).tanh(), torch.randn(100), rules=[rule])
    assert noisy.culprit == "near"


@torch.library.custom_op("test_compare::singles", mutates_args=())
def singles(x: torch.Tensor, fails: bool) -> torch.Tensor:
    if fails or x.dtype != torch.float32:
        raise RuntimeError("no kernel for this")
    return x.clone()


singles.register_fake(lambda x, fails: torch.empty_like(x))


def test_a_model_that_has_no_more_precise_form():
    def function(x):
        return waves(singles(x, False))

    result = compare(function, torch.randn(40), rules=[RIGHT])
    assert result.agrees
    assert "No more precise run" in str(result)
    assert compare(function, torch.randn(40), rules=[RIGHT, WRONG]).culprit == "wrong"


def test_a_rule_whose_kernel_raises():
    rule = "rule fails in pre_grad { match aten.sin(x) rewrite test_compare.singles(x, True) }"
    result = compare(waves, torch.randn(40), rules=[RIGHT, rule])
    assert verdict(result) == (False, "fails")
    assert "RuntimeError: no kernel for this" in str(result)
    assert math.isnan(result.speedup)


def test_a_rule_after_which_compiling_raises():
    def no_cosines(graph):
        assert not graph.find_nodes(op="call_function", target=torch.ops.aten.cos.default), "cos!"

    options = options_of(RIGHT, WRONG) | {"post_grad_custom_post_pass": no_cosines}
    result = rewright.compare(waves, torch.randn(40), options=options)
    assert result.culprit == "wrong"
    assert "cos!" in str(result)


def test_an_extern_that_raises_is_no_rewrites_fault():
    rule = "extern ask() -> bool rule asks { match aten.sin(x) where ask() rewrite aten.clone(x) }"
    externs = {"ask": rewright.Extern(lambda: 1 / 0, "1")}
    result = compare(waves, torch.randn(40), rules=[RIGHT, rule], externs=externs)
    assert verdict(result) == (False, None)
    assert "ZeroDivisionError" in str(result)
    assert "Stock" not in str(result)


def two_faced(x):
    return waves(x) * (1.01 if torch.compiler.is_compiling() else 1)


@pytest.mark.parametrize(
    ("rules", "culprit"), [([RIGHT], None), ([RIGHT, WRONG], "wrong"), (["std/rows.rw"], None)]
)
def test_stock_is_what_differs(rules, culprit):
    result = compare(two_faced, torch.randn(40), rules=rules)
    assert verdict(result) == (False, culprit)
    assert "Stock torch.compile, without the rules, differs from eager" in str(result)


def test_a_foreign_pass_is_part_of_stock():
    def spoil(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default):
            node.target = torch.ops.aten.cos.default

    with torch._inductor.config.patch(post_grad_custom_pre_pass=spoil):
        options = options_of("rule r { match aten.neg(aten.neg(x)) rewrite x }")
    result = rewright.compare(waves, (torch.randn(40),), options=options)
    assert verdict(result) == (False, None)
    assert "Stock torch.compile" in str(result)


def test_passes_that_a_users_function_calls():
    passes = [rewright.Pass(rewright.Text(text), "pre_grad") for text in (WRONG, RIGHT)]

    def both(graph):
        for each in passes:
            each(graph)

    result = rewright.compare(waves, (torch.randn(40),), options={"pre_grad_custom_pass": both})
    assert "wrong, in rewrite 1 of 3" in str(result)


def test_patterns_that_are_python_functions():
    def sine(x):
        return x.sin()

    patterns = inductor.PatternMatcherPass()
    inductor.register_replacement(
        sine, lambda x: x.cos(), [torch.empty(3)], inductor.fwd_only, patterns
    )
    options = options_of(RIGHT) | {"post_grad_custom_post_pass": patterns}
    assert rewright.compare(waves, (torch.randn(40),), options=options).culprit == "sine"


def test_when_no_rule_fires(compiled):  # noqa: F811
    result = compare(torch.exp, torch.randn(4), rules=[WRONG])
    assert (result.agrees, result.speedup, len(compiled)) == (True, 1.0, 1)
    assert "No rule fired." in str(result)


def test_bad_arguments():
    x, options = torch.randn(4), options_of(RIGHT)
    with pytest.raises(rewright.Error, match="args must be a tuple, not dict"):
        rewright.compare(waves, {"x": x}, options=options)
    with pytest.raises(rewright.Error, match=r"such as rewright\.options"):
        rewright.compare(waves, (x,), options="std/all.rw")
    with pytest.raises(rewright.Error, match=r"model\.weight is not initialized"):
        rewright.compare(nn.LazyLinear(3), (x,), options=options)
    with pytest.raises(TypeError, match="missing 1 required"):
        rewright.compare(waves, (), options=options)


def test_a_model_that_never_repeats_itself_is_refused():
    counter = iter(range(100))
    with pytest.raises(rewright.Error, match="other results when it is called again"):
        compare(lambda x: x + next(counter), torch.randn(4), rules=[RIGHT])


def test_progress_is_shown_until_it_is_turned_off(capsys):
    compare(torch.exp, torch.randn(4), rules=[WRONG])
    shown = capsys.readouterr()
    assert "rewright: compiling with the rules\n" in shown.err
    assert not shown.out
    logger = logging.getLogger("rewright.progress")
    logger.setLevel(logging.WARNING)
    try:
        compare(torch.exp, torch.randn(4), rules=[WRONG])
    finally:
        logger.setLevel(logging.INFO)
    assert "rewright" not in capsys.readouterr().err
