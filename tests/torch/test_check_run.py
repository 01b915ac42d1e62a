"""`rewright check --run`, through the tool. Each run loads PyTorch, so tests share them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from pinning import assert_pinned, json_types

from rewright._check.common.cuda_faults import ATTENTION, known_faults
from rewright._check.common.example import Example, blank

HERE = Path(__file__).parent

CUSTOM = """
pattern cast(x) = prims.convert_element_type(x, _) | x
pattern norm(x, w, eps) {
    let wide = cast(x)
    let normed = cast(wide * aten.rsqrt(aten.mean(aten.pow(wide, 2), [-1], True) + (eps: Scalar)))
    match w * normed
    where wide.dtype == torch.float32 and w.dtype == x.dtype == normed.dtype and eps > 0
    where x.dtype.is_float and x.rank > 0 and w.shape == x.shape[-1:]
}
extern is_even(n: int) -> bool
extern is_unknown(n: int) -> bool
extern is_broken(n: int) -> bool
op absent::twice(Tensor x) -> Tensor

rule right_norm in post_grad { match norm(x, w, eps)  rewrite meaning.rms_norm(x, w, eps) }
rule wrong_norm in post_grad { match norm(x, w, eps)  rewrite meaning.rms_norm(x, w, 1e-6) }
rule no_backward in pre_grad { match norm(x, w, eps)  rewrite meaning.rms_norm(x, w, eps) }
rule right_write in post_grad {
    match meaning.double(result=r, x=x).result
    where r.dtype == x.dtype == torch.float32
    rewrite x + x
}
rule wrong_write in post_grad { match meaning.double(result=_, x=x).result  rewrite x * x }
rule wrong_buffer in post_grad {
    match (doubled := meaning.double(result=aten.empty(...), x=x).result)
    where doubled.dtype == torch.float8_e4m3fn
    rewrite prims.convert_element_type(x, doubled.dtype)
}
rule supplied {
    match aten.pow(-x, n: int)
    where is_even(n) and x.dtype.is_float
    rewrite aten.pow(x, n)
}
rule assumed { match aten.pow(-x, n: int)  where is_unknown(n)  rewrite aten.pow(x, n) }
rule raising { match aten.pow(-x, n: int)  where is_broken(n)  rewrite aten.pow(x, n) }
rule unregistered in post_grad { match x * 2  rewrite absent.twice(x) }
rule crashing { match meaning.crash(x)  rewrite x }
rule never_trained for inference { match norm(x, w, eps)  rewrite meaning.rms_norm(x, w, eps) }

