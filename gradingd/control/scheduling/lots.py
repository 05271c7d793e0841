"""Which lot each line is in, and which model and recipe its next fruit is judged by."""

from functools import lru_cache

from gradingd.config.service import MAX_LINE
from gradingd.control.outputs import Output
from gradingd.control.recipe import parse_recipe
from gradingd.control.scheduling.tracking import Grading
from gradingd.protocol.events import Notice, Rules, Value
from gradingd.protocol.stages import Setup


class Lots:
    """A fruit takes its lot and its grading at its trigger, so changes fall between fruit."""

    def __init__(self, setup: Setup, outputs: list[Output]) -> None:
        self._outputs = outputs
        self._lots = {line.line: line.lot for line in setup.lines}
        self._gradings: list[Grading] = []
        self._choice: dict[int, int] = {}
        self.set_rules(setup)

    @property
    def lines(self) -> set[int]:
        """The lines that have a lot or rules of their own."""
        return self._lots.keys() | self._choice.keys()

    def lot(self, line: int) -> str | None:
        """Return a line's lot."""
        return self._lots.get(line)

    def grading(self, line: int) -> Grading:
        """Return a line's model and recipe."""
        return self._gradings[self._choice.get(line, 0)]

    def set_rules(self, setup: Setup) -> None:
        """Change models and recipes, and leave the lots."""
        known = {grading.rules for grading in self._gradings}
        self._gradings = [_prepare(rules) for rules in setup.rules]
        self._choice = {line.line: line.rules for line in setup.lines}
        self._outputs.extend(rules for rules in setup.rules if rules not in known)

    def start(self, lines: tuple[int, ...], lot: str, now_ns: int) -> None:
        """Begin a lot."""
        for line in lines:
            self._lots[line] = lot
            rules = self.grading(line).rules
            fields: dict[str, Value] = {
                "lot": lot,
                "line": line,
                "model": rules.model_hash,
                "recipe": rules.recipe_hash,
            }
            self._outputs.append(Notice(now_ns, "lot", "info", fields))


@lru_cache(maxsize=2 * MAX_LINE)
def _prepare(rules: Rules) -> Grading:
    recipe = parse_recipe(rules.recipe_text, "the recipe", rules.taught, rules.default_lane)
    return Grading(rules, recipe)
