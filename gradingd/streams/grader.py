"""Grading with no service: the same cascade and recipe in one process, with no deadlines."""

import copy
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from gradingd.capture.checks import look_at
from gradingd.capture.extraction import extract
from gradingd.capture.images import Capture, Pixels
from gradingd.capture.views import MAX_VIEWS, Views
from gradingd.config.settings import Config, load_config
from gradingd.control.recipe import Recipe, judge
from gradingd.control.recipe_sources import Sources
from gradingd.control.sensors.camera_watch import CameraWatch
from gradingd.errors import InputError
from gradingd.fruit import Decision, FruitId, Measurements, Reason
from gradingd.inspection import Inspection
from gradingd.look import Look
from gradingd.streams.inputs import (
    Input,
    Problems,
    QuietProblems,
    map_inputs,
    read_inputs,
    source_name,
)
from gradingd.streams.photos import Picture, read_capture, read_every_fruit
from gradingd.vision import cascade
from gradingd.vision.model import Model, load_model

PathLike = str | os.PathLike[str]

MIN_MM_PER_PX, MAX_MM_PER_PX = 1e-4, 10


class Grader:
    """Grades fruit by one model and recipe. Threads may share it, and it prints nothing.

    It reads the files that `gradingd run` would, given the same options, and raises InputError
    for one that cannot be used.
    """

    def __init__(
        self,
        *,
        model: PathLike | Model | None = None,
        recipe: PathLike | Recipe | None = None,
        config: PathLike | Config | None = None,
    ) -> None:
        self.config = config if isinstance(config, Config) else load_config(_path(config))
        given = Sources(
            None if isinstance(model, Model) else _path(model),
            None if isinstance(recipe, Recipe) else _path(recipe),
        )
        load_once = cache(load_model)

        def rules(sources: Sources) -> tuple[Model, Recipe]:
            chosen = model if isinstance(model, Model) and not sources.model else None
            chosen = chosen or load_once(sources.model)
            if isinstance(recipe, Recipe) and not sources.recipe:
                return chosen, recipe
            return chosen, sources.load_recipe(chosen.taught, self.config.exits)

        self.model, self.recipe = rules(given)
        self._lines: dict[int, Grader] = {}
        for line in self.config.lines:
            if line.model or line.recipe:
                own = self._lines[line.number] = copy.copy(self)
                own.model, own.recipe = rules(given.on_line(line))

    @property
    def grades(self) -> tuple[str, ...]:
        """Return the names of the grades that it gives, best first."""
        return tuple(grade.name for grade in self.recipe.grades)

    def grade(
        self,
        fruit: Pixels | PathLike | Sequence[Pixels | PathLike],
        *,
        mm_per_px: float | None = None,
        views: bool = False,
        many: bool = False,
    ) -> list[Decision]:
        """Return a decision for each fruit.

        `fruit` is an RGB array; a list of arrays or photos that are views of one fruit; or the
        path of a photo, a video, a stream or a folder. With `views`, a folder of photos is one
        fruit. With `many`, a photo may hold several.
        """
        if isinstance(fruit, str | os.PathLike):
            return list(self.grade_files([fruit], mm_per_px=mm_per_px, views=views, many=many))
        pictures, own = _pictures(fruit), self.on_line(1)
        _refuse_both(len(pictures) > 1, many)
        path = pictures[0] if isinstance(pictures[0], Path) else None
        place, scale = (path or Path(), source_name(path) if path else None), _scale(mm_per_px)
        if many:
            found = enumerate(read_every_fruit(pictures[0], scale, self.config.density_g_cm3), 1)
            inputs = [Input.of(FruitId(0, 1, number), *place, one) for number, one in found]
        else:
            capture = partial(read_capture, pictures, self.config.chamber_of(1), scale)
            inputs = [Input(FruitId(0, 1, 1), *place, capture)]
        return [own.decide(each, own.inspect(each)[1]) for each in inputs]

    def grade_files(
        self,
        paths: Iterable[PathLike],
        *,
        mm_per_px: float | None = None,
        views: bool = False,
        many: bool = False,
        on_problem: Callable[[str], None] | Problems | None = None,
    ) -> Iterator[Decision]:
        """Yield the decisions on files and folders in order, holding few at a time.

        A file that cannot be used raises InputError, unless `on_problem` takes its message.
        """
        _refuse_both(views, many)
        problems = on_problem if isinstance(on_problem, Problems) else QuietProblems(on_problem)
        given = map(_file, [paths] if isinstance(paths, str | os.PathLike) else paths)
        inputs = read_inputs(
            given, self.config, problems, mm_per_px=_scale(mm_per_px), views=views, many=many
        )
        return (decision for _, decision in self.decide_all(inputs, problems))

    def on_line(self, number: int) -> Grader:
        """Return the grader of one line. Photos are on line 1."""
        return self._lines.get(number, self)

    def inspect(self, fruit: Input | Capture | None) -> tuple[Views | None, Inspection]:
        """Run the whole cascade. There are no views of a fruit that cannot be inspected."""
        views: Views | None
        if isinstance(fruit, Input) and fruit.extracted:
            followed = fruit.extracted()
            views, inspection = followed.views, followed.inspection
        elif capture := fruit.capture() if isinstance(fruit, Input) else fruit:
            views, inspection = extract(capture, self.config.density_g_cm3)
        else:
            return None, Inspection(Measurements(), unfit=Reason.NO_FRAME)
        return views, cascade.finish(self.model, views, inspection) if views else inspection

    def decide(self, fruit: Input, inspection: Inspection) -> Decision:
        """Return the decision on a fruit whose inspection has ended."""
        if inspection.unfit:
            verdict = self.recipe.no_grade(inspection.unfit)
        else:
            judged = judge(self.recipe, inspection.measurements, self.model.taught)
            assert judged is not None  # complete measurements always have a verdict
            verdict = judged
        return Decision(
            fruit.fruit,
            None,
            verdict,
            inspection.measurements,
            model_hash=self.model.hash,
            recipe_hash=self.recipe.hash,
            source=fruit.source,
            box=fruit.box,
            frames=fruit.frames,
        )

    def decide_all(
        self, inputs: Iterable[Input], problems: Problems
    ) -> Iterator[tuple[Input, Decision]]:
        """Yield each fruit's decision in order, by its line's rules, working on all cores."""

        def inspect(fruit: Input) -> tuple[Inspection, Look | None]:
            own = self.on_line(fruit.fruit.line)
            if not fruit.fruit.connection:  # photos did not follow each other
                return own.inspect(fruit)[1], None
            if fruit.extracted:
                return own.inspect(fruit)[1], fruit.extracted().look
            views, inspection = own.inspect(capture := fruit.capture())
            return inspection, look_at(capture, views, fruit.source) if capture and views else None

        cameras: defaultdict[tuple[int, int], CameraWatch] = defaultdict(CameraWatch)
        for fruit, (inspection, look) in map_inputs(inspect, inputs, problems):
            if look and (unfit := cameras[fruit.fruit[:2]].check(look)):
                inspection = Inspection(Measurements(), unfit=unfit)
            yield fruit, self.on_line(fruit.fruit.line).decide(fruit, inspection)