pattern gained(x, g) {
    match prims.convert_element_type(aten.tanh(x) * g, torch.bfloat16)
    where x.dtype == torch.bfloat16 and g.dtype.is_float and x.rank > 0 and g.shape == x.shape[-1:]
}
rule any_dtype in post_grad { match gained(x, g)  rewrite meaning.of_one_dtype(x, g) }
rule one_dtype in post_grad {
    match gained(x, g)  where g.dtype == x.dtype  rewrite meaning.of_one_dtype(x, g)
}
rule any_length in post_grad { match gained(x, g)  rewrite meaning.of_one_block(x, g) }
rule unset_tail in post_grad allow fastmath {
    match gained(x, g)  rewrite meaning.without_tail(x, g)
}
rule overwrites in post_grad { match gained(x, g)  rewrite meaning.overwriting(x, g) }
rule gpu_only in post_grad { match gained(x, g)  rewrite meaning.asserting(x, g) }
"""

UNSURE = '''
rule refused { match aten.sum(x, [0], True)  where x.rank == 2 and x.shape[0] > 1  rewrite x }
rule partly { match aten.abs(y := -x | aten.isnan(x))  where y.dtype.is_float  rewrite aten.abs(x) }
rule wraps { match -x + y  where x.dtype.is_integer and y.dtype.is_float  rewrite y - x }
rule least { match aten.relu(aten.abs(x))  rewrite aten.abs(x) }
rule complex_one { match x * 1  rewrite x }
rule complex_part { match (x: Tensor) + -y  where y.dtype == x.dtype  rewrite x - y }
rule half_squares in post_grad {
    match x / aten.sqrt(aten.sum(x * x, [-1], True))
    where x.dtype == torch.float16
    rewrite x / aten.linalg_vector_norm(x, 2, [-1], True)
}
rule gelu_on_a_gpu in post_grad {
    match aten.gelu(aten.addmm(b, x, w), approximate="tanh")
    where x.device.type == "cuda" and b.rank == 1
    rewrite aten._addmm_activation(b, x, w, use_gelu=True)
}
rule by_test {
    match aten.relu(x)
    where x.rank == 1 and x.numel ** 3 == 77 ** 3
    rewrite aten.abs(x)
}
test "fires" in post_grad {
    graph """
    def forward(self, x: "f32[77]"):
        relu: "f32[77]" = x.relu()
        return (relu,)
    """
    expect by_test fires 1
}
'''

# Each of these is wrong, or is never used, in just one part that chance seldom reaches.
PARTS = """
def twice(x) = x + x + x if x.shape[-1] == 37 else x + x
def nested(x, y) = (y + x if (x + y).shape[0] != 23 else y - x) if x.shape[-1] == 19 else y + x
rule in_a_def in post_grad { match x * 2  where x.dtype.is_float  rewrite twice(x) }
rule in_a_branch in post_grad {
    match (x: Tensor) + (y: Tensor)  where x.rank == 2 and x.dtype.is_float  rewrite nested(x, y)
}
rule in_an_or in post_grad {
    match aten.pow(x, n: int)
    where x.dtype.is_float and (n == 2 or (x.shape[0] == 41 and x.shape[1] == 43 and n == 3))
    rewrite x * x
}
rule in_a_bool_mask in pre_grad allow fastmath {
    let mask = (_: Tensor)
    match aten.scaled_dot_product_attention(q, k, v, mask)
    let other = ~mask if mask.dtype.is_bool else mask
    rewrite aten.scaled_dot_product_attention(q, k, v, other, scale=1 / math.sqrt(q.shape[-1]))
}
rule in_a_large_operand in post_grad {
    match aten.mm(x, w)
    where w.strides == [1, w.shape[0]] and w.shape[0] % 8 == 0
    where w.shape[1] % 64 == 1 and w.shape[1] > 999
    rewrite -aten.mm(x, w)
}
rule dead_branch in post_grad {
    match x * 2  where x.dtype.is_float and x.rank == 2  rewrite x if x.rank == 3 else x + x
}
rule dead_fallback in post_grad {
    let product = x * 2
    match product | (again := product)  where x.dtype.is_float
    rewrite x + x if again is None else x
}
param is_off: bool = False
rule all_reached in post_grad {
    match x * 2  where x.dtype.is_float and not (x.rank == 0 or x.rank == 5)
    rewrite x if is_off else x + x if x.rank == 4 or x.shape[0] == 29 else x - -x
}
"""

# Each of these is wrong only where two or more things come together.
CORNERS = """
import "std/common.rw"
pattern attention(q, k, v, mask, p) {
    match aten.scaled_dot_product_attention(q, k, v, mask: Tensor, p)
    where q.rank == 4 and k.shape == q.shape and v.shape == q.shape
}
rule bad_dilation in post_grad {
    match aten.conv1d(x, w, None, [1], [0], dilation)
    where x.rank == 3 and w.shape[2] == 5
    let y = aten.conv1d(x, w)
    rewrite aten.slice(y, 2, 0, x.shape[2] - 4 * dilation[0])
}
rule bad_half_factor in post_grad {
    match aten.mm(x, w) * (c: Scalar)
    where x.dtype == torch.float16 and c > 100 and c < 65000
    rewrite aten.mm(x, w * c)
}
rule bad_later_row in post_grad {
    match aten.select(aten.relu(x), 0, i)
    where i >= 0
    rewrite aten.relu(aten.select(x, 0, 0))
}
rule bad_index in pre_grad {
    match python.index(aten.relu(x), [i: int, j: int, *rest])
    where x.rank == 3 and len(rest) == 0
    rewrite aten.relu(aten.select(aten.select(x, 0, j), 0, i))
}
rule bad_running_sums in post_grad {
    match aten.relu(x)
    where x.rank == 2 and accumulate(x.shape)[1] == 5
    rewrite x
}
pattern scaled(x, k) = x * (k: Scalar) | x
pattern shifted(x, b) = x + (b: Scalar) | x
rule bad_pair in post_grad {
    let first = aten.tanh(scaled(shifted(x, a), j))
    match aten.relu(scaled(shifted(scaled(shifted(first, b), k), c), m))
    where x.dtype == torch.float32
    let inner = aten.tanh((x + (a or 0)) * (1 if j is None else j))
    let offset = [b or 0, 0][int(a is not None) * int(m is not None)]
    let outer = (inner + offset) * (1 if k is None else k) + (c or 0)
    rewrite aten.relu(outer * (1 if m is None else m))
}
rule bad_shadowed_alternative in post_grad {
    match (y := aten.masked_fill(x, other, hidden) | aten.where(hidden, other, x: Tensor))
    where y.dtype == x.dtype and y.shape == x.shape and all_true(aten.logical_not(hidden))
    rewrite x
}
rule bad_groups in post_grad {
    match aten.conv1d(x, w, None, [1], [0], [1], groups)
    where x.rank == 3 and x.dtype == torch.float32 and w.shape[1] > 1
    rewrite aten.conv1d(aten.slice(x, 1, 0, w.shape[1]), w)
}
rule bad_largest_number in post_grad {
    match aten.nan_to_num(x, None, _: float)
    where x.dtype == torch.float32
    rewrite aten.nan_to_num(x)
}
rule lost_gradient in pre_grad {
    match aten.where(c, x: Tensor, y: Tensor)
    where all_true(c) and x.shape == y.shape == c.shape and x.dtype == y.dtype
    rewrite aten.clone(x)
}
rule lost_cast in post_grad {
    match prims.convert_element_type(prims.convert_element_type(x, torch.float32), torch.float64)
    where x.dtype == torch.float64
    rewrite aten.clone(x)
}
rule lost_mask in pre_grad allow fastmath {
    match attention(q, k, v, mask, p)
    where mask.dtype.is_bool and all_true(mask)
    rewrite aten.scaled_dot_product_attention(q, k, v, None, p)
}
rule lost_hidden_row in pre_grad allow fastmath {
    match (y := attention(q, k, v, mask, 0))
    where std_on_gpu(q) and mask.rank > 1
    rewrite aten.where(aten.any(mask, -1, True), y, 0.0) if mask.dtype.is_bool else aten.clone(y)
}
rule lost_zero_of_a_part in post_grad {
    match (x: Tensor) + -(y: Tensor)
    where x.dtype == y.dtype
    rewrite x - y
}
rule right_negation in post_grad { match -(-(x: Tensor))  rewrite x }
rule lost_doubles in post_grad {
    match (x: Tensor) * 2
    where x.dtype == torch.float64
    let narrow = prims.convert_element_type(x, torch.float32)
    rewrite prims.convert_element_type(narrow * 2, x.dtype)
}
rule lost_remainder in pre_grad {
    match x * aten.rsqrt(aten.mean(x * x, [-1], True) + 0.5)
    where std_on_gpu(x) and x.dtype == torch.float32 and x.offset == 0 and x.shape[-1] % 4 < 2
    rewrite aten.rms_norm(x, x.shape[-1:], None, 0.5)
}
rule bad_gradient_on_a_gpu in pre_grad {
    match aten.relu(x) * 2
    where std_on_gpu(x) and x.dtype == torch.float32
    let y = aten.relu(x)
    rewrite y + aten.detach(y) if x.requires_grad else y + y
}
rule bad_backward_on_a_gpu in pre_grad {
    match aten.relu(aten.addmm(b, x, w))
    where std_on_gpu(x) and x.dtype == torch.float32 and b.shape == w.shape[1:]
    rewrite aten._addmm_activation(b, x, w)
}
rule bad_narrowed_mask in pre_grad allow fastmath {
    let weights = aten.softmax(q @ aten.transpose(q, 2, 3) + (bias: Tensor), -1)
    match (y := weights @ q)
    where std_on_gpu(q) and q.rank == 4 and bias.shape == weights.shape
    where q.dtype == torch.float32 and bias.dtype == q.dtype and y.dtype == torch.float16
    rewrite aten.scaled_dot_product_attention(q, q, q, bias, scale=1.0)
}
rule bad_infinite_row in pre_grad allow fastmath {
    match attention(q, k, v, mask, 0)
    where std_on_cpu(q) and q.dtype == torch.float32 and mask.dtype == q.dtype
    rewrite aten.scaled_dot_product_attention(q, k, v, aten.clamp_min(mask, -1e30))
}
rule lost_broadcast_of_long_rows in joint allow fastmath {
    let scores = aten.mul(q @ aten.transpose(q, 2, 3), 0.5) + (bias: Tensor)
    match aten.softmax(scores, -1) @ q
    where q.rank == 4 and bias.dtype == q.dtype and bias.rank == 4 and bias.offset == 0
    where q.shape[2] >= 48 or not std_on_gpu(q)
    where q.dtype in [torch.float16, torch.float32] and q.offset == 0 and q.is_contiguous
    where bias.is_contiguous and q.numel > 0
    where broadcasts_to(bias.shape, [*q.shape[:3], q.shape[2]])
    rewrite aten.contiguous(aten.scaled_dot_product_attention(q, q, q, bias, scale=0.5))
}
rule lost_head_of_one in pre_grad allow fastmath {
    match attention(q, k, v, mask, 0)
    where mask.dtype.is_bool and all_true(mask) and q.numel > 0
    where all([t.offset == 0 and (t.shape[-1] == 1 or t.is_contiguous) for t in [q, k, v]])
    where q.shape[:3] == k.shape[:3] and (q.shape[-1] == 1 or q.shape[2] > 1 and q.shape[1] > 1)
    rewrite aten.scaled_dot_product_attention(q, k, v)
}
rule bad_column_as_row allow fastmath {
    let product = aten.mm(x, w) | aten.addmm(b, x, w)
    match (scale := aten.mul | aten.div)(aten.reshape(product, shape) | product, c)
    let row = c if isinstance(c, Scalar) else aten.reshape(c, [c.numel])
    let y = aten.mm(x, scale(w, row)) if b is None else aten.addmm(scale(b, row), x, scale(w, row))
    rewrite y if shape is None else aten.view(y, shape)
}
rule bad_scrubbing in post_grad {
    match aten.masked_fill(x, aten.isnan(x), 0)
    where x.dtype.is_float
    rewrite aten.nan_to_num(x, 0.0)
}
rule bad_joined_roots in post_grad allow fastmath {
    match aten.rsqrt(aten.abs(x) + 1) * aten.rsqrt(aten.abs(x) + 2)
    where x.dtype.is_float
    rewrite aten.rsqrt((aten.abs(x) + 1) * (aten.abs(x) + 2))
}
rule bad_late_cast in post_grad allow fastmath {
    match aten.to(x, torch.float32) * (s: Tensor)
    where x.dtype == torch.bfloat16 and s.dtype == torch.float32 and s.rank == 0
    rewrite aten.to(x * s, torch.float32)
}
rule bad_lost_promotion in post_grad {
    match aten.to(x * aten.reshape(s, [1]), torch.float32)
    where x.dtype == torch.float16 and s.dtype == torch.float32 and s.rank == 0
    rewrite aten.to(x * s, torch.float32)
}
rule bad_narrow_squares in post_grad {
    match aten.to(aten.mean(aten.to(x, torch.float32) ** 2, [-1], True), torch.float16)
    where x.dtype == torch.float16
    rewrite aten.mean(x * x, [-1], True)
}
rule bad_edge in post_grad {
    match aten.sum(m, [-1])
    where m.dtype == torch.bool and m.shape[-1] <= 256
    rewrite aten.to(aten.sum(m, [-1], dtype=torch.uint8), torch.int64)
}
rule bad_long_range in pre_grad {
    match aten.to(aten.to(p := aten.arange(0, ...), torch.bfloat16), torch.int64)
    where p.dtype == torch.int64
    rewrite p
}
rule lost_mask_on_the_cpu in pre_grad allow fastmath {
    match attention(q, k, v, mask, p)
    where mask.dtype.is_bool and all_true(mask) and std_on_cpu(q)
    rewrite aten.scaled_dot_product_attention(q, k, v, None, p)
}
"""


@pytest.fixture(scope="module")
def check(tool, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    environment = {**os.environ, "REWRIGHT_PYTHON": sys.executable, "XDG_CACHE_HOME": str(home)}
    environment["CUDA_VISIBLE_DEVICES"] = ""

    def run(*words):
        command = [tool, "check", "--run", *map(str, words)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, cwd=HERE)

    return run


def findings(result):
    """Each rule's entry, with the diagnostics that name it."""
    document = json.loads(result.stdout)
    errors = [d for d in document["diagnostics"] if d["severity"] == "error"]
    assert (document["errors"], result.returncode) == (len(errors), bool(errors))
    return {
        rule["name"]: rule
        | {"said": [d for d in document["diagnostics"] if f"rule '{rule['name']}'" in d["message"]]}
        for rule in document["rules"]
    }


