"""The table of results, the plot, and their places in the docs."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

START, END = "<!-- results -->", "<!-- end of results -->"
COLOURS = {"Rewright": "#0b7a3e", "PDL": "#c2410c", "native C++": "#1d4ed8"}
LEFT, RIGHT, TOP, BOTTOM = 70, 470, 40, 330


@dataclass(frozen=True)
class Row:
    """Rewright's figure, alone or beside another. Without a limit it has no target."""

    work: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    times_faster: float | None = None  # theirs / ours is at least this
    times_cost: float | None = None  # ours / theirs is at most this
    at_most: float | None = None  # ours is at most this

    def target(self) -> tuple[str, bool | None]:
        if self.at_most:
            return f"≤{self.at_most:g}", self.ours <= self.at_most
        if self.theirs and self.times_faster:
            return f"{self.times_faster:g}x", self.theirs >= self.ours * self.times_faster
        if self.theirs and self.times_cost:
            return f"≤{self.times_cost:g}x", self.ours <= self.theirs * self.times_cost
        return "", None

    def ratio(self) -> str:
        if self.theirs is None:
            return ""
        if self.times_cost or self.at_most:
            return f"{figure(self.ours / self.theirs)}x"
        if self.ours > self.theirs:
            return f"{figure(self.ours / self.theirs)}x slower"
        return f"{figure(self.theirs / self.ours)}x faster"

    def cells(self) -> list[str]:
        if math.isinf(self.ours):
            return [self.work, "timed out", "", "", "**missed**"]
        target, met = self.target()
        peer = "" if self.theirs is None else f"{self.peer}: {figure(self.theirs)}"
        verdict = f"**missed** {target}" if met is False else target
        return [self.work, f"{figure(self.ours)} {self.unit}", peer, self.ratio(), verdict]


def worst(rows: Iterable[Row]) -> Row:
    """The one whose ratio is the least in Rewright's favour."""
    return max(rows, key=lambda row: row.ours / (row.theirs or 1))


@dataclass
class Report:
    rows: list[Row] = field(default_factory=list)  # of the section that is running
    sections: dict[str, list[str]] = field(default_factory=dict)  # lines of the table
    # Nanoseconds a node by number of rules, for an engine, and whether its rules fire.
    curves: dict[tuple[str, bool], dict[int, float]] = field(default_factory=dict)

    def keep_worst(self) -> None:
        """Leaves one row for each kind of comparison, and those that timed out."""
        alike: dict[tuple[str, str], list[Row]] = {}
        for row in self.rows:
            if row.peer:
                alike.setdefault((row.unit, row.peer), []).append(row)
        timed_out = [row for row in self.rows if math.isinf(row.ours)]
        self.rows = [*map(worst, alike.values()), *timed_out]

    def end_section(self, name: str) -> None:
        self.sections[name] = [
            f"| {' | '.join(['' if index else f'`{name}`', *row.cells()])} |"
            for index, row in enumerate(self.rows)
        ]
        self.rows = []


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def table(sections: dict[str, list[str]]) -> str:
    head = ["| Section | Work | Rewright | Against | Ratio | Target |", "|---|---|---|---|---|---|"]
    return "\n".join(head + [line for lines in sections.values() for line in lines])


def sections_of(text: str) -> dict[str, list[str]]:
    """The lines of a table that `table` wrote."""
    blocks = re.finditer(r"^\| `([\w-]+)` \|.*(?:\n\|  \|.*)*", text, re.MULTILINE)
    return {block[1]: block[0].splitlines() for block in blocks}


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{model[1] if model else os.uname().machine}, {os.cpu_count()} cores, {memory:.0f} GiB"


def label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{text}</text>'


def line(points: Sequence[tuple[float, float]], colour: str, dashed: bool = False) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    dashes = ' stroke-dasharray="6 4"' if dashed else ""
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"{dashes}/>'


def plot_lines(report: Report) -> Iterator[str]:
    """Both axes are logarithmic."""
    counts = sorted({count for curve in report.curves.values() for count in curve})
    costs = [math.log10(cost) for curve in report.curves.values() for cost in curve.values()]
    low, high = math.floor(min(costs)), math.floor(max(costs)) + 1

    def place(count: int, cost: float) -> tuple[float, float]:
        across = math.log(count / counts[0]) / math.log(counts[-1] / counts[0])
        up = (math.log10(cost) - low) / (high - low)
        return LEFT + across * (RIGHT - LEFT), BOTTOM - up * (BOTTOM - TOP)

    yield '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 380" font-family="sans-serif"'
    yield ' font-size="13"><rect width="720" height="380" fill="white"/>'
    yield label(10, TOP - 20, "ns a node", "start")
    yield label((LEFT + RIGHT) / 2, BOTTOM + 40, "rules")
    for power in range(low, high + 1):
        _, y = place(counts[0], 10**power)
        yield line([(LEFT, y), (RIGHT, y)], "#e5e5e5")
        yield label(LEFT - 8, y + 4, f"{10**power:,}", "end")
    for count in counts:
        yield label(place(count, 1)[0], BOTTOM + 20, f"{count:,}")
    for index, ((engine, fires), curve) in enumerate(report.curves.items()):
        y = TOP + 22 * index
        yield line([place(*point) for point in curve.items()], COLOURS[engine], not fires)
        yield line([(RIGHT + 20, y), (RIGHT + 50, y)], COLOURS[engine], not fires)
        legend = f"{engine}, {'5% rewritten' if fires else 'no match'}"
        yield label(RIGHT + 58, y + 4, legend, "start")
    yield "</svg>"


def write_plot(report: Report, path: Path) -> None:
    path.write_text("".join(f"{text}\n" for text in plot_lines(report)))


def write_page(report: Report, page: Path, command: str, order: Iterable[str]) -> None:
    """Replaces the rows of the sections that ran, and the plot if all its curves were drawn.

    `order` names every section. The page says which commands its rows are from.
    """
    plot = page.with_suffix(".svg")
    before, rest = page.read_text().split(START)
    old, after = rest.split(END)
    known = sections_of(old) | report.sections
    sections = {name: known[name] for name in order if name in known}
    keeps_rows = sections.keys() != report.sections.keys()
    sources = re.findall(r"^From `.*", old, re.MULTILINE) if keeps_rows else []
    source = f"From `{command}` on {hardware()}."
    results = [
        "\n".join([*(other for other in sources if other != source), source]),
        table(sections),
        f"![Cost a node against the number of rules]({plot.name})",
    ]
    if len(report.curves) == 2 * len(COLOURS):
        write_plot(report, plot)
    page.write_text("\n\n".join([before + START, *results, END + after]))
