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
ScaleOption = Annotated[
    float | None,
    typer.Option(
        "--mm-per-px", min=1e-4, max=10, help="The photos' scale. Without it, sizes are null."
    ),
]