def statuses(rules):
    return {name: rule["status"] for name, rule in rules.items()}


def error_of(rule):
    (error,) = (said for said in rule["said"] if said["severity"] == "error")
    return error


@pytest.fixture(scope="module")
def wrong(check):
    return findings(check("--json", "--examples", 30, "meanings/wrong.rw"))


def test_rounding_is_no_fault(check):
    result = check("--examples", 25, "meanings/right.rw")
    count = (HERE / "meanings/right.rw").read_text().count("\nrule ")
    assert result.returncode == 0, result.stderr
    summary = rf"{count} rules: {count} passed( \(\d+ in part\))?\n"
    assert re.fullmatch(summary, result.stdout), result.stderr
    assert f"[{count}/{count}] " in result.stderr


def test_every_wrong_rule_is_an_error_at_the_rule(wrong):
    lines = (HERE / "meanings/wrong.rw").read_text().splitlines()
    assert len(wrong) == sum(line.startswith("rule ") for line in lines)
    assert set(statuses(wrong).values()) == {"failed"}, statuses(wrong)
    for name, rule in wrong.items():
        error = error_of(rule)
        assert lines[error["line"] - 1][error["column"] - 1 :].startswith(name)


def test_a_finding_says_what_differs(wrong):
    assert "NaN or infinity" in error_of(wrong["bad_mul_zero"])["message"]
    assert "sign of a zero" in error_of(wrong["bad_add_zero"])["message"]
    assert "allow fastmath" in error_of(wrong["bad_add_zero"])["message"]
    assert "nothing has set" in error_of(wrong["bad_unset"])["message"]
    assert "in float16" in error_of(wrong["bad_half_squares"])["message"]
    assert "@torch.autocast" in error_of(wrong["bad_under_autocast"])["program"]
    for name in ("bad_unset", "bad_half_squares", "bad_not_only_for_zeros"):
        assert "fastmath" not in error_of(wrong[name])["message"]
    assert "gradient of x" in error_of(wrong["bad_gradient"])["message"]
    assert any(word in error_of(wrong["bad_open_addmm"])["program"] for word in ("alpha=", "beta="))


