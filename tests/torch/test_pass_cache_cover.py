"""A pass's uuid covers all that its rules read or make, or there is none."""

import types
from pathlib import Path

import pytest
import torch

import rewright

LIBRARY = sorted((Path(__file__).resolve().parents[2] / "rules" / "std").glob("*.rw"))
MAKES = "rule r { match -x rewrite cover.scaled(x) }\n"
DECLARES = "op cover::scaled(Tensor x) -> Tensor\n"
# A Triton kernel is known by its class's module, and holds its function as `fn`.
PROGRAM = """
import torch

class Kernel:
    __module__ = "triton.runtime.jit"
    def __init__(self, fn):
        self.fn = fn

LIMIT = 5
calls = []

@Kernel
def inner(x):
    return x * 2

@Kernel
def kernel(x):
    return inner(x) + LIMIT + helpers.offset(x)

@torch.library.triton_op("cover::scaled", mutates_args=())
def scaled(x: torch.Tensor) -> torch.Tensor:
    calls.append(1)  # a comment
    return kernel.fn(x) * 7

scaled.register_autograd(lambda context, gradient: gradient * 11)
"""


def uuid_with(path, program=PROGRAM, helpers="def offset(x): return 13"):
    module, other = types.ModuleType("program"), types.ModuleType("helpers")
    exec(helpers, vars(other))
    module.helpers = other
    exec(program, vars(module))
    return rewright.Pass(path, "pre_grad").uuid()


@pytest.mark.parametrize("text", [MAKES, DECLARES + MAKES])
def test_the_uuid_follows_the_code_that_is_traced_for_an_op(rules, text):
    path = rules(text)
    first = uuid_with(path)
    for old, new in [("a comment", "another"), ("calls = []", "calls = [1]")]:
        assert uuid_with(path, PROGRAM.replace(old, new)) == first, old
    edited = [uuid_with(path, PROGRAM.replace(old, old + "0")) for old in ("* 2", "= 5", "7", "11")]
    edited.append(uuid_with(path, helpers="def offset(x): return 14"))
    assert len({first, *edited}) == 6


def test_the_uuid_ignores_an_op_that_no_rule_names(rules):
    path = rules("rule r { match -(-x) rewrite x }")
    assert uuid_with(path) == uuid_with(path, PROGRAM.replace("* 2", "* 3"))


@pytest.mark.parametrize(
    "text",
    [
        'rule r { match (y := -x) where y.meta("k") rewrite x }',
        'def marked(y) = y.meta("k")\nrule r { match -x where marked(x) rewrite x }',
    ],
)
def test_rules_that_read_meta_have_no_uuid(rules, text):
    assert rewright.Pass(rules(text), "post_grad").uuid() is None


def test_the_whole_library_can_be_cached():
    assert LIBRARY
    assert rewright.Pass([f"std/{path.name}" for path in LIBRARY], "post_grad").uuid()


def test_the_precompile_cache_is_warned_of():
    graph_pass = rewright.Pass("std/casts.rw", "joint")
    uses = (
        graph_pass.uuid,
        lambda: rewright.Pass("std/casts.rw", "joint"),
        lambda: rewright.options("std/casts.rw"),
    )
    with torch._dynamo.config.patch(caching_precompile=True):
        for use in uses:
            with pytest.warns(UserWarning, match="rewright: .*precompile"):
                use()
