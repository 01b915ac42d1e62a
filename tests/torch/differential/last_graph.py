"""Stands in for Inductor's code generation: runs its last passes, and interprets the result."""

import torch
from torch._inductor import compile_fx
from torch._inductor.lowering import inplace_foreach_ops
from torch._inductor.virtualized import V
from torch._library.utils import get_layout_constraint_tag
from torch.fx import GraphModule, Interpreter
from torch.utils._pytree import tree_map

from . import regions

_HIGHER_ORDER = regions.higher_order_ops(lambda body, *operands: body(*operands))


def inner_compile(module, inputs, is_inference=False, **_):
    """The steps of `codegen_and_compile`, up to the lowering."""
    compile_fx.view_to_reshape(module)
    with torch.no_grad():
        fake_mode = compile_fx.fake_tensor_prop(module, inputs)
    compile_fx._recursive_record_original_output_strides(module)
    with V.set_fake_mode(fake_mode):
        compile_fx._recursive_post_grad_passes(module, is_inference=is_inference)

    def run(arguments):
        # Generated code counts no versions, and its views are not autograd's.
        with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._DisableAutocast():
            return _Lowered(module).run(*arguments)

    run._boxed_call = True
    return run


def _with_strides(value, strides):
    if not isinstance(value, torch.Tensor) or strides is None:
        return value
    triples = zip(value.shape, value.stride(), strides, strict=True)
    if all(size < 2 or has == wanted for size, has, wanted in triples):
        return value
    # Copying by index also works where the elements overlap.
    size = 1 + sum((length - 1) * step for length, step in zip(value.shape, strides, strict=True))
    places = torch.arange(size).as_strided(value.shape, strides)
    storage = value.new_zeros(size).index_put_([places], value)
    return storage.as_strided(value.shape, strides)


def _place(value):
    if not isinstance(value, torch.Tensor):
        return id(value)
    layout = value.dtype, value.shape, value.stride(), value.storage_offset()
    return value.untyped_storage()._cdata, layout


class _Lowered(Interpreter):
    """Like the lowering, it gives outputs and custom kernels the strides that they are due."""

    def __init__(self, module):
        super().__init__(module, garbage_collect_values=False)
        self.extra_traceback = False

    def run_node(self, node):
        self.node = node
        return super().run_node(node)

    def get_attr(self, target, args, kwargs):
        value = super().get_attr(target, args, kwargs)
        if isinstance(value, GraphModule):
            return lambda *operands: _Lowered(value).run(*operands)
        return value

    def call_function(self, target, args, kwargs):
        namespace = getattr(target, "namespace", None)
        if namespace == "streams":
            return None
        if namespace == "higher_order" and target.name() in _HIGHER_ORDER:
            return _HIGHER_ORDER[target.name()](*args, **kwargs)
        if namespace == "differential" and not target._schema.is_mutable:
            args = self.constrained(target, args)
        if target is torch.ops.prims.convert_element_type.default:
            return target(*args, **kwargs).detach()  # in eager mode it copies requires_grad
        if target in inplace_foreach_ops:
            target(*args, **kwargs)
            return args[0]  # in eager mode it gives nothing
        return target(*args, **kwargs)

    def constrained(self, op, args):
        tag = get_layout_constraint_tag(op)
        if tag == torch.Tag.flexible_layout:
            return args
        if tag == torch.Tag.needs_contiguous_strides:
            return [x.contiguous() for x in args]
        if "eager_input_vals" not in self.node.meta:
            return args
        eager, _ = self.node.meta["eager_input_vals"]
        return tree_map(lambda x, like: _with_strides(x, like.stride()), tuple(args), tuple(eager))

    def output(self, target, args, kwargs):
        (outputs,) = args
        if not isinstance(outputs, list | tuple):
            return outputs
        outputs = list(outputs)
        for index in self.node.meta.get("user_visible_output_idxs", ()):
            strides = self.node.meta["original_output_strides"][index]
            outputs[index] = _with_strides(outputs[index], strides)
        # A view that changes nothing is lowered to the buffer itself.
        buffers = {}
        return [buffers.setdefault(_place(each), each) for each in outputs]
