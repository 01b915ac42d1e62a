"""One run of the command: its files and rules, the cache, and the workers."""

import gc
import importlib
import importlib.util
import json
import logging
import os
import runpy
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rewright import _native
from rewright._error import Error
from rewright._ops import schemas
from rewright._torch import set_deterministic_algorithms, set_mkldnn_enabled

from .cache import Cache, default_folder, key_of
from .checker import Checker, Settings
from .common import devices
from .common.description import Rule
from .compare.comparison import summary
from .compare.engine import Engine, Source
from .findings import Finding
from .prove.declarations import Declarations
from .prove.kernels import false_meaning
from .prove.outcome import with_proof
from .prove.proof import Proof, ProvedVerdict
from .report import CheckReport
from .verdict import Verdict
from .workers import Death, Workers

_TRIES = 2  # of a rule whose process dies
_SECONDS_AN_EXAMPLE = 4
_SECONDS_A_PROOF = 600  # only against a hang: the prover has a budget of its own
_NO_SOLVER = (
    "--prove needs z3: install it with 'pip install rewright[prove]' or 'pip install z3-solver'"
)


class Job(NamedTuple):
    rules: _native.Rules
    rule: Rule
    key: str


class Session:
    """One run of `rewright check --run`.

    It compiles each rule alone, recalls the verdicts that the cache has, and gives each other rule
    to a Checker in a worker process.
    """

    def __init__(self, line: list[tuple[str, str]]) -> None:
        """`line` pairs each flag, or "" for an operand, with its value."""
        self._line = line
        device = next(reversed(self._values("--device")), None)
        self._settings = Settings(imports=self._values("--import"), devices=devices.usable(device))
        for name in ("seed", "examples"):
            for value in self._values(f"--{name}"):
                self._settings = replace(self._settings, **{name: int(value)})  # type: ignore[arg-type]
        self._proves = bool(self._values("--prove"))
        self.faults: list[str] = []
        self._imported: dict[str, Any] = {}
        prepare_torch()
        for module in self._settings.imports:
            self._import(module)

    def __reduce__(self) -> tuple[object, ...]:
        """A worker that is not forked makes the session again, with its imports and its jobs."""
        return Session, (self._line,)

    def _values(self, flag: str) -> list[str]:
        return [value for name, value in self._line if name == flag]

    def _import(self, module: str) -> None:
        is_file = module.endswith(".py") or os.sep in module
        sys.path.insert(0, os.path.dirname(os.path.abspath(module)) if is_file else os.getcwd())
        try:
            if is_file:
                self._imported |= runpy.run_path(module, run_name=Path(module).stem)
            else:
                self._imported |= vars(importlib.import_module(module))
        except (Exception, SystemExit) as error:
            self.faults.append(f"cannot import '{module}': {type(error).__name__}: {error}")

    def declare(self, name: str) -> str:
        return schemas.declarations(name) or ""

    def run(self, document: str, strict: bool) -> tuple[str, bool]:
        """What belongs on standard output, and whether the check passed."""
        report = CheckReport(document)
        if not self._settings.devices:
            version = torch.__version__
            self.faults.append(f"--device cuda needs a GPU, and PyTorch {version} finds none")
        if self._proves and not importlib.util.find_spec("z3"):
            self.faults.append(_NO_SOLVER)
        jobs = [] if self.faults else self._jobs
        for fault in self.faults:
            report.add("error", None, fault)
        cache = self._cache()
        verdicts = {i: v for i, job in enumerate(jobs) if cache and (v := cache.recall(job.key))}
        recalled = set(verdicts)
        for done, i in enumerate(verdicts, 1):
            report.progress(done, len(jobs), jobs[i].rule, verdicts[i], recalled=True)
        waiting = [i for i in range(len(jobs)) if i not in recalled]
        for i, verdict, is_lasting in self._checked(waiting):
            verdicts[i] = verdict
            report.progress(len(verdicts), len(jobs), jobs[i].rule, verdict, recalled=False)
            if cache and is_lasting:
                cache.remember(jobs[i].key, verdict)
        for i, job in enumerate(jobs):
            report.add_verdict(job.rule, verdicts[i], i in recalled)
        return report.output(), not report.errors and not (strict and report.warnings)

    def _cache(self) -> Cache | None:
        # Imported code may change anything, and nothing tells when it has itself changed.
        if self._settings.imports or self._values("--no-cache"):
            return None
        folders = self._values("--cache")
        return Cache(Path(folders[-1]) if folders else default_folder())

    @cached_property
    def _jobs(self) -> list[Job]:
        """A rule that several of the files import is tested once, and a disabled one if named."""
        definitions = (definition.partition("=") for definition in self._values("--define"))
        settings = tuple((name, value) for name, _, value in definitions)
        disabled = tuple(self._values("--disable"))
        wanted = self._values("--rule")
        jobs: dict[tuple[str, str], Job] = {}
        for file in self._values(""):
            source = Source(file, tuple(self._values("--include")), settings, disabled)
            try:
                rules = json.loads(source.compile().describe())["rules"]
            except Error:  # the tool has reported why
                self.faults.append(f"the rules of {file} cannot be run until they compile")
                continue
            for rule in rules:
                identity = (_same_file(rule["place"]["file"]), rule["name"])
                is_wanted = rule["name"] in wanted if wanted else rule["stages"]
                if identity not in jobs and is_wanted:
                    jobs[identity] = self._job(source, rule["name"])
        unknown = sorted(set(wanted).difference(name for _, name in jobs))
        self.faults = self.faults or [f"there is no rule '{name}'" for name in unknown]
        return list(jobs.values())

    @cached_property
    def _solver(self) -> str | None:
        return importlib.import_module("z3").get_full_version() if self._proves else None

    def _job(self, source: Source, name: str) -> Job:
        rules = source.compile(name)
        rule = Rule(rules.describe())
        settings = self._settings
        key = key_of(
            rules.digest(),
            rule.tests,
            settings.seed,
            settings.examples,
            settings.devices,
            self._solver,
        )
        return Job(rules, rule, key)

    def _checked(self, numbers: list[int]) -> Iterator[tuple[int, Verdict, bool]]:
        """The verdicts on these jobs, each with whether it came of the seed that was asked for."""
        waiting, usable = list(numbers), self._settings.devices
        for position, device in enumerate(usable):
            sent_on: set[int] = set()
            for turn in range(_TRIES):
                seed = self._settings.seed + turn
                settings = replace(self._settings, seed=seed, devices=usable[position:])
                settings = replace(settings, is_careful=turn > 0 and device != "cpu")
                seconds = _SECONDS_AN_EXAMPLE * max(settings.examples, Settings.examples)
                seconds += _SECONDS_A_PROOF * self._proves
                workers = Workers(partial(self._check, settings), seconds, device)
                for i, verdict in workers.results([i for i in waiting if i not in sent_on]):
                    if isinstance(verdict, Death):
                        if turn == _TRIES - 1:
                            waiting.remove(i)
                            yield i, self._lost(verdict, device), False
                        continue
                    if verdict.device != device:
                        sent_on.add(i)
                        continue
                    waiting.remove(i)
                    yield i, verdict, turn == 0

    def _lost(self, death: Death, device: str) -> Verdict:
        reason = f"its process {death.cause}"
        verdict = Verdict("untested", message=f"is untested: {reason}", device=device)
        return ProvedVerdict.of(verdict, Proof("unknown", reason)) if self._proves else verdict

    def _check(self, settings: Settings, number: int) -> Verdict:
        """Runs in a worker."""
        rules, rule, _ = self._jobs[number]
        found: dict[str, Callable[..., object]] = {
            name: self._imported[name]
            for name in rules.externs()
            if callable(self._imported.get(name))
        }
        try:
            verdict = Checker(rules, rule, settings, found).verdict()
        except Exception as error:  # one rule's trouble must not cost the others their verdicts
            message = f"is untested: checking it raised {summary(error)}"
            verdict = Verdict("untested", 0, message, device=settings.devices[0])
        if verdict.device != settings.devices[0] or not (self._proves or settings.imports):
            return verdict
        try:
            return self._by_meanings(verdict, self._jobs[number], found)
        except Exception as error:  # likewise
            if self._proves:
                proof = Proof("unknown", f"proving it raised {summary(error)}")
                return ProvedVerdict.of(verdict, proof)
            message = f"has a `means` clause that is untested: that raised {summary(error)}"
            return (
                verdict if verdict.message else replace(verdict, status="doubtful", message=message)
            )

    def _by_meanings(
        self, verdict: Verdict, job: Job, externs: dict[str, Callable[..., object]]
    ) -> Verdict:
        """Tests the meanings of the rule's kernels, and then proves it if that is wanted."""
        rules, rule, _ = job
        declarations, engine = Declarations(rules.describe()), Engine(rules, externs)
        imports = self._settings.imports
        is_open = imports and verdict.status != "failed"
        kernels = devices.named(verdict.device)
        if is_open and (
            fault := false_meaning(rule, declarations, engine, externs, imports, kernels)
        ):
            verdict = replace(fault, examples=verdict.examples, device=verdict.device)
            proof = Proof("unknown", "a `means` clause is false")
            return ProvedVerdict.of(verdict, proof) if self._proves else verdict
        if not self._proves:
            return verdict

        def examine() -> tuple[Finding | None, int]:
            settings = replace(self._settings, devices=("cpu",), trains=False)
            checker = Checker(rules, rule, settings, externs)
            return checker.fault(), checker.compared

        return with_proof(verdict, rule, declarations, engine, imports, examine)


def _same_file(path: str) -> str:
    return os.path.realpath(path) if os.path.exists(path) else path


def prepare_torch() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    set_mkldnn_enabled(False)  # it compiles a kernel for each new shape
    # This fills uninitialized memory with NaN, and so makes a verdict the same in every run.
    set_deterministic_algorithms(True, warn_only=True)
    logging.getLogger("rewright").setLevel(logging.ERROR)
    # The search makes many small objects, and each collection would walk all of PyTorch's.
    gc.freeze()
    gc.set_threshold(50_000)
