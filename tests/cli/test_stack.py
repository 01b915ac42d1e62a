"""The deepest legal input of each kind fits the stack that the manual asks for.

`pytest -rP` shows how much each one takes.
"""

import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from building import sanitizer_flags
from language import OPS, ROOT, graph, rule

HEADER = (ROOT / "include" / "rewright.h").read_text()
STATED_MIB = int(re.search(r"needs (\d+) MiB of stack", HEADER)[1])
SIMPLE = rule("match t.f(a) rewrite t.g(a)")
SCALED = "match t.f(a) * s where {} rewrite t.g(a)"


@dataclass
class Input:
    """Rules that fire on a graph."""

    rules: str = SIMPLE
    graph: str = graph("t.f(x)")
    imports: dict = field(default_factory=dict)


def nest(form, core, depth):
    for _ in range(depth):
        core = form.replace("@", core)
    return core


def chain(first, step, count):
    """`step` defines `{this}` from `{last}`, for n1 and on."""
    steps = (step.format(this=f"n{i + 1}", last=f"n{i}") for i in range(count))
    return "\n".join([first, *steps, ""])


def guarded(condition, before=""):
    return Input(before + rule(f"match t.f(a) where {condition} rewrite t.g(a)"))


def defs(body, count, step="{last}(a)"):
    """Defs that call each other, so that `n<count>(a)` is `body`."""
    return chain(f"def n0(a) = {body}", "def {this}(a) = " + step, count)


def unprepared_defs(count):
    """Each is compiled in the middle of the one before it."""
    lines = defs("a.rank", count).splitlines()
    return guarded(f"n{count}(a)", "\n".join([*reversed(lines), ""]))


def lets(count):
    names = chain("let n0 = t.g(a)", "let {this} = t.g({last})", count)
    return Input(rule(f"match t.f(a) {names} where n{count}.rank == 2 rewrite n{count}"))


def named_patterns(count):
    patterns = chain("pattern n0(a) = t.f(a)", "pattern {this}(a) = t.f({last}(a))", count)
    body = chain("n0 = t.f(x)", "{this} = t.f({last})", count) + f"n{count}"
    return Input(patterns + rule(f"match n{count}(a) rewrite t.g(a)"), graph(body))


def result_type(count):
    declaration = f"op t::deep(Tensor x) -> Tensor {{ returns n{count}(x) }}\n"
    return Input(defs("like(a)", count) + declaration + rule("match t.f(a) rewrite t.deep(a)"))


def meanings(count):
    declaration = "op t::{this}(Tensor x) -> Tensor {{ means t.{last}(x) }}"
    ops = chain("op t::n0(Tensor x) -> Tensor { means t.f(x) }", declaration, count)
    return Input(ops + rule(f"match t.n{count}(a) rewrite t.g(a)"))


def imports(count):
    files = {f"{i}.rw": f'import "{i + 1}.rw"' for i in range(1, count)}
    return Input('import "1.rw"', imports={**files, f"{count}.rw": SIMPLE})


def nested_graphs(count):
    text = graph("t.f(x)")
    for _ in range(count):
        inner = "class body(torch.nn.Module):\n" + re.sub(r"(?m)^(?=.)", "    ", text)
        text = graph("body = self.body; higher_order.wrap(body, x, y, z)") + inner
    return Input(graph="class Module(torch.nn.Module):\n" + re.sub(r"(?m)^(?=.)", "    ", text))


def annotated(annotation):
    return Input(graph=graph("t.f(x), y", f'x: "f32[4]", y: "{annotation}"'))


# Comparing sizes sharpens its bounds a step for each Min, with large frames, until its budget ends.
SYMBOLS = ", ".join(f"s{i}" for i in range(27))
MINIMA = " + ".join(f"Min(s{i}, s{i + 1})" for i in range(26))
SIZED_INPUTS = f'x: "f32[{MINIMA}]", y: "f32[{SYMBOLS}]"'
COMPARISON = "provable(a.shape[0] // (a.shape[0] + 7) < a.shape[0] - 5)"
# A guard follows the elements of a tensor through this many ops. They state their types, so that
# the first one's is worked out only at the bottom of that descent.
COPIES = chain("n0 = aten.ones([1])", '{this}: "f32[1][1]cpu offset=0" = aten.clone({last})', 94)
ELEMENTS = COPIES + "t.f(x) * n94"


def sizes(_):
    return Input(
        rule(f"match t.f(a) where not {COMPARISON} rewrite t.g(a)"), graph("t.f(x)", SIZED_INPUTS)
    )


