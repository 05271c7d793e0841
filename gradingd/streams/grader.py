"""Grading with no service: the same cascade and recipe in one process, with no deadlines."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gradingd.capture import Capture
from gradingd.config.settings import Config, load_config
from gradingd.control.recipe import Recipe, judge, load_recipe
from gradingd.fruit import Decision, Measurements, Reason
from gradingd.inspection import Inspection
from gradingd.streams.inputs import Input, Problems, map_captures
from gradingd.vision import cascade
from gradingd.vision.model import Model, load_model
from gradingd.vision.views import Views


@dataclass(frozen=True, slots=True)
class Grader:
    """One machine, model and recipe."""

    config: Config
    model: Model
    recipe: Recipe

    @classmethod
    def load(cls, config_path: Path | None, model: Path | None, recipe: Path | None) -> Self:
        """Read the three files. Where none is given, line 1's holds, and then the default."""
        config = load_config(config_path)
        loaded = load_model(model or config.line(1).model)
        rules = load_recipe(recipe or config.line(1).recipe, loaded.taught, config.default_lane)
        return cls(config, loaded, rules)

    @property
    def grades(self) -> tuple[str, ...]:
        """Return the names of the grades that it gives, best first."""
        return tuple(grade.name for grade in self.recipe.grades)

    def inspect(self, capture: Capture | None) -> tuple[Views | None, Inspection]:
        """Run the whole cascade. There are no views of a fruit that cannot be inspected."""
        if capture is None:
            return None, Inspection(Measurements(), unfit=Reason.NO_FRAME)
        views, inspection = cascade.extract(capture, self.config.density_g_cm3)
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
        """Yield each fruit's decision in order, working on all cores."""
        for fruit, (_, inspection) in map_captures(self.inspect, inputs, problems):
            yield fruit, self.decide(fruit, inspection)
