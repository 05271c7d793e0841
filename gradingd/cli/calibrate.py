"""gradingd calibrate"""

import sys
import tomllib
from itertools import islice
from pathlib import Path
from textwrap import wrap
from typing import Annotated

import typer

from gradingd.cli.options import refuse_nan
from gradingd.errors import InputError

MAX_FRAMES = 100


def calibrate(
    frames: Annotated[
        list[Path],
        typer.Argument(help="Frames of a plain grey ball: images, a folder or a stream."),
    ],
    ball_mm: Annotated[
        float, typer.Option(min=10, max=150, callback=refuse_nan, help="The ball's diameter.")
    ],
    out: Annotated[
        Path, typer.Option(help="The config to write. The overlay goes beside it, as PNG.")
    ] = Path("rig.toml"),
    fruit: Annotated[
        Path | None, typer.Option(help="Frames of ordinary fruit, to settle how the views face.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="A config whose other settings are carried over.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace existing files.")] = False,
) -> None:
    """Measure a rig's windows, scales and colour gains from frames of a plain ball."""
    import tomli_w
    from PIL import Image

    from gradingd.calibration.overlay import draw_overlay
    from gradingd.calibration.rig import measure_rig
    from gradingd.config.settings import load_config
    from gradingd.config.table import read_text
    from gradingd.streams.inputs import Problems, read_frames

    if out.is_dir() or out.suffix.lower() == ".png":
        raise InputError(f"{out}: --out names the config file, such as rig.toml.")
    overlay = out.with_suffix(".png")
    for path in (out, overlay):
        if path.exists() and not force:
            raise InputError(f"{path}: this file exists. Choose another --out, or add --force.")
    load_config(config)
    settings = tomllib.loads(read_text(config)) if config else {}
    # A line's paths start at its config's folder, and the new config may lie elsewhere.
    if config and config.parent.resolve() != out.parent.resolve():
        for line in settings.get("lines", ()):
            for key in line.keys() & {"model", "recipe"}:
                line[key] = str(config.absolute().parent / line[key])
    problems = Problems()
    rig = measure_rig(
        islice(read_frames(frames, problems), MAX_FRAMES),
        ball_mm,
        islice(read_frames([fruit] if fruit else [], problems), MAX_FRAMES),
        problems.add,
    )
    heading = [f"Measured by gradingd calibrate on {rig.frames} frames of a {ball_mm:g} mm ball."]
    comments = "".join(f"# {line}\n" for note in heading + rig.doubts for line in wrap(note, 98))
    settings["chamber"] = rig.chamber.model_dump()
    out.write_text(f"{comments}\n{tomli_w.dumps(settings)}", encoding="utf-8")
    Image.fromarray(draw_overlay(rig)).save(overlay)
    for doubt in rig.doubts:
        print(doubt, file=sys.stderr)
    print(f"Wrote {out} from {rig.frames} frames. Check {overlay}, then use --config {out}.")
    raise typer.Exit(1 if problems.count else 0)
