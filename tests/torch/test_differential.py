"""Rewriting changes nothing that a caller can see, in random programs with writes and effects."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from differential import rule_sets
from differential.__main__ import main
from differential.on_pytorch import REFUSALS, OnPyTorch
from differential.programs import SETTINGS, Input, Program, generate
from differential.report import Report
from differential.running import prepared, try_program
from differential.shrink import shrink
from differential.through_inductor import ThroughInductor

import rewright

PRE_GRAD = "pre_grad_custom_pass"
POST_GRAD = "post_grad_custom_pre_pass"
PROGRAMS = 500
THROUGH_INDUCTOR = 120
# These are right for pure values, but no program lets them fire.
ALWAYS_REFUSED = {"summed_relu", "shifted", "reuse_operand", "lost_draw", "swapped_draws"}
ALWAYS_REFUSED |= {"lost_reduction", "joined_reductions"}


def tried(route, count):
    with prepared():
        for seed in range(count):
            try_program(route, generate(seed))
    report = route.report
    print(report.summary())
    assert not report.differences, "\n".join(list(report.differences.values())[:3])
    captured = [report.counts[f"captured, {setting}"] for setting in SETTINGS]
    assert min(captured) > 0.05 * count
    assert sum(captured) > 0.9 * count
    return report


def test_on_pytorch(tool):
    report = tried(OnPyTorch(Report(), tool, waives=True), PROGRAMS)
    for kind in ("pre_grad", "post_grad"):
        assert report.counts[f"{kind} graphs with shared inputs"] > 0.9 * PROGRAMS
    assert report.counts["graphs with gradients"] > 0.25 * PROGRAMS
    for front_end in ("Pass", "text"):
        barrier, precise, off = (
            report.rewrites[f"{front_end}, {mode}"] for mode in ("barrier", "precise", "off")
        )
        assert min(barrier, off) > PROGRAMS
        assert precise > 1.05 * barrier
    assert report.rewrites["Pass, c10d"]
    assert set(report.needed) == set(REFUSALS)
    assert rule_sets.names_in([rule_sets.OWN]) - set(report.fired) == ALWAYS_REFUSED
    exact = [path for path in rule_sets.LIBRARY_PATHS if path.stem not in ("kernels", "products")]
    library = rule_sets.names_in(exact)
    assert len(library & set(report.fired)) > 0.7 * len(library)
    assert report.fired["fuse_attention"]


def test_through_inductor():
    report = tried(ThroughInductor(Report()), THROUGH_INDUCTOR)
    assert report.counts["right"] > 0.8 * THROUGH_INDUCTOR
    assert report.counts["with gradients"] > 0.15 * THROUGH_INDUCTOR
    assert len(report.rewrites) == 5
    assert min(report.rewrites.values()) > 0


class Careless:
    """`x * -1 * -1` to `x`, and one of two equal calls to the other, with no check at all."""

    def __init__(self):
        self.fired, self.refused = {"careless": 0}, {}

    def __call__(self, graph):
        signs = {}
        for node in list(graph.nodes):
            if node.args[1:] == (-1,) and node.args[0].args[1:] == (-1,):
                self.replace(node, node.args[0].args[0])
            elif node.target is torch.ops.aten.sign.default:
                self.replace(node, signs.setdefault(node.args[0], node))

    def replace(self, node, value):
        if node is not value:
            node.replace_all_uses_with(value)
            node.graph.erase_node(node)
            self.fired["careless"] += 1


def program_of(*lines):
    body = "def body(a, b):\n    return a @ b\nregion = as_region(body)\n"
    return Program(1, body + "def program(a, b, c):\n" + "".join(f"    {x}\n" for x in lines))


def report_of(program, hook):
    route = ThroughInductor(Report(), options=lambda _: {hook: Careless()})
    with prepared():
        try_program(route, program)
    return route.report


REINPLACED = ("v0 = a @ b", "v1 = v0 * -1 * -1", "add_flipped(v1, v0)", "return v1 @ b,")
REGION = ("v0 = a * -1 * -1", "v1 = region(a, v0)", "v2 = region(b, c)", "return v1 + v2,")
STREAMS = ("with FIRST: v0 = a.sign() + b", "with SECOND: v1 = a.sign() + c", "return v0, v1,")


@pytest.mark.parametrize(
    ("lines", "hook", "found"),
    [
        (REINPLACED, "post_grad_custom_pre_pass", "outputs"),
        (REGION, "pre_grad_custom_pass", "outputs"),
        (STREAMS, "joint_custom_pre_pass", "zones"),
    ],
)
def test_inductor_shows_what_a_careless_pass_breaks(lines, hook, found):
    report = report_of(program_of(*lines), hook)
    assert f"{found}: " in report.differences["1"]
    assert not report.wrong_without_rules


def test_an_op_that_inductor_runs_in_place_still_gives_its_results():
    program = program_of("torch._foreach_add_([a, b], 1)", "return b.sum(),")
    assert report_of(program, PRE_GRAD).counts["right"]


def test_what_inductor_gets_wrong_by_itself_is_counted_apart():
    report = report_of(program_of("return a + 0,"), "pre_grad_custom_pass")
    assert report.wrong_without_rules["1"].startswith("shared storage")
    assert not report.differences


AUTOCAST_LATER = """
def body(a, b):
    return a @ a + a
