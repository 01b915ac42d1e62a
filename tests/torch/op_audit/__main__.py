"""Runs the audit and writes its findings as JSON: python -m op_audit PROBE FINDINGS [SAMPLES].

It has a process to itself, since importing PyTorch's samples changes global settings.
"""

import json
import sys
import warnings
from pathlib import Path

import torch

from .beliefs import beliefs_of
from .checks import cases_of, faults_of
from .generated import generated_calls
from .sampled import sampled_calls
from .watch import attempt
from .written import written_calls


def works(call):
    return attempt(call.text, call.arguments())


def audit(probe, sample_count):
    written, sampled = written_calls(), sampled_calls(sample_count)
    generated = generated_calls({call.callee for call in sampled}, works)
    cases = cases_of([*written, *sampled, *generated])
    calls = [case.call for case in cases]
    typed, untyped = (beliefs_of(probe, calls, typed) for typed in (True, False))
    return {
        "callees": sorted({call.callee for call in calls}),
        "refused": [call.text for call in written if not works(call)],
        "opaque": [
            [call.callee, call.text]
            for call, belief in zip(calls, typed, strict=True)
            if "opaque" in belief.tags
        ],
        "typed": faults_of(cases, typed),
        "untyped": faults_of(cases, untyped),
    }


def main(probe, findings, sample_count="6"):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # This fills what a kernel leaves unwritten, so that two runs agree.
    torch.use_deterministic_algorithms(True, warn_only=True)
    Path(findings).write_text(json.dumps(audit(probe, int(sample_count)), indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
