"""gradingd evaluate"""

import json
from pathlib import Path
from typing import Annotated

import typer

from gradingd.cli.grade import load_grader
from gradingd.cli.options import (
    ConfigOption,
    GradesOption,
    JsonOption,
    ModelOption,
    RecipeOption,
    ScaleOption,
    SortedArgument,
    ViewsOption,
)
from gradingd.cli.progress import counted
from gradingd.cli.wrong_fruit import check_sheet, name_wrong, write_sheet


def evaluate(
    path: SortedArgument,
    grades: GradesOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    recipe: RecipeOption = None,
    mm_per_px: ScaleOption = None,
    views: ViewsOption = False,
    sheet: Annotated[
        Path, typer.Option(callback=check_sheet, help="The page that shows the wrong fruit.")
    ] = Path("wrong-fruit.html"),
    as_json: JsonOption = False,
) -> None:
    """Score a model on sorted fruit, or on a stream with truth."""
    from gradingd.learning.evaluation import score_decisions
    from gradingd.learning.sorted_fruit import choose_grades, read_sorted
    from gradingd.streams.inputs import Problems

    grader, problems = load_grader(config, model, recipe), Problems()
    names = choose_grades(path, grades, grader.on_line(1).grades)
    inputs = read_sorted(path, names, grader.config, problems, mm_per_px, views)
    result = score_decisions(grader, names, counted("Grading", grader.decide_all(inputs, problems)))
    if as_json:
        sizes = {"diameter_rms_mm": result.diameter_rms_mm, "mass_rms_pct": result.mass_rms_pct}
        wrong = [each.as_json() for each in result.wrong]
        model_hash = ",".join(result.models)
        print(
            json.dumps({**result.confusion.as_json(), **sizes, "model": model_hash, "wrong": wrong})
        )
    else:
        print(result.confusion.as_text())
        if result.diameter_rms_mm is not None:
            print(f"RMS error {result.diameter_rms_mm:.2f} mm in diameter", end=", ")
            print(f"{result.mass_rms_pct:.1f}% in mass")
        print(name_wrong(result.wrong), end="")
    write_sheet(sheet, grader, path, names, mm_per_px, views, result.wrong)
    raise typer.Exit(1 if problems.count else 0)
