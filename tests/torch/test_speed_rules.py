"""The rules that std/speed.rw adds, against eager mode. Those for a GPU run here on the CPU."""

import random
import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import transformers
from inductor_stages import apply, assert_same, staged
from tiny_models import CONFIGS
from torch.nn.attention import SDPBackend, sdpa_kernel

import rewright
from rewright._ops import band_attention

LIBRARY = Path(__file__).resolve().parents[2] / "rules" / "std"


@pytest.fixture(scope="module")
def as_on_gpu(tmp_path_factory):
    """A copy of the library in which the rules for a GPU take the CPU for one."""
    folder = shutil.copytree(LIBRARY, tmp_path_factory.mktemp("rules") / "library")
    for name in ("products.rw", "kernels.rw"):
        text = (folder / name).read_text().replace('"cuda"', '"cpu"')
        (folder / name).write_text(text.replace("std_on_gpu(", "std_on_cpu("))
    text = (folder / "sdpa.rw").read_text()
    (folder / "sdpa.rw").write_text(text.replace("% 8 if std_on_gpu(q)", "% 8 if std_on_cpu(q)"))
    return folder


def halves(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape).half() / 2 for shape in shapes]


def test_the_default_rules_are_those_for_speed():
    default, named = rewright.options(), rewright.options("std/speed.rw")
    assert "pre_grad_custom_pass" in default
    assert {h: p.uuid() for h, p in default.items()} == {h: p.uuid() for h, p in named.items()}
    assert all(each.uuid() for each in default.values())


# ---- Rows ----


@pytest.mark.parametrize(
    ("name", "keep", "dynamic", "products"),
    [
        ("llama", lambda logits: logits[:, -1], False, 5),
        ("llama", lambda logits: logits[:, -2:], True, 0),  # two may be more than half
        ("qwen2", lambda logits: logits.float()[:, -1:, :], True, 5),
        ("gpt2", lambda logits: logits[:, 3], False, 4),
        ("llama", lambda logits: logits[1, -1, :], False, 9),  # the position, then the sequence
        ("bert", lambda logits: logits[:, 0], False, 5),
    ],
)
def test_a_model_computes_only_the_rows_that_are_kept(name, keep, dynamic, products):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        name, **CONFIGS[name] | {"attn_implementation": "sdpa"}
    )
    auto = (
        transformers.AutoModelForMaskedLM if name == "bert" else transformers.AutoModelForCausalLM
    )
    model = auto.from_config(config).eval()

    def step(ids):
        return keep(model(ids).logits)

    speed = rewright.Pass("std/speed.rw", "pre_grad")
    compiled, _ = staged(speed, "pre_grad", step, dynamic)
    for length in (7, 9) if dynamic else (7,):
        ids = torch.randint(1, 50, (3, length))
        results = [run(ids) for run in (compiled, step)]
        gradients = [torch.autograd.grad(y.sin().sum(), list(model.parameters())) for y in results]
        assert_same((results[0], gradients[0]), (results[1], gradients[1]), atol=1e-4, rtol=1e-3)
    assert (
        sum(
            speed.fired.get(rule, 0)
            for rule in ("narrow_linear", "narrow_indexed_linear", "narrow_addmm")
        )
        == products
    )


@pytest.mark.parametrize("index", [0, -1, 4, slice(-1, None), slice(1, 3)])
@pytest.mark.parametrize("mask", ["none", "causal", "rows", "keys"])
def test_attention_for_some_queries(index, mask):
    def attend(q, k, bias):
        given = {"rows": bias, "keys": bias[:1]}.get(mask)
        y = F.scaled_dot_product_attention(
            q, k, k, given, is_causal=mask == "causal", enable_gqa=True
        )
        return y.transpose(1, 2)[:, index].sum(-1)

    inputs = torch.randn(2, 4, 5, 8), torch.randn(2, 2, 5, 8), torch.randn(5, 5)
    fires = mask != "causal" or index in (-1, slice(-1, None))
    fired = apply("std/rows.rw", attend, *inputs, stage="pre_grad").fired
    assert fired.get("narrow_attention", 0) == fires


# ---- Products ----


