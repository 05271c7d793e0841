"""What if: stored measurements judged again, by another recipe."""

import sqlite3
from functools import cache
from pathlib import Path

from gradingd.config.machine import Exits
from gradingd.config.recipe import RecipeTable
from gradingd.config.table import parse_table, read_text
from gradingd.control.recipe import fit_recipe, judge
from gradingd.fruit import Measurements, Verdict
from gradingd.records.ledger import stored_taught
from gradingd.reports.packout import Fitted


class Regrader:
    """Fits the recipe to each model and machine that a lot has met, or refuses it."""

    def __init__(self, ledger: sqlite3.Connection, path: Path, exits: Exits | None) -> None:
        self.name = str(path)
        self._ledger = ledger
        self._text = read_text(path)
        self._exits = exits
        self.fit = cache(self._fit)

    def regrade(
        self, model_hash: str | None, default_lane: int, measurements: Measurements
    ) -> Verdict | None:
        """Return the new verdict, or None if too little was measured to tell."""
        recipe, taught = self.fit(model_hash, default_lane)
        if measurements.complete and not recipe.can_judge(measurements):
            return None
        return judge(recipe, measurements, taught)

    def _fit(self, model_hash: str | None, default_lane: int) -> Fitted:
        taught = stored_taught(self._ledger, model_hash)
        exits = self._exits or self._stored_exits(default_lane)
        return Fitted(fit_recipe(self._text, self.name, taught, exits), taught)

    def _stored_exits(self, default_lane: int) -> Exits:
        """Return the latest machine on record that has so many lanes."""
        for (text,) in reversed(self._ledger.execute("SELECT text FROM recipes").fetchall()):
            exits = parse_table(RecipeTable, text, "a recipe on record").machine
            if exits and exits.default_lane == default_lane:
                return exits
        return Exits(("",) * default_lane)
