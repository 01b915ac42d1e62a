"""The named workloads, and their files, which are written on first use and then kept."""

from __future__ import annotations

import hashlib
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import stress
from graphs import F32, Graph
from llama import FUSIONS, WHOLE_OP_FUSIONS, Llama, fusions_in, layers_in
from patterns import Rule, near_misses, pdl_lines, rw_lines, without_overloads

ROOT = Path(__file__).resolve().parent.parent
GENERATORS = ("graphs.py", "llama.py", "patterns.py", "stress.py", "unrolled.py", "workloads.py")
STAGES = ("pre_grad", "joint", "post_grad")
RULE_COUNTS = (10, 100, 1000)
NODES, MANY_NODES = 100_000, 1_000_000
STRESS_SIZES = (10_000, 100_000)

Lines = Callable[[], Iterable[str]]


@dataclass(frozen=True)
class Text:
    """A generated input, with its translation to MLIR if it has one."""

    name: str
    lines: Lines
    mlir_lines: Lines | None = None


@dataclass(frozen=True)
class Workload:
    rules: Text | Path
    graph: Text | Path
    fired: dict[str, int] | None = field(default_factory=dict)  # None if it is not known
    stage: str = "post_grad"
    mutation: str = "off"


class Files:
    def __init__(self, parent: Path, seed: int) -> None:
        sources = b"".join((ROOT / "bench" / name).read_bytes() for name in GENERATORS)
        self.directory = parent / f"{hashlib.sha256(sources).hexdigest()[:12]}-{seed}"
        if not self.directory.exists():
            shutil.rmtree(parent, ignore_errors=True)
            self.directory.mkdir(parents=True)

    def path(self, text: Text | Path) -> Path:
        return text if isinstance(text, Path) else self.write(text.name, text.lines)

    def mlir_path(self, text: Text | Path) -> Path:
        if isinstance(text, Path) or text.mlir_lines is None:
            raise ValueError(f"{text.name} has no translation to MLIR")
        return self.write(f"{text.name}.mlir", text.mlir_lines)

    def write(self, name: str, lines: Lines) -> Path:
        path = self.directory / name
        if not path.exists():
            unfinished = path.with_name(f"{name}.part")
            with unfinished.open("w") as file:
                file.writelines(f"{line}\n" for line in lines())
            unfinished.rename(path)
        return path


@cache
def llama_misses(seed: int, bare: bool = False) -> list[Rule]:
    # No rule is deeper than a layer, so what matches nothing in three layers matches nothing.
    return near_misses(Llama(300).calls, max(RULE_COUNTS), seed, bare)


def llama_rules(count: int, fusing: bool, seed: int) -> Text:
    def rules() -> list[Rule]:
        last = FUSIONS if fusing else []
        return [*llama_misses(seed)[: count - len(last)], *last]

    name = f"{'fuse' if fusing else 'miss'}-{count}.rw"
    return Text(name, lambda: rw_lines(rules()), lambda: pdl_lines(rules()))


def bare_rules(name: str, count: int, last: list[Rule], seed: int) -> Text:
    """As users write them, with no overloads."""

    def rules() -> list[Rule]:
        misses = llama_misses(seed, bare=True)[: count - len(last)]
        return [without_overloads(rule) for rule in [*misses, *last]]

    return Text(f"{name}-{count}.rw", lambda: rw_lines(rules()), lambda: pdl_lines(rules()))


def graph_text(name: str, make: Callable[[], Graph]) -> Text:
    return Text(f"{name}.py", lambda: make().fx_lines(), lambda: make().mlir_lines())


def llama_graph(nodes: int, activation: str | None = None) -> Text:
    return graph_text(f"llama-{nodes}-{activation or 'plain'}", partial(Llama, nodes, activation))


def pure_twin(text: Text, op: str) -> Text:
    """Pads each call of `op` on one tensor to the length of its in-place form.

    How many pages the reader leaves for a run to reuse depends on the exact size of the text, and
    makes a greater difference than the one that is being measured.
    """
    call = re.compile(rf"(aten\.{op}\.\w+\()(?=\w+(, 1)?\))")
    return Text(text.name, lambda: (call.sub(r"\1 ", line) for line in text.lines()))


