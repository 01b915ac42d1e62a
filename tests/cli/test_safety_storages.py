"""Writes are found in storages with many views, also after rewrites have changed those.

The random programs run on a model in which a whole storage holds one number.
"""

import operator
import random
from types import SimpleNamespace

import pytest
from language import graph

PROGRAMS = 150
MODULUS = 2**61 - 1
TYPE = '"f32[4, 4][4, 1]cpu nograd"'
INPUTS = ", ".join(f"{name}: {TYPE}" for name in "xyz")
RULES = """
    rule negated_sum { match aten.add(aten.neg(a), b: Tensor) rewrite aten.sub(b, a) }
    rule copy_goes { match aten.clone(a) rewrite a }
    rule copy_to_view { match aten.mul(a, 1) rewrite aten.alias(a) }
    rule view_to_copy { match aten.detach(a) rewrite aten.mul(aten.mul(a, -1), -1) }
    rule new_storage { match aten.mul(a, 2) rewrite aten.sub(a, aten.mul(a, -1)) }
    rule write_comes { match aten.mul(a, 6) rewrite aten.mul_(aten.mul(a, 3), -2) * -1 }
    rule write_goes { match aten.mul_(aten.mul(a, 5), 7) rewrite aten.mul(a, 35) }
"""
STATEMENTS = """
    aten.neg(A) | aten.add(A, B) | aten.clone(A) | aten.mul(A, 1) | aten.mul(A, 2) | aten.mul(A, 6)
    aten.mul(A, 5) | aten.detach(A) | aten.alias(A) | aten.view(A, [4, 4]) | aten.split(A, 4)[0]
    aten.broadcast_tensors([A, B])[1] | aten.mul_(A, 7) | aten.add_(A, B)
    operator.setitem(A, 0, 3) | aten._foreach_add_([A, B], 1)
"""
TEMPLATES = [item.strip() for item in STATEMENTS.strip().replace("\n", "|").split("|")]


class Tensor:
    def __init__(self, value):
        self.value = value % MODULUS

    def __setitem__(self, index, value):
        write(self, self.value * 11 + value)


def number(operand):
    return operand.value if isinstance(operand, Tensor) else operand


def write(tensor, value):
    tensor.value = value % MODULUS
    return tensor


def overloads(function):
    for name in ("default", "Tensor", "Scalar"):
        setattr(function, name, function)
    return function


OPS = {
    "neg": lambda a: Tensor(-a.value),
    "add": lambda a, b: Tensor(a.value + b.value),
    "sub": lambda a, b: Tensor(a.value - b.value),
    "mul": lambda a, b: Tensor(a.value * number(b)),
    "clone": lambda a: Tensor(a.value),
    "alias": lambda a: a,
    "detach": lambda a: a,
    "view": lambda a, _: a,
    "split": lambda a, _: [a],
    "broadcast_tensors": lambda tensors: tensors,
    "mul_": lambda a, b: write(a, a.value * b),
    "add_": lambda a, b: write(a, a.value + b.value),
    "_foreach_add_": lambda tensors, b: [write(a, a.value + b) for a in tensors],
}
ATEN = SimpleNamespace(**{name: overloads(function) for name, function in OPS.items()})


def generate(seed):
    chance = random.Random(seed)
    weights = [chance.random() ** 3 for _ in TEMPLATES]
    names, negated, lines = list("xyz"), [], []

    def pick():
        return names[-1 - int(chance.expovariate(chance.choice([2, 0.5, 0.05]))) % len(names)]

    for index in range(chance.choice([40, 200])):
        (template,) = chance.choices(TEMPLATES, weights)
        first = negated.pop() if negated and template == "aten.add(A, B)" else pick()
        call = template.replace("A", first).replace("B", pick())
        if "setitem" in call or "foreach" in call:
            lines.append(f"v{index} = {call}")
        else:
            lines.append(f"v{index}: {TYPE} = {call}")
            (negated if "neg" in call else names).append(f"v{index}")
    return graph("; ".join([*lines, f"{pick()}, {pick()}, {names[-1]}"]), INPUTS)


def observe(text, shared):
    """Every value that the caller has at the end, and the first that shares storage with each."""
    scope = {
        "aten": ATEN,
        "torch": SimpleNamespace(ops=SimpleNamespace(aten=ATEN)),
        "operator": operator,
    }
    exec(text, scope)
    inputs = [Tensor(101)] * 3 if shared else [Tensor(101), Tensor(1009), Tensor(10007)]
    tensors = [*inputs, *scope["forward"](None, *inputs)]
    return [(tensor.value, tensors.index(tensor)) for tensor in tensors]


@pytest.mark.parametrize("mode", ["barrier", "precise"])
def test_random_programs(engine, mode):
    fired = set()
    for seed in range(PROGRAMS):
        text = generate(seed)
        result = engine.rewrite(RULES, text, "--mutation", mode, stage="pre_grad")
        fired |= result.fired.keys()
        for shared in (False, True):
            assert observe(result.text, shared) == observe(text, shared), f"seed {seed}"
    assert len(fired) == RULES.count("rule ")


VIEWS = "; ".join(f"v{i + 1} = v{i}.t()" for i in range(40))


@pytest.mark.parametrize(
    ("before", "within", "after", "fires"),
    [
        (f"u = x.flip(0); v0 = u.t(); {VIEWS}", "v40.add_(1)", "z.flip(0)", False),
        (f"u = x.flip(0); v0 = x.flip(0); {VIEWS}", "v40.add_(1)", "z.flip(0)", True),
        ("u = x.view(4, 4); v = z.t()", "v.add_(1)", "x.add_(1)", False),  # z may be x
        ("u = x.view(4, 4); v = z.t()", "v.add_(1)", "z.double().add_(1)", False),
        ("u = x.view(4, 4); v = z.double()", "v.add_(1)", "v.add_(1)", True),
        ("u = x.flip(0); v = u.double()", "v.add_(1)", "z.flip(0)", True),
        ("u = x.flip(0); v = u.float()", "v.add_(1)", "z.flip(0)", False),
        ("u = x.flip(0); v = u.t()", "operator.setitem(v, 0, 3)", "z.flip(0)", False),
        ("u = x.flip(0); p = u.split(2); v = p[1]", "v.add_(1)", "z.flip(0)", False),
    ],
)
def test_a_write_is_found_wherever_it_lies_in_the_storage(engine, before, within, after, fires):
    body = f"{before}; k = y.flip(0); e = -u; w = {within}; s = e + k; last = {after}; s"
    result = engine.rewrite(RULES, body, "--mutation", "precise", stage="pre_grad", inputs=INPUTS)
    assert (result.fired, result.refused) == (
        ({"negated_sum": 1}, {}) if fires else ({}, {"mutation": 1})
    )
