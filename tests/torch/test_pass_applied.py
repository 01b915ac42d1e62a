"""`Pass.applied` is the same whether a graph was compiled or came from one of PyTorch's caches."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.utils import fresh_cache
from torch.compiler._cache import CacheArtifactManager

import rewright

# What is left of each program is matrix products, for which Inductor compiles no kernel.
RULES = rewright.Text("""
rule early in pre_grad { match aten.neg(aten.neg(x)) rewrite x }
rule middle in joint { match aten.mm(-x, -y) rewrite aten.mm(x, y) }
rule late in post_grad once { match aten.mm(x, y) rewrite aten.mm(x, aten.permute(y, [0, 1])) }
""")
ONCE = {"early": 1, "middle": 1, "late": 1}


def program(x, y):
    return torch.mm(-x.neg().neg().t().t(), -y)


@pytest.fixture(autouse=True)
def cache(tmp_path):
    CacheArtifactManager.clear()  # it keeps what earlier tests of this process compiled
    with fresh_cache(dir=tmp_path, delete=False):
        yield


def compiled(function, options, *, trains=False):
    """Runs it, and gives the caches that had a hit."""
    torch.compiler.reset()
    counters.clear()
    inputs = [torch.eye(2, requires_grad=trains) for _ in range(2)]
    result = torch.compile(function, options=options)(*inputs)
    if trains:
        result.backward(torch.eye(2))
    hits = {
        "aot": counters["aot_autograd"]["autograd_cache_hit"],
        "fx": counters["inductor"]["fxgraph_cache_hit"],
    }
    return {name for name, count in hits.items() if count}


def counts(options, name="applied"):
    return {rule: n for p in options.values() for rule, n in getattr(p, name).items()}


def applied(function, **settings):
    options = rewright.options(RULES)
    return compiled(function, options, **settings), counts(options)


def cache_folder(name):
    return f"{torch._inductor.runtime.cache_dir_utils.cache_dir()}/{name}"


def test_each_stage_after_a_hit_in_each_cache():
    assert applied(program) == (set(), ONCE)
    options = rewright.options(RULES)
    assert compiled(program, options) == {"aot", "fx"}
    assert counts(options) == ONCE
    assert counts(options, "fired").keys() <= {"early"}  # which comes before the caches until 2.12
    compiled(program, options)
    assert counts(options) == dict.fromkeys(ONCE, 2)
    shutil.rmtree(cache_folder("aotautograd"))
    assert applied(program) == ({"fx"}, ONCE)
    assert applied(program) == ({"aot", "fx"}, ONCE)


def test_programs_that_become_one_graph_keep_their_own_counts():
    def plainer(x, y):
        return torch.mm(-x.t().t(), -y)

    applied(program)
    hits, found = applied(plainer)
    assert "fx" in hits and found == {"middle": 1, "late": 1}
    assert applied(plainer) == ({"aot", "fx"}, found)
    assert applied(program)[1] == ONCE


def product(x, y):
    return torch.mm(x.neg().neg(), y)


def test_a_backward_graph_that_is_compiled_late():
    expected = {"early": 1, "late": 3}
    assert applied(product, trains=True) == (set(), expected)
    assert applied(product, trains=True) == ({"aot", "fx"}, expected)


def test_an_entry_that_has_lost_its_backward_graph():
    options = rewright.options(RULES)
    torch.compiler.reset()
    inputs = [torch.eye(2, requires_grad=True) for _ in range(2)]
    result = torch.compile(product, options=options)(*inputs)
    shutil.copytree(cache_folder("fxgraph"), cache_folder("forward"))
    result.backward(torch.eye(2))
    shutil.rmtree(cache_folder("fxgraph"))
    shutil.move(cache_folder("forward"), cache_folder("fxgraph"))
    assert applied(product, trains=True) == ({"fx"}, counts(options))


def test_entries_that_hold_their_graphs():
    with torch._functorch.config.patch(bundled_autograd_cache=True):
        assert applied(product, trains=True) == (set(), {"early": 1, "late": 3})
        assert applied(product, trains=True) == ({"aot"}, {"early": 1, "late": 3})


def test_nested_graphs_and_graph_breaks():
    @torch.compiler.nested_compile_region
    def region(x, y):
        return product(x, y)

    def broken(x, y):
        z = region(region(x, y), y)
        torch._dynamo.graph_break()
        return program(z, y)

    options = rewright.options(RULES)
    compiled(broken, options)
    assert counts(options) == counts(options, "fired") and counts(options)["late"] > 1
    assert applied(broken) == ({"aot", "fx"}, counts(options))


def test_an_attempt_that_dynamo_gives_up_is_not_counted():
    def scaled(x, alpha):
        return torch.addmm(x, x.neg().neg(), x, alpha=alpha)

    for hits in (0, 1):
        torch.compiler.reset()
        counters.clear()
        options = rewright.options(RULES)
        torch.compile(scaled, options=options, dynamic=True)(torch.eye(2), 0.5)
        assert counters["aot_autograd"]["autograd_cache_hit"] == hits
        assert counts(options)["early"] == 1


class Manager(CustomGraphPass):
    """Holds a pass as a server does, and asks for its uuid only once."""

    def __init__(self, inner):
        self.inner, self.key = inner, inner.uuid()

    def __call__(self, graph):
        self.inner(graph)

    def uuid(self):
        return self.key


def test_only_the_pass_that_did_it_is_credited():
    for caches in (set(), {"aot", "fx"}):
        first, second, idle = (rewright.Pass(RULES, "joint") for _ in range(3))
        idle.uuid()
        held = rewright.Pass(RULES, "post_grad")
        options = {
            "joint_custom_pre_pass": first,
            "joint_custom_post_pass": second,
            "post_grad_custom_pre_pass": Manager(held),
        }
        assert compiled(lambda x, y: torch.mm(-x, -y), options) == caches
        assert [p.applied for p in (first, second, idle, held)] == [
            {"middle": 1},
            {},
            {},
            {"late": 1},
        ]


def test_without_caches_it_is_what_fired():
    with config.patch(force_disable_caches=True):
        assert applied(program) == applied(program) == (set(), ONCE)


def test_another_process_that_has_only_the_saved_artifacts(tmp_path):
    applied(program)
    (tmp_path / "artifacts").write_bytes(torch.compiler.save_cache_artifacts()[0])
    with fresh_cache(dir=tmp_path, delete=False):
        said = subprocess.check_output([sys.executable, __file__, tmp_path / "artifacts"])
    assert json.loads(said) == [["aot", "fx"], ONCE]


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as artifacts:
        torch.compiler.load_cache_artifacts(artifacts.read())
    hits, found = applied(program)
    print(json.dumps([sorted(hits), found]))
