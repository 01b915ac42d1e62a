"""Every private name of PyTorch that the package uses. No other module may bring one in.

PyTorch renames these freely. A missing one must not end in a bare ImportError, or worse in a check
that is quietly skipped, so each is looked for here, and raises UnsupportedTorch. They are of four
kinds:

- What Dynamo loads anyway is imported at once, and the other modules import it from here.
- The rest of Inductor is slow to load, so each of its names has a function, marked `@_late`.
- Attributes of objects are read in place, for speed, and are listed in ATTRIBUTES.
- Keys of `node.meta`, and other names that only a compilation brings about, are listed in WORDS.

On a release that is not supported, the late names and the words are checked at import too.
"""

# ruff: noqa: F401

import functools
import inspect
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar

import torch

from ._error import Error

OLDEST, NEWEST = (2, 10), (2, 14)
RELEASE = tuple(int(number) for number in re.findall(r"\d+", torch.__version__)[:2])

_Result = TypeVar("_Result")


class UnsupportedTorch(Error, ImportError):
    """This PyTorch lacks something that the package needs."""


def _unsupported(problem: str) -> UnsupportedTorch:
    oldest, newest = (f"{major}.{minor}" for major, minor in (OLDEST, NEWEST))
    return UnsupportedTorch(
        f"rewright supports PyTorch {oldest} to {newest}, and cannot work with this "
        f"PyTorch {torch.__version__}: {problem}"
    )


@contextmanager
def _required() -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError) as cause:
        raise _unsupported(str(cause).partition(" (")[0]) from cause  # without the module's path


