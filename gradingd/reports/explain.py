"""One picture of why a fruit got its grade."""

import math
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch

from gradingd.capture.images import Pixels
from gradingd.capture.views import SIDE_PX, TILES, Floats, Views
from gradingd.control.recipe import Limit, Recipe
from gradingd.fruit import Decision, Measurements, Reason, TaughtGrades
from gradingd.inspection import Inspection
from gradingd.vision import histogram, masks
from gradingd.vision.cascade import blemished_tiles

_TILE_KINDS = {
    masks.LIGHT: ("light", "#ffe119"),
    masks.SEVERE: ("severe", "#e6194b"),
    masks.DECAY: ("decay", "#b04cf0"),
    masks.STEM: ("stem-like", "#3cc85a"),
}
_MARK_COLOURS = {"stem": "#00a838", "defect": "#2f7bff"}
_REGION_COLOUR = "#5fe3e8"
_HISTOGRAM_COLOURS = ("#d9534f", "#3f9d52")
_FAILED = "#c4161c"
_STYLE: dict[Any, Any] = {"text.parse_math": False, "font.size": 9}  # users' names are not formulas
_WHOLE_VIEW = (0, SIDE_PX, SIDE_PX, 0)


def draw_explanation(
    out: Path,
    name: str,
    decision: Decision,
    recipe: Recipe,
    taught: TaughtGrades | None,
    views: Views,
    inspection: Inspection,
) -> None:
    """Write the picture: the verdict, the limits, and three panels for each view."""
    limits = _limit_rows(recipe, taught)
    # Many views stand side by side, and a few lie one under the other.
    upright = views.count > 2
    panels_in = 6.3 if upright else 3.3 * views.count
    heights_in = (max(0.55 + 0.24 * len(limits), 1.4), panels_in + 0.7)
    with mpl.rc_context(_STYLE):
        figure = Figure((13 if upright else 11, sum(heights_in)))
        figure.set_layout_engine("constrained")
        head, body = _head_and_body(figure, heights_in)
        words, table = head.subplots(1, 2)
        _draw_verdict(words, name, decision)
        _draw_limits(table, limits, recipe, decision.measurements)
        shape = (3, views.count) if upright else (views.count, 3)
        panels = body.subplots(*shape, squeeze=False)
        histograms, tiles = histogram.Histograms(views), blemished_tiles(inspection)
        for view, (picture, bars, flagged) in enumerate(panels.T if upright else panels):
            _draw_view(picture, views, view, inspection.measurements)
            _draw_histograms(bars, histograms, view)
            _draw_tiles(flagged, views, view, tiles)
        _draw_legend(body, views.from_mirrors)
        figure.savefig(out, dpi=100)


def draw_unfit(out: Path, name: str, decision: Decision, images: list[Pixels]) -> None:
    """Write the picture of a capture that could not be inspected."""
    with mpl.rc_context(_STYLE):
        figure = Figure((9, 7 if images else 1.5), layout="constrained")
        head, body = _head_and_body(figure, (1, 4 if images else 0.01))
        _draw_verdict(head.subplots(), name, decision)
        for number, image in enumerate(images, 1):
            axes = body.add_subplot(math.ceil(len(images) / 3), min(len(images), 3), number)
            axes.imshow(image)
            axes.axis("off")
        figure.savefig(out, dpi=100)


def verdict_in_words(decision: Decision) -> tuple[str, str]:
    """Return what became of a fruit, and why."""
    verdict = decision.verdict
    if verdict.grade is None:
        return (
            f"No grade, lane {verdict.lane}",
            f"not inspected: {verdict.reason.replace('_', ' ')}",
        )
    return f"Grade {verdict.grade}, lane {verdict.lane}", verdict.limit or "within every limit"


def _head_and_body(figure: Figure, heights: tuple[float, float]) -> tuple[SubFigure, SubFigure]:
    grid = figure.add_gridspec(2, height_ratios=heights)
    return figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])


def _draw_verdict(axes: Axes, name: str, decision: Decision) -> None:
    measured = decision.measurements
    outcome, why = verdict_in_words(decision)
    facts = [
        form.format(value)
        for form, value in (
            ("{:.1f} mm", measured.diameter_mm),
            ("size {}", decision.verdict.size),
            ("{:.0f} g", measured.mass_g),
            ("{:.1f}% blemished", measured.defect_pct),
        )
        if value is not None
    ]
    if decision.verdict.grade and not measured.complete:
        facts.append("decided before the inspection had ended")
    axes.axis("off")
    colour = "black" if decision.verdict.reason is Reason.SOUND else _FAILED
    axes.text(0.01, 0.86, name if len(name) < 70 else f"…{name[-68:]}", color="dimgrey")
    axes.text(0.01, 0.58, outcome, size=19, weight="bold")
    axes.text(0.01, 0.34, why, size=12, color=colour)
    axes.text(0.01, 0.12, ", ".join(facts), size=10)


def _limit_rows(recipe: Recipe, taught: TaughtGrades | None) -> list[dict[str, Limit]]:
    """Return each limit as grade name to bound."""
    rows: dict[tuple[str, bool], dict[str, Limit]] = {}
    for rank, grade in enumerate(recipe.grades):
        limits = list(grade.limits)
        if taught and rank < len(taught.cuts):
            limits.append(grade.score_limit(taught.cuts[rank]))
        for limit in limits:
            rows.setdefault((limit.field, limit.high == math.inf), {})[grade.name] = limit
    return list(rows.values())


