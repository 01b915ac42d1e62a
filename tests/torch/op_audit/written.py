"""Calls that samples lack: Python's own syntax, and the corners where an op writes or aliases."""

import inspect
import re

import torch

from .call import Call

TENSORS = {
    "x": lambda: torch.randn(2, 3),
    "y": lambda: torch.rand(2, 3) + 1,
    "turned": lambda: torch.randn(3, 2).t(),
    "square": lambda: torch.randn(3, 3),
    "row": lambda: torch.randn(3),
    "spread": lambda: torch.rand(3) + 1,
    "scalar": lambda: torch.randn(()),
    "nothing": lambda: torch.randn(0, 3),
    "wide": lambda: torch.randn(2, 3, dtype=torch.float64),
    "wave": lambda: torch.randn(2, 3, dtype=torch.complex64),
    "line": lambda: torch.randn(2, 3, 4),
    "cube": lambda: torch.randn(3, 3, 3),
    "theta": lambda: torch.randn(1, 2, 3),
    "image": lambda: torch.randn(2, 3, 4, 4),
    "volume": lambda: torch.randn(2, 3, 2, 2, 2),
    "last": lambda: torch.randn(2, 3, 4, 4).contiguous(memory_format=torch.channels_last),
    "i": lambda: torch.tensor([1, 0]),
    "j": lambda: torch.tensor([3, 2]),
    "one": lambda: torch.tensor(1),
    "start": lambda: torch.tensor([0]),
    "mask": lambda: torch.tensor([True, False]),
}

INDICES = """
    0 | -1 | None | Ellipsis | True | i | one | mask | [1, 0] | (1, 0) | (i, 0) | (one, 0) | ()
    slice(None, None, None) | slice(1, None, None) | slice(None, -1, 2) | slice(one, None, None)
    (Ellipsis, 0) | (Ellipsis, None) | (Ellipsis, None, slice(None, None, None))
    (Ellipsis, slice(None, 2, None)) | (Ellipsis, 1, slice(None, None, None))
    (slice(None, None, None), 1) | (slice(None, None, None), None, Ellipsis)
    (slice(None, None, None), [0, 2]) | (0, None, slice(1, 3, None)) | (None, Ellipsis, i)
"""

