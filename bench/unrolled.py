"""Programs of any length, as an unrolled loop or a very wide layer gives them.

Each is both graph text and a Python function, so it can be rewritten as text or traced.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from workloads import STAGES

FUNCTIONAL = STAGES[1:]
LIBRARY = 'import "std/all.rw"\nimport "std/speed.rw"\nimport "std/frozen.rw"'
DROP_ONE = "rule drop { match x * 1 rewrite x }"
DROP_CLONE = "rule drop allow strides { match aten.clone(x, memory_format=_) rewrite x }"
DROP_NEGATIONS = "rule drop { match -(-x) rewrite x }"
COPY_NEGATIONS = "rule copy { match -(-x) rewrite aten.clone(x) }"
FUSE_PUT = """op bench::put(Tensor(a!) buffer, Tensor x) -> ()
op bench::relu_put(Tensor(a!) buffer, Tensor x) -> ()
rule fuse { match bench.put(b, aten.relu(x)).buffer rewrite bench.relu_put(b, x).buffer }"""
SELECT_ROW = "rule row { match shared(aten.unbind(x))[i] rewrite aten.select(x, 0, i) }"
SELECT_ODD_ROW = SELECT_ROW.replace(" rewrite", " where i % 2 == 1 rewrite")
LIFT_ROW = "rule lift { match shared(aten.unbind(-x))[i] rewrite -aten.unbind(x)[i] }"
MERGE_SPLIT = """rule merge {
    let outer = aten.split_with_sizes(x, sizes)
    let inner = aten.split_with_sizes(outer[i], parts)
    match outer, inner
    let merged = aten.split_with_sizes(x, [*sizes[:i], *parts, *sizes[i + 1:]])
    rewrite [*merged[:i], None, *merged[i + len(parts):]], merged[i:i + len(parts)]
}"""
# Graph text has no types for these ops, which a live graph has from PyTorch.
DROP_CLONE_IN_LISTS = f"""{DROP_CLONE}
op aten::_foreach_mul.Scalar, aten::_foreach_add.List {{ returns [like(each) for each in self] }}
op bench::total(Tensor[] xs) -> Tensor {{ returns tensor([4], torch.float32) }}"""
SQUARE = [4, 4]


@dataclass
class Program:
    """Its inputs are of f32, and are given by their shapes."""

    inputs: dict[str, list[int]]
    constants: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def call(self, op: str, *arguments: object) -> str:
        return self.assign(f"aten.{op}({', '.join(map(str, arguments))})")

    def assign(self, expression: str) -> str:
        name = f"v{len(self.statements)}"
        self.statements.append(f"{name} = {expression}")
        return name

    def constant(self, shape: list[int]) -> str:
        name = f"w{len(self.constants)}"
        self.inputs[name] = shape
        self.constants.append(name)
        return name

    def returning(self, *outputs: str) -> Program:
        self.outputs += outputs
        return self

    def body(self) -> Iterator[str]:
        yield from (f"    {statement}" for statement in self.statements)
        yield f"    return {listed(self.outputs)}"

    def lines(self) -> Iterator[str]:
        inputs = ", ".join(f'{name}: "f32{shape}"' for name, shape in self.inputs.items())
        yield f"def forward(self, {inputs}):"
        if self.constants:
            yield f"    # rewright: constant={','.join(self.constants)}"
        yield from self.body()


def listed(names: Iterable[str]) -> str:
    return f"[{', '.join(names)}]"


def cats(steps: int) -> Program:
    program, x, out = Program({"x": [1, 8], "out": [1, 8]}), "x", "out"
    for _ in range(steps + 1):
        x = program.call("sin.default", x)
        out = program.call("cat.default", listed([out, x]))
    return program.returning(out)


def splits(steps: int) -> Program:
    program, rest = Program({"x": [steps + 2, 8]}), "x"
    for left in range(steps + 1, 0, -1):
        both = program.call("split_with_sizes.default", rest, [1, left])
        head, rest = program.assign(f"{both}[0]"), program.assign(f"{both}[1]")
        program.returning(program.call("sin.default", head))
    return program.returning(rest)


def rows(steps: int) -> Program:
    """Each result of one op is a root in its turn."""
    program = Program({"x": [steps, 8]})
    pieces = program.call("unbind.int", "x")
    for step in range(steps):
        program.returning(program.call("sin.default", program.assign(f"{pieces}[{step}]")))
    return program


def odd_rows(steps: int) -> Program:
    """The rule fails at every other result."""
    return rows(2 * steps)


def unread_rows(steps: int) -> Program:
    """Dynamo picks every result, also those that nothing reads."""
    program = rows(2 * steps)
    for step in range(2 * steps, 4 * steps):
        program.assign(f"v0[{step}]")
    program.inputs["x"][0] *= 2
    return program


def lifted_rows(steps: int) -> Program:
    """Each rewrite makes an op with as many results."""
    program = Program({"x": [steps, 8]})
    pieces = program.call("unbind.int", program.call("neg.default", "x"))
    for step in range(steps):
        program.returning(program.call("sin.default", program.assign(f"{pieces}[{step}]")))
    return program


def split_pieces(steps: int) -> Program:
    """Each rewrite makes the whole split anew, with one piece more."""
    program = Program({"x": [2 * steps, 8]})
    pieces = program.call("split_with_sizes.default", "x", [2] * steps)
    for step in range(steps):
        piece = program.assign(f"{pieces}[{step}]")
        halves = program.call("split_with_sizes.default", piece, [1, 1])
        first, second = program.assign(f"{halves}[0]"), program.assign(f"{halves}[1]")
        program.returning(program.call("add.Tensor", first, second))
    return program


def turned_copies(count: int) -> tuple[Program, list[str], list[str]]:
    """Parameters, and gradients whose strides change when their copies are dropped."""
    program = Program({f"{kind}{i}": SQUARE for i in range(count) for kind in "pg"})
    turned = [program.call("t.default", program.call("sin.default", f"g{i}")) for i in range(count)]
    contiguous = "memory_format=torch.contiguous_format"
    copies = [program.call("clone.default", each, contiguous) for each in turned]
    return program, [f"p{i}" for i in range(count)], copies


def foreach_step(count: int) -> Program:
    program, parameters, gradients = turned_copies(count)
    scaled = program.call("_foreach_mul.Scalar", listed(gradients), -0.1)
    descents = [program.assign(f"{scaled}[{i}]") for i in range(count)]
    stepped = program.call("_foreach_add.List", listed(descents), listed(parameters))
    for i, parameter in enumerate(parameters):
        program.call("copy_.default", parameter, program.assign(f"{stepped}[{i}]"))
    return program


def foreach_update(count: int) -> Program:
    program, parameters, gradients = turned_copies(count)
    program.call("_foreach_mul_.Scalar", listed(gradients), -0.1)
    program.call("_foreach_add_.List", listed(parameters), listed(gradients))
    return program


def flat_update(count: int) -> Program:
    """The gradients are rows of one buffer, so each is compared with all the other operands."""
    program = Program({"g": [count, 4]} | {f"p{i}": [4] for i in range(count)})
    flat = program.call("sin.default", "g")
    rows = [program.call("select.int", flat, 0, i) for i in range(count)]
    copies = [program.call("neg.default", program.call("neg.default", each)) for each in rows]
    program.call("_foreach_add_.List", listed(f"p{i}" for i in range(count)), listed(copies))
    return program


def turned_outputs(count: int) -> Program:
    program, _, gradients = turned_copies(count)
    return program.returning(*gradients)


def region_operands(count: int) -> Program:
    """The body was traced for the old strides, so each rewrite is refused."""
    program, _, gradients = turned_copies(count)
    region = f"torch.ops.higher_order.invoke_subgraph(None, 'body', {', '.join(gradients)})"
    return program.returning(program.assign(f"{program.assign(region)}[0]"))


def custom_total(count: int) -> Program:
    """Nothing says how the type of this op follows from one operand."""
    program, _, gradients = turned_copies(count)
    return program.returning(program.assign(f"torch.ops.bench.total.default({listed(gradients)})"))


def returned_copies(count: int) -> Program:
    """Each match is checked against all the users of one value, and all but one are refused."""
    program = Program({"x": SQUARE})
    value = program.call("sin.default", "x")
    for _ in range(count):
        program.returning(program.call("neg.default", program.call("neg.default", value)))
    return program


def heads(count: int) -> Program:
    program = Program({"x": SQUARE})
    for _ in range(count):
        product = program.call("mm.default", "x", program.constant(SQUARE))
        program.returning(program.call("relu.default", product))
    return program


def links(steps: int) -> Program:
    program = Program({"x": SQUARE})
    link = program.call("sin.default", "x")
    for _ in range(steps):
        link = program.call("mul.Tensor", link, 1)
        program.returning(program.call("cos.default", link))
    return program


def copies(steps: int) -> Program:
    program = Program({"x": SQUARE})
    link = program.call("sin.default", "x")
    for _ in range(steps):
        link = program.call("mul.Tensor", link, 1)
    return program.returning(link)


def relayouts(steps: int) -> Program:
    """A change of strides is followed for 10,000 users, so a sum ends the chain before that."""
    program, link = Program({"x": SQUARE}), "x"
    for step in range(1, steps + 1):
        turned = program.call("t.default", link)
        link = program.call("clone.default", turned, "memory_format=torch.contiguous_format")
        link = program.call("sin.default", link)
        if step % 4000 == 0:
            link = program.call("mm.default", link, link)
    return program.returning(program.call("sum.default", link))


def puts(steps: int) -> Program:
    program, x = Program({"x": SQUARE}), "x"
    buffer = program.call("empty_like.default", x)
    for _ in range(steps):
        program.assign(f"torch.ops.bench.put.default({buffer}, {program.call('relu.default', x)})")
        x = program.call("sin.default", buffer)
    return program.returning(x)


def recurrence(steps: int) -> Program:
    """Shared weights, a row of the input for each step, and every state stacked."""
    program, state = Program({"xs": [4, steps, 4], "state": SQUARE}), "state"
    weight, states = program.constant(SQUARE), []
    for step in range(steps):
        product = program.call("mul.Tensor", program.call("mm.default", state, weight), 0.5)
        gate = program.call("mul.Tensor", product, program.call("select.int", "xs", 1, step))
        state = program.call("mul.Tensor", program.call("tanh.default", gate), 1)
        states.append(state)
    return program.returning(program.call("cat.default", listed(states)))


def attend(program: Program, keys: str, query: str) -> str:
    scores = program.call("mm.default", query, program.call("permute.default", keys, [1, 0]))
    return program.call("mm.default", program.call("_softmax.default", scores, 1, False), keys)


def written_cache(steps: int) -> Program:
    program, token = Program({"cache": [steps, 4], "token": [1, 4]}), "token"
    for step in range(steps):
        row = program.call("slice.Tensor", "cache", 0, step, step + 1)
        program.call("copy_.default", row, program.call("view.default", token, [1, 4]))
        token = attend(program, program.call("slice.Tensor", "cache", 0, 0, step + 1), token)
    return program.returning(token)


def scattered_cache(steps: int) -> Program:
    """As functionalization gives `cache[:, step] = token`."""
    program, token, cache = Program({"cache": [1, steps, 4], "token": [1, 4]}), "token", "cache"
    for step in range(steps):
        whole = program.call("slice.Tensor", cache, 0, 0, 2**63 - 1)
        filled = program.call("select_scatter.default", whole, token, 1, step)
        cache = program.call("slice_scatter.default", cache, filled, 0, 0, 2**63 - 1)
        token = attend(program, program.call("view.default", cache, [steps, 4]), token)
    program.call("copy_.default", "cache", cache)
    return program.returning(token)


def experts(count: int) -> Program:
    program, results = Program({"x": SQUARE}), []
    for _ in range(count):
        hidden = program.call("mm.default", "x", program.constant(SQUARE))
        active = program.call("relu.default", hidden)
        product = program.call("mm.default", active, program.constant(SQUARE))
        results.append(program.call("view.default", product, SQUARE))
    return program.returning(program.call("cat.default", listed(results)))


def optimizer(count: int) -> Program:
    program = Program({f"{kind}{i}": [16] for i in range(count) for kind in "pg"})
    stepped = []
    for i in range(count):
        descent = program.call("neg.default", program.call("mul.Tensor", f"g{i}", 0.1))
        stepped.append(program.call("add.Tensor", f"p{i}", descent))
    for i, value in enumerate(stepped):
        program.call("copy_.default", f"p{i}", value)
    return program


def outputs(count: int) -> Program:
    program, x = Program({"x": SQUARE}), "x"
    for _ in range(count):
        x = program.call("sin.default", x)
        program.returning(program.call("mul.Tensor", program.call("cos.default", x), 1))
    return program


def returned_heads(count: int) -> Program:
    """These cannot be joined, since the caller would get pieces of one tensor."""
    program = Program({"x": SQUARE})
    for _ in range(count):
        program.returning(program.call("mm.default", "x", program.constant(SQUARE)))
    return program


@dataclass(frozen=True)
class Case:
    make: Callable[[int], Program]
    rules: str = LIBRARY
    stages: tuple[str, ...] = STAGES
    rewrites: int | None = None  # unless there is at least one for each step
    has_budget: bool = False  # the rule's budget may stop it sooner, but not at once
    is_text_only: bool = False

    @property
    def name(self) -> str:
        return self.make.__name__

    def is_right(self, steps: int, rewrites: int) -> bool:
        if self.has_budget:
            return rewrites >= min(steps, 20)
        return rewrites >= steps if self.rewrites is None else rewrites == self.rewrites


GROUPS = {
    "lists that grow": [Case(cats), Case(splits), Case(heads, rewrites=1), Case(rows, SELECT_ROW)],
    "wide calls": [
        Case(odd_rows, SELECT_ODD_ROW),
        Case(unread_rows, SELECT_ODD_ROW),
        Case(lifted_rows, LIFT_ROW),
        Case(split_pieces, MERGE_SPLIT, has_budget=True),
        Case(foreach_step, DROP_CLONE_IN_LISTS),
        Case(foreach_update, DROP_CLONE, ("pre_grad",)),
        Case(flat_update, DROP_NEGATIONS, ("pre_grad",)),
        Case(turned_outputs, DROP_CLONE),
        Case(returned_copies, COPY_NEGATIONS, rewrites=1),
        Case(region_operands, DROP_CLONE, rewrites=0, is_text_only=True),
        Case(custom_total, DROP_CLONE_IN_LISTS, has_budget=True),
    ],
    "chains of aliases": [
        Case(links, DROP_ONE),
        Case(copies, DROP_ONE),
        Case(relayouts, DROP_CLONE),
        Case(puts, FUSE_PUT, ("pre_grad",)),
    ],
    "unrolled models": [
        Case(recurrence),
        Case(written_cache, stages=("pre_grad",)),
        Case(scattered_cache, stages=FUNCTIONAL),
        Case(experts),
        Case(optimizer),
        Case(outputs),
        Case(returned_heads, rewrites=0),
    ],
}
CASES = {case.name: case for cases in GROUPS.values() for case in cases}
