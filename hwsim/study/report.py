"""A study's points as a table and as a plot."""

import csv
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gradingd.text_table import text_table
from hwsim.study.sweep import Point

_SHARES = {
    "right": "right lane",
    "as_commanded": "commanded lane",
    "late": "late",
    "too_high": "too high",
    "ungraded": "not graded",
}


def point_fields(point: Point) -> dict[str, Any]:
    """Return one row of the CSV file, or one JSON line."""
    where = {"axis": point.axis, "series": point.series, "value": point.value}
    shares = {f"{name}_share": round(_share(point, name), 5) for name in _SHARES}
    return where | asdict(point.counts) | shares


def as_text(points: Sequence[Point]) -> str:
    """Return one table for each axis."""
    tables = []
    for axis, group in groupby(points, attrgetter("axis")):
        rows: list[list[Any]] = [["", axis, "fruit", *_SHARES.values()]]
        for point in group:
            value = "" if point.value is None else f"{point.value:g}"
            shares = (f"{_share(point, name):.2%}" for name in _SHARES)
            rows.append([point.series, value, point.counts.fruit, *shares])
        tables.append(text_table(rows))
    return "\n\n".join(tables)


def write_csv(points: Sequence[Point], path: Path) -> None:
    """Write every count and share."""
    rows = [point_fields(point) for point in points]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def write_plot(points: Sequence[Point], path: Path) -> None:
    """Draw the right-lane share above the late share, with a column for each axis."""
    columns = [list(group) for _, group in groupby(points, attrgetter("axis"))]
    figure = Figure(figsize=(2 + 4.2 * len(columns), 5.6), layout="constrained")
    grid = figure.subplots(2, len(columns), sharex="col", squeeze=False)
    figure.suptitle("Simulated machine, real scheduler", fontsize="medium")
    names = dict.fromkeys(point.series for point in points if point.value is not None)
    colours = {series: f"C{number}" for number, series in enumerate(names)}
    for column, panels in zip(columns, grid.T, strict=True):
        for name, panel in zip(("right", "late"), panels, strict=True):
            for series, group in groupby(column, attrgetter("series")):
                line = sorted(group, key=lambda point: point.value or 0)
                shares = [_share(point, name) for point in line]
                if line[0].value is None:
                    panel.axhline(shares[0], label=series, color="grey", linestyle="--")
                else:
                    values = [point.value for point in line]
                    panel.plot(values, shares, "o-", ms=4, color=colours[series], label=series)
            low, high = panel.get_ylim()
            # A flat line must not be magnified into a trend, nor a share run past its range.
            panel.set_ylim(
                (min(low, high - 0.1), 1.01) if name == "right" else (-0.005, max(high, 0.1))
            )
            panel.set_ylabel(_SHARES[name])
            panel.yaxis.set_major_formatter(PercentFormatter(1))
            panel.grid(alpha=0.3)
        panels[0].legend()
        panels[1].set_xlabel(column[0].axis)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def _share(point: Point, name: str) -> float:
    count: int = getattr(point.counts, name)
    return count / max(point.counts.fruit, 1)
