"""gradingd calibrate"""

import sys
import tomllib
from itertools import islice
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from gradingd.cli.options import refuse_nan
from gradingd.errors import InputError

if TYPE_CHECKING:
    from gradingd.capture.images import Pixels
    from gradingd.config.rollers import RollerRig
    from gradingd.streams.inputs import Problems

MAX_FRAMES = 100
MAX_ROLLER_FRAMES = 3000  # most of them may show no ball


class _Measured(NamedTuple):
    table: dict[str, Any]
    doubts: list[str]
    frames: int
    overlay: Pixels


def calibrate(
    frames: Annotated[
        list[Path],
        typer.Argument(help="Frames of a plain grey ball: images, a folder, a stream or a video."),
    ],
    ball_mm: Annotated[
        float, typer.Option(min=10, max=150, callback=refuse_nan, help="The ball's diameter.")
    ],
    out: Annotated[
        Path, typer.Option(help="The config to write. The overlay goes beside it, as PNG.")
    ] = Path("rig.toml"),
    fruit: Annotated[
        Path | None, typer.Option(help="Frames of ordinary fruit, to settle how mirror views face.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(help="A config that gives the kind of machine, and its other settings."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace existing files.")] = False,
) -> None:
    """Measure a rig's mirror windows or roller lines, scales and colour gains from a ball."""
    import tomli_w
    from PIL import Image

    from gradingd.calibration.frames import rig_in
    from gradingd.config.settings import load_config
    from gradingd.config.table import read_text
    from gradingd.streams.inputs import Problems

    if out.is_dir() or out.suffix.lower() == ".png":
        raise InputError(f"{out}: --out names the config file, such as rig.toml.")
    overlay = out.with_suffix(".png")
    for path in (out, overlay):
        if path.exists() and not force:
            raise InputError(f"{path}: this file exists. Choose another --out, or add --force.")
    known = load_config(config)
    settings = tomllib.loads(read_text(config)) if config else {}
    # A line's paths start at its config's folder, and the new config may lie elsewhere.
    if config and config.parent.resolve() != out.parent.resolve():
        for line in settings.get("lines", ()):
            for key in line.keys() & {"model", "recipe"}:
                line[key] = str(config.absolute().parent / line[key])
    problems = Problems()
    rollers = known.rig_of(1) if known.kind == "rollers" else None
    if config is None and (rollers := rig_in(frames[0])):
        settings = {"kind": "rollers", "rollers": rollers.rollers.model_dump()}
    if rollers and fruit:
        raise InputError("--fruit settles how mirrors face, and rollers have none. Leave it out.")
    if rollers:
        rig = _rollers(frames, ball_mm, rollers, problems)
    else:
        rig = _mirrors(frames, ball_mm, fruit, problems)
    heading = [f"Measured by gradingd calibrate on {rig.frames} frames of a {ball_mm:g} mm ball."]
    comments = "".join(f"# {line}\n" for note in heading + rig.doubts for line in wrap(note, 98))
    settings["camera" if rollers else "chamber"] = rig.table
    out.write_text(f"{comments}\n{tomli_w.dumps(settings)}", encoding="utf-8")
    Image.fromarray(rig.overlay).save(overlay)
    for doubt in rig.doubts:
        print(doubt, file=sys.stderr)
    print(f"Wrote {out} from {rig.frames} frames. Check {overlay}, then use --config {out}.")
    raise typer.Exit(1 if problems.count else 0)


def _mirrors(
    frames: list[Path], ball_mm: float, fruit: Path | None, problems: Problems
) -> _Measured:
    from gradingd.calibration.overlay import draw_overlay
    from gradingd.calibration.rig import measure_rig
    from gradingd.streams.inputs import read_frames

    rig = measure_rig(
        islice(read_frames(frames, problems), MAX_FRAMES),
        ball_mm,
        islice(read_frames([fruit] if fruit else [], problems), MAX_FRAMES),
        problems.add,
    )
    return _Measured(rig.chamber.model_dump(), rig.doubts, rig.frames, draw_overlay(rig))


def _rollers(frames: list[Path], ball_mm: float, known: RollerRig, problems: Problems) -> _Measured:
    from gradingd.calibration.frames import chain_frames
    from gradingd.calibration.overlay import draw_lines
    from gradingd.calibration.rollers import measure_rollers

    read = islice(chain_frames(frames, known.rollers.pitch_m, problems), MAX_ROLLER_FRAMES)
    rig = measure_rollers(read, ball_mm, known, problems.add)
    overlay = draw_lines(rig.camera, rig.frame, [(e.x, e.y, e.radius) for e in rig.balls])
    return _Measured(rig.camera.model_dump(), rig.doubts, rig.frames, overlay)
