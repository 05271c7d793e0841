"""The fruit that a review can show: what the service kept, or photos that are graded now."""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gradingd.capture.extraction import extract
from gradingd.capture.images import PhotoCapture
from gradingd.capture.views import Views
from gradingd.control.margin import Margin, margin
from gradingd.errors import InputError
from gradingd.fruit import Decision, Measurements
from gradingd.records import ledger
from gradingd.records.kept import kept_fruit, read_views, stored_recipe
from gradingd.reports.pictures.sheet import Sheet, draw_sheet
from gradingd.reports.span import Span
from gradingd.streams.fruit_file import FRUIT_SUFFIX, encode_fruit, read_fruit
from gradingd.streams.grader import Grader
from gradingd.streams.inputs import Input, Problems, map_inputs
from gradingd.web.review.photo_sheet import draw_photo


class Opened(NamedTuple):
    """A fruit's pictures, and a way to store it that outlasts the disk budget."""

    sheets: list[Sheet]
    save: Callable[[Path], object]


@dataclass(frozen=True, slots=True)
class Case:
    """One graded fruit, without its pixels."""

    name: str
    file_name: str  # in the folder of its true grade; the same in every review
    decision: Decision
    grades: tuple[str, ...]  # of the recipe that judged it
    margin: Margin | None
    open: Callable[[], Opened]  # raises OSError or InputError if the fruit has gone
    path: Path | None = None  # of a photo, a folder of views, or a fruit file
    in_sample: bool = False  # of its lot, for an audit


def kept_cases(state_dir: Path, lots: Collection[str], span: Span) -> list[Case]:
    """Return the kept fruit of these lots in a span of time. With neither, it is the latest lot."""
    with ledger.read_ledger(state_dir) as connection:
        chosen = [ledger.choose_lot(connection, lot) for lot in lots]
        if not lots and span == Span():
            chosen = [ledger.choose_lot(connection, None)]
        cases, rules = [], {}
        for entry, path, in_sample in kept_fruit(state_dir, connection, chosen or None, *span):
            decision, fruit = entry.decision, entry.decision.fruit
            if (key := (decision.recipe_hash, decision.model_hash)) not in rules:
                rules[key] = stored_recipe(connection, entry)
            recipe, taught = rules[key]
            when = f"{datetime.fromtimestamp(entry.time_s):%Y-%m-%d %H:%M:%S}"
            lot = f"lot {decision.lot}, " if decision.lot else ""
            cases.append(
                Case(
                    f"{lot}line {fruit.line}, fruit {fruit.number}, {when}",
                    f"{fruit.connection}-{fruit.line}-{fruit.lap}-{fruit.number}{FRUIT_SUFFIX}",
                    decision,
                    tuple(grade.name for grade in recipe.grades),
                    margin(recipe, decision.measurements, taught),
                    partial(_open_kept, path, decision.measurements),
                    in_sample=in_sample,
                )
            )
    if not cases:
        raise InputError(
            "No fruit of that lot or time has kept views. gradingd report --list shows the lots, "
            "and [records] in the machine file sets what is kept."
        )
    return cases


def file_cases(
    grader: Grader, inputs: Iterable[Input], problems: Problems, scratch: Path
) -> Iterator[Case]:
    """Grade fruit for a review. The views of a stream's fruit wait in the scratch folder."""

    def graded(fruit: Input) -> Case | None:
        own, in_stream = grader.on_line(fruit.fruit.line), fruit.fruit.connection > 0
        views, inspection = own.inspect(fruit)
        decision, name = own.decide(fruit, inspection), _file_name(fruit)
        opener = partial(_open_file, own, fruit, decision.measurements)
        if in_stream:
            if views is None:
                return None
            (scratch / name).write_bytes(encode_fruit(views, decision.measurements))
            opener = partial(_open_waiting, scratch / name, decision.measurements)
        near = margin(own.recipe, decision.measurements, own.model.taught)
        path = None if in_stream else fruit.path
        return Case(fruit.name, name, decision, own.grades, near, opener, path)

    return (case for _, case in map_inputs(graded, inputs, problems) if case)


def _file_name(fruit: Input) -> str:
    """Cameras use a name again and again, so this also tells which file of that name it was."""
    path, (in_stream, line, number, _) = fruit.path, fruit.fruit
    try:
        stat = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    identity = b"%s %d %d" % (os.fsencode(path.resolve()), stat.st_size, stat.st_mtime)
    stem = f"{path.stem[:50].lstrip('.')}-{hashlib.sha256(identity).hexdigest()[:8]}"
    if in_stream:
        return f"{stem}-{line}-{number}{FRUIT_SUFFIX}"
    return stem if path.is_dir() else stem + (path.suffix or ".jpg")


def _open_views(views: Views, measured: Measurements) -> Opened:
    content = encode_fruit(views, measured)
    return Opened([draw_sheet(views, measured.marks)], lambda path: path.write_bytes(content))


def _open_kept(path: Path, measured: Measurements) -> Opened:
    return _open_views(Views(read_views(path)), measured)


def _open_waiting(path: Path, measured: Measurements) -> Opened:
    return _open_views(read_fruit(path)[0], measured)


def _open_file(grader: Grader, fruit: Input, measured: Measurements) -> Opened:
    save = partial(shutil.copytree if fruit.path.is_dir() else shutil.copyfile, fruit.path)
    capture = None if fruit.extracted else fruit.capture()
    if isinstance(capture, PhotoCapture):
        photos = enumerate(capture.photos)
        return Opened([draw_photo(photo, view, measured.marks) for view, photo in photos], save)
    views, _ = extract(capture, grader.config.density_g_cm3) if capture else read_fruit(fruit.path)
    return Opened([draw_sheet(views, measured.marks)] if views else [], save)