with _required():
    from torch._C import DispatchKey
    from torch._C import _autocast_supported_devices as autocast_supported_devices
    from torch._C import _dispatch_get_all_op_names as dispatch_get_all_op_names
    from torch._C import _dispatch_has_kernel as dispatch_has_kernel
    from torch._C import _dispatch_key_for_device as dispatch_key_for_device
    from torch._C import _dispatch_keys as dispatch_keys
    from torch._C import _fx_map_arg as fx_map_arg
    from torch._C import _get_sdp_priority_order as get_sdp_priority_order
    from torch._C import _is_any_autocast_enabled as is_any_autocast_enabled
    from torch._C import _len_torch_dispatch_stack as len_torch_dispatch_stack
    from torch._C import _nn as nn_functions
    from torch._C import _set_deterministic_algorithms as set_deterministic_algorithms
    from torch._C import _set_grad_enabled as set_grad_enabled
    from torch._C import _set_mkldnn_enabled as set_mkldnn_enabled
    from torch._C import _set_sdp_priority_order as set_sdp_priority_order
    from torch._C import _set_throw_on_mutable_data_ptr as throw_on_data_ptr
    from torch._C import _set_warn_deprecated_on_mutable_data_ptr as warn_on_data_ptr
    from torch._C import _storage_address as storage_address  # type: ignore[attr-defined]
    from torch._C._functorch import is_batchedtensor, is_functorch_wrapped_tensor
    from torch._dispatch.python import enable_python_dispatcher
    from torch._dynamo import config as dynamo_config
    from torch._dynamo.callback import callback_handler
    from torch._dynamo.exc import ShortenTraceback, TensorifyScalarRestartAnalysis
    from torch._dynamo.output_graph import OutputGraph
    from torch._dynamo.symbolic_convert import InstructionTranslator, TensorifyState
    from torch._dynamo.utils import counters
    from torch._dynamo.variables.builder import GraphArg
    from torch._functorch import config as functorch_config
    from torch._functorch._aot_autograd.descriptors import (
        BackwardTokenAOTInput,
        BufferAOTInput,
        ForwardTokenAOTInput,
        ParamAOTInput,
        PlainAOTInput,
        SubclassGetAttrAOTInput,
        SyntheticBaseAOTInput,
        TangentAOTInput,
        ViewBaseAOTInput,
    )
    from torch._functorch._aot_autograd.logging_utils import get_aot_compilation_context
    from torch._functorch._aot_autograd.schemas import MutationType, ViewAndMutationMeta
    from torch._guards import CompileContext, TracingContext, detect_fake_mode, tracing
    from torch._higher_order_ops.auto_functionalize import (
        auto_functionalized,
        auto_functionalized_v2,
        get_mutable_args,
    )
    from torch._higher_order_ops.effects import _get_effect as get_effect
    from torch._higher_order_ops.effects import with_effects
    from torch._higher_order_ops.flex_attention import flex_attention
    from torch._higher_order_ops.triton_kernel_wrap import (
        kernel_side_table,
        triton_kernel_wrapper_functional,
        triton_kernel_wrapper_mutation,
    )
    from torch._higher_order_ops.wrap import wrap_with_autocast, wrap_with_set_grad_enabled
    from torch._inductor import config as inductor_config
    from torch._inductor import inductor_prims  # it registers an op that the library makes
    from torch._inductor.custom_graph_pass import CustomGraphPass
    from torch._inductor.freezing_utils import is_frozen_param
    from torch._library.custom_ops import OPDEFS, CustomOpDef
    from torch._library.custom_ops import _maybe_get_opdef as maybe_get_opdef
    from torch._library.simple_registry import SimpleLibraryRegistry
    from torch._library.simple_registry import singleton as simple_registry
    from torch._library.utils import get_layout_constraint_tag, is_builtin
    from torch._ops import HigherOrderOperator, OperatorBase, OpOverload, OpOverloadPacket
    from torch._prims_common import is_contiguous_or_false
    from torch._subclasses.fake_tensor import (
        FakeTensor,
        FakeTensorMode,
        disable_fake_tensor_cache,
        maybe_get_fake_mode,
        unset_fake_temporarily,
    )
    from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
    from torch._tensor_str import printoptions
    from torch.amp.autocast_mode import _enter_autocast as enter_autocast
    from torch.amp.autocast_mode import _exit_autocast as exit_autocast
    from torch.autograd.grad_mode import _enter_inference_mode as enter_inference_mode
    from torch.autograd.grad_mode import _exit_inference_mode as exit_inference_mode
    from torch.fx.experimental import _config as shape_config
    from torch.fx.experimental.proxy_tensor import (
        _should_save_eager_input_vals as should_save_eager_input_vals,
    )
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.fx.experimental.symbolic_shapes import (
        DimDynamic,
        ShapeEnv,
        StatelessSymbolicContext,
        guard_or_false,
        guard_scalar,
        statically_known_true,
    )
    from torch.fx.graph_module import _assign_attr as assign_attr
    from torch.fx.node import _get_qualified_name as get_qualified_name
    from torch.fx.node import _side_effectful_functions as side_effectful_functions
    from torch.fx.passes.shape_prop import _extract_tensor_metadata as extract_tensor_metadata
    from torch.fx.proxy import _COPY_META_FIELDS as COPY_META_FIELDS
    from torch.library import _scoped_library as scoped_library
    from torch.nn.attention import _cur_sdpa_kernel_backends as cur_sdpa_kernel_backends
    from torch.nn.attention import _sdpa_kernel as set_sdpa_kernels
    from torch.utils._dtype_abbrs import dtype_abbrs
    from torch.utils._python_dispatch import _disable_current_modes as disable_current_modes
    from torch.utils._python_dispatch import is_traceable_wrapper_subclass
    from torch.utils._pytree import (
        tree_flatten,
        tree_is_leaf,
        tree_leaves,
        tree_map,
        tree_unflatten,
    )
    from torch.utils._sympy.functions import FloorDiv, Max, Min, Mod, PythonMod

    check = torch._check
    fused_sdp_choice = torch.ops.aten._fused_sdp_choice.default
    make_subclass = torch.Tensor._make_subclass
    sym_sqrt = torch._sym_sqrt  # type: ignore[attr-defined]
    # Dynamo's graphs call these, or wrappers with the same names.
    autograd_grad = torch._functorch.eager_transforms._autograd_grad
    grad_increment_nesting = torch._C._functorch._grad_increment_nesting
    make_dual = torch._make_dual

# ---- What the supported releases differ in ----

# Whether a hook of Inductor's configuration may hold a list of passes.
HOOKS_TAKE_LISTS = hasattr(torch._inductor.custom_graph_pass, "get_custom_graph_passes")
# The classes of passes that Inductor calls with `is_inference` after the joint stage.
INFERENCE_AWARE_PASSES: tuple[Any, ...] = ()
if RELEASE >= (2, 12):
    with _required():
        INFERENCE_AWARE_PASSES = (torch._inductor.custom_graph_pass.CustomInferenceAwareGraphPass,)


def is_tensorify_enabled() -> bool:
    """Whether AOTAutograd restarts Dynamo for dynamic floats. A user can turn that step off.

    It matters only in the releases whose caches come before pre-grad.
    """
    if RELEASE < (2, 12):
        return True
    if RELEASE < (2, 13):  # it has no function to ask
        return os.environ.get("TENSORIFY_PYTHON_SCALARS") not in ("0", "FALSE")
    return torch._dynamo.utils._is_tensorify_enabled()


# ---- Attributes of PyTorch's objects ----

