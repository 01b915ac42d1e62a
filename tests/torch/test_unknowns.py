"""What PyTorch has and no one has listed counts as unsafe, and the lists keep up with PyTorch."""

import importlib
import pkgutil
import re
from pathlib import Path

import pytest
import torch
import torch.autograd.forward_ad as forward_ad
import torch.distributed._functional_collectives
import torch.distributed._symmetric_memory
from fx_graphs import NEGATED_SUM, TIMES_ONE, aten, calls, captured, only, rewritten, traced
from inductor_stages import staged
from torch._inductor.fx_passes import post_grad, reinplace
from torch._library.utils import tags_by_priority
from torch._ops import _higher_order_ops

import rewright
from rewright._fx.meta import NOT_INHERITED
from rewright._ops.schemas import declarations

# Long lists of names read best as words.
# ruff: noqa: SIM905

# ---- Higher-order ops ----

# These run their bodies as they stand, or wrap one op that neither writes nor aliases.
TAKE_ALIASES = """
    autograd_function_apply control_deps flex_attention flex_attention_backward
    graphsafe_run_with_rng_state out_dtype print run_and_save_rng_state run_with_rng_state
    tag_activation_checkpoint with_effects wrap wrap_activation_checkpoint wrap_with_autocast
    wrap_with_set_grad_enabled
""".split()
# tests/cli/test_safety_lowering.py has the ops that work on copies.
WRAP_WRITES = """
    auto_functionalized auto_functionalized_v2 triton_kernel_wrapper_functional
    triton_kernel_wrapper_mutation
""".split()
FORBID_ALIASES = """
    associative_scan cond foreach_map hints_wrapper invoke_quant invoke_quant_packed
    invoke_subgraph map_impl run_const_graph scan strict_mode switch while_loop
    while_loop_stack_output
""".split()
# Nothing declares these, so they may do anything.
UNKNOWN_CALLS = """
    _export_tracepoint aoti_call_delegate call_torchbind custom_function_call
    dynamo_bypassing_wrapper executorch_call_delegate flat_apply flex_gemm inductor_compiled_code
    inline_asm_elementwise invoke_leaf_function local_map_hop register_hook run_dtensor_rng_op
    trace_wrapped
""".split()


def higher_order_ops():
    package = torch._higher_order_ops
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return {
        n: op for n, op in _higher_order_ops.items() if type(op).__module__.startswith("torch.")
    }


def call_with_twins(op):
    """`op(body, dtype, h, h * 1)`, which fits the declared schema of each."""
    module = traced(lambda x: (h := x.sin(), h * 1), torch.ones(4, 4))
    module.body = traced(lambda a, b: (a + b,), torch.ones(4, 4), torch.ones(4, 4))
    output = module.graph.output_node()
    with module.graph.inserting_before(output):
        body = module.graph.get_attr("body")
        module.graph.call_function(op, (body, torch.float32, *output.args[0]))
    output.args = ((),)
    return module.graph


def test_every_higher_order_op_is_classified(rules):
    path = rules(TIMES_ONE)
    ops = higher_order_ops()
    assert ops.keys() <= {*TAKE_ALIASES, *WRAP_WRITES, *FORBID_ALIASES, *UNKNOWN_CALLS}
    for name in ops.keys() - set(WRAP_WRITES):
        graph_pass = rewright.Pass(path, "pre_grad")
        graph_pass(call_with_twins(ops[name]))
        expected = {} if name in TAKE_ALIASES else {"alias": 1}
        assert (graph_pass.refused, bool(graph_pass.fired)) == (expected, not expected), name


def test_no_rule_changes_the_strides_that_a_body_was_traced_for(rules):
    path = rules("rule r allow strides { match x * 1 rewrite aten.t(aten.contiguous(aten.t(x))) }")
    ops = higher_order_ops()
    # These take no body, or one that sees only elements.
    kernels = {name for name in TAKE_ALIASES if re.search("flex|rng|out_dtype|print|effects", name)}
    for name in ops.keys() & {*TAKE_ALIASES, *FORBID_ALIASES} - kernels:
        graph_pass = rewright.Pass(path, "pre_grad")
        graph_pass(call_with_twins(ops[name]))
        assert (graph_pass.fired, graph_pass.refused) == ({}, {"type": 1}), name


@pytest.mark.parametrize("hook", ["pre_grad_custom_pass", "joint_custom_pre_pass"])
def test_a_region_gives_the_strides_that_its_next_call_was_traced_for(fresh_compiler, hook):
    @torch.compiler.nested_compile_region
    def block(a):
        return a - 2

    def model(x):
        return block(block(x)) - 2

    rule = "rule r allow strides { match x - 2 rewrite aten.t(aten.contiguous(aten.t(x)) + -2) }"
    graph_pass = rewright.options(rewright.Text(rule))[hook]
    x = torch.randn(4, 4)
    compiled = torch.compile(model, fullgraph=True, options={hook: graph_pass})
    torch.testing.assert_close(compiled(x), model(x))
    assert (graph_pass.fired, graph_pass.refused) == ({"r": 1}, {"type": 1})


