"""gradingd grade"""

import sys
from collections import Counter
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

if TYPE_CHECKING:
    from gradingd import Grader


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
    lines = set()
    for decision in grader.grade_files(
        paths, mm_per_px=mm_per_px, views=views, on_problem=problems
    ):
        log_decision(decision)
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