def test_every_counterexample_is_a_program_that_fails(wrong, request):
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))  # some turn it on
    for name, rule in wrong.items():
        program = error_of(rule)["program"]
        assert len(program.splitlines()) < 40, name
        with pytest.raises(AssertionError):
            exec(program, {})


@pytest.fixture(scope="module")
def unsure(check, tmp_path_factory):
    path = tmp_path_factory.mktemp("unsure") / "unsure.rw"
    path.write_text(UNSURE)
    return check("--json", "--examples", 12, path)


def test_the_keys_and_types_of_json(unsure):
    keys = json_types(json.loads(unsure.stdout), "check --run ")
    assert_pinned(list(keys), HERE.parent / "surface" / "json_run.txt")


def test_what_was_not_shown_right_has_not_passed(unsure):
    found = findings(unsure)
    assert statuses(found) == {
        "refused": "untested",
        "partly": "doubtful",
        "wraps": "doubtful",
        "least": "doubtful",
        "complex_one": "passed",
        "complex_part": "passed",
        "half_squares": "doubtful",
        "gelu_on_a_gpu": "untested",
        "by_test": "failed",
    }
    noted = {name: rule["said"] for name, rule in found.items() if rule["note"]}
    assert noted == {"complex_one": [], "complex_part": []}
    assert "complex numbers" in found["complex_one"]["note"]
    assert "float16 as it is written" in found["half_squares"]["said"][-1]["message"]
    assert "refused for 'type'" in found["refused"]["said"][-1]["message"]
    assert "another shape" in found["refused"]["said"][-1]["message"]
    assert [(place["line"], place["column"]) for place in found["partly"]["unreached"]] == [(3, 40)]
    assert "not with torch.int64" in found["wraps"]["said"][-1]["message"]
    assert "0 becomes -128" in found["least"]["said"][-1]["message"]


