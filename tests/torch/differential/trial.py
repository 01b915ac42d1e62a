"""Rewrites a program in every way, and compares each result with the original."""

import json
import subprocess
import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

import rewright

from . import capture, observe
from .programs import generate

RULES = Path(__file__).with_name("rules.rw")
REFUSALS = ("guard", "users", "type", "cycle", "mutation", "alias", "effect", "autograd")
MODES = {"pre_grad": ("barrier", "precise"), "post_grad": ("off",)}
# These make one root depend on another's operands, which is right only if all or none need a
# gradient. PyTorch's text does not say, so the tool is told.
JOINING_RULES = {"two_sums", "two_matmuls"}
SHARINGS = ("ab", "ac", "bc", "abc", "abc")


@dataclass
class Report:
    counts: Counter = field(default_factory=Counter)
    rewrites: Counter = field(default_factory=Counter)  # by front end and mode
    fired: Counter = field(default_factory=Counter)
    refused: Counter = field(default_factory=Counter)
    needed: dict = field(default_factory=dict)  # for a refusal, a seed that differs without it
    differences: list = field(default_factory=list)

    def summary(self):
        tables = {**vars(self), "differences": len(self.differences)}
        return "\n".join(f"{name}: {json.dumps(t, sort_keys=True)}" for name, t in tables.items())


def function_of(text, module):
    scope = {"torch": torch, "device": torch.device}
    exec(text, scope)
    return partial(scope["forward"], module)


class Original:
    """A graph, and what it shows when its inputs are apart and when they share storage."""

    def __init__(self, program, module, names, with_grad):
        self.program, self.module, self.names, self.with_grad = program, module, names, with_grad
        self.text = capture.text_of(module.graph)
        self.function = function_of(self.text, module)
        self.seen = {}
        for shared in ("", SHARINGS[program.seed % len(SHARINGS)]):
            try:
                self.seen[shared] = self.call(self.function, shared)
            except RuntimeError:  # as for a write that overlaps what it reads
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

    def _compare(self, text, fired):
        tolerance = 0.02 if "bfloat16" in self.program.source else 1e-6
        ignored = ["layouts"] if "free_strides" in fired else []
        for shared, before in self.seen.items():
            try:
                after = self.call(function_of(text, self.module), shared)
            except Exception as error:
                return f"it raises {error!r}"
            if found := observe.difference(before, after, tolerance, ignored):
                return f"with {shared or 'no'} inputs shared, {found}"
        return None


class Trials:
    def __init__(self, tool, report):
        self.tool = Path(tool)
        self.report = report
        self.passes = {
            mode: rewright.Pass(RULES, stage, mutation=mode)
            for stage, modes in MODES.items()
            for mode in modes
        }

    def run(self, seed):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PyTorch frowns on some of these programs
            self.try_program(seed)
        observe.leave_modes()  # a capture that fails may not

    def try_program(self, seed):
        program = generate(seed)
        captured = capture.dynamo_graph(program)
        self.report.counts["programs"] += 1
        if captured is None:
            return
        original = Original(program, *captured, with_grad=True)
        self.try_modes(original, "pre_grad")
        if module := capture.functional_graph(original.function, original.arguments()):
            self.try_modes(Original(program, module, original.names, with_grad=False), "post_grad")

    def try_modes(self, original, stage):
        counts = self.report.counts
        counts[f"{stage} graphs"] += "" in original.seen
        counts[f"{stage} graphs with shared inputs"] += len(original.seen) > 1
        gradients = original.seen.get("", {}).get("gradients")
        counts["graphs with gradients"] += isinstance(gradients, list) and gradients != []
        for mode in MODES[stage]:
            self.judge(original, f"Pass, {mode}", *self.by_pass(original, mode))
            text, fired, refused = self.by_tool(original.text, stage, mode)
            if stage == "pre_grad" and JOINING_RULES & fired.keys():
                stated = capture.with_gradients(original.text, original.module.graph)
                text, fired, refused = self.by_tool(stated, stage, mode)
            self.judge(original, f"tool, {mode}", text, fired, refused)
            if mode == "precise":
                self.try_without(original, refused.keys() - self.report.needed.keys())

    def by_pass(self, original, mode):
        graph_pass = self.passes[mode]
        fired, refused = Counter(graph_pass.fired), Counter(graph_pass.refused)
        graph = capture.copy_of(original.module)
        try:
            graph_pass(graph)
        except rewright.Error as error:
            return f"raise RuntimeError({str(error)!r})", {}, {}
        fired, refused = Counter(graph_pass.fired) - fired, Counter(graph_pass.refused) - refused
        return graph.python_code("self").src if fired else original.text, fired, refused

    def by_tool(self, text, stage, mode):
        options = ["--stage", stage, "--mutation", mode, "--stats", "-"]
        command = [self.tool, "opt", "-r", RULES, "-", *options]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        assert done.returncode == 0, f"{done.stderr}{text}"
        start = done.stdout.rindex("\n{\n")
        stats = json.loads(done.stdout[start:])
        text = done.stdout[:start] if stats["fired"] else text
        return text, stats["fired"], stats["refused"]

    def judge(self, original, way, text, fired, refused):
        report, program = self.report, original.program
        report.rewrites[way] += sum(fired.values())
        report.fired.update(fired)
        report.refused.update(refused)
        if found := original.difference(text, fired):
            heading = f"seed {program.seed}, {way}, fired {dict(fired)}: {found}"
            report.differences.append(f"{heading}\n{program.inputs}\n{program.source}{text}")

    def try_without(self, original, refusals):
        """Notes the refusals without which this program would differ."""
        for refusal in sorted(refusals):
            with tempfile.NamedTemporaryFile("w") as file:
                file.write(original.text)
                file.flush()
                command = [self.tool.with_name("without_refusal"), refusal, RULES, file.name]
                done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode in (0, 1), done.stderr
            is_malformed = done.returncode == 1 and "out of fuel" not in done.stderr
            # Layouts do not count, since a rule that may change them may have fired.
            if is_malformed or original.difference(done.stdout or original.text, ["free_strides"]):
                self.report.needed[refusal] = original.program.seed
