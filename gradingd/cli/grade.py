"""gradingd grade"""

import sys
from collections import Counter, deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradingd.cli.options import (
    ConfigOption,
    JsonOption,
    ModelOption,
    RecipeOption,
    ScaleOption,
    ViewsOption,
)
from gradingd.fruit import UNFAMILIAR_ABOVE, Decision, Reason
from gradingd.hints import HINTS

if TYPE_CHECKING:
    from gradingd import Grader

_RUN, _UNFAMILIAR_IN_RUN = 20, 8


class _Notes:
    """Says once what to do about each fault of the camera, and about a run of unfamiliar fruit."""

    def __init__(self) -> None:
        self._recent: deque[bool] = deque(maxlen=_RUN)
        self._said: set[Reason] = set()

    def take(self, decision: Decision) -> None:
        novelty, reason = decision.measurements.novelty, decision.verdict.reason
        if novelty is not None:
            self._recent.append(novelty > UNFAMILIAR_ABOVE)
        unfamiliar, seen = sum(self._recent), len(self._recent)
        if decision.verdict.grade is None:
            self._say(reason, decision.source or f"Fruit {decision.fruit.number}")
        elif unfamiliar >= max(_UNFAMILIAR_IN_RUN * seen / _RUN, _UNFAMILIAR_IN_RUN / 2):
            self._say(Reason.UNFAMILIAR, f"{unfamiliar} of the last {seen} fruit are unfamiliar")

    def _say(self, reason: Reason, subject: str) -> None:
        if reason in HINTS and reason not in self._said:
            self._said.add(reason)
            print(f"{subject}: {HINTS[reason]}", file=sys.stderr)


def grade(
    paths: Annotated[list[Path], typer.Argument(help="Streams, photos, or folders of them.")],
    config: ConfigOption = None,
    model: ModelOption = None,
    recipe: RecipeOption = None,
    mm_per_px: ScaleOption = None,
    views: ViewsOption = False,
    as_json: JsonOption = False,
) -> None:
    """Grade streams, photos or folders at full speed, with no service."""
    from gradingd.records.log import log_decision, set_up_logging
    from gradingd.streams.inputs import Problems

    grader, problems = load_grader(config, model, recipe), Problems()
    set_up_logging(as_json)
    counts: Counter[str | None] = Counter()
    lines, notes = set(), _Notes()
    for decision in grader.grade_files(
        paths, mm_per_px=mm_per_px, views=views, on_problem=problems
    ):
        log_decision(decision)
        notes.take(decision)
        counts[decision.verdict.grade] += 1
        lines.add(decision.fruit.line)
    names = dict.fromkeys(name for line in sorted(lines) for name in grader.on_line(line).grades)
    shares = [f"{counts[name]} in {name}" for name in names]
    summary = f"{counts.total()} fruit: {', '.join(shares)}, {counts[None]} with no grade."
    if problems.count:
        summary += f" Left out, as named above: {problems.count}."
    if counts:
        print(summary, file=sys.stderr)
    raise typer.Exit(1 if problems.count else 0)


def load_grader(config: Path | None, model: Path | None, recipe: Path | None) -> "Grader":
    """Return the grader of a command's options, and name the lines that those do not reach."""
    from gradingd import Grader

    grader = Grader(config=config, model=model, recipe=recipe)
    for line in grader.config.lines:
        if (model and line.model) or (recipe and line.recipe):
            note = f"{config}: line {line.number} keeps the files that its table names."
            print(note, file=sys.stderr)
    return grader