def elements(_):
    return Input(rule(SCALED.format("all_true(s)")), graph(ELEMENTS, 'x: "f32[4]"'))


def all_at_once(count):
    """The deepest guard asks for elements, the last of which need a deep `returns` clause."""
    innermost = f"tensor([1], torch.float32) if not {COMPARISON} else like(a)"
    types = f"""
        def inner(a) = {nest("like(@)", innermost, 180)}
        def outer(a) = {nest("like(@)", "inner(a)", 180)}
        op t::deep(Tensor x) -> Tensor {{ returns outer(x) }}
    """
    rules = types + defs("all_true(a)", count) + rule(SCALED.format(f"n{count}(s)"))
    body = ELEMENTS.replace("aten.ones([1])", "aten.ones_like(t.deep(x))")
    return Input(rules, graph(body, SIZED_INPUTS))


# With the greatest depth that is legal, or None where the engine gives up without an error.
KINDS = {
    "operators": (lambda n: guarded("-" * n + "a.rank"), 195),
    "calls": (lambda n: guarded(nest("abs(@)", "a.rank", n)), 195),
    "type functions": (lambda n: guarded(nest("like(@)", "a", n) + ".rank"), 195),
    "comprehensions": (lambda n: guarded(nest("[@ for _ in [a]][0]", "a.rank", n)), 97),
    "replacement": (lambda n: Input(rule(f"match t.f(a) rewrite {nest('t.g(@)', 'a', n)}")), 195),
    "pattern": (
        lambda n: Input(
            rule(f"match {nest('t.f(@)', 'a', n)} rewrite t.g(a)"),
            graph(chain("n0 = x", "{this} = t.f({last})", n) + f"n{n}"),
        ),
        195,
    ),
    "defs": (lambda n: guarded(f"n{n}(a)", defs("a.rank", n)), 398),
    "unprepared defs": (unprepared_defs, 78),
    "lets": (lets, 198),
    "named patterns": (named_patterns, 98),
    "computed lists": (lambda n: guarded(f"len(n{n}(a))", defs("a", n, "[{last}(a)]")), 32),
    "result type": (result_type, 78),
    "meanings": (meanings, 396),
    "imports": (imports, 64),
    "graph expression": (lambda n: Input(graph=graph(nest("t.f(@)", "x", n))), 194),
    "graph lists": (lambda n: Input(graph=graph(f"t.f(x), t.use({nest('[@]', 'y', n)})")), 64),
    "nested graphs": (nested_graphs, 31),
    "annotation": (lambda _: annotated(nest("(@,)", "f32[4]", 500)), None),
    "size expression": (lambda _: annotated(f"Sym({nest('Max(s1, @ // 2)', 's0', 500)})"), None),
    "sizes": (sizes, None),
    "elements": (elements, None),
    "all at once": (all_at_once, 398),
}


@pytest.fixture(scope="module")
def host(tool, tmp_path_factory):
    path = tmp_path_factory.mktemp("stack") / "host"
    command = ["cc", Path(__file__).with_name("stack_host.c"), "-o", path, f"-I{ROOT}/include"]
    command += [f"-L{tool.parent}", "-lrewright", f"-Wl,-rpath,{tool.parent}", "-pthread"]
    subprocess.run([*command, *sanitizer_flags(tool)], check=True)
    return path


def run(host, kib, given, folder):
    files = {"rules.rw": f"{given.rules}\n{OPS}", "graph.py": given.graph, **given.imports}
    for name, text in files.items():
        (folder / name).write_text(text)
    command = [host, str(kib), "rules.rw", "graph.py", "cache"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("kind", KINDS)
def test_the_deepest_input_fits(tool, host, tmp_path, kind):
    make, depth = KINDS[kind]
    kib = (
        8192 if sanitizer_flags(tool) else 1024 * STATED_MIB
    )  # a sanitizer's frames are far larger
    done = run(host, kib, make(depth), tmp_path)
    assert done.returncode == 0, done.stderr[:2000]
    rewrites, touched = map(int, done.stdout.split())
    assert rewrites > 0
    print(f"{kind}: {touched} KiB")
    if depth is None:
        return
    deeper = run(host, kib, make(depth + 1), tmp_path)
    assert deeper.returncode == 1
    assert re.search(r"error: .*\blimit\b", deeper.stderr)


def test_too_small_a_stack_is_noticed(host, tmp_path):
    assert run(host, 128, all_at_once(398), tmp_path).returncode != 0


def test_the_manual_states_the_same():
    assert f"{STATED_MIB} MiB of stack" in (ROOT / "docs" / "embedding.md").read_text()
