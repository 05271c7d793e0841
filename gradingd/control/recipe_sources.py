"""Which model and recipe a line uses. The service, the simulator and the commands all ask here."""

from pathlib import Path
from typing import NamedTuple

from gradingd.config.machine import Exits
from gradingd.config.recipe import RecipeTable
from gradingd.config.service import Line
from gradingd.config.table import load_table
from gradingd.control.recipe import REFERENCE_RECIPE, Recipe, load_recipe
from gradingd.errors import InputError
from gradingd.fruit import TaughtGrades


class Sources(NamedTuple):
    """The files of one line. No recipe means the reference one, or a taught model's own grades."""

    model: Path | None
    recipe: Path | None
    recipe_is_inherited: bool = False  # it was given for another model

    def overridden(self, model: Path | None, recipe: Path | None) -> Sources:
        """Return these files, but for those that a narrower setting gives."""
        inherited = recipe is None and (model is not None or self.recipe_is_inherited)
        return Sources(model or self.model, recipe or self.recipe, inherited)

    def on_line(self, line: Line) -> Sources:
        """Return these files, but for those that a line's table names."""
        return self.overridden(line.model, line.recipe)

    def recipe_for(self, taught: TaughtGrades | None) -> Path | None:
        """Return the recipe's file. A taught model gets its own grades only if nobody gave any.

        The system unit always names a recipe, so an unedited reference one does not count.
        """
        path = self.recipe
        if not (path and taught and self.recipe_is_inherited):
            return path
        table = load_table(RecipeTable, path)
        if (names := tuple(grade.name for grade in table.grades)) == taught.names:
            return path
        if table == load_table(RecipeTable, REFERENCE_RECIPE):
            return None
        raise InputError(
            f"{path}: this recipe sorts into {', '.join(names)}, but {self.model} was taught "
            f"{', '.join(taught.names)}. Give the model a recipe that has a lane for each of those."
        )

    def load_recipe(self, taught: TaughtGrades | None, exits: Exits | int) -> Recipe:
        """Read the recipe, and refuse one that does not fit the model or the machine."""
        return load_recipe(self.recipe_for(taught), taught, exits)
