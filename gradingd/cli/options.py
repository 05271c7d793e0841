"""Options that several commands share."""

import math
from pathlib import Path
from typing import Annotated

import typer


def refuse_nan(value: float | None) -> float | None:
    """A range alone lets "nan" through."""
    if value is not None and math.isnan(value):
        raise typer.BadParameter("this is not a number.")
    return value


def checked_lot(name: str | None) -> str | None:
    """Refuse a lot's name that the service could not keep."""
    from gradingd.config.service import MAX_LOT_LENGTH

    if name is not None and not 0 < len(name) <= MAX_LOT_LENGTH:
        raise typer.BadParameter(f"a lot's name has 1 to {MAX_LOT_LENGTH} characters.")
    if name is not None and name != name.encode(errors="replace").decode():
        raise typer.BadParameter("a lot's name must be UTF-8 text.")
    return name


def checked_line(line: int | None) -> int | None:
    """Refuse a line that cannot exist."""
    from gradingd.config.service import MAX_LINE

    if line is not None and not 1 <= line <= MAX_LINE:
        raise typer.BadParameter(f"lines are numbered from 1 to {MAX_LINE}.")
    return line


def check_many(many: bool, views: bool) -> None:
    """Refuse the two ways to take photos together."""
    if many and views:
        raise typer.BadParameter("it cannot go with --views.", param_hint="--many")


ConfigOption = Annotated[
    Path | None, typer.Option("--config", help="Machine file (TOML). Default: the reference one.")
]
ModelOption = Annotated[
    Path | None, typer.Option("--model", help="Model file. Default: the shipped model.")
]
RecipeOption = Annotated[
    Path | None, typer.Option("--recipe", help="Recipe file (TOML). Default: the reference one.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Write JSON Lines to standard output.")]
ScaleOption = Annotated[
    float | None,
    typer.Option(
        "--mm-per-px",
        min=1e-4,
        max=10,
        callback=refuse_nan,
        help="The scale of photos and videos. Without it, sizes are null.",
    ),
]
SortedArgument = Annotated[
    Path,
    typer.Argument(help="A folder with one sub-folder for each grade, or a stream with truth."),
]
GradesOption = Annotated[
    str | None,
    typer.Option("--grades", help="The true grades, best first, such as sell,discount,throwaway."),
]
ViewsOption = Annotated[
    bool, typer.Option("--views", help="Take a folder of up to 32 photos as views of one fruit.")
]
ManyOption = Annotated[bool, typer.Option("--many", help="Take each photo to hold several fruit.")]
