"""gradingd feed"""

import json
import signal
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from gradingd.cli.options import (
    ConfigOption,
    JsonOption,
    ScaleOption,
    ViewsOption,
    checked_line,
    checked_lot,
)


def feed(
    path: Annotated[Path, typer.Argument(help="A stream, a video, a photo, or a folder of them.")],
    speed: Annotated[
        float, typer.Option(help="Scales the arrivals, never the time to the jets.")
    ] = 1.0,
    lot: Annotated[
        str | None, typer.Option(callback=checked_lot, help="Start a lot of this name.")
    ] = None,
    line: Annotated[
        int | None,
        typer.Option(callback=checked_line, help="The line. Default: the stream's own, or 1."),
    ] = None,
    mm_per_px: ScaleOption = None,
    views: ViewsOption = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Play recorded fruit into the running service in real time. Decisions appear in its log."""
    from gradingd.config.settings import load_config
    from gradingd.protocol.machine import Decided
    from gradingd.service.feed.feeder import Feeder

    if not 0.001 <= speed <= 1000:
        raise typer.BadParameter("it must be from 0.001 to 1000.", param_hint="--speed")
    grades: Counter[str | None] = Counter()

    def note(decided: Decided) -> None:
        grades[decided.grade] += 1
        if as_json:
            print(json.dumps({"event": "decided", **asdict(decided)}), flush=True)

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        feeder.stop("It was interrupted.")

    feeder = Feeder(speed, lot, line, note)
    signal.signal(signal.SIGINT, interrupt)
    feeder.feed(path, load_config(config), mm_per_px, views)
    graded = dict(sorted((grade, count) for grade, count in grades.items() if grade is not None))
    if as_json:
        totals = {"fruit": grades.total(), "grades": graded, "no_grade": grades[None]}
        print(json.dumps({"event": "summary", **totals}))
    elif grades:
        shares = [f"{count} in grade {grade}" for grade, count in graded.items()]
        print(f"Fed {grades.total()} fruit: {', '.join([*shares, f'{grades[None]} with none'])}.")
    raise typer.Exit(1 if feeder.problems.count else 0)
