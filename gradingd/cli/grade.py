"""gradingd grade"""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from gradingd.cli.options import (
    ConfigOption,
    JsonOption,
    ModelOption,
    RecipeOption,
    ScaleOption,
    ViewsOption,
)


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
    from gradingd.streams.grader import Grader
    from gradingd.streams.inputs import Problems, read_inputs

    grader, problems = Grader.load(config, model, recipe), Problems()
    set_up_logging(as_json)
    inputs = read_inputs(paths, grader.config, problems, mm_per_px=mm_per_px, views=views)
    counts: Counter[str | None] = Counter()
    lines = set()
    for _, decision in grader.decide_all(inputs, problems):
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
