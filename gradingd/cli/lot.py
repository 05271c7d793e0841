"""gradingd lot"""

import json
from pathlib import Path
from typing import Annotated

import typer

from gradingd.cli.options import JsonOption, checked_line, checked_lot
from gradingd.errors import InputError


def lot(
    name: Annotated[str, typer.Argument(callback=checked_lot, help="The new lot's name.")],
    line: Annotated[
        list[int] | None,
        typer.Option(metavar="<int>", help="The line. Repeat it for several. Default: 1."),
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
    for number, rules in answer.lines:
        if as_json:
            hashes = {"model": rules.model_hash, "recipe": rules.recipe_hash}
            names = {"model_name": rules.model_name, "recipe_name": rules.recipe_name}
            print(json.dumps({"event": "lot", "lot": name, "line": number, **hashes, **names}))
        else:
            print(
                f"Line {number} is in lot {name!r}: model {rules.model_hash} "
                f"({rules.model_name or 'unnamed'}), recipe {rules.recipe_hash} "
                f"({rules.recipe_name or 'unnamed'})."
            )
