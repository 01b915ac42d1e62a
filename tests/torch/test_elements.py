"""What guards learn of a tensor's elements, against the tensors that PyTorch computes."""

import contextlib
import math
import re
import subprocess
from collections import Counter
from functools import partial

import pytest
import torch
from mask_programs import SIZES, Program, namespace
from torch._inductor.decomposition import select_decomp_table
from torch.fx.experimental.proxy_tensor import make_fx

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PROGRAMS = 50

# Each `ask` gives way to a `tell` of all that is known. What is not known is "?".
RULES = """
import "std/common.rw"
op probe::ask(Tensor x, int place) -> Tensor { returns tensor([], torch.bool) }
op probe::tell(int place, Any answers) -> Tensor { returns tensor([], torch.bool) }

def told(answer) = answer if provable(answer is not None) else "?"
def corner(x, index) = x if x.rank == 0 else aten.select(aten.flatten(x), 0, index)

rule tell allow unchecked {
    match probe.ask(x, place)
    rewrite probe.tell(place, [
        told(value_of(x)), told(value_of(corner(x, 0))), told(value_of(corner(x, -1))),
        told(all_true(x)), told(all_true(aten.logical_not(x))), told(diagonals(x)),
        told(std_is_same_along(x, -1))])
}
"""


def is_band(x, low, high):
    diagonal = torch.arange(x.shape[-1]) - torch.arange(x.shape[-2])[:, None]
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    return bool(((x != 0) == ((low <= diagonal) & (diagonal <= high))).all())


def is_same(x, value):
    other = torch.tensor(value, dtype=torch.float64 if x.is_floating_point() else torch.int64)
    return other.shape == x.shape and bool(((other == x) | (other.isnan() & x.isnan())).all())


# In the order of the rule's answers.
CHECKS = {
    "value": is_same,
    "first": lambda x, value: is_same(x.flatten()[0], value),
    "last": lambda x, value: is_same(x.flatten()[-1], value),
    "all": lambda x, _: bool((x != 0).all()),
    "none": lambda x, _: bool((x == 0).all()),
    "band": lambda x, edges: is_band(x, *edges),
    "same": lambda x, _: is_same(x, x[..., :1].expand(x.shape).tolist()),
}


@pytest.fixture
def answered(tool, rules):
    """Gives the code that is left of a graph's `tell` calls and the sizes that they need."""
    path = rules(RULES)

    def rewrite(text, stage):
        command = [tool, "opt", "-r", path, "--stage", stage, "-"]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr + text
        lines = [line.strip().split(";")[0] for line in done.stdout.splitlines()]
        kept = [line for line in lines if re.match(r'\w+: "Sym\(|.*probe\.tell', line)]
        return "\n".join(kept).replace("torch.ops.probe.tell.default", "record")

    return rewrite


def compare(code, tensors, n, m, text):
    """Checks each answer. Counts them by kind, and with "asked" the tensors."""
    answers = {}
    world = {**namespace(n, m), "record": answers.__setitem__}
    for line in code.splitlines():
        # A size has no value where the program fails.
        with contextlib.suppress(ZeroDivisionError, NameError):
            exec(line, world)
    counts = Counter(asked=len(tensors))
    for place, tensor in enumerate(tensors):
        for (kind, check), answer in zip(CHECKS.items(), answers.get(place, []), strict=False):
            if answer != "?" and tensor.numel():
                assert check(tensor, answer), (
                    f"{text}\n{n=} {m=} {place=} {kind} {answer}\n{tensor}"
                )
                counts[kind] += 1
    return counts


@pytest.mark.parametrize(
    ("symbolic", "writes", "floors"),
    [
        (False, False, {"value": 0.75, "band": 0.2}),
        (False, True, {"value": 0.6}),
        (True, False, {"last": 0.6, "all": 0.15, "none": 0.07, "band": 0.2, "same": 0.2}),
        (True, True, {"last": 0.5, "band": 0.2}),
    ],
)
def test_each_answer_is_true_and_most_are_given(answered, symbolic, writes, floors):
    torch.manual_seed(0)
    counts = Counter()
    for seed in range(PROGRAMS):
        program = Program(f"{seed} {symbolic} {writes}", symbolic, writes)
        code = answered(program.text, "pre_grad")
        for n, m in SIZES if symbolic else program.sizes:
            counts += compare(code, program.shown(n, m), n, m, program.text)
    assert all(counts[kind] >= floor * counts["asked"] for kind, floor in floors.items()), counts


def test_so_it_is_when_inductor_has_decomposed_the_ops(answered):
    torch.manual_seed(0)
    counts = Counter()
    for seed in range(PROGRAMS // 5):
        program = Program(f"{seed} traced", symbolic=False, writes=seed % 2)
        (sizes,) = program.sizes
        try:
            module = make_fx(
                torch.func.functionalize(partial(program.shown, *sizes)),
                select_decomp_table(),
            )()
            tensors = module()
        except (AssertionError, TypeError, RuntimeError):
            continue  # a decomposition takes less than its op does
        body, outputs = module.print_readable(print_output=False).rsplit("return ", 1)
        asks = [
            f"a{i} = torch.ops.probe.ask({x}, {i})"
            for i, x in enumerate(re.findall(r"\w+", outputs))
        ]
        text = body + "\n        ".join(
            [*asks, f"return [{', '.join(f'a{i}' for i in range(len(asks)))}]"]
        )
        counts += compare(answered(text, "post_grad"), tensors, *sizes, text)
    assert counts["value"] >= 0.4 * counts["asked"] > PROGRAMS, counts
