"""gradingd run"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gradingd.cli.options import ConfigOption, JsonOption, ModelOption, RecipeOption, checked_lot


def run(
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Attach the simulated machine.")
    ] = False,
    count: Annotated[
        int | None, typer.Option(min=1, help="With --simulate: end after so many fruit.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="With --simulate: which fruit grows.")
    ] = None,
    lot: Annotated[
        str | None,
        typer.Option(callback=checked_lot, help="With --simulate: the lot. Default: demo."),
    ] = None,
    scenario: Annotated[
        Path | None, typer.Option(help="With --simulate: a file of faults (TOML).")
    ] = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    recipe: RecipeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the service, until Ctrl-C or SIGTERM. SIGHUP reloads models and recipes."""
    from gradingd.config.settings import load_config
    from gradingd.control.recipe_sources import Sources
    from gradingd.service.parent.main import run_service

    simulator = None
    if simulate:
        options = {"count": count, "seed": seed, "lot": lot or "demo", "scenario": scenario}
        options |= {"config": config, "model": model, "recipe": recipe}
        simulator = [f"--{name}={value}" for name, value in options.items() if value is not None]
        simulator += ["--json"] * as_json
    elif (count, seed, lot, scenario) != (None,) * 4:
        raise typer.BadParameter("--count, --seed, --lot and --scenario need --simulate.")
    read_config = partial(load_config, config)
    raise typer.Exit(run_service(read_config, Sources(model, recipe), as_json, simulator))
