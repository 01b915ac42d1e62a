"""Runs a pass on the graph that Inductor gives its hook, without the cost of compiling kernels."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.post_grad import remove_noop_ops, view_to_reshape
from torch.utils._pytree import tree_map_only

import rewright

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "real"


@dataclass
class Outcome:
    fired: dict
    refused: dict
    module: torch.fx.GraphModule

    def nodes(self, op):
        """The calls of an overload, be they plain or within `auto_functionalized`."""
        return [node for node in self.module.graph.nodes if op in (node.target, *node.args[:1])]


def copied(inputs):
    return tree_map_only(torch.Tensor, torch.clone, inputs)


def assert_same(actual, expected, **tolerances):
    def widened(values):
        return tree_map_only(torch.Tensor, lambda x: x.float() if x.itemsize == 1 else x, values)

    torch.testing.assert_close(widened(actual), widened(expected), equal_nan=True, **tolerances)


def staged(graph_pass, stage, function, dynamic=False, version=2):
    """The function compiled with the pass, and a list that gets each graph after the pass."""
    modules = []

    def rewrite(module, _):
        if stage == "post_grad":
            view_to_reshape(module)
            remove_noop_ops(module.graph)
        graph_pass(module.graph)
        module.graph.lint()
        module.recompile()
        modules.append(module)
        return module.forward if stage == "pre_grad" else make_boxed_func(module.forward)

    def functionalize(module, inputs):
        with torch._inductor.config.patch(enable_auto_functionalized_v2=version == 2):
            backend = aot_autograd(
                fw_compiler=rewrite,
                decompositions=select_decomp_table(),
                keep_inference_input_mutations=True,
            )
            return backend(module, inputs)

    torch.compiler.reset()
    backend = rewrite if stage == "pre_grad" else functionalize
    return torch.compile(
        function, backend=backend, fullgraph=True, dynamic=dynamic or None
    ), modules


def apply(
    rules, function, *inputs, stage="post_grad", dynamic=(), version=2, tolerance=None, **settings
):
    """Rewrites the function, and asserts that it keeps its results and what it does to its inputs.

    `dynamic` lists the inputs whose first size is symbolic. The one graph then also runs on inputs
    that are twice as long.
    """
    graph_pass = rewright.Pass(rules, stage, **settings)
    compiled, modules = staged(graph_pass, stage, function, version=version)
    longer = [torch.cat([x, x.flip(0)]) if i in dynamic else x for i, x in enumerate(inputs)]
    for given in [inputs, longer] if dynamic else [inputs]:
        ours, theirs = copied(given), copied(given)
        for index in dynamic:
            torch._dynamo.mark_dynamic(ours[index], 0)
        tolerances = {"atol": tolerance, "rtol": tolerance}
        assert_same((compiled(*ours), ours), (function(*theirs), theirs), **tolerances)
    (module,) = modules
    return Outcome(graph_pass.fired, graph_pass.refused, module)