region = as_region(body)
def program(a, b, c):
    v0 = region(c.detach(), c)
    with torch.autocast('cpu', torch.bfloat16):
        v1 = region(b.detach(), b)
    return v0, v1.sum(),
"""
GRADIENT_LATER = """
def body(a, b):
    v0 = a.reshape(1, 2, 4, 2)
    v1 = v0 @ v0.transpose(2, 3) / 4 + torch.full((4, 4), -1e35).triu(1) + (b[0] > 0.3) * -1e35
    return (v1.softmax(-1) @ b.reshape(1, 2, 4, 2)).reshape(4, 4) + a.flip(0) - b
def program(a, b, c):
    v0 = scan(lambda p, q: (body(p, q), p - q), b.detach() * 1, torch.stack([a, a]))[0]
    return v0.tril(),
"""


@pytest.mark.parametrize(
    ("seed", "source", "fired"),
    [(12004230, AUTOCAST_LATER, set()), (12004273, GRADIENT_LATER, {"fuse_attention"})],
)
def test_a_body_is_right_in_every_call_and_round(tool, seed, source, fired):
    """Its types are those of the first. The seed chooses the rules and the inputs."""
    route = OnPyTorch(Report(), tool)
    with prepared():
        try_program(route, replace(generate(seed), source=source))
    assert route.report.counts["pre_grad graphs"]
    assert not route.report.differences
    assert fired <= set(route.report.fired)


TWO_ATTENTIONS = """
def body(a, b):
    v0 = a.reshape(1, 2, 4, 2)
    v1 = F.scaled_dot_product_attention(v0, v0, v0)
    return ((v1 @ v1.transpose(2, 3)).softmax(-1) @ v1).reshape(4, 4) - b
def program(a, b, c):
    v0 = scan(lambda p, q: (body(p, q), p - q), c, torch.stack([c, c]))[0]
    return v0, body(c, c + 1),
"""


def test_a_scan_gets_no_op_that_inductor_would_chain_as_random():
    route = ThroughInductor(Report())
    with prepared():
        try_program(route, replace(generate(18300106), source=TWO_ATTENTIONS))
    assert route.report.counts["right"]
    assert route.report.fired["fuse_attention"] == 1


def rewritten_rightly(hook, lines, needs_grad):
    """The report of a program that only the rules in that hook rewrite."""
    inputs = tuple(Input(name, needs_grad) for name in "abc")
    options = rewright.options(rule_sets.OWN)
    route = ThroughInductor(Report(), options=lambda _: {hook: options[hook]})
    with prepared():
        try_program(route, replace(program_of(*lines), inputs=inputs))
    assert route.report.counts["right"]
    return route.report


def scan_of(row, first="a"):
    return f"v0 = scan(lambda p, q: ({row}, p - q), {first}, torch.stack([b, b]))[0]"


@pytest.mark.parametrize(("first", "fired"), [("a.t()", 0), ("a", 1)])
def test_a_scan_is_not_rewritten_if_it_would_lose_the_strides_of_its_carry(first, fired):
    lines = scan_of("p * 8", first), "return a + 1,"
    assert rewritten_rightly(PRE_GRAD, lines, needs_grad=True).fired["twins"] == fired


@pytest.mark.parametrize("needs_grad", [False, True])
def test_the_results_after_a_trained_scan_keep_their_strides(needs_grad):
    report = rewritten_rightly(PRE_GRAD, [scan_of("p * 3"), "return v0 - 2,"], needs_grad)
    assert report.fired["free_strides"] == (not needs_grad)


def test_a_body_that_is_traced_again_keeps_the_strides_of_its_results():
    report = rewritten_rightly(POST_GRAD, [scan_of("p - 2"), "return v0.sum(),"], needs_grad=True)
    assert report.refused["type"]


@pytest.mark.parametrize(
    ("call", "fired"), [("index_add(0, torch.arange(4), v0)", 0), ("maximum(v0)", 1)]
)
def test_a_buffer_is_followed_through_a_wait_for_a_stream(call, fired):
    on_stream = [
        "v0 = a.sign()",
        "v1 = a.sign()",
        "wait_stream(SECOND, FIRST)",
        f"v2 = v1.{call}",
    ]
    lines = [f"with SECOND: {'; '.join(on_stream)}", "return v0.sum(), v2.sum(),"]
    report = rewritten_rightly("joint_custom_pre_pass", lines, needs_grad=False)
    assert report.fired["common_value"] == fired


@pytest.mark.parametrize(("written", "fired"), [("a", 0), ("c", 1)])
def test_the_backward_pass_gets_no_new_op_to_compute_from_a_written_input(written, fired):
    lines = "v0 = a * 6", "v1 = v0.permute(0, 1).abs()", f"{written}.detach().add_(1)"
    report = rewritten_rightly(PRE_GRAD, [*lines, "return v0, v1.sum(),"], needs_grad=True)
    assert report.fired["two_views"] == fired


CHECKPOINTED = """
def body(a, b):
    return {result}
