"""The hwsim command. Each of its commands imports its heavy libraries only when it runs."""

import os
import random
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradingd.cli.app import run_commands
from gradingd.cli.options import (
    ConfigOption,
    JsonOption,
    ModelOption,
    RecipeOption,
    checked_lot,
    refuse_nan,
)
from gradingd.config.service import MAX_LINE
from gradingd.errors import InputError
from hwsim.plc.command import plc
from hwsim.study.settings import JETS_ONLY, ROLLER_VALUES, SETTINGS, Study

if TYPE_CHECKING:
    from hwsim.rig import Rig

ScenarioOption = Annotated[
    Path | None, typer.Option("--scenario", help="Crop, mechanics and faults (TOML).")
]
SeedOption = Annotated[
    int | None, typer.Option(min=0, help="The same seed gives the same fruit. Default: a new one.")
]
LinesOption = Annotated[
    int | None,
    typer.Option(min=1, max=MAX_LINE, help="How many lines. Default: those in the config."),
]


def run(
    count: Annotated[
        int | None, typer.Option(min=1, help="Fruit on each line. Default: until Ctrl-C.")
    ] = None,
    seed: SeedOption = None,
    lines: LinesOption = None,
    lot: Annotated[
        str | None, typer.Option(callback=checked_lot, help="Start a lot of this name.")
    ] = None,
    scenario: ScenarioOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    recipe: RecipeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Attach the simulated machine to the running service, and score where the fruit lands.

    Give it the service's own config, model and recipe, so that it knows the right lanes.
    """
    from gradingd import paths
    from gradingd.protocol.sockets import require_service
    from hwsim.processes.parent import run_machine
    from hwsim.scoring.recipes import true_recipes

    rig = load_rig(config, scenario, seed, lines, count)
    recipes = true_recipes(rig, model, recipe)
    require_service(paths.runtime_dir())
    raise typer.Exit(run_machine(rig if scenario else with_empty_lap(rig), recipes, lot, as_json))


def record(
    out: Annotated[
        Path, typer.Option(help="The stream to write, or a video of rollers (.mp4).")
    ] = Path("simulated.mcap"),
    count: Annotated[int, typer.Option(min=1, help="Fruit on each line.")] = 100,
    seed: SeedOption = None,
    lines: LinesOption = None,
    labels: Annotated[
        bool, typer.Option("--labels", help="Add what each pixel shows, to train the networks.")
    ] = False,
    ball_mm: Annotated[
        float | None,
        typer.Option(
            min=20,
            max=120,
            callback=refuse_nan,
            help="Feed a plain ball of this size, for calibration.",
        ),
    ] = None,
    scenario: ScenarioOption = None,
    config: ConfigOption = None,
) -> None:
    """Write a stream of simulated fruit, with its truth, or a video."""
    _require_place_for_file(out)
    rig = load_rig(config, scenario, seed, lines, count)

    from rich.console import Console
    from rich.progress import Progress

    from gradingd.streams.files import VIDEO_SUFFIXES

    if as_video := out.suffix.lower() in VIDEO_SUFFIXES:
        if len(rig.cameras) != 1:
            raise InputError(
                f"{out}: a video shows one camera over rollers. Give --config a machine of kind "
                '"rollers", and --lines no more lines than share a camera.'
            )
        if labels:
            raise typer.BadParameter("a video holds no labels. Record a stream (.mcap).")
    from hwsim.record import record_stream, record_video

    total = count * len(rig.lines)
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        advance = partial(bar.advance, bar.add_task("Rendering", total=total))
        if as_video:
            record_video(rig, out, ball_mm, advance)
        else:
            record_stream(rig, out, labels, ball_mm, advance)
    size_mb = out.stat().st_size / 1e6
    typer.echo(f"{out}: {total} fruit of seed {rig.seed}, {size_mb:.1f} MB.", err=True)


def study(
    setting: Annotated[Study, typer.Argument(help="What to sweep.")] = Study.FEED_RATE,
    values: Annotated[str | None, typer.Option(help="The values to try, such as 5,10,15.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Writes OUT.csv and OUT.png. Default: study-SETTING.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10**6, help="Fruit in each run.")] = 2000,
    specimens: Annotated[
        int, typer.Option(min=1, max=2000, help="How many different fruit to render and reuse.")
    ] = 300,
    slowdown: Annotated[
        float,
        typer.Option(
            min=0, max=1e6, callback=refuse_nan, help="Size for a computer so many times slower."
        ),
    ] = 1.0,
    cores: Annotated[
        int | None, typer.Option(min=1, help="Cores for the workers. Default: this computer's.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same fruit.")] = 5005,
    lines: LinesOption = None,
    scenario: ScenarioOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    recipe: RecipeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Size a machine: sweep one setting, with the real scheduler in virtual time."""
    numbers = _parse_values(setting, values)
    out = out or Path(f"study-{setting}")
    out = out.with_suffix("") if out.suffix in (".csv", ".png") else out
    _require_place_for_file(out)
    rig = load_rig(config, scenario, seed, lines, count)
    if rig.cameras and setting in JETS_ONLY:
        raise InputError(f"{setting} is a study of air jets, but {config} is a roller machine.")
    if rig.cameras and values is None:
        numbers = ROLLER_VALUES.get(setting, numbers)
    # Every line of a study is the same machine.
    rig = replace(rig, config=rig.config.model_copy(update={"lines": ()}), specimens=specimens)

    from hwsim.study.command import load_grader, run_study

    grader = load_grader(rig, model, recipe, cores or len(os.sched_getaffinity(0)))
    run_study(setting, numbers, rig, replace(grader, slowdown=slowdown), out, as_json)


def _parse_values(study: Study, text: str | None) -> tuple[float, ...]:
    label, least, most, defaults = SETTINGS[study]
    try:
        values = defaults if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        values = ()
    whole = study is not Study.LINES or all(value % 1 == 0 for value in values)
    if not (values and whole and all(least <= value <= most for value in values)):
        example = ",".join(f"{value:g}" for value in defaults[:3])
        raise typer.BadParameter(
            f"give the {label} from {least:g} to {most:g}, such as {example}.",
            param_hint="--values",
        )
    return values


def _require_place_for_file(path: Path) -> None:
    """Refuse now what would otherwise fail after all the work."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is a folder or a device. Give --out the name of a file.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path.parent}: there is no such folder that you may write to.")


def load_rig(
    config_path: Path | None,
    scenario_path: Path | None,
    seed: int | None,
    line_count: int | None,
    count: int | None,
) -> Rig:
    from gradingd.config.settings import load_config
    from hwsim.rig import Rig
    from hwsim.scenario import load_scenario

    config = load_config(config_path)
    configured = tuple(line.number for line in config.lines) or (1,)
    if config.kind == "rollers":
        line_count = line_count or max(*configured, len(config.rig_of(1).camera.lines_px))
    lines = tuple(range(1, line_count + 1)) if line_count else configured
    scenario = load_scenario(scenario_path, config, lines)
    return Rig(
        config, scenario, random.randrange(10**6, 10**7) if seed is None else seed, lines, count
    )


def with_empty_lap(rig: Rig) -> Rig:
    """Return a rig that had no scenario, with the one in which its cups are tared."""
    from hwsim.scenario import Rollers, Scenario

    if not rig.cameras:
        return rig
    lap_s = rig.config.rollers.cups / rig.config.belt.fruit_per_s
    typer.echo(f"The chain runs one empty lap of {lap_s:.0f} s, to tare its cups.", err=True)
    return replace(rig, scenario=Scenario(rollers=Rollers(empty_laps=1)))


def main() -> None:
    """Run the command that the user named."""
    run_commands("Simulate the packing-house machine.", run, record, study, plc)
