"""The statements that programs are made of."""

import re

# In a template, `;` divides statements, and others may come between them. A statement without `=`
# gets a new name, which later ones know as $0, $1 and so on. X, Y and Z are earlier values.
# A line that ends in `;` goes on in the next.

# ---- For rules.rw ----

SINGLE_OPS = """
    X * 1 | 1 * X | X * 1.0 | X + 0 | X.clone() | X[2:].clone() | X.view(4, 4) | X.contiguous()
    X.to(torch.float32) | X[0:4] | X[0:3] | F.dropout(X, 0.5, False) | F.threshold(X, 0, 0)
    X.flatten(0, 0) | X.expand_as(X) | +X | X / 1 | X * 4 | X - 1 | X - 2 | X[1].repeat(4, 1)
    X * 5 | X + 9 | X.roll(4, 0) | X.roll(1, 0) | X.roll(3, 0)
"""
PATTERNS = """
    -X; $0 + Y                            | -X; Y + $0                  | X.neg(); torch.add($0, Y)
    -X; torch.add($0, Y, alpha=2)         | X * 2; $0 + X               | -X; $0 * Y
    X @ Y; $0 + Z                         | X.abs(); Y.abs(); $0 * $1   | X.abs(); $0.relu()
    X.detach(); $0.detach()               | X.t(); $0.t()
    X.split(2); torch.cat([$0[0], $0[1]]) | X.split(2); torch.cat([$0[1], $0[0]])
    X.sign(); X.sign()                    | X @ Y; X @ Z                | X ** 1; X.t(); $1 ** 1
    X.add(Y, alpha=2); $0.add(Z, alpha=3) | X * 6; $0.permute(0, 1)
    X.add(Y, alpha=2); $0.relu(); $0.add($1, alpha=3)
    X.add(Y, alpha=2); $0.abs(); Z.relu(); $0.add($2, alpha=3)
    X + Y; $0.relu_()                     | X + Y; F.relu($0, inplace=True)
    -X; $0 += Y; $0.relu_()               | -X; $0.add_(Y); torch.relu_($1)
    X.view(-1); $0.relu_(); $1.sum()      | X.add_(2); $0 * 3
    X[::2].clone(); $0.contiguous()       | X - 2; $0 * 3; $1.view(-1)  | X - 1; $0.reshape(-1)
    X * 8; X * 8                          | X * 8; X * 8; $0 + $1
    X.relu(); $0 + 7                      | X.abs(); $0 + 7
    torch.randint(3, (4, 4)); $0 + 1      | torch.randint(4, (4, 4)); $0 * 0
    torch.randint(5, (4, 4)); -$0
    torch.randint(6, (4, 4)); torch.randint(7, (4, 4)); $0 - $1
"""

# ---- For the library ----

