"""uuid(), copies, pickles and lifetimes."""

import copy
import gc
import os
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from fx_graphs import NEGATED_SUM, traced

import rewright

X, Y = torch.randn(4, 4), torch.randn(4, 4)
LIBRARY = "def wide(x) = x.shape[0] > least"
MAIN = """
    import "library.rw"
    param least: int = 1
    extern ask() -> bool
    rule r { match -x + y where wide(x) and ask() rewrite y - x }
"""


def yes():
    return True


@pytest.fixture
def make(rules):
    def make_pass(main=MAIN, library=LIBRARY, folder="a", identity="1", stage="joint", **more):
        rules(library, f"{folder}/library.rw")
        externs = {"ask": rewright.Extern(yes, identity) if identity else yes}
        return rewright.Pass(rules(main, f"{folder}/main.rw"), stage, externs=externs, **more)

    return make_pass


def graph():
    return traced(lambda x, y: -x + y, X, Y).graph


def test_uuid_ignores_what_has_no_meaning(make):
    same = [
        make(),
        make(folder="b"),
        make(main="# a comment\n" + MAIN.replace(" where", "\n\twhere")),
        make(library=LIBRARY + " # a comment"),
        make(mutation="off"),
    ]
    assert same[0].uuid()
    assert len({p.uuid() for p in same}) == 1


def test_uuid_covers_all_that_has(make, monkeypatch):
    different = [
        make(),
        make(main=MAIN.replace("y - x", "-(x - y)")),
        make(library=LIBRARY.replace(">", "<")),
        make(main=MAIN + "op aten::neg { tags random }"),
        make(stage="post_grad"),
        make(mutation="precise"),
        make(params={"least": 2}),
        make(identity="2"),
    ]
    uuids = {p.uuid() for p in different}
    monkeypatch.setattr(rewright._native, "ENGINE_KEY", "another")
    assert len({*uuids, make().uuid()}) == len(different) + 1


def test_uuid_covers_the_schemas_of_the_host(rules):
    path = rules("rule r { match fx_test_uuid.op(x) rewrite x }")
    uuids = set()
    for default in (1, 2):
        with torch.library._scoped_library("fx_test_uuid", "DEF") as library:
            library.define(f"op(Tensor x, int times={default}) -> Tensor")
            uuids.add(rewright.Pass(path, "joint").uuid())
    assert len(uuids) == 2


def test_uuid_covers_the_code_of_an_op_that_is_traced(rules):
    def double(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    def triple(x: torch.Tensor) -> torch.Tensor:
        return x * 3

    rule = "rule r { match -x rewrite fx_test_uuid.traced(x) }"
    called, inlined = set(), set()
    for function in (double, triple):
        _op = torch.library.custom_op("fx_test_uuid::traced", function, mutates_args=())
        called.add(rewright.Pass(rules(rule), "joint").uuid())
        tagged = rules("op fx_test_uuid::traced { tags composite }" + rule)
        inlined.add(rewright.Pass(tagged, "joint").uuid())
    assert (len(called), len(inlined)) == (1, 2)


def test_an_extern_without_identity_has_no_uuid(make):
    with pytest.warns(UserWarning, match="no identity .* extern ask"):
        assert make(identity=None).uuid() is None


def test_a_pass_keeps_the_rules_that_it_read(make):
    first = make()
    uuid = first.uuid()
    second = make(library="def wide(x) = False")
    for p in (first, second):
        p(graph())
    assert (first.uuid(), first.fired, second.fired) == (uuid, {"r": 1}, {})


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
def test_a_pass_survives_copying(make, duplicate):
    p = make(params={"least": 3})
    other = duplicate(p)
    other(graph())
    assert (other.uuid(), other.fired) == (p.uuid(), {"r": 1})


def test_a_pickle_is_the_same_after_use_and_after_a_new_comment(make):
    p = make()
    before = pickle.dumps(p)
    p(graph())
    assert pickle.dumps(p) == before == pickle.dumps(make(main=MAIN + "# a comment"))


def test_a_pickle_does_not_take_on_other_rules(make):
    p = make(params={"least": -7})
    pickled = pickle.dumps(p)
    make(library="def wide(x) = False")
    assert pickle.loads(pickled).uuid() == p.uuid()
    del p
    gc.collect()
    with pytest.raises(rewright.Error, match="changed since they were pickled"):
        pickle.loads(pickled)


def test_threads_share_a_pass(make):
    p = make()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(p, [graph() for _ in range(16)]))
    assert p.fired == {"r": 16}


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_ten_thousand_calls_leak_nothing(rules):
    """Each call reads values and asks an extern. Some fire, some fail, and some have a new Pass."""
    answers = [False]
    path = rules("""
        extern ask(x: Tensor, dtype: dtype) -> bool
        rule r once { match x + y where ask(x, x.dtype) rewrite y + x }
    """)
    externs = {"ask": lambda *_: answers[0]}
    subject = traced(lambda x, y: (x + y).to(torch.float64, non_blocking=True), X, Y).graph

    def call(count):
        for number in range(count):
            if number % 50 == 0:
                p = rewright.Pass(path, "joint", externs=externs)
            answers[:] = [] if number % 10 == 5 else [number % 10 == 0]
            if answers:
                p(subject)
            else:
                with pytest.raises(rewright.Error):
                    p(subject)
            # FX itself keeps every node that a graph has ever had, and its name.
            subject._graph_namespace = torch.fx.graph._Namespace()

    def measure():
        sys._clear_type_cache()  # it keeps up to 4,096 names that were looked up
        gc.collect()
        node = next(iter(subject.nodes))
        watched = (subject, node, node.meta, node.meta["val"], torch.float64, externs["ask"])
        return (
            [sys.getrefcount(each) for each in watched],
            sys.getallocatedblocks(),
            resident_bytes(),
        )

    call(500)
    references, blocks, resident = measure()
    call(10_000)
    references_after, blocks_after, resident_after = measure()
    assert references_after == references
    assert blocks_after - blocks < 500
    assert resident_after - resident < 4 << 20


def test_a_graph_that_keeps_an_error_is_still_collected(rules):
    subject = graph()
    p = rewright.Pass(rules("rule spin { match x + y rewrite y + x }"), "joint")
    try:
        p(subject)
    except rewright.Error as error:
        subject.error = error  # its traceback has the engine's copy of the graph
    assert "spin" in str(subject.error)
    reference = weakref.ref(subject)
    del subject
    gc.collect()
    assert reference() is None


def test_a_pass_holds_on_to_no_graph(rules):
    p = rewright.Pass(rules(NEGATED_SUM), "joint")
    subject = graph()
    p(subject)
    reference = weakref.ref(subject)
    del subject
    gc.collect()
    assert p.fired
    assert reference() is None