@pytest.mark.parametrize(
    ("rule", "stage", "function", "shapes"),
    [
        ("row_product_as_sum", "post_grad", F.linear, [[1, 1, 16], [6, 16]]),
        ("row_product_as_sum", "post_grad", F.linear, [[1, 64], [40, 64], [40]]),
        ("split_odd_product", "post_grad", F.linear, [[5, 8], [16387, 8]]),
        (
            "store_rotation_table",
            "post_grad",
            lambda q, t: q * (t.cos() * 1.5)[:, None],
            [[1, 4, 64, 64], [1, 64, 64]],
        ),
        ("split_odd_product", "post_grad", F.linear, [[2, 3, 8], [16393, 8], [16393]]),
        ("activate_in_product", "pre_grad", lambda *a: F.linear(*a).relu_(), [[2, 3, 8], [16, 8]]),
        (
            "activate_in_product",
            "pre_grad",
            lambda b, x, w: torch.addmm(b, x, w).view(2, 3, 16).relu(),
            [[16], [6, 8], [8, 16]],
        ),
        (
            "patches_as_product",
            "pre_grad",
            lambda *a: F.conv2d(*a, stride=(4, 7)),
            [[2, 3, 9, 27], [5, 3, 4, 7], [5]],
        ),
        (
            "patches_as_product",
            "pre_grad",
            lambda *a: F.conv3d(*a, stride=(2, 4, 4)),
            [[2, 3, 4, 8, 12], [5, 3, 2, 4, 4]],
        ),
    ],
)
def test_a_product_keeps_its_values(as_on_gpu, rule, stage, function, shapes):
    rules = as_on_gpu / "products.rw"
    outcome = apply(rules, function, *halves(*shapes), stage=stage, tolerance=1e-2)
    assert outcome.fired == {rule: 1}, outcome.refused
    assert apply("std/products.rw", function, *halves(*shapes), stage=stage).fired == {}


# ---- Kernels ----


def repeated(t):
    return t[:, :, None].expand(-1, -1, 2, -1, -1).reshape(t.shape[0], -1, *t.shape[2:])


def with_padding(q, k, kept):
    mask = (kept > -0.5)[:, None, None].expand(-1, 1, 6, -1).contiguous()
    return F.scaled_dot_product_attention(q, k, k, mask)


def with_copies(x, y):
    q, k, v = (t.view(2, 6, 2, 8).transpose(1, 2).contiguous() for t in (x * 0.5, y, y.cos()))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).contiguous()


def decoding(q, k, bias):
    return F.scaled_dot_product_attention(q, repeated(k), repeated(k.cos()), bias, scale=0.3)


def diagonal(length):
    return torch.arange(length) - torch.arange(length)[:, None]


def in_window(q, k):
    shown = (diagonal(2050) <= 0) & (diagonal(2050) > -200)
    return F.scaled_dot_product_attention(q, repeated(k), repeated(k.cos()), shown).sum(-1)


def capped(q, k):
    scores = torch.tanh(q @ repeated(k).transpose(2, 3) * 0.5 / 2.0) * 2.0
    bias = torch.where(diagonal(2050) <= 0, 0.0, -65504.0).half()
    return F.softmax(scores + bias, -1, dtype=torch.float32).half() @ repeated(k.cos())


@pytest.mark.parametrize(
    ("rule", "function", "shapes"),
    [
        ("narrow_attention_mask", with_padding, [[2, 2, 6, 8], [2, 2, 9, 8], [2, 9]]),
        ("pass_operands_uncopied", with_copies, [[2, 6, 16], [2, 6, 16]]),
        ("attend_in_window", in_window, [[1, 2, 2050, 64], [1, 1, 2050, 64]]),
        ("fuse_capped_attention", capped, [[1, 2, 2050, 64], [1, 1, 2050, 64]]),
    ],
)
def test_attention_keeps_its_values(as_on_gpu, rule, function, shapes):
    rules = as_on_gpu / "kernels.rw"
    outcome = apply(rules, function, *halves(*shapes), stage="pre_grad", tolerance=2e-2)
    assert outcome.fired.get(rule) == 1, (outcome.fired, outcome.refused)


def test_a_window_is_taken_in_training_too(as_on_gpu):
    speed = rewright.Pass(as_on_gpu / "kernels.rw", "pre_grad")
    compiled, _ = staged(speed, "pre_grad", in_window)
    inputs = [t.requires_grad_() for t in halves([1, 2, 2050, 64], [1, 1, 2050, 64])]
    assert_same(compiled(*inputs), in_window(*inputs), atol=2e-2, rtol=2e-2)
    assert speed.fired.get("attend_in_window") == 1, speed.refused


