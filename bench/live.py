"""Times rewright.Pass and Inductor's pattern matcher on the post-grad graph of a 32-layer Llama.

It also times rewright.inductor there, and on 32 layers with Inductor's own attention patterns.

    live.py DIRECTORY SEED ROUNDS

Each line of output is a key and a value, as from the other harnesses.
"""

from __future__ import annotations

import copy
import gc
import operator
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch._inductor import pattern_matcher as inductor
from torch._inductor.fx_passes import fuse_attention
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensorMode
from transformers import LlamaConfig, LlamaModel

import rewright
import rewright.inductor
from graphs import F32, Node, Type
from patterns import ANY, Call, Rule, Variable, near_misses, rw_lines

LAYERS, WIDTH, EPSILON = 32, 64, 1e-06
FUSION_COUNT = 3 * LAYERS + 1
GraphPass = Callable[[fx.Graph], object]
Listing = list[tuple[str, list[int]]]  # the target of each node, and the positions of its inputs


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + EPSILON))


def silu_mul(x: Tensor, up: Tensor) -> Tensor:
    return torch.nn.functional.silu(x) * up


def fusion_rules() -> list[Rule]:
    x, weight, up = Variable("x"), Variable("weight"), Variable("up")
    mean = Call.of("aten.mean.dim", Call.of("aten.pow.Tensor_Scalar", x, 2), [-1], True)
    scale = Call.of("aten.rsqrt.default", Call.of("aten.add.Tensor", mean, EPSILON))
    norm = Call.of("aten.mul.Tensor", weight, Call.of("aten.mul.Tensor", x, scale))
    exp = Call.of("aten.exp.default", Call.of("aten.neg.default", x))
    silu = Call.of("aten.div.Tensor", x, Call.of("aten.add.Tensor", exp, 1))
    return [Rule("rms_norm", norm), Rule("silu_mul", Call.of("aten.mul.Tensor", silu, up))]


# No op is declared here: the schemas and result types come from PyTorch.
FUSION_TEXT = """
rule rms_norm {{ match {} rewrite bench.rms_norm(x, weight) }}
rule silu_mul {{ match {} rewrite bench.silu_mul(x, up) }}
"""
FUSED = {"rms_norm": (rms_norm, ["x", "weight"]), "silu_mul": (silu_mul, ["x", "up"])}


def define_ops() -> None:
    for name, (body, _) in FUSED.items():
        op = torch.library.custom_op(f"bench::{name}", body, mutates_args=())
        op.register_fake(lambda x, _: torch.empty_like(x))


def find_op(name: str) -> Any:
    return operator.attrgetter(name)(torch.ops)


class CapturedError(Exception):
    """Stops the compilation once its post-grad graph is in hand."""


def capture_llama() -> fx.Graph:
    graphs: list[fx.Graph] = []

    def keep(graph: fx.Graph) -> None:
        graphs.append(graph)
        raise CapturedError

    config = LlamaConfig(
        vocab_size=128,
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=4,
        num_key_value_heads=2,
        use_cache=False,
    )
    config._attn_implementation = "eager"
    options: dict[str, Any] = {"post_grad_custom_pre_pass": keep}
    model = torch.compile(LlamaModel(config).train(False), fullgraph=True, options=options)
    try:
        with torch.no_grad():
            model(torch.zeros(2, 8, dtype=torch.int64))
    except RuntimeError:  # how PyTorch passes on whatever a hook raises
        if not graphs:
            raise
    return graphs[0]


def model_of(graph: fx.Graph) -> list[Node]:
    """The graph, for `near_misses`. A call that a pattern cannot spell becomes an input."""
    nodes: dict[fx.Node, Any] = {}
    for node in graph.nodes:
        spelt = isinstance(node.target, torch._ops.OpOverload) and not node.kwargs
        arguments = fx.map_arg(node.args, nodes.__getitem__) if spelt else ()
        op = str(node.target) if spelt else ""
        nodes[node] = Node(node.name, op, tuple(arguments), Type.dense(F32, ()))
    return list(nodes.values())


def inductor_pattern(pattern: Any) -> Any:
    if isinstance(pattern, Variable):
        return inductor.Ignored() if pattern == ANY else inductor.KeywordArg(pattern.name)
    if isinstance(pattern, Call):
        return inductor.CallFunction(find_op(pattern.op), *map(inductor_pattern, pattern.arguments))
    return list(map(inductor_pattern, pattern)) if isinstance(pattern, list) else pattern


def fuse_by_hand(name: str, match: inductor.Match, **bound: fx.Node) -> None:
    op, root = find_op(f"bench.{name}.default"), match.output_node()
    arguments = tuple(bound[parameter] for parameter in FUSED[name][1])
    with match.graph.inserting_before(root):
        fused = match.graph.call_function(op, arguments)
    with V.fake_mode:
        fused.meta["val"] = op(*(argument.meta["val"] for argument in arguments))
    root.replace_all_uses_with(fused)
    match.erase_nodes()


def handler_pass(rules: list[Rule], handler: Callable[..., None] = fuse_by_hand) -> GraphPass:
    matcher = inductor.PatternMatcherPass()
    for rule in rules:
        register = inductor.register_graph_pattern(
            inductor_pattern(rule.pattern), pass_dict=matcher
        )
        register(partial(handler, rule.name))
    return matcher.apply


