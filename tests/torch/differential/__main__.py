"""python -m differential TOOL FIRST END [REPORT]

Tries the seeds from FIRST up to END. With REPORT, a JSON file, it keeps its figures there as it
goes, and a run that was stopped goes on from where it was.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from .trial import Report, Trials

SAVE_EVERY = 100


def load(path):
    if not path or not path.exists():
        return Report()
    saved = json.loads(path.read_text())
    return Report(**{k: Counter(v) if isinstance(v, dict) else v for k, v in saved.items()})


def main(tool, first, end, path=None):
    path = path and Path(path)
    report = load(path)
    trials = Trials(tool, report)
    for seed in range(int(first) + report.counts["programs"], int(end)):
        trials.run(seed)
        if path and ((seed + 1) % SAVE_EVERY == 0 or seed + 1 == int(end)):
            path.write_text(json.dumps(vars(report), indent=1))
    print(*report.differences, report.summary(), sep="\n")
    return bool(report.differences)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (4, 5) else __doc__)
