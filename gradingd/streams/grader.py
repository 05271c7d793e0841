"""Grading with no service: the same cascade and recipe in one process, with no deadlines."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from gradingd.capture.extraction import extract
from gradingd.capture.images import Capture
from gradingd.capture.views import Views
from gradingd.config.settings import Config, load_config
from gradingd.control.recipe import Recipe, judge
from gradingd.control.recipe_sources import Sources
from gradingd.fruit import Decision, Measurements, Reason
from gradingd.inspection import Inspection
from gradingd.streams.inputs import Input, Problems, map_inputs
from gradingd.vision import cascade
from gradingd.vision.model import Model, load_model


@dataclass(frozen=True, slots=True)
class Grader:
    """One machine, model and recipe, and the graders of lines that have their own."""

    config: Config
    model: Model
    recipe: Recipe
    lines: Mapping[int, "Grader"] = field(default_factory=dict)

    @classmethod
    def load(cls, config_path: Path | None, model: Path | None, recipe: Path | None) -> "Grader":
        """Read the files that `gradingd run` would, given the same options."""
        config, given = load_config(config_path), Sources(model, recipe)
        load_once = cache(load_model)

        def grader_of(sources: Sources) -> Grader:
            loaded = load_once(sources.model)
            return cls(config, loaded, sources.load_recipe(loaded.taught, config.default_lane))

        own = [line for line in config.lines if line.model or line.recipe]
        for line in own:
            if (model and line.model) or (recipe and line.recipe):
                note = f"{config_path}: line {line.number} keeps the files that its table names."
                print(note, file=sys.stderr)
        lines = {line.number: grader_of(given.on_line(line)) for line in own}
        return replace(grader_of(given), lines=lines)

    def on_line(self, number: int) -> "Grader":
        """Return the grader of one line. Photos are on line 1."""
        return self.lines.get(number, self)

    @property
    def grades(self) -> tuple[str, ...]:
        """Return the names of the grades that it gives, best first."""
        return tuple(grade.name for grade in self.recipe.grades)

    def inspect(self, capture: Capture | None) -> tuple[Views | None, Inspection]:
        """Run the whole cascade. There are no views of a fruit that cannot be inspected."""
        if capture is None:
            return None, Inspection(Measurements(), unfit=Reason.NO_FRAME)
        views, inspection = extract(capture, self.config.density_g_cm3)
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
        )

    def decide_all(
        self, inputs: Iterable[Input], problems: Problems
    ) -> Iterator[tuple[Input, Decision]]:
        """Yield each fruit's decision in order, by its line's rules, working on all cores."""

        def inspect(fruit: Input) -> Inspection:
            return self.on_line(fruit.fruit.line).inspect(fruit.capture())[1]

        for fruit, inspection in map_inputs(inspect, inputs, problems):
            yield fruit, self.on_line(fruit.fruit.line).decide(fruit, inspection)