# These keep whole numbers whole.
LIBRARY_EXACT = """
    X * 1 | 1 * X | X / 1 | X ** 1 | X.long(); $0 + 0 | -X; -$0 | X > 0; ~$0; ~$1 | -X; Y + $0
    -X; Y - $0 | X.permute(0, 1) | X.permute(1, 0); $0.permute(1, 0) | X.t(); $0.t()
    X.reshape(2, 2, 4).permute(1, 2, 0); $0.permute(0, 2, 1) | X.reshape(4, 4) | X.expand(4, -1)
    X.transpose(0, 1); $0.transpose(-1, 0) | X.reshape(2, 8); $0.reshape(-1) | X[0:4]
    X.view(-1); $0.view(4, 4) | X[:0]; $0 * 1; torch.cat([$1, Y]) | X.unsqueeze(1); $0.squeeze(1)
    X.slice_scatter(Y, 0, 0, 4) | X.clone(); $0.t(); $1.contiguous() | X.float()
    X.double(); $0.float() | X.bfloat16(); $0.float(); $1.double()
    X.split(2); torch.cat($0) | X.chunk(2, 1); torch.cat($0, -1) | torch.cat([X])
    torch.cat([X, Y]); $0.split(4); $1[0]; $1[1] | torch.cat([X[:1], Y[:1]]); torch.cat([$0, Z[2:]])
    X.split(2); $0[0].split(1); $1[1]; $0[1] | X @ Y; $0 + Z | X @ Y; Z[0] + $0
    F.linear(X, Y); $0 + Z[0] | X.amax(1); X.max() | X.amin(0, True); X.amin() | X.relu(); $0.relu()
    torch.zeros(4, 4); X + $0 | torch.ones(4, 4).tril(3) > 0; X.masked_fill(~$0, 5)
    torch.arange(4) >= 0; torch.where($0, X, Y)
    F.linear(X, Y); $0[-1] | X.relu(); $0[:1] | X + Y; $0[1:3] | X * Y[0]; $0.relu(); $1[2]
    X.double(); $0[1] | X - Y; $0[1]; $0[1] | X + Y; $0.reshape(4, 2, 2); $1[3]
    F.linear(X.reshape(2, 2, 4), Y); $0[0, -1]
    X.reshape(2, 2, 4); torch.addmm(Z[0], $0.reshape(-1, 4), Y); $1.view(2, 2, 4); $2[:, -1]
"""
# These do not. H(X) is X as two heads of four rows, and SDPA is PyTorch's fused attention.
LIBRARY_ROUNDED = """
    X.sigmoid(); X * $0 | (X * X + 1).sqrt(); $0.reciprocal() | X.mean(-1, keepdim=True); $0[1]
    X ** 3; X + 0.044715 * $0; (0.7978845608028654 * $1).tanh(); 0.5 * X * (1 + $2)
    X.pow(2).mean(-1, keepdim=True); ($0 + 0.5).rsqrt(); X * $1; $2 * Y[0]
    X.bfloat16(); F.rms_norm($0.float(), [4], eps=0.5); $1.bfloat16()
    X - X.mean(-1, keepdim=True); $0.pow(2).mean(-1, keepdim=True); $0 / ($1 + 0.5).sqrt()
    F.layer_norm(X, [4], eps=0.5); $0 * Y[0]; $1 + Z[1] | F.layer_norm(X, [4], eps=0.5); $0[-1]
    X * 0.5; $0.softmax(-1) | F.linear(X, Y); F.batch_norm($0, torch.ones(4), torch.ones(4) * 3)
    H(X) @ H(Y).transpose(-2, -1); $0 * 0.25; $1.softmax(-1); $2 @ H(Z); $3.reshape(4, 4)
    X[None] @ Y[None].transpose(1, 2); $0.div_(8); $1.softmax(-1); $2 @ Z[None]; $3[0]
    H(X) @ H(Y).transpose(2, 3); $0 / 4 + Z.detach(); $1.softmax(-1); $2 @ H(X); $3.reshape(4, 4)
    H(X) @ H(Y).transpose(2, 3); $0.masked_fill(Z > 0.3, -1e35); $1.softmax(-1); $2 @ H(Z)
    torch.full((4, 4), -1e35).triu(1); (Z[0] > 0.3) * -1e35; H(X) @ H(Y).transpose(2, 3) / 4;
        $2 + $0 + $1; $3.softmax(-1) @ H(Z); $4.reshape(4, 4)
    torch.ones(4, 4, dtype=torch.bool); SDPA(H(X), H(Y), H(Z), $0); $1.reshape(4, 4)
    torch.ones(4, 4, dtype=torch.bool).tril(); SDPA(H(X), H(Y), H(Z), $0); $1.reshape(4, 4)
    torch.zeros(4, 4); $0[0, 1] = -1e35; SDPA(H(X), H(Y), H(Z), $0)
    H(Y)[:, :, None].expand(1, 2, 2, 4, 2).reshape(1, 4, 4, 2); SDPA(X.reshape(1, 4, 2, 2), $0, $0)
    SDPA(H(X), H(Y), H(Z), is_causal=True); $0.transpose(1, 2); $1[:, -1]
"""

# ---- What goes on around the matches ----

