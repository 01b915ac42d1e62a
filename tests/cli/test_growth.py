"""Unrolled loops and wide layers take work in proportion to their size, and get right verdicts.

Work is counted by giving one rule two names, of which one is for the large rewrites.
"""

import importlib
import json
import re
import subprocess

import pytest
from language import ROOT

STEPS = 1500  # more than a search along aliases takes by itself


@pytest.fixture
def unrolled(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module("unrolled")


@pytest.fixture
def opt(tool, tmp_path):
    def run(rules, program, stage="post_grad"):
        (tmp_path / "rules.rw").write_text(rules)
        command = [tool, "opt", "-r", "rules.rw", "-", "--stage", stage, "--stats", "s"]
        graph = "\n".join(program.lines()) + "\n"
        done = subprocess.run(command, cwd=tmp_path, input=graph, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        stats = json.loads((tmp_path / "s").read_text())
        return done.stdout, stats["fired"], stats["refused"]

    return run


def by_size(match, size, rewrite):
    return "\n".join(
        f"rule {name} {{ match {match} where {size} {comparison} 100 rewrite {rewrite} }}"
        for name, comparison in (("small", "<="), ("large", ">"))
    )


def test_a_list_that_grows_by_one_is_seldom_made_anew(opt, unrolled):
    rules = by_size("aten.cat([aten.cat(xs), *ys])", "len(xs + ys)", "aten.cat(xs + ys)")
    program = unrolled.cats(STEPS)
    text, fired, _ = opt(rules, program)
    assert fired["small"] + fired["large"] == STEPS
    assert fired["large"] < STEPS // 50
    (pieces,) = re.findall(r"cat\.default\(\[(.*)\]", text)
    assert pieces.split(", ") == ["out", *(f"v{2 * step}" for step in range(STEPS + 1))]


def test_the_users_of_a_chain_seldom_move(opt, unrolled):
    text, fired, _ = opt(by_size("(y := x * 1)", "len(y.users)", "x"), unrolled.links(STEPS))
    assert fired["small"] + fired["large"] == STEPS
    assert fired["large"] < STEPS // 50
    assert text.count("cos.default(v0)") == STEPS


def test_strides_that_change_at_every_link(opt, unrolled):
    _, fired, refused = opt(unrolled.DROP_CLONE, unrolled.relayouts(STEPS))
    assert (fired, refused) == ({"drop": STEPS}, {})


def test_nested_splits_become_one(opt, unrolled):
    text, fired, _ = opt('import "std/split_cat.rw"', unrolled.splits(300))
    assert fired == {"merge_splits": 300}
    assert re.findall(r"split_with_sizes\.default\(x, (\[.*\])", text) == [str([1] * 302)]


@pytest.mark.parametrize("count", [1500, 11_000])
def test_many_sibling_products_are_joined(opt, unrolled, count):
    _, fired, _ = opt('import "std/frozen.rw"', unrolled.heads(count))
    assert fired == {"concat_mm_weights": 1}


def test_refused_siblings_are_gathered_once(opt, unrolled):
    _, fired, refused = opt('import "std/frozen.rw"', unrolled.returned_heads(STEPS))
    assert (fired, refused) == ({}, {"alias": STEPS})


@pytest.mark.parametrize(
    ("op", "arguments", "twin"),
    [
        ("select.int", "1, {0}", "-2, 7"),
        ("slice.Tensor", "1, {0}, {1}", "-2, 7, 8"),
        ("slice.Tensor", "1, 0, {1}", "1, None, 8"),
        ("slice.Tensor", "1, {0}, None", f"1, {STEPS - 1}, {STEPS + 5}"),
    ],
)
def test_a_twin_is_found_among_many_rows(opt, unrolled, op, arguments, twin):
    program = unrolled.Program({"xs": [4, STEPS, 4]})
    for written in [twin, *(arguments.format(row, row + 1) for row in range(STEPS))]:
        program.returning(program.call("sin.default", program.call(op, "xs", written)))
    _, fired, refused = opt('import "std/rows.rw"', program, "pre_grad")
    assert fired == {"merge_rows": 1}
    assert "budget" not in refused


def test_writes_to_one_buffer(opt, unrolled):
    text, fired, refused = opt(unrolled.FUSE_PUT, unrolled.puts(STEPS), "pre_grad")
    assert (fired, refused) == ({"fuse": STEPS}, {})
    read = re.findall(r"sin\.default\((\w+)\)", text)
    assert len(set(read)) == STEPS


def test_unmatched_writes_to_one_buffer_are_put_back(opt, unrolled):
    program = unrolled.puts(STEPS)
    text, fired, _ = opt(unrolled.FUSE_PUT.replace("aten.relu", "aten.cos"), program, "pre_grad")
    assert (fired, text) == ({}, opt(unrolled.DROP_ONE, program, "pre_grad")[0])


def test_a_cache_that_is_updated_at_each_step(opt, unrolled):
    _, fired, refused = opt('import "std/views.rw"', unrolled.scattered_cache(STEPS))
    assert fired == {"drop_slice": STEPS, "drop_slice_scatter": STEPS}
    assert set(refused) <= {"guard"}


def chain(program, link, op, *arguments, length=STEPS):
    for _ in range(length):
        link = program.call(op, link, *arguments)
    return link


DOUBLE_NEG = "rule drop { match -(-x) rewrite x }"


def twice_negated(program, value):
    return chain(program, value, "neg.default", length=2)


@pytest.mark.parametrize(("top", "fires"), [("sin.default", True), ("alias.default", False)])
def test_the_top_of_a_long_chain_of_copies_decides(opt, unrolled, top, fires):
    program = unrolled.Program({"x": [4]})
    copy = chain(program, program.call(top, "x"), "mul.Tensor", 1)
    _, fired, _ = opt(DOUBLE_NEG, program.returning(twice_negated(program, copy)))
    assert fired == ({"drop": 1} if fires else {})


@pytest.mark.parametrize(("side", "fires"), [("cos.default", True), ("alias.default", False)])
def test_an_output_halfway_up_a_long_chain_of_copies(opt, unrolled, side, fires):
    program = unrolled.Program({"x": [4]})
    half = chain(program, program.call("sin.default", "x"), "mul.Tensor", 1)
    program.returning(program.call(side, half))
    copy = chain(program, half, "mul.Tensor", 1)
    _, fired, _ = opt(DOUBLE_NEG, program.returning(twice_negated(program, copy)))
    assert fired == ({"drop": 1} if fires else {})


def test_only_one_link_of_a_chain_of_copies_comes_to_be_returned(opt, unrolled):
    """Either rewrite is legal alone. Together they would return one storage twice."""
    program = unrolled.Program({"x": [4]})
    half = chain(program, program.call("sin.default", "x"), "mul.Tensor", 1, length=50)
    copy = chain(program, half, "mul.Tensor", 1, length=50)
    program.returning(twice_negated(program, half), twice_negated(program, copy))
    _, fired, refused = opt(DOUBLE_NEG, program)
    assert (fired, refused) == ({"drop": 1}, {"alias": 1})


def test_a_memo_is_forgotten_when_the_chain_gains_a_write(opt, unrolled):
    """The first phase looks down the views, and the second lets a write reach them."""
    program = unrolled.Program({"x": [4, 4]})
    top = twice_negated(program, program.call("abs.default", "x"))
    view = chain(program, program.call("mul.Tensor", top, 1), "t.default", length=50)
    written = program.call("add_.Tensor", program.call("add.Tensor", view, 0), 1)
    program.returning(program.call("sum.default", written), program.call("sum.default", "v0"))
    rules = """rule look phase 0 { match x * 1 rewrite x }
        rule reach phase 1 { match x + 0 rewrite x }
        rule share phase 2 { match -(-x) rewrite x }"""
    _, fired, refused = opt(rules, program, "pre_grad")
    assert (fired, refused) == ({"look": 1, "reach": 1}, {"alias": 1})


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_long_cat_is_typed_again_only_if_its_layout_may_change(opt, unrolled, channels_last):
    program = unrolled.Program({"x": [2, 3, 4, 5]})
    order = "[0, 3, 1, 2]" if channels_last else "[0, 1, 3, 2]"
    turned = program.call("permute.default", program.call("sin.default", "x"), order)
    pieces = [
        program.call("clone.default", turned, "memory_format=torch.contiguous_format")
        for _ in range(40)
    ]
    program.returning(program.call("cat.default", unrolled.listed(pieces)))
    lines = list(program.lines())
    program.lines = lambda: [lines[0].replace('5]"', '5][60, 20, 5, 1]"'), *lines[1:]]
    _, fired, refused = opt(unrolled.DROP_CLONE.replace(" allow strides", ""), program)
    assert (fired, refused) == (
        ({"drop": 39}, {"type": 1}) if channels_last else ({"drop": 40}, {})
    )


def test_each_result_of_a_wide_op_is_a_root(opt, unrolled):
    program = unrolled.rows(STEPS)
    program.returning(program.call("cos.default", program.assign("v0[-1]")))
    text, fired, _ = opt(unrolled.SELECT_ROW, program)
    assert fired == {"row": STEPS}  # the two nodes that pick the last result go as one
    assert "unbind" not in text


@pytest.mark.parametrize(("case", "count"), [("odd_rows", 400), ("unread_rows", 800)])
def test_a_rule_that_fails_at_every_other_result(opt, unrolled, case, count):
    text, _, refused = opt(unrolled.SELECT_ODD_ROW, unrolled.CASES[case].make(200))
    assert refused == {"guard": 1}
    selected = re.findall(r"select\.int\(x, 0, (\d+)\)", text)
    assert sorted(map(int, selected)) == list(range(1, count, 2))


def test_priorities_hold_at_each_of_many_results(opt, unrolled):
    odd = unrolled.SELECT_ODD_ROW.replace("rule row", "rule odd priority 1")
    _, fired, _ = opt(f"{unrolled.SELECT_ROW}\n{odd}", unrolled.rows(200))
    assert fired == {"odd": 100, "row": 100}


@pytest.mark.parametrize("case", ["foreach_step", "foreach_update"])
def test_a_foreach_op_is_typed_again_for_one_item(opt, unrolled, case):
    """To type the whole call for each would spend the rule's budget."""
    case = unrolled.CASES[case]
    _, fired, refused = opt(case.rules, case.make(STEPS), "pre_grad")
    assert (fired, refused) == ({"drop": STEPS}, {})


@pytest.mark.parametrize("count", [5, 40])  # typed whole, and by item
@pytest.mark.parametrize(
    ("reads", "kept"),
    [
        ("aten.view.default({0}[3], [16])", [3]),
        ("aten.view.default({0}[-{1}], [16])", [0]),
        ("aten.sin.default({0}[2])", [2]),
        ("aten.sum.default({0}[2])", []),
        ("{0}", None),
    ],
)
def test_the_reader_of_an_item_decides(opt, unrolled, count, reads, kept):
    program, _, gradients = unrolled.turned_copies(count)
    scaled = program.call("_foreach_mul.Scalar", unrolled.listed(gradients), 2)
    for item in range(count):
        program.returning(program.call("sum.default", program.assign(f"{scaled}[{item}]")))
    reader = reads.format(scaled, count)
    if picked := re.search(r"v\d+\[-?\d+\]", reader):
        reader = program.assign(reader.replace(picked[0], program.assign(picked[0])))
    lines = list(program.returning(reader).lines())
    program.lines = lambda: [lines[0].replace('4]"', '4][4, 1]"'), *lines[1:]]
    text, _, _ = opt(unrolled.DROP_CLONE_IN_LISTS.replace(" allow strides", ""), program)
    left = re.findall(r"(\w+) = torch.ops.aten.clone", text)
    assert left == (gradients if kept is None else [gradients[item] for item in kept])


def test_a_spent_budget_refuses_only_at_wide_calls(opt, unrolled, tool, tmp_path):
    program = unrolled.custom_total(STEPS)
    program.statements.insert(0, "first = aten.clone.default(p0)")
    program.returning(program.call("sum.default", "first"))
    text, fired, refused = opt(unrolled.DROP_CLONE_IN_LISTS, program)
    assert 1_000_000 // STEPS < fired["drop"] < STEPS // 2
    assert refused == {"budget": STEPS + 1 - fired["drop"]}
    assert "sum.default(p0)" in text

    command = [tool, "explain", "-r", "rules.rw", "-", "--stage", "post_grad"]
    graph = "\n".join(program.lines())
    done = subprocess.run(command, cwd=tmp_path, input=graph, capture_output=True, text=True)
    assert "the rule has spent its budget for calls as wide as" in done.stdout


@pytest.mark.parametrize("count", [5, 100])
@pytest.mark.parametrize("picked", [False, True])
def test_one_of_many_operands_comes_to_be_read_and_written(opt, unrolled, count, picked):
    program = unrolled.Program({"x": [4, 4]})
    both = program.call("max.dim", "x", 0)
    written = [program.call("sin.default", "x") for _ in range(count)]
    read = [program.call("cos.default", "x") for _ in range(count)]
    shared = written[1]
    if picked:
        written[1], shared = program.assign(f"{both}[0]"), program.assign(f"{both}[0]")
    read[3] = program.call("clone.default", shared)
    operands = unrolled.listed(twice_negated(program, each) for each in read)
    program.call("_foreach_add_.List", unrolled.listed(written), operands)
    text, fired, refused = opt(DOUBLE_NEG, program, "pre_grad")
    assert (fired, refused) == ({"drop": count - 1}, {"alias": 1})
    assert f"neg.default({read[3]})" in text


@pytest.mark.parametrize(("source", "refused"), [("flat", {}), ("p1", {"alias": 1})])
def test_an_optimizers_step_spends_no_budget(opt, unrolled, source, refused):
    program = unrolled.flat_update(2000)
    if source != "flat":
        program.statements[1] = f"v1 = aten.clone.default({source})"
    assert opt(DOUBLE_NEG, program, "pre_grad")[1:] == ({"drop": 2000 - len(refused)}, refused)


def test_each_item_of_a_foreach_op_is_computed_in_its_own_input(opt, unrolled):
    names = [f"p{i}" for i in range(2000)]
    program = unrolled.Program({name: [4] for name in names})
    firsts = unrolled.listed([twice_negated(program, name) for name in names])
    stepped = program.call("_foreach_add.Scalar", firsts, 1)
    for i, name in enumerate(names):
        program.call("copy_.default", name, program.assign(f"{stepped}[{i}]"))
    assert opt(DOUBLE_NEG, program)[1:] == ({"drop": len(names)}, {})


@pytest.mark.parametrize("is_returned", [False, True])
def test_many_copies_of_one_value_are_returned_only_beside_it(opt, unrolled, is_returned):
    program = unrolled.returned_copies(300)
    if is_returned:
        program.returning("v0")
    _, fired, refused = opt(unrolled.COPY_NEGATIONS, program)
    assert (sum(fired.values()), refused) == ((300, {}) if is_returned else (1, {"alias": 299}))