def test_the_calls_of_a_region_keep_their_operands_apart(fresh_compiler):
    @torch.compiler.nested_compile_region
    def block(a, b):
        return a @ b

    def model(x, y, z):
        return block(x, x * 1) @ block(y, z)

    inputs = [torch.randn(4, 4) for _ in range(3)]
    compiled = torch.compile(model, fullgraph=True, options=rewright.options("std/all.rw"))
    torch.testing.assert_close(compiled(*inputs), model(*inputs))


# ---- Kernels ----

LIBRARY = torch.library.Library("unknowns", "FRAGMENT")
NEED_STRIDES = ["needs_contiguous_strides", "needs_exact_strides", "needs_fixed_stride_order"]
MAY_WRITE = ["inplace", "maybe_aliasing_or_mutating", "out"]
OTHER_TAGS = """
    core cudagraph_unsafe data_dependent_output dynamic_output_shape flexible_layout generated
    inplace_view nondeterministic_bitwise nondeterministic_seeded out_variant pointwise
    pt2_compliant_tag reduction view_copy
""".split()


def define(name, schema="(Tensor x) -> Tensor", tags=()):
    LIBRARY.define(name + schema, tags=[getattr(torch.Tag, tag) for tag in tags])
    LIBRARY.impl(name, lambda x: x.new_empty(x.shape), "Meta")
    return getattr(torch.ops.unknowns, name).default


def test_every_tag_is_classified():
    assert torch.Tag.__members__.keys() <= {*NEED_STRIDES, *MAY_WRITE, *OTHER_TAGS}
    assert {tag.name for tag in tags_by_priority} == {*NEED_STRIDES, "flexible_layout"}


@pytest.mark.parametrize("tag", [None, *(tag.name for tag in tags_by_priority)])
def test_a_kernel_depends_on_strides_unless_it_says_otherwise(rules, tag):
    op = define(f"layout_{tag}", tags=[tag] if tag else [])
    module = traced(lambda x: op(x.sin().t().contiguous()), torch.ones(3, 2))
    graph_pass = rewright.Pass(rules("rule r { match aten.clone(x, ...) rewrite x }"), "post_grad")
    graph_pass(module.graph)
    assert graph_pass.refused == ({} if tag == "flexible_layout" else {"type": 1})


@pytest.mark.parametrize(
    ("name", "schema", "tags", "refused"),
    [
        ("pure", "(Tensor x) -> Tensor", [], {}),
        ("scale_", "(Tensor x) -> Tensor", [], {"mutation": 1}),
        ("inferred", "(Tensor _0) -> Tensor _0", [], {"mutation": 1}),
        ("unsure", "(Tensor x) -> Tensor", ["maybe_aliasing_or_mutating"], {"mutation": 1}),
    ],
)
def test_a_doubtful_schema_may_hide_a_write(rules, name, schema, tags, refused):
    op = define(name, schema, tags)
    module = traced(lambda x, y: (-x + y,), torch.ones(4), torch.ones(4))
    negation = only(module, aten.neg.default)
    with module.graph.inserting_after(negation):
        module.graph.call_function(op, negation.args)
    graph_pass = rewright.Pass(rules(NEGATED_SUM), "pre_grad", mutation="precise")
    graph_pass(module.graph)
    assert graph_pass.refused == refused