VIEWS = """
    X.t() | X.T | X.view(-1) | X.reshape(2, 8) | X.reshape(4, 4) | X.flatten() | X[1] | X[:, 1]
    X[1:3] | X[::2] | X[...] | X[None] | X[:, :1].expand(4, 4) | X[1, 1:] | X.diagonal()
    X.narrow(0, 1, 2) | X.unsqueeze(0) | X.squeeze() | X.transpose(0, -1) | X.unfold(0, 2, 1)
    X.chunk(2)[1] | X.unbind()[2] | X.split(4)[0] | X.detach() | X.view_as(Y) | X.movedim(0, -1)
    X.as_strided((2, 2), (1, 2), 1) | X.as_strided((4,), (1,)) | X.float() | X.type_as(Y)
    torch.atleast_2d(X) | torch.broadcast_tensors(X, Y)[0] | torch.einsum('ij->ji', X) | X.ravel()
    X.mT | X.real | X.unflatten(0, (2, 2)) | X.tensor_split(2)[1] | X.cpu() | torch.as_tensor(X)
    X.sum_to_size(4, 4) | X.broadcast_to(4, 4) | torch.meshgrid(X[0], Y[1])[1]
"""
WRITES = """
    X.add_(1) | X.mul_(2) | X.sub_(Y) | X.copy_(Y) | X.zero_() | X.neg_() | X *= 2 | X += Y
    X[0] = 3 | X[:, 1] = Y[:, 0] | X[Y > 0] = 2 | X.view(-1).mul_(3) | X.t().add_(1) | X[1].fill_(5)
    F.relu(X, inplace=True) | F.hardtanh(X, -1.0, 1.0, True) | torch.mul(Y, 3, out=X)
    X.masked_fill_(Y > 0, 4) | X.detach().add_(1) | torch._foreach_add_([X, Y], 1) | X.clamp_(-1, 1)
    accumulate(X, Y) | torch.ops.differential.accumulate(X, Y) | X.bernoulli_(0.5)
    X.index_add_(0, torch.arange(4), Y) | X.index_put_((torch.arange(4).flip(0),), Y) | X.tril_()
    X.data.mul_(2) | X.fill_diagonal_(3) | F.leaky_relu(X, 2.0, True)
    F.dropout(X, 0.5, True, True) | torch.cat([Y[:2], Z[:2]], out=X)
    torch.nn.init.constant_(X, 2)
"""
RESHAPES = "X.unsqueeze_(0) | X.t_() | X.squeeze_() | X.transpose_(0, -1) | X.unsqueeze_(1)"
OTHERS = """
    X + Y | X - Y | X * Y | X.relu() | X.flip(0) | X.sum(0) | X.amax(0) | torch.cat([X, Y])[2:6]
    X.long() | X > 0 | X.bfloat16() | X.t().contiguous() | torch.where(X > 0, X, Y)
    F.dropout(X, 0.5) | (torch.rand(4, 4) * 4).floor() | torch.randint_like(X, 3)
    X.max(0)[0] | X.sort(1)[0] | X.masked_fill(Y > 0, 1) | F.linear(X, Y)
"""
UNRELATED_WRITES = """
    X.new_ones(4, 4).add_(Y) | X.flip(0).mul_(2) | X.tril().t().neg_() | accumulate(X.triu(), Y)
    F.relu(X.flip(0), inplace=True) | X.new_zeros(4); $0[1] = 2
"""
# `body` is a random function of the program's own. Dynamo inlines a region that is called once.
REGIONS = """
    region(X, Y); region(Y, Z) | X * 1; region(X, $0); region(X + 3, X.flip(1))
    region(X, Y); region($0, Z)
    X * -1 * -1; region($0, X); region(Y, Z) | X.clone(); region(Y, Z); region($0, X.t())
    cond(Z.sum() > 0.3, body, lambda p, q: p - q, (X, Y))
    X * 1; cond(Y.sum() > 0.3, body, lambda p, q: (p * 1).clone(), (X, $0))
    checkpoint(body, X, Y, use_reentrant=False)
    X * 1; checkpoint(body, X, $0, use_reentrant=False)
    X * 1;
        while_loop(lambda i, p: i < 2, lambda i, p: (i + 1, body(p, X)), (torch.tensor(0), $0))[1]
    torch.stack([X, Y]); map(body, $0, Z)[1]
    X * 1; scan(lambda p, q: (body(p, q), p - q), $0, torch.stack([Y, Z]))[0]
"""
CUSTOM_OPS = """
    add_flipped(X, Y) | X * -1 * -1; add_flipped($0, X) | X * -1 * -1; add_flipped(X, $0)
    X + Y; $0 * -1 * -1; add_flipped($1, $0); $1 + Z | X.roll(4, 0); add_flipped($0[1:], X[:3])
    X * 8; X * 8; add_flipped($0, $1) | X * -1 * -1; $0.index_put([torch.arange(4).flip(0)], X)
    strided(X) | X - 1; strided($0) | X.t().contiguous(); strided($0) | X[::2].clone(); strided($0)
    X.t().contiguous(); packed($0) | X.contiguous() - 1; packed($0) | X - 1; flexible($0)
    flexible(X); $0 * 3 | note(X) | -X; note($0); $0 + Y
"""
COLLECTIVES = """
    reduce(X); wait($0) | -X; reduce($0); wait($1) | reduce(X); wait($0); $1 * 0
    reduce(X); wait($0); reduce(Y); wait($2); $1 + $3 | X * 1; reduce($0); wait($1); $2 + X
    dist.all_reduce(X, group=MIRROR) | dist.all_gather_into_tensor(X, Y[:2].clone())
    -X; dist.all_gather_into_tensor(X, Y[2:].clone()); $0 + Z
"""
# A statement may begin with the stream that it is to run on.
STREAMS = """
    FIRST: X.amin(); SECOND: X.amax(); FIRST: $0 * Y; SECOND: $1 * X
    FIRST: X.sign(); SECOND: X.sign(); FIRST: $0 + Y; SECOND: $1 + X
    wait_stream(FIRST, SECOND) | wait_stream(SECOND, FIRST) | X.sign(); X.sign(); $0 + Y; $1 + Z
    X.amin(); X.amax(); $0 * Y; $1 * Z | X * 8; X * 8; $0 + Y; $1 + Z
"""

# A value that is nearly whole, or nearly another, may fall either way in these.
_JUMPS = re.compile(r"> 0(?!\.)|long|\.sort|\.a?max\(|\.amin\(|X.bfloat16\(\)$")


def parse(kind, is_rounded):
    text = re.sub(r";\n\s*", "; ", kind.strip())
    text = re.sub(r"\bH\((\w)\)", r"\1.reshape(1, 2, 4, 2)", text)
    text = text.replace("SDPA", "F.scaled_dot_product_attention")
    templates = [item.strip() for item in re.split(r"[|\n]", text)]
    return [each for each in templates if not (is_rounded and _JUMPS.search(each))]