def _draw_limits(
    axes: Axes, rows: list[dict[str, Limit]], recipe: Recipe, measured: Measurements
) -> None:
    axes.axis("off")
    grades = [grade.name for grade in recipe.grades[:-1]]
    cells, failed = [], []
    for number, row in enumerate(rows, 1):
        first = next(iter(row.values()))
        value = getattr(measured, first.field)
        cells.append([first.label, "not measured" if value is None else f"{round(value, 2):g}"])
        for column, limit in enumerate(map(row.get, grades), 2):
            if limit is None:
                cells[-1].append("")
                continue
            cells[-1].append(f"≥ {limit.low:g}" if limit.high == math.inf else f"≤ {limit.high:g}")
            if value is not None and not limit.low <= value <= limit.high:
                failed.append((number, column))
    heading = ["limit", "measured", *grades]
    table = axes.table(
        cells, colLabels=heading, cellLoc="right", loc="center right", edges="horizontal"
    )
    table.auto_set_font_size(False)
    table.auto_set_column_width(range(len(heading)))
    for place, cell in table.get_celld().items():
        cell.set(edgecolor="lightgrey", height=min(1 / (len(rows) + 1), 0.2))
        cell.set_text_props(ha="right", text=f"     {cell.get_text().get_text()}")
        if place in failed:
            cell.set_text_props(color=_FAILED, weight="bold")


def _draw_view(axes: Axes, views: Views, view: int, measured: Measurements) -> None:
    axes.imshow(views.picture(view), extent=_WHOLE_VIEW, interpolation="lanczos")
    # A tile on a seam is shared, so the line is drawn where it counts by half.
    share = views.area_mm2[view] * views.facing[view]
    half = np.median(share[share > 0]) / 2
    axes.contour(
        share, [half], colors=_REGION_COLOUR, linewidths=0.9, extent=_WHOLE_VIEW, origin="upper"
    )
    for mark in measured.marks:
        if mark.view == view:
            x, y, radius_px = views.to_picture(mark)
            colour = _MARK_COLOURS[mark.kind]
            axes.add_patch(Circle((x, y), radius_px + 2, fill=False, color=colour, linewidth=1.4))
    axes.set(title=f"view {view}", xlim=(0, SIDE_PX), ylim=(SIDE_PX, 0), xticks=[], yticks=[])


def _draw_histograms(axes: Axes, histograms: histogram.Histograms, view: int) -> None:
    for number, colour in enumerate(_HISTOGRAM_COLOURS):
        low, high = histogram.RANGES[number]
        edges = np.linspace(low, high, histogram.BINS + 1)
        axes.stairs(histograms.shares[view, number], edges, fill=True, color=colour, alpha=0.65)
        middles = (edges[1:] + edges[:-1]) / 2
        axes.plot(middles, histograms.gaussian(view, number), color="black", linewidth=0.8)
    # Blemishes lie in the tails, which only a logarithmic scale shows.
    axes.set(yscale="log", ylim=(2e-4, 1), xlim=(0.2, 0.8), xlabel="share of R + G + B")
    axes.set_yticks([0.001, 0.01, 0.1, 1], ["0.1%", "1%", "10%", "100%"])
    axes.tick_params(labelsize=7, labelleft=view == 0 or len(histograms.shares) < 3)
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)


def _draw_tiles(axes: Axes, views: Views, view: int, tiles: Floats) -> None:
    grey = views.picture(view).mean(axis=2)
    axes.imshow(grey, cmap="gray", vmin=0, vmax=255, extent=_WHOLE_VIEW, interpolation="lanczos")
    owners, places = np.divmod(tiles[:, masks.PLACE].astype(int), TILES * TILES)
    cover = tiles[owners == view][:, list(_TILE_KINDS)]
    colours = np.array([to_rgb(colour) for _, colour in _TILE_KINDS.values()])
    layer = np.zeros((TILES * TILES, 4))
    strength = np.clip(0.3 + 0.6 * cover.sum(axis=1), 0, 1)
    layer[places[owners == view]] = np.column_stack([colours[cover.argmax(axis=1)], strength])
    axes.imshow(layer.reshape(TILES, TILES, 4), extent=_WHOLE_VIEW, interpolation="nearest")
    axes.set(xlabel=f"flagged tiles: {len(cover) or 'none'}", xticks=[], yticks=[])


def _draw_legend(figure: SubFigure, from_mirrors: bool) -> None:
    region = "unique region" if from_mirrors else "inspected region"
    handles: list[Artist] = [Line2D([], [], color=_REGION_COLOUR, label=region)]
    handles += [
        Line2D([], [], color=colour, label=kind, marker="o", fillstyle="none", linestyle="")
        for kind, colour in _MARK_COLOURS.items()
    ]
    handles += [
        Patch(color=colour, alpha=0.65, label=name)
        for name, colour in zip(histogram.NAMES, _HISTOGRAM_COLOURS, strict=False)
    ]
    handles.append(Line2D([], [], color="black", linewidth=0.8, label="Gaussian fit"))
    handles += [Patch(color=colour, label=name) for name, colour in _TILE_KINDS.values()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
