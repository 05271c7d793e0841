"""gradingd lot"""

import json
from pathlib import Path
from typing import Annotated

import typer

from gradingd.cli.options import JsonOption
from gradingd.errors import InputError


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


def lot(
    name: Annotated[str, typer.Argument(callback=checked_lot, help="The new lot's name.")],
    line: Annotated[
        list[int] | None, typer.Option(help="The line. Repeat it for several. Default: 1.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="The line's model from now on.")] = None,
    recipe: Annotated[Path | None, typer.Option(help="The line's recipe from now on.")] = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Go back to the service's own model and recipe.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Start a lot on the running service. It begins with the next fruit."""
    from gradingd.protocol.control import MAX_UPLOAD_BYTES, Started, StartLot, Upload, ask

    def upload(path: Path | None) -> Upload | None:
        if path is None:
            return None
        with path.open("rb") as file:
            content = file.read(MAX_UPLOAD_BYTES + 1)
        if len(content) > MAX_UPLOAD_BYTES:
            raise InputError(f"{path}: no model or recipe is over {MAX_UPLOAD_BYTES >> 20} MB.")
        return Upload(typer.format_filename(path), content)

    lines = tuple(dict.fromkeys(line or [1]))
    for number in lines:
        checked_line(number)
    answer = ask(StartLot(name, lines, upload(model), upload(recipe), reset))
    assert isinstance(answer, Started)
    for number, model_hash, recipe_hash in answer.lines:
        if as_json:
            fields = {"lot": name, "line": number, "model": model_hash, "recipe": recipe_hash}
            print(json.dumps({"event": "lot", **fields}))
        else:
            print(f"Line {number} is in lot {name!r}: model {model_hash}, recipe {recipe_hash}.")
