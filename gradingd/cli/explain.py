"""gradingd explain"""

import sys
import warnings
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradingd.cli.grade import load_grader
from gradingd.cli.options import (
    ConfigOption,
    ManyOption,
    ModelOption,
    RecipeOption,
    ScaleOption,
    ViewsOption,
    check_many,
)
from gradingd.errors import InputError

if TYPE_CHECKING:
    from gradingd.capture.images import Photo, Pixels
    from gradingd.fruit import Decision
    from gradingd.records.kept import Kept
    from gradingd.streams.grader import Grader
    from gradingd.streams.inputs import Input


def explain(
    path: Annotated[
        Path | None,
        typer.Argument(help="A file or a folder. Default: the views that the service kept."),
    ] = None,
    fruit: Annotated[
        int | None, typer.Option(help="Its number. Default: a file's first, or the latest kept.")
    ] = None,
    line: Annotated[int | None, typer.Option(help="The fruit's line.")] = None,
    lot: Annotated[
        str | None, typer.Option(help="A kept fruit's lot. Default: the latest.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The picture: PNG, SVG or PDF.")] = Path("explain.png"),
    config: ConfigOption = None,
    model: ModelOption = None,
    recipe: RecipeOption = None,
    mm_per_px: ScaleOption = None,
    views: ViewsOption = False,
    many: ManyOption = False,
) -> None:
    """Draw why one fruit got its grade."""
    check_many(many, views)
    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise typer.BadParameter("end it in .png, .svg or .pdf.", param_hint="--out")
    if path and out.resolve() == path.resolve():
        raise typer.BadParameter("it would replace the photo.", param_hint="--out")
    if path and lot:
        raise typer.BadParameter(
            "it chooses among kept fruit, so give no path.", param_hint="--lot"
        )
    if recipe and not path:
        raise typer.BadParameter("kept fruit has the recipe that judged it.", param_hint="--recipe")

    from gradingd.paths import state_dir
    from gradingd.records.kept import find_kept
    from gradingd.reports.pictures.explain import verdict_in_words
    from gradingd.streams.inputs import Problems, read_inputs

    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    grader = load_grader(config, model, recipe)
    if path is None:
        kept = find_kept(state_dir(), lot, line, fruit)
        name, decision = _draw_kept(out, grader.on_line(kept.decision.fruit.line), kept)
    else:
        problems = Problems()
        inputs = read_inputs(
            [path], grader.config, problems, mm_per_px=mm_per_px, views=views, many=many
        )
        for one in inputs:
            if fruit in (None, one.fruit.number) and line in (None, one.fruit.line):
                name, decision = _draw_input(out, grader.on_line(one.fruit.line), one)
                break
        else:
            if problems.count:
                raise typer.Exit(1)
            raise InputError(f"{path}: it holds no such fruit. gradingd grade lists those it has.")
    outcome, why = verdict_in_words(decision)
    print(f"{name}: {outcome} ({why}). Wrote {out}.")


def _draw_input(out: Path, grader: Grader, fruit: Input) -> tuple[str, Decision]:
    from gradingd.reports.pictures.explain import draw_explanation, draw_unfit

    views, inspection = grader.inspect(fruit)
    decision = grader.decide(fruit, inspection)
    if views:
        rules = (grader.recipe, grader.model.taught)
        draw_explanation(out, fruit.name, decision, *rules, views, inspection)
    else:
        draw_unfit(out, fruit.name, decision, _pictures(fruit))
    return fruit.name, decision


def _pictures(fruit: Input) -> list[Pixels]:
    """Return what shows a fruit that has no views. One among others is cut out with some room."""
    from gradingd.capture.images import MirrorCapture

    if not fruit.extracted:
        capture = fruit.capture()
        if isinstance(capture, MirrorCapture):
            return [capture.frame]
        return [photo.pixels for photo in capture.photos] if capture else []
    if (frame := _frame_of(fruit)) is None:
        return []
    if fruit.box is None:
        return [frame.pixels]
    left, top, width, height = (round(each / frame.source_px_per_px) for each in fruit.box)
    rows = slice(max(top - height // 2, 0), top + 3 * height // 2)
    return [frame.pixels[rows, max(left - width // 2, 0) : left + 3 * width // 2]]


def _frame_of(fruit: Input) -> Photo | None:
    """Read the frame that a fruit's box is in. None is kept while fruit is followed."""
    from gradingd.capture.images import Photo
    from gradingd.streams.files import Kind, kind_of
    from gradingd.streams.photos import read_photo
    from gradingd.streams.stream_reader import StoredFrame, StreamReader
    from gradingd.streams.video import VideoReader

    if not fruit.fruit.connection:
        return read_photo(fruit.path)
    if not fruit.frames:
        return None
    if kind_of(fruit.path) is Kind.VIDEO:
        with VideoReader(fruit.path) as video:
            return next(islice(video.frames(), fruit.frames[0], None), None)
    with StreamReader(fruit.path) as stream:
        rigs = stream.cameras.rigs if stream.cameras else ()
        wanted = [(lines[0], fruit.frames[0]) for lines, _ in rigs if fruit.fruit.line in lines]
        frames = (each for each in stream.camera_events() if isinstance(each, StoredFrame))
        own = (each for each in frames if (each.frame.line, each.frame.number) in wanted)
        return next((Photo(each.pixels()) for each in own), None)


def _draw_kept(out: Path, grader: Grader, kept: Kept) -> tuple[str, Decision]:
    """The verdict and its measurements are the ledger's. Tiles and marks are found again."""
    from gradingd.capture.views import Views
    from gradingd.fruit import Measurements
    from gradingd.inspection import Inspection
    from gradingd.reports.pictures.explain import draw_explanation
    from gradingd.vision.cascade import finish

    decision, views = kept.decision, Views(kept.buffer)
    if decision.model_hash != grader.model.hash:
        print(
            f"This fruit was graded by model {decision.model_hash}, but its tiles and marks are "
            f"drawn by {grader.model.hash}. Give --model to match them.",
            file=sys.stderr,
        )
    name = f"line {decision.fruit.line}, fruit {decision.fruit.number}"
    name = f"lot {decision.lot}, {name}" if decision.lot else name
    inspection = finish(grader.model, views, Inspection(Measurements()))
    draw_explanation(out, name, decision, kept.recipe, kept.taught, views, inspection)
    return name, decision
