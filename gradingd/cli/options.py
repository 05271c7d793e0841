"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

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
