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
from matplotlib.patches import Ellipse, Patch, Polygon
from matplotlib.patheffects import withStroke

from gradingd.capture.images import Pixels
from gradingd.capture.views import SIDE_PX, TILES, Floats, Records, Views
from gradingd.control.recipe import Limit, Recipe
from gradingd.fruit import Decision, Measurements, Reason, TaughtGrades
from gradingd.inspection import Inspection
from gradingd.reports.pictures.marks import COLOURS, colour_of, outline_in_view
from gradingd.reports.pictures.peel_map import unroll
from gradingd.vision import histogram, tiles
from gradingd.vision.cascade import blemished_tiles

_REGION_COLOUR = "#5fe3e8"
_HISTOGRAM_COLOURS = ("#30343a", "#e2762b", "#2f7bff")
_FAILED = "#c4161c"
_STYLE: dict[Any, Any] = {"text.parse_math": False, "font.size": 9}  # users' names are not formulas
_UNSEEN = "#d5d8dc"
_DARK_EDGE: list[Any] = [withStroke(linewidth=2, foreground="#333")]
_WHOLE_VIEW = (0, SIDE_PX, SIDE_PX, 0)
_WHOLE_MAP = (-2, 2, 1, -1)
_MAX_PANELS = 6  # more views leave no room for their histograms
_VIEWS_A_ROW = 10
_MAP_IN = 5.2


def draw_explanation(
    out: Path,
    name: str,
    decision: Decision,
    recipe: Recipe,
    taught: TaughtGrades | None,
    views: Views,
    inspection: Inspection,
) -> None:
    """Write the picture: the verdict, the limits, and the views or a map of the peel."""
    limits = _limit_rows(recipe, taught)
    turned = views.registered and decision.measurements.coverage_pct is not None
    in_rows = turned or views.count > _MAX_PANELS
    # Many views stand side by side, and a few lie one under the other.
    upright = views.count > 2
    shown = [view for view in range(views.count) if views.area_mm2[view].any()]
    panels_in = 6.3 if upright else 3.3 * views.count
    if in_rows:
        panels_in = sum(_row_heights_in(len(shown), turned))
    heights_in = (max(0.55 + 0.24 * len(limits), 1.4), panels_in + 0.7)
    with mpl.rc_context(_STYLE):
        figure = Figure((13 if upright or in_rows else 11, sum(heights_in)))
        figure.set_layout_engine("constrained")
        head, body = _head_and_body(figure, heights_in)
        words, table = head.subplots(1, 2)
        _draw_verdict(words, name, decision)
        _draw_limits(table, limits, recipe, decision.measurements)
        if in_rows:
            _draw_rows(body, views, shown, inspection, turned)
        else:
            _draw_panels(body, views, inspection, upright)
        _draw_legend(body, views.registered, with_histograms=not in_rows, with_map=turned)
        figure.savefig(out, dpi=100)


def draw_unfit(out: Path, name: str, decision: Decision, images: list[Pixels]) -> None:
    """Write the picture of a capture that could not be inspected."""
    with mpl.rc_context(_STYLE):
        figure = Figure((9, 7 if images else 1.5), layout="constrained")
        head, body = _head_and_body(figure, (1, 4 if images else 0.01))
        _draw_verdict(head.subplots(), name, decision)
        across = math.ceil(math.sqrt(len(images)))
        for number, image in enumerate(images, 1):
            axes = body.add_subplot(math.ceil(len(images) / across), across, number)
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
            ("{:.0f} g weighed" if measured.weighed else "{:.0f} g", measured.mass_g),
            ("{:.0f}% seen", measured.coverage_pct),
            ("{:.1f}% blemished", measured.defect_pct),
            ("defects: {}", measured.defect_count),
            ("colour index {:.1f}", measured.colour_index),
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


def _draw_panels(figure: SubFigure, views: Views, inspection: Inspection, upright: bool) -> None:
    panels = figure.subplots(*((3, views.count) if upright else (views.count, 3)), squeeze=False)
    histograms = histogram.histogram_inputs(views)["histograms"]
    for view, (picture, bars, flagged) in enumerate(panels.T if upright else panels):
        _draw_view(picture, views, view, inspection.measurements)
        _draw_histograms(bars, histograms[view], labelled=view == 0 or not upright)
        _draw_tiles(flagged, views, view, blemished_tiles(inspection))


def _views_across(count: int) -> int:
    return math.ceil(count / math.ceil(count / _VIEWS_A_ROW))


def _row_heights_in(count: int, with_map: bool) -> list[float]:
    across = _views_across(count)
    return [_MAP_IN] * with_map + [0.2 + 12 / max(across, 6)] * 2 * math.ceil(count / across)