def families(*namespaces):
    names = {name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
    return sorted(name for name in names if name.partition("::")[0] in namespaces)


def test_every_collective_of_c10d_writes(rules):
    path = rules(NEGATED_SUM)
    assert "c10d::allreduce_" in families("c10d")
    for name in families("c10d"):
        op = getattr(torch.ops.c10d, name.partition("::")[2]).default
        module = traced(lambda x, y: (-x + y,), torch.ones(4), torch.ones(4))
        negation = only(module, aten.neg.default)
        (x,) = negation.args
        samples = {"Tensor": x, "List[Tensor]": [x], "List[List[Tensor]]": [[x]], "int": 0}
        samples |= {"bool": False, "List[int]": [0]}
        arguments = tuple(samples.get(str(each.type)) for each in op._schema.arguments)
        with module.graph.inserting_after(negation):
            module.graph.call_function(op, arguments)
        graph_pass = rewright.Pass(path, "pre_grad", mutation="precise")
        graph_pass(module.graph)
        assert graph_pass.refused == {"mutation": 1}, name


def test_a_fused_collective_writes_nothing():
    assert "writes" not in declarations("symm_mem::fused_all_gather_matmul")
    assert "writes" in declarations("symm_mem::get_remote_tensors")


def test_every_shipped_kernel_that_writes_outside_aten_reads_strides(rules):
    namespaces = ("_c10d_functional", "fsdp")
    names = [name for name in families(*namespaces) if "!" in declarations(name)]
    names.remove("fsdp::copy_")  # it is aten's
    assert names
    assert lacking_tag(rules, names, "reads_strides") == set()


def lacking_tag(rules, names, tag):
    blocks = "".join(f"op {name} {{ tags seen }}\n" for name in names)
    compiled = rewright.Pass(rules(blocks), "post_grad")._rules.compiled
    return {name for name in names if not compiled.op_has_tag(name, tag)}


def test_every_op_that_inductor_drops_or_runs_in_place_is_tagged(rules):
    def names(table):
        return {op._schema.name for op in table if isinstance(op, torch._ops.OpOverload)}

    views = {"aten::alias", "aten::slice", "aten::view"}
    assert lacking_tag(rules, names(post_grad.noop_registry), "engine.elidable") == views
    for ops in (reinplace.inplaceable_ops, reinplace.inplaceable_foreach_ops):
        assert not lacking_tag(rules, names(ops), "engine.reinplaced")


def test_nothing_is_made_under_forward_mode(rules):
    def tangent(x, y):
        before = -x + y
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(-forward_ad.make_dual(before, y) + y).tangent

    graph_pass = rewright.Pass(rules(NEGATED_SUM), "pre_grad")
    graph_pass(captured(tangent, torch.ones(4), torch.ones(4)).graph)
    assert (graph_pass.fired, graph_pass.refused) == ({"negated_sum": 1}, {"type": 1})


def test_nothing_is_made_within_a_transform(rules):
    gradient = torch.func.grad(lambda x: (-x + x.sin()).sum())
    graph_pass = rewright.Pass(rules(NEGATED_SUM), "pre_grad")
    graph_pass(captured(gradient, torch.ones(4)).graph)
    assert (graph_pass.fired, graph_pass.refused) == ({}, {"type": 1})


# ---- node.meta ----

# They say where a value came from, or how later passes are to treat it.
INHERITED = """
    ac_graph_id annotation autograd_backward broadcast creation_timestamp custom dequant_type
    dislike_padding from_node fwd_nn_module_stack fwd_source_fn_stack has_backward_hook
    inductor_realize_to_strides is_functional_regenerated is_gradient_acc
    low_precision_pointwise_barrier nn_module_stack original_device original_size original_stride
    partitioner_tag produced_by_chunker recompute saved_for_offloading saved_for_quantization
    saved_tensor_with_no_vc_check seq_nr source_fn_stack stack_trace torch_fn
""".split()
# They are set on a module, a kernel, or a node of a graph that no pass is given.
ELSEWHERE = """
    _checkpoint_context_fn backend_id buf_meta concrete_value cudagraph_annotation current_node
    default_config dynamo_compile_id dynamo_flat_name_to_original_fqn extra_options fake_mode
    fusion_meta has_with_effects inline_constraints is_backward locals_to_steal module_call_specs
    mutated_named_buffers num_activations partition_names shapeenv_event specialization
    stitched_backend_kwargs stitched_launch_candidates stitched_num_stages stitched_num_warps symbol
    tracing_context treespec_namedtuple_fields unflattened_module
""".split()
COMPILER = ("_dynamo", "_export", "_functorch", "_higher_order_ops", "_inductor", "export", "fx")
SETS_KEY = re.compile(r'\bmeta(?:\[\s*("\w+"|[A-Z_]+)\s*\]\s*=[^=]|\.setdefault\(\s*("\w+"))')


def keys_that_pytorch_sets():
    for folder in COMPILER:
        for path in (Path(torch.__file__).parent / folder).rglob("*.py"):
            text = path.read_text(encoding="utf-8")
            for found in SETS_KEY.finditer(text):
                key = found[1] or found[2]
                constant = re.search(rf'^{key} = ("\w+")', text, re.MULTILINE)
                yield (constant[1] if constant else key).strip('"')


def test_every_key_of_meta_is_classified():
    keys = set(keys_that_pytorch_sets())
    assert {"val", "recompute"} <= keys
    assert keys - {*INHERITED, *ELSEWHERE, *NOT_INHERITED} == set()
    assert NOT_INHERITED.isdisjoint(INHERITED)


def test_a_new_node_inherits_all_that_is_not_known_to_be_stale(rules):
    module = traced(lambda x, y: -x + y, torch.ones(4), torch.ones(4))
    marks = {"saved_tensor_with_no_vc_check": True, "never_heard_of": 7}
    only(module, aten.add.Tensor).meta |= marks | {"only_clone_these_tensors": []}
    rewritten(module, rewright.Pass(rules(NEGATED_SUM), "joint"))
    meta = only(module, aten.sub.Tensor).meta
    assert marks.items() <= meta.items()
    assert "only_clone_these_tensors" not in meta


BOTH = "rule both ALLOW { match aten.min(x), aten.max(x) rewrite aten.aminmax(x) }"


def extremes(low, high):
    module = traced(lambda x: (x.min().sin(), x.max().cos()), torch.ones(4))
    only(module, aten.min.default).meta |= low
    only(module, aten.max.default).meta |= high
    return module


def test_each_replacement_inherits_from_its_own_root(rules):
    module = extremes({"root": "low"}, {"root": "high"})
    rewritten(module, rewright.Pass(rules(BOTH.replace("ALLOW", "")), "joint"))
    assert aten.aminmax.default in calls(module)
    readers = (only(module, op) for op in (aten.sin.default, aten.cos.default))
    assert [reader.args[0].meta["root"] for reader in readers] == ["low", "high"]


@pytest.mark.parametrize(
    ("low", "high", "allowance", "fires"),
    [
        ({"custom": {"stream": 1}}, {"custom": {"stream": 2}}, "", False),
        ({"custom": {"stream": 1}}, {}, "", False),
        ({"custom": {"mempool": 1}}, {"custom": {"mempool": 2}}, "", False),
        ({"custom": {"stream": 1}}, {"custom": {"stream": 1, "note": 2}}, "", True),
        ({"custom": {"stream": 0}}, {}, "", True),
        ({"custom": {"stream": 1}}, {}, "allow effect", True),
        ({"preserve_flex_gemm_gemm_op": True}, {}, "allow effect", False),
    ],
)
def test_a_match_keeps_to_one_zone(rules, tmp_path, low, high, allowance, fires):
    path = rules(BOTH.replace("ALLOW", allowance))
    graph_pass = rewright.Pass(path, "joint")
    graph_pass(extremes(low, high).graph)
    assert graph_pass.refused == ({} if fires else {"effect": 1})

    pipeline = rewright.Pipeline(joint=[path], cache=tmp_path / "cache")
    assert pipeline.run(extremes({}, {}), "joint").fired
    assert bool(pipeline.run(extremes(low, high), "joint").fired) == fires


def test_a_node_that_a_rule_made_is_in_the_zone_of_its_root(rules):
    path = rules(
        "rule first { match aten.amax(x) rewrite aten.max(x) }" + BOTH.replace("ALLOW", "")
    )
    module = traced(lambda x: (x.amax().sin(), x.min().cos()), torch.ones(4))
    only(module, aten.amax.default).meta["custom"] = {"stream": 1}
    graph_pass = rewright.Pass(path, "joint")
    graph_pass(module.graph)
    assert (graph_pass.fired, graph_pass.refused) == ({"first": 1}, {"effect": 1})


@pytest.mark.parametrize(("within", "fired"), [("flex_gemm", {}), ("cond", {"fuse_addmm": 1})])
def test_the_product_of_a_flex_gemm_stays_before_it_is_marked(within, fired):
    module = captured(lambda a: aten.mm.default(a, a) + a, torch.ones(4, 4))
    only(module, aten.mm.default).meta["source_fn_stack"].insert(0, (within, None))
    graph_pass = rewright.Pass("std/matmul.rw", "pre_grad")
    graph_pass(module.graph)
    assert graph_pass.fired == fired


# ---- What no type shows ----


def convolves_one_channel(x, w):
    gray = x.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format)
    return torch.conv2d(gray, w).view(2, -1)