with _required():
    ATTRIBUTES: dict[Any, str] = {
        torch.Tensor: "_base _version",
        torch.fx.Node: "_args _erased _input_nodes _kwargs _next _prev _remove_from_list "
        "_update_args_kwargs",
        torch.fx.Graph: "_codegen _find_nodes_lookup_table _graph_namespace _insert _len _root "
        "_target_to_str",
        torch.fx.graph._FindNodesLookupTable: "insert table",
        torch.fx.graph._Namespace: "_used_names associate_name_with_obj create_name",
        torch.fx.GraphModule: "_create_node_hooks _erase_node_hooks _replace_hooks",
        torch.fx.passes.shape_prop.TensorMetadata: "requires_grad",
        type(kernel_side_table): "id_to_kernel",
        OpOverload: "_op_dk _overloadname _schema overloadpacket",
        OpOverloadPacket: "_qualified_op_name",
        CustomOpDef: "_abstract_fn _backward_fn _init_fn _qualname _setup_context_fn "
        "_torch_dispatch_fns",
        SimpleLibraryRegistry: "_data",
        FakeTensor: "item_memo",
        FakeTensorMode: "_allow_unsafe_data_ptr_access allow_non_fake_inputs",
        ShapeEnv: "_check_frozen pending_fresh_unbacked_symbols",
        CompileContext: "attempt compile_id",
        TracingContext: "aot_graph_name ddp_optimizer_ctx fake_mode fw_metadata "
        "get_traced_code params_flat_unwrap_subclasses",
        ViewAndMutationMeta: "input_info output_info static_input_indices",
        InstructionTranslator: "current_tx",
        OutputGraph: "frame_state graph tracing_context",
        GraphArg: "pass_arg_as_tensor",
        TensorifyState: "force_specializations should_specialize specialize",
        torch._dynamo.symbolic_convert: "tls",
        torch._dynamo.utils: "_is_tensorify_enabled" if RELEASE >= (2, 13) else "",
        dynamo_config: "caching_precompile",
        functorch_config: "bundled_autograd_cache functionalize_rng_ops",
        inductor_config: "enable_auto_functionalized_v2 fallback_random freezing "
        "joint_custom_post_pass joint_custom_pre_pass post_grad_custom_post_pass "
        "post_grad_custom_pre_pass pre_grad_custom_pass",
        shape_config: "backed_size_oblivious",
    }


def _has(owner: Any, name: str) -> bool:
    """A class has an attribute also if its constructor gives one to each instance."""
    if hasattr(owner, name):
        return True
    if not isinstance(owner, type):
        return False
    if any(name in vars(base) for base in owner.__mro__):  # a descriptor may need an instance
        return True
    methods = (inspect.unwrap(getattr(owner, each, None)) for each in ("__init__", "_init"))  # type: ignore[arg-type]
    return any(name in method.__code__.co_names for method in methods if inspect.isfunction(method))


def _check_attributes() -> None:
    for owner, names in ATTRIBUTES.items():
        for name in names.split():
            if not _has(owner, name):
                raise _unsupported(f"{owner.__name__} has no attribute {name!r}")


def current_translator() -> Any:
    """What is tracing a frame for Dynamo in this thread, or None."""
    return getattr(torch._dynamo.symbolic_convert.tls, "current_tx", None)


# ---- What Dynamo remembers of functions, and what `compare` needs to repeat a call ----

with _required():
    from torch._C import _current_graph_task_id as current_graph_task_id
    from torch._C._autograd import _unsafe_set_version_counter as set_versions
    from torch._C._dynamo.eval_frame import _debug_get_cache_entry_list, reset_code
    from torch._dynamo import pgo
    from torch._dynamo.convert_frame import input_codes, output_codes
    from torch._dynamo.eval_frame import OptimizedModule, innermost_fn
    from torch._dynamo.pgo import _CODE_STATE, CodeState
    from torch.utils._python_dispatch import TorchDispatchMode

    to_copy = torch.ops.aten._to_copy.default


def uncompiled(model: Callable[..., Any]) -> Callable[..., Any]:
    """What was given to torch.compile, if `model` is its result."""
    return model._orig_mod if isinstance(model, OptimizedModule) else innermost_fn(model)


def traced_codes() -> list[CodeType]:
    codes = (reference() for reference in (*input_codes.seen, *output_codes.seen))
    return [code for code in codes if code is not None]


def count_compiled(code: CodeType) -> int:
    return len(_debug_get_cache_entry_list(code))


def swap_seen_shapes(*earlier: Any) -> Any:
    """Replaces the record by which shapes become dynamic, with an earlier one or an empty one."""
    present = pgo._CODE_STATE
    pgo._CODE_STATE = earlier[0] if earlier else defaultdict(CodeState)
    return present