def _draw_rows(
    figure: SubFigure, views: Views, shown: list[int], inspection: Inspection, with_map: bool
) -> None:
    """Draw each view over its flagged tiles, below the map."""
    heights_in, across = _row_heights_in(len(shown), with_map), _views_across(len(shown))
    grid = figure.add_gridspec(len(heights_in), across, height_ratios=heights_in)
    if with_map:
        _draw_map(figure.add_subplot(grid[0, :]), views, inspection.measurements)
    for place, view in enumerate(shown):
        row, column = with_map + 2 * (place // across), place % across
        _draw_view(figure.add_subplot(grid[row, column]), views, view, inspection.measurements)
        flagged = figure.add_subplot(grid[row + 1, column])
        _draw_tiles(flagged, views, view, blemished_tiles(inspection))


def _draw_map(axes: Axes, views: Views, measured: Measurements) -> None:
    pixels, unseen, outlines = unroll(views, measured.marks)
    edge = axes.add_patch(Ellipse((0, 0), 4, 2, facecolor=_UNSEEN, edgecolor="grey", zorder=0))
    pixels[unseen, 3] //= 2
    axes.imshow(pixels, extent=_WHOLE_MAP, interpolation="lanczos", zorder=1).set_clip_path(edge)
    if unseen.any():
        axes.contourf(
            unseen, [0.5, 1.5], colors="none", hatches=["//"], extent=_WHOLE_MAP, origin="upper"
        )
    for mark, corners in outlines:
        axes.plot(*corners.T, color=colour_of(mark), linewidth=1.1, path_effects=_DARK_EDGE)
    axes.set(title="the whole peel, unrolled", xlim=(-2.01, 2.01), ylim=(1.01, -1.01))
    axes.axis("off")


def _draw_view(axes: Axes, views: Views, view: int, measured: Measurements) -> None:
    axes.imshow(views.picture(view), extent=_WHOLE_VIEW, interpolation="lanczos")
    # A tile on a seam is shared, so the line is drawn where it counts by half.
    share = views.area_mm2[view] * views.facing[view]
    if share.any():
        half = np.median(share[share > 0]) / 2
        axes.contour(
            share, [half], colors=_REGION_COLOUR, linewidths=0.9, extent=_WHOLE_VIEW, origin="upper"
        )
    for mark in measured.marks:
        if mark.view == view:
            corners = outline_in_view(views, mark)
            outline = Polygon(corners, fill=False, color=colour_of(mark), linewidth=1.1)
            axes.add_patch(outline).set_path_effects(_DARK_EDGE)
    axes.set(title=f"view {view}", xlim=(0, SIDE_PX), ylim=(SIDE_PX, 0), xticks=[], yticks=[])


def _draw_histograms(axes: Axes, histograms: Floats, labelled: bool) -> None:
    """Draw those of the finest scale, which come first."""
    for plane, colour in enumerate(_HISTOGRAM_COLOURS):
        axes.stairs(histograms[plane], np.linspace(-1, 1, histogram.BINS + 1), color=colour)
    # Blemishes lie in the tails, which only a logarithmic scale shows.
    axes.set(yscale="log", ylim=(2, 3000), xlim=(-1, 1), xlabel="than the peel around")
    axes.set_xticks([-0.75, 0, 0.75], ["less", "same", "more"])
    axes.set_yticks([10, 100, 1000], ["10", "100", "1000 mm²"])
    axes.tick_params(labelsize=7, labelleft=labelled)
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)


def _draw_tiles(axes: Axes, views: Views, view: int, found: Records) -> None:
    grey = views.picture(view).mean(axis=2)
    axes.imshow(grey, cmap="gray", vmin=0, vmax=255, extent=_WHOLE_VIEW, interpolation="lanczos")
    own = found[found["view"] == view]
    colours = np.array([to_rgb(COLOURS[kind]) for kind in tiles.KINDS])
    layer = np.zeros((TILES, TILES, 4))
    strength = np.clip(0.3 + 0.6 * own["shares"].sum(axis=1), 0, 1)
    layer[own["row"], own["column"]] = np.c_[colours[own["shares"].argmax(axis=1)], strength]
    axes.imshow(layer, extent=_WHOLE_VIEW, interpolation="nearest")
    axes.set(xlabel=f"flagged tiles: {len(own) or 'none'}", xticks=[], yticks=[])


def _draw_legend(
    figure: SubFigure, registered: bool, with_histograms: bool, with_map: bool
) -> None:
    lines = {"unique region" if registered else "inspected region": _REGION_COLOUR}
    if with_histograms:
        lines |= zip(histogram.PLANES, _HISTOGRAM_COLOURS, strict=True)
    handles: list[Artist] = [Line2D([], [], color=each, label=name) for name, each in lines.items()]
    handles += [Patch(color=colour, label=name) for name, colour in COLOURS.items()]
    if with_map:
        handles.append(Patch(facecolor=_UNSEEN, hatch="//", label="not seen within 60° of face on"))
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
