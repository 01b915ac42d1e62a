"""The prover alone, without the examples that `check --prove` runs first."""

import gc

from rewright._check.common.description import Rule
from rewright._check.compare.engine import Engine, Source
from rewright._check.prove.declarations import Declarations
from rewright._check.prove.outcome import with_proof
from rewright._check.verdict import Verdict


def prove(file, name):
    """Custom ops that PyTorch lacks are run by their meanings."""
    rules = Source(str(file), (), ()).compile(name)
    description = rules.describe()
    rule, declarations = Rule(description), Declarations(description)
    # As in the command: else each collection would walk all of PyTorch's objects.
    usual = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        engine = Engine(rules, {})
        return with_proof(Verdict("untested"), rule, declarations, engine, (), lambda: (None, 0))
    finally:
        gc.set_threshold(*usual)
        gc.unfreeze()