def ten_nodes() -> Graph:
    graph = Graph()
    x = graph.input(F32, 8)
    for _ in range(2):
        exp = graph.pointwise("aten.exp.default", graph.pointwise("aten.neg.default", x))
        x = graph.pointwise("aten.div.Tensor", x, graph.pointwise("aten.add.Tensor", exp, 1))
    return graph


def llama_workloads(seed: int) -> dict[str, Workload]:
    found = {}
    for count in RULE_COUNTS:
        graph = llama_graph(NODES)
        found[f"miss-{count}"] = Workload(llama_rules(count, False, seed), graph)
        found[f"fuse-{count}"] = Workload(llama_rules(count, True, seed), graph, fusions_in(NODES))
        for name, last in ("bare-miss", []), ("bare-fuse", FUSIONS), ("whole", WHOLE_OP_FUSIONS):
            fired = fusions_in(NODES, rules=last)
            found[f"{name}-{count}"] = Workload(bare_rules(name, count, last, seed), graph, fired)
    rules = llama_rules(100, True, seed)
    for nodes in (NODES, MANY_NODES):
        found[f"scale-{nodes}"] = Workload(rules, llama_graph(nodes), fusions_in(nodes))
        for mode, op in (("off", "hardtanh"), ("barrier", "hardtanh_"), ("precise", "hardtanh_")):
            graph, fired = llama_graph(nodes, op), fusions_in(nodes, op)
            if mode == "off":
                graph = pure_twin(graph, op)
            found[f"{mode}-{nodes}"] = Workload(rules, graph, fired, "pre_grad", mode)
    rules = Text("fusions.rw", partial(rw_lines, FUSIONS))
    found["ten-nodes"] = Workload(rules, graph_text("ten-nodes", ten_nodes), {"silu": 2})
    return found


def stress_workloads(size: int) -> dict[str, Workload]:
    found = {}

    def add(name: str, rules: Text, make: Callable[[], Graph], fired: dict[str, int]) -> None:
        found[f"{name}-{size}"] = Workload(rules, graph_text(f"{name}-{size}", make), fired)

    rules = Text("commutative.rw", stress.commutative_rule)
    trees = size // (stress.COMMUTATIVE_OPS + 1)
    add("swapped", rules, partial(stress.commutative_graph, trees, "relu"), {"total": trees})
    add("wrong-leaf", rules, partial(stress.commutative_graph, trees, "tanh"), {})
    for prefix, through_mm in (("", False), ("mm-", True)):
        rules = Text(f"{prefix}siblings.rw", partial(stress.sibling_rule, through_mm))
        make = partial(stress.sibling_graph, size, through_mm=through_mm)
        add(f"{prefix}siblings", rules, partial(make, stress.SIBLINGS), {"three": size // 3})
        add(f"{prefix}no-partner", rules, partial(make, stress.SIBLINGS[:2]), {})
    return found


def update_workloads() -> dict[str, Workload]:
    rules, blocks = Text("negated-sum.rw", stress.negated_sum_rule), NODES // 10
    found = {}
    for target in ("input", "root"):
        for mode, op in (("off", "add"), ("barrier", "add_")):
            graph = graph_text(f"{op}-{target}", partial(stress.updated_graph, blocks, op, target))
            if mode == "off":
                graph = pure_twin(graph, op)
            fired = {"negated_sum": blocks // 2}
            found[f"{mode}-{target}"] = Workload(rules, graph, fired, "pre_grad", mode)
    return found


def sample_workloads() -> dict[str, Workload]:
    rules = ROOT / "examples" / "rms_norm.rw"
    fired = {"fuse_rms_norm": 2 * layers_in(NODES, None)}
    return {"large": Workload(rules, llama_graph(NODES), fired, mutation="default")} | {
        f"sample-{path.stem}": Workload(rules, path, None, stage, "default")
        for stage in STAGES
        for path in sorted((ROOT / "tests" / "graphs").glob(f"*.{stage}.py"))
    }


def all_workloads(seed: int) -> dict[str, Workload]:
    found = llama_workloads(seed) | update_workloads() | sample_workloads()
    for size in STRESS_SIZES:
        found |= stress_workloads(size)
    return found