# ---- Names that exist only during a compilation ----

# By a file of PyTorch that has them. Where one is absent from a graph or from the stack, the
# package concludes that there is nothing to heed, and so a renamed one would go unnoticed.
WORDS = {
    "_dynamo/output_graph.py": "_dynamo_source example_value grapharg",
    "_dynamo/symbolic_convert.py": "tls.current_tx",
    "_dynamo/variables/builder.py": "_dynamo_static_input_type tensor_dict",
    "_functorch/_aot_autograd/graph_capture.py": "desc",
    "_functorch/partitioners.py": "ac_graph_id partitioner_tag recompute tangents",
    "_inductor/compile_fx.py": "_compile_fx_inner aot_autograd_model cache_info cache_state "
    "fw_compiler_freezing",
    "_inductor/freezing_utils.py": "_is_frozen_param",
    "_inductor/pattern_matcher.py": "mutation_region_id",
    "export/_unlift.py": "_guards_fn",
    "fx/experimental/proxy_tensor.py": "eager_input_vals tensor_meta unbacked_bindings",
    "fx/proxy.py": "custom from_node nn_module_stack source_fn_stack",
    "_functorch/_aot_autograd/streams.py": "stream",
}
if RELEASE >= (2, 14):
    WORDS["_dynamo/variables/memory.py"] = "mempool mempool_device"
    WORDS["_functorch/autograd_function.py"] = "saved_tensor_with_no_vc_check"
    WORDS["_higher_order_ops/flex_gemm.py"] = "preserve_flex_gemm_gemm_op"


def _check_words() -> None:
    for file, words in WORDS.items():
        path = Path(torch.__file__).parent / file
        if not path.exists():
            raise _unsupported(f"it has no file torch/{file}")
        text = path.read_text(encoding="utf-8")
        for word in words.split():
            if not re.search(rf"\b{re.escape(word)}\b", text):
                raise _unsupported(f"torch/{file} does not have the name {word!r}")


# ---- Names in modules that are slow to load ----

_LATE: list[Callable[[], object]] = []


def _late(load: Callable[[], _Result]) -> Callable[[], _Result]:
    """For a function that imports something, and gives it."""
    checked = functools.cache(_required()(load))
    _LATE.append(checked)
    return checked


@_late
def inductor_lowerings() -> dict[Any, Any]:
    from torch._inductor.lowering import lowerings

    return lowerings


@_late
def decomposition_selector() -> Callable[[], dict[Any, Callable[..., Any]]]:
    from torch._inductor.decomposition import select_decomp_table

    return select_decomp_table


@_late
def random_replacer() -> Callable[[torch.fx.GraphModule], object]:
    from torch._inductor.fx_passes.replace_random import replace_random_passes

    return replace_random_passes


@_late
def flex_kernel_options() -> Callable[..., Any]:
    from torch.nn.attention.flex_attention import _apply_kernel_options

    return _apply_kernel_options


@_late
def pattern_matcher() -> Any:
    from torch._inductor import pattern_matcher as module
    from torch._inductor.pattern_matcher import _return_true, fwd_only, is_mutation_op

    return module


def default_extra_check() -> object:
    return pattern_matcher()._return_true


def is_pattern_matcher_loaded() -> bool:
    return "torch._inductor.pattern_matcher" in sys.modules


@_late
def _inductor_state() -> tuple[Any, type]:
    from torch._inductor.virtualized import NullHandler, V

    return V, NullHandler


def is_under_inductor() -> bool:
    if "torch._inductor.virtualized" not in sys.modules:
        return False
    state, unset = _inductor_state()
    return not isinstance(state.fake_mode, unset)


@_late
def cache_owners() -> dict[str, Any]:
    """The class or module that has each of the functions that _cached.py wraps."""
    from torch._functorch._aot_autograd.aot_autograd_result import GenericAOTAutogradResult
    from torch._functorch._aot_autograd.autograd_cache import AOTAutogradCache
    from torch._inductor import compile_fx
    from torch._inductor.codecache import FxGraphCache

    owners: dict[str, Any] = {
        "_lookup": AOTAutogradCache,
        "save": AOTAutogradCache,
        "wrap_post_compile": GenericAOTAutogradResult,
        "fx_codegen_and_compile": compile_fx,
        "cache_hit_post_compile": FxGraphCache,
    }
    for name, owner in owners.items():
        getattr(owner, name)
    return owners


def check_the_rest() -> None:
    """What would take too long at every import. The tests do it for the supported releases."""
    _check_words()
    for load in _LATE:
        load()


_check_attributes()
if not OLDEST <= RELEASE <= NEWEST:
    check_the_rest()