def _refuse_both(views: bool, many: bool) -> None:
    if views and many:
        raise InputError("many=True takes each photo alone, so it cannot go with views.")


def _file(path: object) -> Path:
    # An empty path would stand for the whole working folder.
    if not isinstance(path, str | os.PathLike) or not str(path) or "\0" in str(path):
        raise InputError(f"{path!r:.60} is not a path.")
    return Path(path)


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else _file(path)


def _scale(mm_per_px: float | None) -> float | None:
    if mm_per_px is not None and not MIN_MM_PER_PX <= mm_per_px <= MAX_MM_PER_PX:
        raise InputError(f"mm_per_px is {mm_per_px}. Give {MIN_MM_PER_PX} to {MAX_MM_PER_PX}.")
    return mm_per_px


def _pictures(fruit: object) -> list[Picture]:
    several = isinstance(fruit, list | tuple) or getattr(fruit, "ndim", 0) == 4
    given = list(fruit) if several and isinstance(fruit, Iterable) else [fruit]
    if not 1 <= len(given) <= MAX_VIEWS:
        raise InputError(
            f"A list holds 1 to {MAX_VIEWS} views of one fruit, and this has {len(given)}. "
            "Grade several fruit one by one, or with grade_files."
        )
    return [_file(one) if isinstance(one, str | os.PathLike) else _pixels(one) for one in given]


def _pixels(array: object) -> Pixels:
    if not isinstance(array, np.ndarray):
        kind = f"a {type(array).__name__}"
    elif array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
        kind = f"an array of {array.dtype} with shape {array.shape}"
    else:
        return array
    raise InputError(f"This is {kind}. Give a path, or an RGB array of uint8, height × width × 3.")
