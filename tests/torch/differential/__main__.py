"""The differential test's command line. It ends with 1 if a program differs."""

import argparse
import functools
import itertools
import os
import sys
from pathlib import Path

from .report import Report

ROUTES = {
    "pytorch": "Pass and graph text, on graphs that then run in eager mode",
    "inductor": "Inductor's passes, with the last graph interpreted",
    "built": "Inductor's passes and its C++ kernels, which is slow",
}


def _parser():
    parser = argparse.ArgumentParser("python -m differential", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, text in ROUTES.items():
        run = commands.add_parser(name, help=text)
        run.add_argument("first", type=int, help="the first seed")
        run.add_argument("end", type=int, help="the seed after the last")
        run.add_argument("report", type=Path, help="a JSON file; a stopped run goes on from it")
        run.add_argument("--part", type=_part, default=(1, 1), help="as in 1/2: every second seed")
    total = commands.add_parser("sum", help="add reports up")
    total.add_argument("reports", type=Path, nargs="+")
    shrink = commands.add_parser("shrink", help="shorten programs that go wrong")
    shrink.add_argument("route", choices=ROUTES)
    shrink.add_argument("seeds", type=int, nargs="+")
    tool = os.environ.get("REWRIGHT_TOOL", Path(__file__).resolve().parents[3] / "build/rewright")
    parser.add_argument("--tool", default=tool, help="by default REWRIGHT_TOOL, or build/rewright")
    return parser


def _part(text):
    number, count = map(int, text.split("/"))
    if not 1 <= number <= count:
        raise ValueError(text)
    return number, count


def _route(name, tool):
    """PyTorch is slow to import, and a sum does without it."""
    if name == "pytorch":
        from .on_pytorch import OnPyTorch

        return functools.partial(OnPyTorch, tool=tool)
    from .through_inductor import ThroughInductor

    return functools.partial(ThroughInductor, builds=name == "built")


def _run(options):
    from rewright._native import ENGINE_KEY

    from .running import prepared, try_seeds

    number, count = options.part
    seeds = [options.first + number - 1, options.end, count]
    runs = [{"route": options.command, "engine": ENGINE_KEY, "seeds": seeds}]
    if not options.report.exists():
        Report(runs=runs).save(options.report)
    if (found := Report.load(options.report).runs) != runs:
        sys.exit(f"{options.report} is of another run: {found}")
    with prepared():
        return try_seeds(_route(options.command, options.tool), range(*seeds), options.report)


def _sum(options):
    total = Report()
    for path in options.reports:
        total.add(Report.load(path))
    for one, other in itertools.combinations(total.runs, 2):
        is_alike = (one["route"], one["engine"]) == (other["route"], other["engine"])
        if not is_alike or set(range(*one["seeds"])).intersection(range(*other["seeds"])):
            sys.exit(f"these runs cannot be added: {one} and {other}")
    total.counts["not yet run"] = (
        sum(len(range(*run["seeds"])) for run in total.runs) - total.counts["programs"]
    )
    return total


def _shrink(options):
    from .programs import generate
    from .running import prepared, try_program
    from .shrink import shrink

    make_route = _route(options.route, options.tool)

    def report_of(program):
        route = make_route(Report())
        try_program(route, program)
        return route.report

    def show(program, table):
        shortest = shrink(program, lambda each: getattr(report_of(each), table))
        print(f"{table} of seed {program.seed}:", *getattr(report_of(shortest), table).values())

    with prepared():
        for program in map(generate, options.seeds):
            report = report_of(program)
            if report.differences:
                show(program, "differences")
            elif report.wrong_without_rules:
                show(program, "wrong_without_rules")
            else:
                print(f"seed {program.seed} is right")


def main(arguments=None):
    options = _parser().parse_args(arguments)
    if options.command == "shrink":
        return _shrink(options)
    report = _sum(options) if options.command == "sum" else _run(options)
    print(*report.differences.values(), report.summary(), sep="\n")
    return bool(report.differences)


if __name__ == "__main__":
    sys.exit(main())