def test_every_part_of_a_rule_is_reached_or_named(check, rules):
    result = check("--examples", 12, rules(PARTS))
    verdicts = dict(re.findall(r"(?m)^\[\d+/\d+\] (\w+): (.*) \(", result.stderr))
    assert verdicts == {
        **dict.fromkeys(re.findall(r"rule (in_\w+)", PARTS), "failed"),
        "dead_branch": "passed, but 1 of its parts went unreached",
        "dead_fallback": "passed, but 2 of its parts went unreached",
        "all_reached": "passed",
    }, result.stderr
    assert result.stdout == "8 rules: 3 passed (2 in part), 5 failed\n"
    notes = re.findall(
        r"note: no example (.*) made the rule '(\w+)' fire\n(.*)\n( *)", result.stderr
    )
    assert [(how, name, line[len(lead) :][:8]) for how, name, line, lead in notes] == [
        ("that took this branch", "dead_branch", "x if x.r"),
        ("with this alternative", "dead_fallback", "(again :"),
        ("that took this branch", "dead_fallback", "x"),
    ]


def test_corners_are_reached(check, rules):
    found = findings(check("--json", "--examples", 8, rules(CORNERS)))
    assert statuses(found) == {
        **dict.fromkeys(re.findall(r"rule (bad_\w+)", CORNERS), "failed"),
        **dict.fromkeys(re.findall(r"rule (lost_\w+)", CORNERS), "passed"),
        "right_negation": "passed",
    }
    assert "the gradient of y is None" in found["lost_gradient"]["note"]
    assert "float32 cannot hold" in found["lost_cast"]["note"]
    assert "may go wrong on CUDA" in found["lost_mask"]["note"]
    assert "its mask wholly hides" in found["lost_hidden_row"]["note"]
    assert "broadcast over the keys" in found["lost_broadcast_of_long_rows"]["note"]
    assert "heads of 1" in found["lost_head_of_one"]["note"]
    assert "complex numbers" in found["lost_zero_of_a_part"]["note"]
    assert found["right_negation"]["note"] is None
    assert "float32 cannot hold" in found["lost_doubles"]["note"]
    assert "no multiple of 4" in found["lost_remainder"]["note"]
    assert "gradient of x" in error_of(found["bad_gradient_on_a_gpu"])["message"]
    assert "`for inference`" in error_of(found["bad_backward_on_a_gpu"])["message"]
    assert re.search("in float16.*autocast", error_of(found["bad_narrowed_mask"])["message"])
    assert "fastmath" not in error_of(found["bad_narrow_squares"])["message"]
    assert found["lost_mask_on_the_cpu"]["note"] is None