# `F` stands for torch.nn.functional, and `aten` and `prims` for those of torch.ops.
CORNERS = """
    x.to(torch.float32) | x.to(torch.float64) | x.to(dtype = torch.float32) | x.to(y) | x.to(wide)
    x.to('cpu') | x.to(device(type='cpu')) | x.to(device = 'cpu') | x.to('cpu', torch.float32)
    x.to('cpu', torch.float64) | x.to('cpu', dtype = torch.float32) | x.to('cpu', None)
    x.to('cpu', non_blocking = True) | x.to(torch.float32, copy = True) | x.to('cpu', copy = True)
    x.to(device = 'cpu', dtype = torch.float64) | x.to(torch.float32, non_blocking = True)
    image.to(memory_format = torch.channels_last) | last.to(memory_format = torch.channels_last)
    x.type() | x.type(torch.float32) | x.type(torch.float64) | x.type_as(y) | x.type_as(wide)
    x.cpu() | x.float() | wide.float() | x.double() | i.long() | mask.bool() | x.dequantize()
    prims.convert_element_type(x, torch.float32) | prims.convert_element_type(x, torch.float64)
    aten._to_copy(x, dtype = torch.float32) | aten._to_copy(x, dtype = torch.float64)
    x.contiguous() | turned.contiguous() | last.contiguous(memory_format = torch.channels_last)
    image.contiguous(memory_format = torch.channels_last) | turned.ravel() | x.ravel()
    x.reshape(6) | turned.reshape(6) | turned.reshape(2, 3) | turned.flatten() | x.flatten()
    x.view(3, 2) | x.view((6,)) | x.view(torch.int32) | aten._unsafe_view(x, [6]) | x.view_as(y)
    x.sum_to_size(2, 3) | x.sum_to_size(1, 3) | x.conj_physical() | wave.conj_physical()
    x.to_dense() | aten.lift(x) | aten.lift_fresh(x) | aten.lift_fresh_copy(x) | x.detach()
    torch.unsafe_chunk(x, 2) | torch.unsafe_split(x, 1) | torch.unsafe_split_with_sizes(x, [1, 1])
    torch.atleast_1d(x) | torch.atleast_3d(x, y) | torch.atleast_2d([row, x])
    torch.broadcast_tensors(x, row) | torch.meshgrid(row, spread) | torch.cartesian_prod(row)
    torch.einsum('ij->ji', x) | torch.einsum('ii->i', square) | torch.einsum('ij,ij', [x, y])
    torch.block_diag(x) | torch.chain_matmul(x) | torch.cat([x]) | torch.stack([x]) | x.tile(1)
    torch.hstack([x]) | torch.column_stack([row]) | torch.diff(x, 0) | x.roll(0) | x.flip([])
    x.rot90(0) | x.repeat(1, 1) | square.matrix_power(1)
    torch.fft.fftn(wave, dim = []) | i.round() | i.ceil() | i.nan_to_num() | x.pow(1) | x.sum([])
    scalar.sum() | scalar.cumsum(0) | scalar.msort() | row.diagflat() | row.repeat_interleave(1)
    F.pad(x, (0, 0)) | F.pad(x, (-1, 0)) | F.pad(line, (0, 0), 'circular') | F.interpolate(image, 4)
    F.adaptive_avg_pool2d(image, (None, 2)) | F.adaptive_avg_pool2d(image, 4)
    F.max_pool2d(image, 1)
    F.pixel_shuffle(image, 1) | F.pixel_unshuffle(image, 1) | F.channel_shuffle(image, 1)
    F.softmax(x) | F.log_softmax(x)
    F.dropout(x) | F.dropout(x, 0.0) | F.dropout(x, 0.5, False) | F.dropout(x, 0.5, True, True)
    F.dropout(x, 0.5, False, True) | F.dropout(nothing) | F.dropout(x, 1.0) | F.dropout1d(line)
    F.dropout1d(x, 0.5, False) | F.dropout1d(line, 0.5, True, True) | F.dropout2d(image, 0.5, False)
    F.dropout3d(image, 0.0) | F.alpha_dropout(x) | F.alpha_dropout(x, 0.5, True, True)
    F.feature_alpha_dropout(image) | F.feature_alpha_dropout(image, 0.5, True, True)
    aten.native_dropout(x, 0.5, None) | aten.native_dropout(x, 0.5, False) | F.gumbel_softmax(x)
    F.relu(x, True) | F.elu(x, 1.0, True) | F.hardtanh(x, -1.0, 1.0, True)
    F.rrelu(x, training = True)
    F.threshold(x, 0.5, 2.0, True) | F.threshold(x, 0.5, 2.0, inplace = True)
    F.normalize(x, out = y)
    F.batch_norm(image, row, spread) | F.batch_norm(image, row, spread, training = True)
    F.batch_norm(image, row, spread, None, None, True)
    F.batch_norm(image, None, None, row, spread, True)
    F.instance_norm(image, row, spread)
    F.instance_norm(image, row, spread, use_input_stats = False)
    aten.native_batch_norm(image, None, None, row, spread, True, 0.1, 1e-05)
    aten._batch_norm_impl_index(image, None, None, row, spread, True, 0.1, 1e-05, True)
    aten.batch_norm_update_stats(image, row, spread, 0.1)
    F.embedding(i, y, max_norm = 0.5) | F.embedding(i, y, -1) | F.embedding(i, y, 0)
    F.embedding_bag(i, y, start, 0.5)
    F.scaled_dot_product_attention(line, line, line, dropout_p = 0.5)
    F.cross_entropy(x, i, reduce = False) | F.mse_loss(x, y, False) | F.l1_loss(x, y, weight = y)
    F.upsample(image, 2) | F.upsample_nearest(image, 2) | F.upsample_bilinear(image, 2)
    F.conv1d(line, line) | F.conv2d(image, image, padding = 1) | F.conv3d(volume, volume)
    F.conv_transpose1d(x, line) | F.conv_transpose2d(line, image, stride = 2)
    F.conv_transpose3d(image, volume) | F.conv_tbc(cube, cube, row) | F.linear(x, square, row)
    F.bilinear(x, y, cube) | F.avg_pool1d(line, 2) | F.avg_pool2d(image, 2)
    F.avg_pool3d(volume, 2)
    F.adaptive_avg_pool1d(line, 2) | F.adaptive_max_pool3d(volume, 1) | F.max_pool1d(line, 2)
    F.max_pool3d(volume, 2) | F.max_pool2d(image, 2, return_indices = True)
    F.lp_pool1d(line, 2, 2)
    F.lp_pool2d(image, 2, 2) | F.lp_pool3d(volume, 2, 2) | F.affine_grid(theta, (1, 1, 2, 2))
    F.fold(x, (1, 4), (1, 2)) | F.native_channel_shuffle(image, 3) | F.one_hot(i) | F.pdist(x)
    F.cosine_similarity(x, y) | F.pairwise_distance(x, y) | F.prelu(x, row) | F.gelu(x) | F.tanh(x)
    F.sigmoid(x) | F.logsigmoid(x) | F.softplus(x) | F.softshrink(x) | F.hardshrink(x) | F.relu_(x)
    F.celu_(x) | F.elu_(x) | F.selu_(x) | F.hardtanh_(x) | F.leaky_relu_(x) | F.rrelu_(x)
    F.threshold_(x, 0.5, 2.0) | F.triplet_margin_with_distance_loss(x, y, turned)
    x.__abs__() | x.__neg__() | x.__pos__() | i.__invert__() | x.__div__(y) | x.__idiv__(y)
    x.__matmul__(square) | x.__setitem__(0, 1.0) | x.__rtruediv__(2) | torch.Size([2, 3])
    torch.mul(x, 3, out = y) | torch.add(x, y, alpha = 2) | torch.add(input = x, other = y)
    torch.sum(x, axis = 1, keepdims = True) | torch._foreach_mul_([x, y], 2) | torch.relu_(x)
    x.copy_(y) | x.copy_(other = y) | x.set_(y) | x.unsqueeze_(0) | x.resize_(6)
    x.requires_grad_()
    i.where(mask, j) | torch.nonzero(x, as_tuple = True) | x.nonzero(as_tuple = True)
    x.split(1) | x.split([1, 2], dim = 1) | torch.split(x, (1, 1)) | x.norm() | x.norm(1, 0)
    torch.norm(square, 'nuc') | x.unique() | x.unique_consecutive() | x.polygamma(1) | x.tolist()
    torch.tensor([1.0, 2.0]) | torch.tensor(x) | torch.as_tensor(x) | torch.asarray(x)
    x.new_tensor([1.0]) | x.new_zeros(2, 3) | torch.zeros(2, 3, dtype = torch.int64)
    torch.rand(2, 3)
    torch.zeros(2, requires_grad = False) | torch.add(x, y, out = None)
    torch.arange(1, 5, device = 'cpu')
    x.size() | x.size(0) | x.stride() | x.stride(0) | x.numel() | x.nelement() | x.dim()
    x.ndimension()
    x.element_size() | x.storage_offset() | x.is_contiguous() | scalar.item() | len(x) | abs(x)
    aten.sym_size.int(x, 0) | aten.sym_numel(x) | aten.sym_stride.int(x, 0) | torch.numel(x)
    getattr(wave, 'real') | getattr(wave, 'imag') | torch._C._autograd._get_data_attr(x)
    operator.neg(x) | operator.pos(x) | operator.invert(i) | operator.matmul(x, square)
    operator.imatmul(x, square) | operator.not_(one) | operator.is_(x, y) | math.floor(scalar)
    torch._C._log_api_usage_once('audit') | torch._check(True) | torch.manual_seed(1)
    aten._assert_tensor_metadata(x, dtype = torch.float32)
"""

