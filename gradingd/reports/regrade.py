"""What if: stored measurements judged again, by another recipe."""

import sqlite3
from functools import cache
from pathlib import Path

from gradingd.config.table import read_text
from gradingd.control.recipe import judge, parse_recipe
from gradingd.fruit import Measurements, Verdict
from gradingd.records.ledger import stored_taught
from gradingd.reports.packout import Fitted


class Regrader:
    """Fits the recipe to each model and machine that a lot has met, or refuses it."""

    def __init__(self, ledger: sqlite3.Connection, path: Path, default_lane: int | None) -> None:
        self.name = str(path)
        self._ledger = ledger
        self._text = read_text(path)
        self._default_lane = default_lane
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
        recipe = parse_recipe(self._text, self.name, taught, self._default_lane or default_lane)
        return Fitted(recipe, taught)