@pytest.mark.parametrize(("heads", "values"), [(0, 3), (2, 5)])
def test_attention_that_would_crash_a_kernel_is_never_run(heads, values):
    example = Example("pre_grad")
    operands = [example.add_input("x", torch.ones(1, heads, n, 8)) for n in (3, 3, values)]
    with pytest.raises(ValueError, match="attention"):
        example.add_call(torch.ops.aten.scaled_dot_product_attention.default, operands, {})


def test_a_gpu_gets_no_keys_of_another_width():
    gpu = torch.device("cuda:0")
    example = Example("pre_grad", gpu, hardware=gpu, autocast=torch.float16)
    operands = [example.add_input("x", torch.ones(1, 2, 3, width)) for width in (16, 48, 48)]
    with pytest.raises(ValueError, match="queries and keys"):
        example.add_call(torch.ops.aten.scaled_dot_product_attention.default, operands, {})


@pytest.mark.parametrize(
    ("dtype", "width", "mask", "fault"),
    [
        # cuDNN takes these.
        (torch.float16, 8, ([8, 8], torch.float16, "offset 2"), None),
        (torch.float16, 8, ([8, 8], torch.float16, "offset 3"), "starts at an odd place"),
        (torch.float16, 8, ([8, 8], torch.bool, "offset 3"), None),
        (torch.float16, 8, ([8, 1], torch.float16, "contiguous"), "broadcast over the keys"),
        (torch.float16, 8, ([1, 8], torch.float16, "contiguous"), None),
        (torch.float16, 8, ([8, 8], torch.float32, "contiguous"), "a float32 mask"),
        # The efficient kernel takes these.
        (torch.float32, 8, ([8, 8], torch.float32, "offset 2"), "starts at an odd place"),
        (torch.float32, 8, ([8, 8], torch.float32, "offset 4"), None),
        # The math kernel takes these.
        (torch.float16, 5, ([8, 1], torch.float32, "offset 3"), None),
        (torch.float16, 8, ([8, 8], torch.float32, "spaced"), None),
    ],
)
def test_a_mask_is_a_fault_only_for_a_kernel_that_misreads_it(dtype, width, mask, fault):
    operands = [torch.ones(1, 2, 8, width, dtype=dtype)] * 3
    faults = known_faults(ATTENTION, [*operands, blank(*mask)], {}, counts_nan=False)
    assert len(faults) == bool(fault)
    assert all(fault in each for each in faults)