def splits_a_column(x, w):
    column = x.view(1, -1).t().clone(memory_format=torch.contiguous_format)
    return column.view(torch.int16) + 1


def writes_an_inferred_value(x, w):
    with torch.inference_mode():
        inferred = x.sin()
    return inferred.clone().add_(1)


def casts_a_written_leaf(x, w):
    image = x.view(2, 1, 5, 5)
    with torch.autocast("cpu"):
        before = torch.conv2d(image, w)
        with torch.no_grad():
            w.add_(1)
        return torch.conv2d(image, w.clone()) - before


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (convolves_one_channel, "type"),
        (splits_a_column, "type"),
        (writes_an_inferred_value, "autograd"),
        (casts_a_written_leaf, "mutation"),
    ],
)
def test_a_clone_stays_where_eager_mode_could_tell(tmp_path, function, reason):
    def inputs():
        return torch.ones(2, 5, 5, 1), torch.ones(4, 1, 3, 3, requires_grad=True)

    (tmp_path / "r.rw").write_text("rule r { match aten.clone(x, ...) rewrite x }")
    graph_pass = rewright.Pass(tmp_path / "r.rw", "pre_grad")
    compiled, _ = staged(graph_pass, "pre_grad", function)
    torch.testing.assert_close(compiled(*inputs()), function(*inputs()))
    assert graph_pass.refused == {reason: 1}
