"""rewright.inductor does what Inductor's own pattern matcher does, with the same code."""

import inspect
import json
import logging
import os
import re
import subprocess
from pathlib import Path

import pytest
import torch
from inductor_patterns import CASES, AddNorm, Case, shapes
from inductor_stages import assert_same, copied, staged
from torch import empty
from torch._dynamo.utils import counters
from torch._higher_order_ops.auto_functionalize import auto_functionalized
from torch._inductor import pattern_matcher as theirs
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.fx_passes import fuse_attention
from torch._subclasses import FakeTensorMode

import rewright
import rewright.inductor as ours

pytestmark = pytest.mark.usefixtures("fresh_compiler")
SUBTRACT = Case(lambda x, y: -x + y, lambda x, y: y - x, [empty(4), empty(4)], list)


def count(apply, case, inputs, dynamic=False):
    """What `apply` gives for the post-grad graph of the model, whose values must not change."""
    counts, model = [], case.model or case.search
    compiled, _ = staged(
        lambda graph: counts.append(apply(graph)), "post_grad", model, version=case.version
    )
    marked = copied(inputs)
    if dynamic:
        torch._dynamo.maybe_mark_dynamic(marked[0], 0)
    with torch.no_grad():
        assert_same(compiled(*marked), model(*copied(inputs)))
    return counts[-1]


def as_pass(patterns):
    """`patterns.text`, run as a rule file is."""
    externs = {"lambda__check": lambda *_: True}
    graph_pass = rewright.Pass(rewright.Text(patterns.text), "post_grad", externs=externs)

    def apply(graph):
        graph_pass(graph)
        return sum(graph_pass.fired.values())

    return apply


@pytest.mark.parametrize("name", CASES)
def test_counts_and_values_are_inductors(name):
    case = CASES[name]
    patterns = case.registered(ours)
    for inputs, due in case.inputs():
        assert count(patterns.apply, case, inputs) == due
    inputs, due = case.inputs()[0]
    assert count(case.registered(theirs).apply, case, inputs) == due


@pytest.mark.parametrize("name", ["scalar", "halves", "wrapped", "views", "branch on a size"])
def test_a_symbolic_size(name):
    case = CASES[name]
    inputs, due = case.inputs()[0]
    assert count(case.registered(ours).apply, case, inputs, dynamic=True) == due


# The count of the text on each list of inputs. It keeps to the examples' ranks and dtypes.
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("scalar", [2, 0]),
        ("derived scalar", [2]),
        ("halves", [1, 0]),
        ("wrapped", [1]),
        ("two results", [3]),
        ("views", [1]),
        ("branch on a size", [1, 0]),
        ("float from a size", [2, 0]),
        ("names and strings", [1]),
        ("exclusive", [1]),
        ("keywords left to their defaults", [1]),
        ("matches its own result", [2]),
    ],
)
def test_the_text_holds_at_other_sizes(name, counts):
    case = CASES[name]
    patterns = case.registered(ours)
    for (inputs, _), due in zip(case.inputs(), counts, strict=False):
        assert count(as_pass(patterns), case, inputs) == due