def test_an_unsupported_pytorch_is_an_error(tool, rules, tmp_path):
    python = tmp_path / "python"
    python.write_text(
        f"#!{sys.executable}\nimport sys, torch\ndel torch._C._len_torch_dispatch_stack\n"
        "code, sys.argv = sys.argv[2], ['-c', *sys.argv[3:]]\nexec(code)\n"
    )
    python.chmod(0o755)
    command = [tool, "check", "--run", "--json", rules("rule r { match x * 2  rewrite x + x }")]
    environment = {**os.environ, "REWRIGHT_PYTHON": str(python)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    (error,) = json.loads(result.stdout)["diagnostics"]
    assert "rewright supports PyTorch" in error["message"]
    assert (result.returncode, result.stderr) == (1, "")


def test_imported_ops_and_externs(check, rules, tmp_path):
    cache = tmp_path / "cache"
    words = ("--json", "--examples", 25, "--import", "meaning_ops", "--cache", cache)
    found = findings(check(*words, rules(CUSTOM)))
    assert statuses(found) == {
        **dict.fromkeys(("right_norm", "right_write", "supplied"), "passed"),
        **dict.fromkeys(("wrong_norm", "no_backward", "wrong_write", "wrong_buffer"), "failed"),
        **dict.fromkeys(("unregistered", "crashing", "raising"), "untested"),
        **dict.fromkeys(("never_trained", "one_dtype"), "passed"),
        **dict.fromkeys(("any_dtype", "any_length", "unset_tail", "overwrites"), "failed"),
        "assumed": "doubtful",
        "gpu_only": "untested",
    }
    assert "needs a GPU" in found["gpu_only"]["said"][-1]["message"]
    assert "overwrites g" in error_of(found["overwrites"])["message"]
    assert "`for inference`" in error_of(found["no_backward"])["message"]
    assert "--import" in found["unregistered"]["said"][-1]["message"]
    assert re.search("killed by signal|exited with", found["crashing"]["said"][-1]["message"])
    assert "raised OSError: no table" in found["raising"]["said"][-1]["message"]
    assert "backward pass raises" in error_of(found["no_backward"])["message"]
    assert "import meaning_ops\n" in error_of(found["wrong_write"])["program"]
    assert not cache.exists()


def test_verdicts_are_remembered_by_meaning(check, rules, tmp_path):
    text = "rule same { match x + 0  rewrite x }\nrule edited { match x * 2  rewrite x + x }\n"
    text += "rule damaged { match aten.abs(aten.abs(x))  rewrite -x }\n"
    words = ("--json", "--examples", 10, "--cache", tmp_path / "cache")
    first = findings(check(*words, rules(text)))
    (entry,) = (p for p in (tmp_path / "cache/verdicts").iterdir() if "aten.abs" in p.read_text())
    entry.write_text(entry.read_text().replace("failed", "passed"))
    second = findings(check(*words, rules("# Moved.\n" + text.replace("x + x", "x * x"))))
    assert [rule["cached"] for rule in second.values()] == [True, False, False]
    assert (first["edited"]["status"], second["edited"]["status"]) == ("passed", "failed")
    assert error_of(second["same"])["line"] == 2
    assert error_of(second["damaged"])["program"] == error_of(first["damaged"])["program"]


def test_rules_that_need_another_device_run_there():
    command = [sys.executable, "-c", "import stand_in_gpu; stand_in_gpu.main()"]
    command += ["--examples", "8", "", "meanings/remote.rw"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=HERE)
    found = findings(result)
    assert statuses(found) == {
        **dict.fromkeys(("trained", "in_pattern", "guarded", "anywhere"), "passed"),
        "pattern_needs_alignment": "passed",
        "pattern_faults": "untested",
        **dict.fromkeys(("bad_fault", "bad_order", "bad_backward", "bad_meaning"), "failed"),
    }
    assert "false `means` clause" in error_of(found["bad_meaning"])["message"]
    assert [name for name, rule in found.items() if rule["device"] == "cpu"] == ["anywhere"]
    assert "illegal memory access" in error_of(found["bad_fault"])["message"]
    assert "fault: an illegal memory access" in found["pattern_faults"]["said"][-1]["message"]
    assert "device='standin'" in error_of(found["bad_order"])["program"]


def test_a_gpu_that_is_not_there_is_an_error(check):
    result = check("--device", "cuda", "meanings/right.rw")
    assert (result.returncode, result.stdout) == (1, "")
    assert "error: --device cuda needs a GPU" in result.stderr


def test_static_and_run_findings_share_a_document(check, rules):
    broken, fine = (
        rules("rule a { match aten.rleu(x)  rewrite x }"),
        rules("rule b { match x + 0  rewrite x }"),
    )
    document = json.loads(check("--json", broken, fine).stdout)
    messages = [said["message"] for said in document["diagnostics"]]
    assert "rleu" in messages[0] and "until they compile" in messages[-2]
    assert "the rule 'b' changes" in messages[-1]
