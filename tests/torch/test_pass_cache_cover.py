"""A pass's uuid covers all that its rules read or make, or there is none."""

import re
import sys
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
    assert uuid_with(path, PROGRAM.replace("a comment", "another")) == first
    edited = [uuid_with(path, PROGRAM.replace(old, old + "0")) for old in ("* 2", "= 5", "7", "11")]
    edited.append(uuid_with(path, helpers="def offset(x): return 14"))
    assert len({first, *edited}) == 6


# Each is the source of a function `helpers.offset`, which reaches the number N in another way.
WAYS = {
    "method": "class A:\n def f(self, x): return N\noffset = A().f",
    "base class": "class A:\n def __call__(self, x): return N\nclass B(A): pass\noffset = B()",
    "static method": "class A:\n f = staticmethod(lambda: N)\ndef offset(x): return A.f()",
    "property": "class A:\n p = property(lambda self: N)\ndef offset(x): return A().p",
    "attribute": "class A: pass\na = A()\na.n = N\ndef offset(x): return a.n",
    "slot": "class A: __slots__ = ('n',)\na = A()\na.n = N\ndef offset(x): return a.n",
    "namespace": "import types\na = types.SimpleNamespace(n=N)\ndef offset(x): return a.n",
    "list": "a = [N]\ndef offset(x): return a[0]",
    "dict": "a = {'f': lambda: N}\ndef offset(x): return a['f']()",
    "set": "a = {N, 'b'}\ndef offset(x): return x in a",
    "enum": "import enum\nclass A(enum.Enum): B = N\nb = A.B\ndef offset(x): return b.value",
    "partial": "import functools, operator\noffset = functools.partial(operator.add, N)",
    "cache": "import functools\n@functools.cache\ndef offset(x): return N",
    "builtin": "import torch\noffset = [torch.sin, torch.cos][N - 1]",
    "op": "from torch import ops\noffset = [ops.aten.sin, ops.aten.cos][N - 1]",
    "tensor": "import torch\na = torch.tensor([N])\ndef offset(x): return a",
    "layer": "import torch\noffset = torch.nn.LeakyReLU(N)",
    "function": "import torch\nclass A(torch.autograd.Function):\n"
    " backward = staticmethod(lambda c, g: g * N)\noffset = A.apply",
    "package": "import types\na, b = types.ModuleType('a'), types.ModuleType('a.b')\n"
    "a.c, b.n = b, N\ndef offset(x): return a.c.n",
    "other op": "import torch\n@torch.library.triton_op('cover::other', mutates_args=())\n"
    "def f(x: torch.Tensor) -> torch.Tensor: return x * N\n"
    "def offset(x): return torch.ops.cover.other(x)",
}


@pytest.mark.parametrize("way", WAYS)
def test_the_uuid_follows_classes_and_objects(rules, way):
    path = rules(MAKES)
    one, again, two = (uuid_with(path, helpers=re.sub(r"\bN\b", n, WAYS[way])) for n in "112")
    assert one == again
    assert len({one, two, None}) == 3


def test_the_uuid_follows_an_import_within_a_function_once_it_is_loaded(rules, monkeypatch):
    path, helpers = rules(MAKES), "def offset(x):\n from late import n\n return n"
    with pytest.warns(UserWarning, match="offset imports from late .* caches are bypassed"):
        assert uuid_with(path, helpers=helpers) is None
    late = types.ModuleType("late")
    monkeypatch.setitem(sys.modules, "late", late)
    uuids = set()
    for late.n in (1, 2):
        uuids.add(uuid_with(path, helpers=helpers))
    assert len(uuids - {None}) == 2


@pytest.mark.parametrize("value", ["torch.zeros(1 << 17)", "[[] for _ in range(200_001)]"])
def test_code_that_reaches_too_much_has_no_uuid(rules, value):
    with pytest.warns(UserWarning, match="traced code reaches .* caches are bypassed"):
        helpers = f"import torch\na = {value}\ndef offset(x): return a"
        assert uuid_with(rules(MAKES), helpers=helpers) is None


def test_an_op_of_a_library_is_known_by_its_fake_kernel_unless_it_is_composite(rules):
    def uuid(register):
        with torch.library._scoped_library("covered", "DEF") as library:
            library.define("f(Tensor x) -> Tensor")
            register(library)
            path = rules("rule r { match -x rewrite covered.f(x) }")
            return rewright.Pass(path, "joint").uuid()

    def with_fake(kernel):
        return uuid(lambda library: torch.library.register_fake("covered::f", kernel, lib=library))

    assert len({with_fake(lambda x: x + 1), with_fake(lambda x: x.t() + 1), None}) == 3
    with pytest.warns(UserWarning, match="composite op covered::f, so caches are bypassed"):
        assert not uuid(lambda library: library.impl("f", torch.neg, "CompositeImplicitAutograd"))


def test_each_compilation_looks_for_ops_afresh(rules):
    text = "op late::f(Tensor x) -> Tensor\nrule r { match -x rewrite late.f(x) }"
    graph_pass = rewright.Pass(rules(text), "joint")

    def uuid_in(compilation):
        with torch._guards.tracing(compilation):
            return graph_pass.uuid()

    first, second = (torch._guards.TracingContext(None) for _ in range(2))
    unregistered = uuid_in(first)
    with torch.library._scoped_library("late", "DEF") as library:
        library.define("f(Tensor x) -> Tensor")
        without_kernel = uuid_in(second)
        torch.library.register_fake("late::f", lambda x: x + 1, lib=library)
        assert len({unregistered, without_kernel, uuid_in(second)}) == 3
        assert uuid_in(second) == graph_pass.uuid()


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