def program(a, b, c):
    v0 = c * 3
    v1 = checkpoint(body, a, v0, use_reentrant=False)
    v2 = c * 7
    {write}
    return v1, v2,
"""


@pytest.mark.parametrize(
    ("result", "write", "fired"),
    [
        ("a.t().abs() * b.t().abs() - a", "v0.mul_(2)", 0),
        ("a.t().abs() * b.t().abs() - a", "v2.mul_(2)", 1),
        ("(b.t() * 1) * a - a", "v0.mul_(2)", 0),
        ("(-b.t() + a.t()) - a", "v0.mul_(2)", 1),
        ("F.threshold(a - b, 0, 0).t()", "v1.mul_(2)", 0),
        ("F.threshold(a - b, 0, 0).t()", "v2.mul_(2)", 1),
        ("(a.flip(0) - 1) - b", "v1.t_()", 0),
    ],
)
def test_a_body_is_right_whatever_is_written_around_it(tool, result, write, fired):
    source = CHECKPOINTED.format(result=result, write=write)
    program = Program(1, source, (Input("a", needs_grad=True), Input("b"), Input("c")))
    options = {PRE_GRAD: rewright.options(rule_sets.OWN)[PRE_GRAD]}
    routes = OnPyTorch(Report(), tool), ThroughInductor(Report(), options=lambda _: options)
    with prepared():
        for route in routes:
            try_program(route, program)
    assert not any(route.report.differences for route in routes)
    eager, compiled = (route.report.rewrites for route in routes)
    assert eager["Pass, precise"] == eager["text, precise"] == compiled[PRE_GRAD] == fired


@pytest.mark.parametrize("needs_grad", [False, True])
def test_a_collective_stays_in_the_backward_pass(needs_grad):
    program = program_of("v0 = wait(reduce(c)) + a", "return v0[1].fill_(5),")
    inputs = tuple(Input(name, needs_grad) for name in "abc")
    options = {PRE_GRAD: rewright.options("std/speed.rw")[PRE_GRAD]}
    route = ThroughInductor(Report(), options=lambda _: options)
    with prepared():
        try_program(route, replace(program, inputs=inputs))
    assert route.report.counts["right"]
    assert route.report.fired["narrow_binary"] == (not needs_grad)


def test_a_program_shrinks_to_what_matters():
    program = program_of("v0 = a.t()", "v1 = v0 * 2", "v2 = v1.relu()", "return c, v1, v2,")
    shortest = shrink(program, lambda each: "relu" in each.source and "v2," in each.source)
    assert shortest.source.endswith("c):\n    v2 = a.relu()\n    return v2,\n")


def test_a_run_goes_on_from_its_report_and_reports_add_up(tool, tmp_path, capsys):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    command = [sys.executable, "-m", "differential", "--tool", tool, "pytorch", "20", "30"]
    engine = sys.modules["rewright._native"].ENGINE_KEY
    run = {"route": "pytorch", "engine": engine, "seeds": [20, 30, 2]}
    Report(counts={"programs": 3}, runs=[run]).save(first)
    subprocess.run([*command, first, "--part", "1/2"], cwd=Path(__file__).parent, check=True)
    counts = json.loads(first.read_text())["counts"]
    assert (counts["programs"], counts["pre_grad graphs"]) == (5, 2)

    Report(counts={"programs": 4}, runs=[run | {"seeds": [21, 30, 2]}]).save(second)
    assert not main(["sum", str(first), str(second)])
    assert '"not yet run": 1, ' in (printed := capsys.readouterr().out)
    assert '"programs": 9' in printed
    with pytest.raises(SystemExit, match="cannot be added"):
        main(["sum", str(first), str(first)])
    with pytest.raises(SystemExit, match="is of another run"):
        main(["pytorch", "20", "31", str(first)])