@pytest.mark.parametrize("name", ["scalar", "wrapped", "branch on a size"])
def test_a_dump_replays(tool, tmp_path, monkeypatch, name):
    monkeypatch.setenv("REWRIGHT_DUMP", str(tmp_path))
    case = CASES[name]
    patterns = case.registered(ours)
    inputs, due = case.inputs()[0]
    assert count(patterns.apply, case, inputs, dynamic=True) == due
    (rules,), (before,) = tmp_path.glob("*.rules.rw"), tmp_path.glob("*.before.py")
    command = [tool, "opt", "-r", rules, before, "-o", os.devnull, "--stats", "-"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    stats = json.loads(done.stdout)
    assert (stats["fired"], stats["refused"], done.stderr) == (patterns.fired, patterns.refused, "")


def test_the_text_takes_a_default_dtype_that_the_model_leaves_out():
    def search(x):
        return x + empty(4, dtype=torch.float32)

    patterns = Case(search, lambda x: x, [empty(4)], list).registered(ours)
    assert "dtype=None | torch.float32" in patterns.text


def test_the_text_guards_a_branch_on_a_size_of_one():
    def replace(x):
        return x[0] if x.shape[0] == 1 else x.mean(0) * x.shape[0]

    patterns = Case(lambda x: x.sum(0), replace, [empty(4, 8)], list).registered(ours)
    assert "x.shape[0] != 1" in patterns.text
    assert "x.shape[1] != 1" not in patterns.text


@torch.library.custom_op("inductor_test::tagged", mutates_args=())
def tagged(x: torch.Tensor, tag: str) -> torch.Tensor:
    return x + 1


tagged.register_fake(lambda x, tag: torch.empty_like(x))


def test_the_tool_takes_the_text(tmp_path):
    tag = 'é" }\n\\ rule x {'
    settings = {"pattern_name": "a rule {\n"}
    case = Case(lambda x: tagged(x, tag), lambda x: x + 1, [empty(4)], list, settings=settings)
    patterns = case.registered(ours)
    assert count(patterns.apply, case, shapes(3)) == count(as_pass(patterns), case, shapes(3)) == 1
    for name in ("wrapped", "extra_check"):
        other = CASES[name]
        arguments = (other.search, other.replace, other.examples, ours.fwd_only, patterns)
        ours.register_replacement(*arguments, **other.settings)
    path = tmp_path / "patterns.rw"
    path.write_text(patterns.text, encoding="utf-8")
    tool = os.environ.get("REWRIGHT_TOOL", "rewright")
    checked = subprocess.run([tool, "check", path], capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stderr


def attention_model(entry):
    """The entry's own search function, with numbers for its scalars, and the tensors to give it."""
    examples = iter(entry["example_inputs"])
    names = inspect.signature(entry["search_fn"]).parameters
    given = [0.25 if name in entry["scalar_workaround"] else next(examples) for name in names]
    given = [3.0 if torch.is_tensor(each) and not each.dim() else each for each in given]

    def model(*tensors):
        rest = iter(tensors)
        return entry["search_fn"](*(next(rest) if torch.is_tensor(x) else x for x in given))

    return model, [each for each in given if torch.is_tensor(each)]


def test_inductors_attention_patterns():
    with FakeTensorMode():
        entries = dict(fuse_attention._get_sfdp_patterns())
        chosen = [name for name in entries if name.endswith("half_inference")]
        assert len(chosen) > 20
        for name in [*chosen, "_sfdp_pattern_1_training"]:
            entry, results = entries[name], []
            for module in (ours, theirs):
                patterns = module.PatternMatcherPass()
                module.register_replacement(**{**entry, "pass_dicts": patterns})
                traced = entry["trace_fn"](*attention_model(entry))
                found = patterns.apply(traced)
                traced.graph.lint()
                results.append((found, sorted(str(node.target) for node in traced.graph.nodes)))
            assert results[0] == results[1], name
            assert results[0][0] == 1, name


def test_the_text_of_an_attention_pattern():
    entry = next(
        e for name, e in fuse_attention._get_sfdp_patterns() if name.endswith("1_inference")
    )
    patterns = ours.PatternMatcherPass()
    ours.register_replacement(**{**entry, "pass_dicts": patterns, "extra_check": None})
    case = Case(lambda q, k, v: ((q @ k.mT / 7.0).softmax(-1) @ v).sum(), None, [], list)
    assert count(as_pass(patterns), case, shapes((3, 2, 5, 8), (3, 2, 6, 8), (3, 2, 6, 8))) == 1


def test_extra_check_sees_what_inductors_does():
    def seen_by(module):
        seen = []

        def check(match):
            names = [node.name for node in (*match.nodes, *match.output_nodes())]
            seen.append((names, {name: node.name for name, node in match.kwargs.items()}))
            return len(seen) != 2

        case = CASES["two results"]
        checked = Case(case.search, case.replace, case.examples, list, case.model)
        checked.settings["extra_check"] = check
        with FakeTensorMode():
            traced = theirs.fwd_only(lambda *xs: case.model(*xs), shapes((3, 6), (3, 6), 6))
        assert checked.registered(module).apply(traced) == 2
        return seen

    assert [(set(n), k.keys()) for n, k in seen_by(ours)] == [
        (set(n), k.keys()) for n, k in seen_by(theirs)
    ]


def test_a_wrapper_is_made_as_it_was_traced():
    case = CASES["two results"]
    traced = theirs.fwd_only(lambda *xs: case.search(*xs), shapes((3, 6), (3, 6), 6))
    assert case.registered(ours).apply(traced.graph) == 1
    assert len(traced.graph.find_nodes(op="call_function", target=auto_functionalized)) == 1


def test_a_collective_may_become_two():
    ops = torch.ops._c10d_functional

    def search(x):
        return ops.wait_tensor(ops.all_reduce(x, "sum", "0")).relu()

    def replace(x):
        share = ops.wait_tensor(ops.reduce_scatter_tensor(x, "sum", 2, "0")).relu()
        return ops.wait_tensor(ops.all_gather_into_tensor(share, 2, "0"))

    with FakeTensorMode():
        patterns = Case(search, replace, [empty(4, 4)], list).registered(ours)
        traced = theirs.fwd_only(lambda x: search(search(x).sin()).cos(), [empty(8, 3)])
    assert patterns.apply(traced) == 2


def test_a_keyword_that_only_the_graph_has_is_no_match():
    traced = theirs.fwd_only(lambda x, y: torch.add(-x, y, alpha=2), shapes(4, 4))
    assert SUBTRACT.registered(ours).apply(traced) == 0


def test_a_list_among_the_arguments():
    def search(parts):
        return torch.cat([part.relu() for part in parts])

    case = Case(search, lambda parts: torch.cat(parts).relu(), [[empty(2), empty(3)]], list)
    case.model = lambda x, y: search([x, y])
    assert count(case.registered(ours).apply, case, shapes(4, 5)) == 1


def test_a_wrong_replacement_is_refused_and_explained(caplog):
    patterns = Case(lambda x: x.relu() * 2, lambda x: x.half(), [empty(4)], list).registered(ours)
    traced = theirs.fwd_only(lambda x: (x.relu() * 2, x.sin().relu() * 3), shapes(4))
    with caplog.at_level(logging.WARNING, "rewright"):
        assert patterns.apply(traced) == 0
    assert patterns.refused["type"] == 1
    assert "explain(graph)" in caplog.text
    explanation = patterns.explain(traced)
    assert "another dtype" in explanation
    assert "has 3 where the search function has 2" in explanation


def test_duplicates():
    patterns = SUBTRACT.registered(ours)
    arguments = (SUBTRACT.search, SUBTRACT.replace, SUBTRACT.examples, ours.fwd_only, [patterns])
    assert ours.register_replacement(*arguments, skip_duplicates=True) is False
    with pytest.raises(RuntimeError, match="Duplicate pattern"):
        ours.register_replacement(*arguments)
    patterns.clear()
    assert ours.register_replacement(*arguments) is True


@pytest.mark.parametrize(
    ("search", "replace", "settings", "message"),
    [
        (None, None, {"search_fn_pattern": theirs.Arg()}, "search_fn_pattern"),
        (None, None, {"extra_check": lambda match: match.ctx}, "Match.ctx"),
        (None, lambda x, y: y.sub_(x), {}, "writes its input"),
        (None, lambda x, y: y * torch.tensor([1.0, 2, 3, 4]), {}, "constant tensor"),
        (None, lambda x, y: (x, y), {}, "1 results, and its replacement 2"),
        (lambda x, y: -x, None, {}, "takes y"),
        (lambda x, y: x, None, {}, "computes nothing"),
        (lambda x, y, z: x + y, None, {}, "nothing for z"),
    ],
)
def test_what_is_not_supported_is_named(search, replace, settings, message):
    case = Case(search or SUBTRACT.search, replace or SUBTRACT.replace, SUBTRACT.examples, list)
    case.settings = settings
    traced = theirs.fwd_only(SUBTRACT.search, shapes(4, 4))
    before = str(traced.graph)
    with pytest.raises(rewright.Error, match=message):
        case.registered(ours).apply(traced)
    assert str(traced.graph) == before


def test_the_rest_of_inductors_module_is_named():
    with pytest.raises(rewright.Error, match="does not support register_graph_pattern"):
        ours.register_graph_pattern  # noqa: B018
    with pytest.raises(rewright.Error, match="register_graph_pattern"):
        theirs.register_graph_pattern(
            theirs.CallFunction(abs), pass_dict=ours.PatternMatcherPass()
        )(id)
    with pytest.raises(rewright.Error, match="pass_dicts"):
        ours.register_replacement(abs, abs, [], ours.fwd_only, theirs.PatternMatcherPass())


def test_the_identity_covers_what_decides_the_result():
    def uuid(eps=1e-6, factor=2, **settings):
        owner = AddNorm(eps)

        def replace(x, residual, weight):
            # The examples do not take this branch.
            return owner.replace(x * factor if x.dim() == 3 else x, residual, weight)

        examples = CASES["two results"].examples
        return (
            Case(owner.search, replace, examples, list, settings=settings).registered(ours).uuid()
        )

    checks = [{"extra_check": rewright.Extern(bool, identity)} for identity in "ab"]
    uuids = [uuid(), uuid(eps=1e-5), uuid(factor=3), *(uuid(**check) for check in checks)]
    assert len(set(uuids) - {None}) == len(uuids)
    assert uuid() == uuids[0]
    with pytest.warns(UserWarning, match="extra_check"):
        assert uuid(extra_check=bool) is None

    class Wider(CustomGraphPass, ours.PatternMatcherPass):
        __call__, uuid = print, ours.PatternMatcherPass.uuid

    assert Wider().uuid() is None


def test_as_a_custom_pass_with_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    # Products alone need no C++ compiler.
    case = Case(lambda a, b, c: a @ b @ c, lambda a, b, c: a @ (b @ c), shapes(*[(2, 2)] * 3), list)
    inputs, fired = shapes((3, 4), (4, 5), (5, 6)), []
    hits = counters["inductor"]["fxgraph_cache_hit"]
    for _ in range(2):
        torch.compiler.reset()
        patterns = case.registered(ours)
        options = {"post_grad_custom_post_pass": patterns, "fx_graph_cache": True}
        assert_same(torch.compile(case.search, options=options)(*inputs), case.search(*inputs))
        fired.append(patterns.fired)
    assert fired == [{"lambda_": 1}, {}]
    assert counters["inductor"]["fxgraph_cache_hit"] == hits + 1


def test_the_manuals_example():
    page = (Path(__file__).parents[2] / "docs" / "inductor.md").read_text(encoding="utf-8")
    names = {"model": torch.neg}
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert f"```rw\n{names['patterns'].text}```" in page
