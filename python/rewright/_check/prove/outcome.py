"""Joins what examples have shown of a rule with what the prover finds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rewright._check.common.description import Rule
from rewright._check.compare.comparison import HEADLINES
from rewright._check.compare.engine import Engine
from rewright._check.findings import Finding
from rewright._check.verdict import Verdict

from .declarations import Declarations
from .kernels import standing_in, written_out
from .proof import Proof, ProvedVerdict
from .prover import Prover
from .replay import Replay


def with_proof(
    verdict: Verdict,
    rule: Rule,
    declarations: Declarations,
    engine: Engine,
    imports: Sequence[str],
    examine: Callable[[], tuple[Finding | None, int]],
) -> ProvedVerdict:
    """A difference that PyTorch has shown is a refutation, whoever found it.

    `examine` runs the examples again, for a rule that lacked a kernel, and also counts them.
    """
    if verdict.status == "failed":
        return ProvedVerdict.of(verdict, Proof("refuted"))
    with standing_in(declarations) as has_stand_ins:
        prover = Prover(rule, declarations, Replay(rule, engine), has_fired=verdict.examples > 0)
        proof, finding = prover.prove(), prover.finding
        if has_stand_ins and not verdict.examples and proof.verdict != "refuted":
            fault, count = examine()
            if fault:
                proof, finding, verdict = Proof("refuted"), fault, replace(verdict, examples=count)
            elif count and verdict.status == "untested":
                more = "; its examples pass with the `means` clause in the kernel's place"
                verdict = replace(verdict, message=verdict.message + more)
        if finding and has_stand_ins:
            finding = written_out(finding, declarations)
        if finding and finding.is_note:
            verdict = replace(verdict, note=verdict.note or finding.message)
        elif finding and (proof.verdict == "refuted" or not verdict.program):
            found = finding.verdict(verdict.examples, imports)
            verdict = replace(
                verdict, status=found.status, message=found.message, program=found.program
            )
    # A difference with an excuse is still one. But proofs say nothing of gradients.
    is_of_results = not verdict.note.startswith(HEADLINES["no gradient"])
    has_difference = verdict.program or (verdict.note and is_of_results)
    if has_difference and proof.verdict == "exact":
        proof = replace(proof, verdict="real")
    return ProvedVerdict.of(verdict, proof)
