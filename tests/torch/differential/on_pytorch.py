"""The first route: rewrites a program's graphs in every way, and runs each beside the original."""

import functools
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import rewright

from . import capture, observe, rule_sets, zones
from .library import Library, LibraryError

REFUSALS = ("guard", "users", "type", "cycle", "mutation", "alias", "effect", "autograd")
MODES = {"pre_grad": ("barrier", "precise"), "post_grad": ("off",)}
# These are right only if they know what needs a gradient: the first two make one root depend on
# another's operands, and attention has its fully masked rows. PyTorch's text is given that too.
NEED_GRADIENTS = {"two_sums", "two_matmuls", "fuse_attention"}


class Original:
    """A graph, and what it shows when its inputs are apart and when they share storage."""

    def __init__(self, program, module, names, with_grad):
        self.program, self.module, self.names, self.with_grad = program, module, names, with_grad
        self.text = capture.text_of(module.graph)
        self.function = capture.function_of(self.text, module)
        self.seen = {}
        for shared in ("", program.sharing):
            try:
                self.seen[shared] = self.call(self.function, shared)
            except observe.INVALID:
                continue
        self._verdicts = {self.text: None}

    def arguments(self, shared=""):
        tensors = self.program.arguments(shared)
        return [tensors[name] if self.with_grad else tensors[name].detach() for name in self.names]

    def call(self, function, shared):
        return observe.call(function, self.arguments(shared), self.program.seed)

    def difference(self, text, fired):
        """How a rewritten graph differs from this one, or None."""
        if text not in self._verdicts:
            self._verdicts[text] = self._compare(text, fired)
        return self._verdicts[text]

    def loses_gradient(self, text, fired):
        """Whether an output stops needing one, as it may where the text is silent on that."""
        if not (self.difference(text, fired) or "").startswith("with no inputs shared, types"):
            return False
        after = self.call(capture.function_of(text, self.module), "")
        pairs = zip(self.seen[""]["types"], after["types"], strict=True)
        return any(old[-1] and not new[-1] for old, new in pairs)

    def _compare(self, text, fired):
        function = capture.function_of(text, self.module)
        for shared, before in self.seen.items():
            try:
                after = self.call(function, shared)
            except Exception as error:
                return f"it raises {error!r}"
            found = observe.differences(self.program, before, after)
            if rule_sets.MAY_CHANGE_STRIDES.intersection(fired):
                found.pop("layouts", None)
            if found:
                return f"with {shared or 'no'} inputs shared, {next(iter(found.values()))}"
        return None


@functools.cache
def _pass(rules, stage, mode, **settings):
    return rewright.Pass(rules.files, stage, mutation=mode, **rules.keywords(), **settings)


class OnPyTorch:
    """`tool` has the library beside it.

    With `waives`, it also looks for a program that differs without each refusal.
    """

    def __init__(self, report, tool, waives=False):
        self.report, self.tool, self.waives = report, Path(tool), waives
        self.library = Library(self.tool.with_name("librewright.so"))

    def run(self, program):
        captured = capture.within_dynamo(program, lambda module, _, names: (module, names))
        if captured is None:
            return
        self.report.counts[f"captured, {program.setting}"] += 1
        original = Original(program, *captured, with_grad=True)
        self.try_modes(original, "pre_grad")
        if module := capture.functional_graph(original.function, original.arguments()):
            self.try_modes(Original(program, module, original.names, with_grad=False), "post_grad")
        if "dist.all_gather" in program.source:
            self.try_c10d(program)

    def try_modes(self, original, stage):
        counts = self.report.counts
        counts[f"{stage} graphs"] += "" in original.seen
        counts[f"{stage} graphs with shared inputs"] += len(original.seen) > 1
        gradients = original.seen.get("", {}).get("gradients")
        counts["graphs with gradients"] += isinstance(gradients, list) and gradients != []
        for mode in MODES[stage]:
            self.try_pass(original, stage, mode)
            text, fired, refused = self.by_text(original, original.text, stage, mode)
            must_say = NEED_GRADIENTS & fired.keys() or original.loses_gradient(text, fired)
            if stage == "pre_grad" and must_say:
                stated = capture.text_of(original.module.graph, gradients=True)
                text, fired, refused = self.by_text(original, stated, stage, mode)
            self.judge(original, f"text, {mode}", text, fired, refused)
            if self.waives and mode == "precise" and original.program.theme == "own rules":
                self.try_without(original, refused.keys() - self.report.needed.keys())

    def try_c10d(self, program):
        """Dynamo makes collectives functional. make_fx keeps those whose schemas hide a write."""
        arguments = program.arguments()
        if module := capture.traced_graph(program.function(for_dynamo=False), arguments.values()):
            self.report.counts["graphs with c10d ops"] += 1
            original = Original(program, module, list(arguments), with_grad=False)
            self.try_pass(original, "pre_grad", "precise", "Pass, c10d")

    def try_pass(self, original, stage, mode, way=None):
        way = way or f"Pass, {mode}"
        graph = capture.copy_of(original.module)
        settings = {"nested": True} if capture.bodies_of(graph) else {}
        graph_pass = _pass(rule_sets.rules_for(original.program), stage, mode, **settings)
        fired, refused = Counter(graph_pass.fired), Counter(graph_pass.refused)
        before = zones.Zones(graph)
        try:
            graph_pass(graph)
        except rewright.Error as error:
            self.report.note_difference(original.program, way, {}, f"it raises {error!r}")
            return
        fired, refused = Counter(graph_pass.fired) - fired, Counter(graph_pass.refused) - refused
        text = capture.text_of(graph, types=False) if fired else original.text
        self.judge(original, way, text, fired, refused)
        if found := fired and before.difference():
            self.report.note_difference(original.program, way, fired, found, text)

    def by_text(self, original, text, stage, mode):
        try:
            return self.library.rewrite(text, rule_sets.rules_for(original.program), stage, mode)
        except LibraryError as error:
            self.report.note_difference(original.program, f"text, {mode}", {}, error, text)
            return original.text, {}, {}

    def judge(self, original, way, text, fired, refused):
        self.report.note_rewrites(way, fired, refused)
        if found := original.difference(text, fired):
            self.report.note_difference(original.program, way, fired, found, text)

    def try_without(self, original, refusals):
        """Notes the refusals without which this program would differ."""
        for refusal in sorted(refusals):
            with tempfile.TemporaryDirectory() as folder:
                rules, graph = Path(folder, "rules.rw"), Path(folder, "graph.py")
                rules.write_text(f'import "{rule_sets.OWN}"\nimport "{rule_sets.OPS}"\n')
                graph.write_text(original.text)
                command = [self.tool.with_name("without_refusal"), refusal, rules, graph]
                done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode in (0, 1), done.stderr
            is_malformed = done.returncode == 1 and "out of fuel" not in done.stderr
            # Layouts do not count, since a rule that may change them may have fired.
            if is_malformed or original.difference(done.stdout or original.text, ["free_strides"]):
                self.report.needed[refusal] = original.program.seed
