"""How train and evaluate name and show the fruit that they got wrong."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from gradingd import Grader
    from gradingd.learning.sorted_fruit import Result

_MAX_NAMED = 20


def check_sheet(path: Path | None) -> Path | None:
    """Refuse a sheet's name that could be that of a photo or a model."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter("end it in .html.")
    return path


def name_wrong(wrong: Sequence[Result]) -> str:
    """Return a line for each of the first few fruit."""
    lines = [
        f"wrong: {each.place.name} is {each.true}, but got {each.given or 'no grade'}\n"
        for each in wrong[:_MAX_NAMED]
    ]
    more = len(wrong) - _MAX_NAMED
    return "".join(lines) + (f"and {more} more, which --json lists\n" if more > 0 else "")


def write_sheet(
    out: Path,
    grader: Grader,
    path: Path,
    grades: tuple[str, ...],
    mm_per_px: float | None,
    views: bool,
    wrong: Sequence[Result],
) -> None:
    """Draw the wrong fruit of a sorted folder or a stream. The figures stand without the sheet."""
    from gradingd.learning.sorted_fruit import read_sorted
    from gradingd.reports.wrong_fruit import draw_wrong_fruit
    from gradingd.streams.inputs import QuietProblems

    # The first reading has named the files that cannot be used.
    problems = QuietProblems(lambda _: None)
    inputs = read_sorted(path, grades, grader.config, problems, mm_per_px, views)
    page = draw_wrong_fruit(grader, inputs, problems, wrong)
    try:
        out.write_text(page, encoding="utf-8")
    except OSError as error:
        print(f"{out}: {error.strerror}. Give --sheet to see the wrong fruit.", file=sys.stderr)
    else:
        print(f"Wrote {out}, which shows the wrong fruit.", file=sys.stderr)