def test_a_group_of_heads_folds_into_one_query(as_on_gpu, tmp_path):
    """The CPU's kernel shares heads under a mask, so the rule that would come first is put last."""
    folder = shutil.copytree(as_on_gpu, tmp_path / "library")
    text = (folder / "kernels.rw").read_text().replace("priority -1", "priority 5")
    (folder / "kernels.rw").write_text(text)
    inputs = halves([2, 4, 1, 8], [2, 2, 9, 8], [2, 1, 1, 9])
    outcome = apply(folder / "kernels.rw", decoding, *inputs, stage="pre_grad", tolerance=1e-2)
    assert outcome.fired == {"fold_query_groups": 1}


@pytest.mark.parametrize("kind", ["bool", "-inf", "minimum", "filled", "filled -inf"])
def test_a_call_leaves_the_math_kernel_and_keeps_its_hidden_rows(as_on_gpu, kind):
    """Keys whose last stride is 2 hold a call to the CPU's math kernel, until they are padded."""

    def attend(q, k, v, bias):
        shown = (diagonal(9) <= 0) & (torch.arange(9) >= 2)
        least = torch.finfo(q.dtype).min
        mask = {
            "bool": lambda: shown,
            "-inf": lambda: bias.masked_fill(~shown, -torch.inf),
            "minimum": lambda: bias.masked_fill(~shown, least),
            "filled": lambda: torch.where(shown, bias, least),
            # The second row is shown whole, and hidden by the bias alone.
            "filled -inf": lambda: torch.where(
                diagonal(9) < 8, bias.masked_fill(~shown, -torch.inf), least
            ),
        }[kind]()
        return F.scaled_dot_product_attention(q, k[..., ::2], v, mask)

    inputs = [t.bfloat16() for t in halves([2, 2, 9, 20], [2, 2, 9, 40], [2, 2, 9, 20], [9, 9])]
    rules = as_on_gpu / "kernels.rw"
    outcome = apply(rules, attend, *inputs, stage="pre_grad", tolerance=2e-2)
    assert outcome.fired.get("reach_fused_kernel") == 1, outcome.refused
    with sdpa_kernel(SDPBackend.MATH):
        assert apply(rules, attend, *inputs, stage="pre_grad").fired == {}


@pytest.mark.parametrize("rule", ["share_single_head", "reach_fused_kernel"])
def test_one_key_head_leaves_the_math_kernel(as_on_gpu, rule):
    def attend(q, k, v):
        if rule == "share_single_head":
            return F.scaled_dot_product_attention(q, k[..., :20], v, is_causal=True)
        shown = (diagonal(9) <= 0) & (torch.arange(9) >= 2)
        return F.scaled_dot_product_attention(q, k[..., ::2], v, shown)

    inputs = [t.bfloat16() for t in halves([2, 3, 9, 20], [2, 1, 9, 40], [2, 1, 9, 20])]
    outcome = apply(as_on_gpu / "kernels.rw", attend, *inputs, stage="pre_grad", tolerance=2e-2)
    assert outcome.fired.get(rule) == 1, outcome.refused


def test_the_blocks_of_a_band():
    draw = random.Random(0)
    for _ in range(200):
        length = draw.choice([1, 127, 128, 129, 640, 700])
        low, high = (draw.choice([0, 1, 126, 127, 128, 255, 300, length]) for _ in range(2))
        count = -(-length // 128)
        shown = (diagonal(count * 128) >= -low) & (diagonal(count * 128) <= high)
        tiles = shown.view(count, 128, count, 128)
        whole = tiles.all(3).all(1)
        given = band_attention._blocks(length, -low, high, torch.device("cpu"))
        for wanted, (counts, indices) in (
            (tiles.any(3).any(1) & ~whole, given[:2]),
            (whole, given[2:]),
        ):
            listed = [row[:n].tolist() for n, row in zip(counts[0, 0], indices[0, 0], strict=True)]
            assert listed == [row.nonzero()[:, 0].tolist() for row in wanted], (length, low, high)


def test_band_attention_has_the_gradients_of_its_formula():
    def formula(q, k, v):
        scores = torch.tanh(q @ repeated(k).mT * 0.25 / 2) * 2
        hidden = (diagonal(140) < -30) | (diagonal(140) > 3)
        return scores.masked_fill(hidden, -torch.inf).softmax(-1) @ repeated(v)

    def op(q, k, v):
        return torch.ops.rewright.band_attention(q, k, v, 0.25, -30, 3, 2.0)

    inputs = [torch.randn(1, heads, 140, 16, requires_grad=True) for heads in (4, 2, 2)]
    results = [run(*inputs) for run in (torch.compile(op, backend="aot_eager"), formula)]
    assert_same(*[(y, torch.autograd.grad(y.sin().sum(), inputs)) for y in results])
