"""Which model and recipe a line uses. The service, the simulator and the commands all ask here."""

from pathlib import Path
from typing import NamedTuple

from gradingd.config.recipe import RecipeTable
from gradingd.config.service import Line
from gradingd.config.table import load_table
from gradingd.control.recipe import Recipe, load_recipe
from gradingd.fruit import TaughtGrades


class Sources(NamedTuple):
    """The files of one line. No recipe means the reference one, or a taught model's own grades."""

    model: Path | None
    recipe: Path | None
    recipe_is_inherited: bool = False  # it was given for another model

    def overridden(self, model: Path | None, recipe: Path | None) -> "Sources":
        """Return these files, but for those that a narrower setting gives."""
        inherited = recipe is None and (model is not None or self.recipe_is_inherited)
        return Sources(model or self.model, recipe or self.recipe, inherited)

    def on_line(self, line: Line) -> "Sources":
        """Return these files, but for those that a line's table names."""
        return self.overridden(line.model, line.recipe)

    def load_recipe(self, taught: TaughtGrades | None, default_lane: int) -> Recipe:
        """Read the recipe. A taught model does not inherit one that is for other grades."""
        path = self.recipe
        if path and taught and self.recipe_is_inherited:
            names = tuple(grade.name for grade in load_table(RecipeTable, path).grades)
            path = path if names == taught.names else None
        return load_recipe(path, taught, default_lane)
