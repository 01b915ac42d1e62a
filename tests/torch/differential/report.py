"""What a run has found. Reports of other seeds can be added to it."""

import json
from collections import Counter
from dataclasses import dataclass, field

_LONGEST = 300


@dataclass
class Report:
    counts: Counter = field(default_factory=Counter)
    rewrites: Counter = field(default_factory=Counter)  # by front end and mode, or by stage
    fired: Counter = field(default_factory=Counter)
    refused: Counter = field(default_factory=Counter)
    needed: dict = field(default_factory=dict)  # for a refusal, a seed that differs without it
    wrong_without_rules: dict = field(default_factory=dict)  # by seed, what Inductor gets wrong
    differences: dict = field(default_factory=dict)  # by seed
    runs: list = field(default_factory=list)  # the route, engine and seeds that it covers

    @classmethod
    def load(cls, path):
        report = cls()
        report.add(cls(**json.loads(path.read_text(encoding="utf-8"))))
        return report

    def save(self, path):
        """A run that is stopped meanwhile leaves the last report whole."""
        draft = path.with_name(f"{path.name}.new")
        draft.write_text(json.dumps(vars(self), indent=1), encoding="utf-8")
        draft.replace(path)

    def add(self, other):
        for name, table in vars(self).items():
            (table.extend if name == "runs" else table.update)(getattr(other, name))

    def note_rewrites(self, way, fired, refused):
        self.rewrites[way] += sum(fired.values())
        self.fired.update(fired)
        self.refused.update(refused)

    def note_difference(self, program, way, fired, found, text=""):
        heading = f"seed {program.seed}, {way}, fired {dict(fired)}: {found}"
        entry = f"{heading}\n{program.inputs}\n{program.source}{text}"
        self.differences.setdefault(str(program.seed), entry)

    def note_wrong_without_rules(self, program, wrong):
        self.counts[f"wrong without rules: {', '.join(wrong)}"] += 1
        found = next(iter(wrong.values()))[:_LONGEST]
        self.wrong_without_rules[str(program.seed)] = f"{found}\n{program.inputs}\n{program.source}"

    def summary(self):
        tables = vars(self) | {
            "wrong_without_rules": len(self.wrong_without_rules),
            "differences": len(self.differences),
        }
        return "\n".join(f"{name}: {json.dumps(t, sort_keys=True)}" for name, t in tables.items())