ATTRIBUTES = "T mT H mH real data shape ndim dtype device requires_grad"
ARITHMETIC = "add sub mul truediv floordiv mod pow"
BITWISE = "and_ or_ xor lshift rshift"
COMPARISONS = "eq ne lt le gt ge"


def items(table):
    return [item for line in table.strip().splitlines() for item in line.strip().split(" | ")]


def operator_texts():
    for names, left, right in ((ARITHMETIC, "y", "spread"), (BITWISE, "i", "j")):
        for name in names.split():
            for operands in (f"{left}, {right}", f"{left}, 2", f"2, {right}"):
                yield f"operator.{name}({operands})"
                yield f"operator.i{name.rstrip('_')}({operands})"
            yield from (f"{left}.__{form}{name.rstrip('_')}__({right})" for form in ("", "r", "i"))
    for name in COMPARISONS.split():
        yield from (f"operator.{name}({each})" for each in ("x, y", "x, 0", "0, x"))
        yield f"x.__{name}__(y)"


def in_place_texts():
    """Every function of torch.nn.functional that takes one tensor and has `inplace`."""
    for name, function in inspect.getmembers(torch.nn.functional, inspect.isfunction):
        parameters = inspect.signature(function).parameters
        required = [each for each in parameters.values() if each.default is each.empty]
        if "inplace" in parameters and len(required) == 1:
            yield f"F.{name}({'line' if '1d' in name else 'image'}, inplace = True)"


def texts():
    yield from items(CORNERS)
    yield from operator_texts()
    yield from in_place_texts()
    yield from (f"getattr(x, '{name}')" for name in ATTRIBUTES.split())
    for index in items(INDICES):
        yield f"operator.getitem(line, {index})"
        yield f"operator.setitem(line, {index}, scalar)"


def written_call(text):
    text = re.sub(
        r"^(aten|prims)\.", r"torch.ops.\1.", re.sub(r"^F\.", "torch.nn.functional.", text)
    )
    names = [name for name in re.findall(r"(?<![.'\w])\w+", text) if name in TENSORS]
    callee = text.partition("(")[0]
    receiver, _, method = callee.partition(".")
    tensors = {name: TENSORS[name]() for name in names}
    return Call(f".{method}" if receiver in TENSORS else callee, text, tensors)


def written_calls():
    torch.default_generator.manual_seed(0)
    return [written_call(text) for text in texts()]