def replacement_pass(module: Any) -> GraphPass:
    """`module` is Inductor's pattern matcher, or what stands in for it."""

    def fused_norm(x: Tensor, weight: Tensor) -> Any:
        return torch.ops.bench.rms_norm(x, weight)

    def fused_silu(x: Tensor, up: Tensor) -> Any:
        return torch.ops.bench.silu_mul(x, up)

    matcher = module.PatternMatcherPass()
    for search, replace, shape in (
        (rms_norm, fused_norm, (WIDTH,)),
        (silu_mul, fused_silu, (2, 8, WIDTH)),
    ):
        examples = [torch.empty(2, 8, WIDTH), torch.empty(shape)]
        module.register_replacement(search, replace, examples, module.fwd_only, matcher)
    apply: GraphPass = matcher.apply
    return apply


def attention_pass(module: Any) -> GraphPass:
    """All of Inductor's own attention patterns for inference."""
    matcher = module.PatternMatcherPass()
    for _, entry in fuse_attention._get_sfdp_patterns():
        if entry["trace_fn"] is inductor.fwd_only:
            module.register_replacement(**{**entry, "pass_dicts": matcher})
    apply: GraphPass = matcher.apply
    return apply


def attention_layers(x: Tensor) -> Tensor:
    for _ in range(LAYERS):
        scores = x.sin() @ x.cos().transpose(-2, -1) / 4.0
        x = scores.softmax(-1) @ x.tanh()
    return x.sum()


def race_attention(rounds: int) -> None:
    with FakeTensorMode():
        passes = {
            "attention-ours": attention_pass(rewright.inductor),
            "attention-theirs": attention_pass(inductor),
        }
        traced = inductor.fwd_only(attention_layers, [torch.empty(2, 4, 8, 16)])
    for _ in range(rounds):
        race(traced.graph, passes, LAYERS, "aten._scaled_dot_product")


def listing(graph: fx.Graph) -> Listing:
    positions = {node: position for position, node in enumerate(graph.nodes)}
    return [
        (str(node.target), [positions[read] for read in node.all_input_nodes])
        for node in graph.nodes
    ]


def timed(key: str, action: Callable[[], object]) -> None:
    gc.collect()
    start = time.thread_time()
    action()
    print(key, time.thread_time() - start)


def copy_of(graph: fx.Graph) -> fx.GraphModule:
    return fx.GraphModule(graph.owning_module or {}, copy.deepcopy(graph))


def time_bare_calls(graph: fx.Graph, rules: list[Rule], wanted: Listing) -> None:
    """The floor: FX's own calls for the edits, with the matches known and no meta made."""
    module, edits = copy_of(graph), []

    def note(name: str, match: inductor.Match, **bound: fx.Node) -> None:
        arguments = tuple(bound[parameter] for parameter in FUSED[name][1])
        edits.append((find_op(f"bench.{name}.default"), arguments, sorted(match.nodes)[::-1]))

    def edit(graph: fx.Graph) -> None:
        for op, arguments, matched in edits:
            with graph.inserting_before(matched[0]):
                matched[0].replace_all_uses_with(graph.call_function(op, arguments))
            for node in matched:
                graph.erase_node(node)

    handler_pass(rules, note)(module.graph)
    timed("floor", partial(edit, module.graph))
    if listing(module.graph) != wanted:
        sys.exit("the bare calls ended with another graph than the passes")


def race(
    graph: fx.Graph, passes: dict[str, GraphPass], fusions: int, made: str = "bench."
) -> Listing:
    """Runs each pass on its own copy of the graph; all must end with the same graph."""
    results = {}
    for key, graph_pass in passes.items():
        module = copy_of(graph)
        timed(key, partial(graph_pass, module.graph))
        fused = [node for node in module.graph.nodes if str(node.target).startswith(made)]
        if len(fused) != fusions or not all("val" in node.meta for node in fused):
            sys.exit(f"{key} made {len(fused)} fusions; {fusions} are due, each with a `val`")
        results[key] = listing(module.graph)
    first, *others = results
    for key in others:
        if results[key] != results[first]:
            sys.exit(f"{first} and {key} ended with different graphs")
    return results[first]


def main(directory: Path, seed: int, rounds: int) -> None:
    define_ops()
    graph = capture_llama()
    fusions, misses = fusion_rules(), near_misses(model_of(graph), 100, seed)
    fusion_path, miss_path = directory / "live-fuse.rw", directory / "live-miss.rw"
    fusion_path.write_text(FUSION_TEXT.format(*(rule.pattern for rule in fusions)))
    miss_path.write_text("\n".join(rw_lines(misses)))
    fusing = {
        "handlers": handler_pass(fusions),
        "replacement": replacement_pass(inductor),
        "stand-in": replacement_pass(rewright.inductor),
    }
    missing = {"handlers-misses": handler_pass(misses)}
    new_pass = partial(rewright.Pass, stage="post_grad")
    print("nodes", len(graph.nodes))
    print("fusions", FUSION_COUNT)
    gc.freeze()
    with V.set_fake_mode(next(iter(graph.nodes)).meta["val"].fake_mode):
        for _ in range(rounds):
            fresh: dict[str, GraphPass] = {
                "pass": new_pass(fusion_path),
                "stand-in-first": replacement_pass(rewright.inductor),
            }
            fused = race(graph, {**fresh, **fusing}, FUSION_COUNT)
            time_bare_calls(graph, fusions, fused)
            race(graph, {"pass-misses": new_pass(miss_path), **missing}, 0)
            timed("new", partial(new_pass, miss_path))
    print("attention", LAYERS)
    race_attention(rounds)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
