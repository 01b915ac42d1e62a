"""The engine ends where the reference matcher allows, on random rules and graphs.

For a longer search, set REWRIGHT_CASES to the number of cases in each batch.
"""

import os
import random

import pytest
from reference import graphs
from reference.generate import random_case
from reference.matching import UnspecifiedError
from reference.rewriting import outcomes

CASES = int(os.environ.get("REWRIGHT_CASES", "100"))


def check(engine, seed, *settings):
    """How many rewrites the case has; None if the reference has no answer for it."""
    rng = random.Random(seed)
    graph, rules, text = random_case(rng, *settings)
    try:
        allowed = outcomes(rules, graph)
    except UnspecifiedError:
        return None
    before = graphs.write(graph, rng)
    result = engine.rewrite(graphs.OPS + text, before)
    fired = sorted(int(name[1:]) for name, count in result.fired.items() for _ in range(count))
    found = (graphs.canonical(graphs.read(result.text)), tuple(fired))
    if found not in allowed:
        expected = "\nor\n".join(f"{graph}, after {rules}" for graph, rules in sorted(allowed)[:3])
        pytest.fail(
            f"seed {seed}\n{text}\n{before}\nthe engine gives\n{found[0]}, after {found[1]}, "
            f"refusing {result.refused}\nbut should give\n{expected}"
        )
    return len(fired)


@pytest.mark.parametrize("batch", range(8))
def test_the_engine_agrees_with_the_reference(engine, batch):
    counts = [check(engine, f"{batch}.{case}") for case in range(CASES)]
    assert counts.count(None) < CASES / 10
    assert sum(map(bool, counts)) > CASES / 2


@pytest.mark.parametrize("form", ["twins", "batch"])
def test_a_rare_form_on_its_own(engine, form):
    # A rule of another form ends the search for a case where the reference can judge none of these.
    counts = [check(engine, f"{form}.{case}", [form] * 9 + ["one"], 1) for case in range(CASES)]
    assert sum(map(bool, counts)) > CASES / 4
