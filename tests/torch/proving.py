"""The prover alone, without the examples that `check --prove` runs first."""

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
    return with_proof(Verdict("untested"), rule, declarations, Engine(rules, {}), ())
