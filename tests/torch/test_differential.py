"""Rewriting changes nothing that a caller can see, in random programs with writes and effects."""

import re

from differential.trial import REFUSALS, RULES, Report, Trials

PROGRAMS = 400
# These are right for pure values, but no program lets them fire.
ALWAYS_REFUSED = {"summed_relu", "shifted", "reuse_operand", "lost_draw", "swapped_draws"}


def test_random_programs(tool):
    report = Report()
    trials = Trials(tool, report)
    for seed in range(PROGRAMS):
        trials.run(seed)
    print(report.summary())

    assert not report.differences, "\n".join(report.differences[:3])
    for kind in ("pre_grad", "post_grad"):
        assert report.counts[f"{kind} graphs with shared inputs"] > 0.9 * PROGRAMS
    assert report.counts["graphs with gradients"] > 0.25 * PROGRAMS
    for front_end in ("Pass", "tool"):
        barrier, precise, off = (
            report.rewrites[f"{front_end}, {mode}"] for mode in ("barrier", "precise", "off")
        )
        assert min(barrier, off) > PROGRAMS
        assert precise > 1.1 * barrier
    assert set(report.needed) == set(REFUSALS)
    rules = set(re.findall(r"(?m)^rule (\w+)", RULES.read_text()))
    assert rules - set(report.fired) == ALWAYS_REFUSED
