"""gradingd status"""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from gradingd.cli.options import JsonOption

if TYPE_CHECKING:
    from gradingd.protocol.events import Status


_CATCH_UP_S = 0.1
_CATCH_UP_TRIES = 30
_WORDS = {"healthy": "Healthy", "starting": "Starting", "stopping": "Stopping"}


def status(
    acknowledge: Annotated[
        bool, typer.Option("--acknowledge", help="Clear the alarms that wait for a person.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show stages, rates, slack and alarms. The exit status is 0 only if all is well."""
    answer = _acknowledged() if acknowledge else _asked()
    if as_json:
        fields = {key: value for key, value in asdict(answer).items() if key != "latest"}
        for line, shown in zip(answer.lines, fields["lines"], strict=True):
            shown["health"] = answer.health_of(line)
        health = {"healthy": answer.healthy, "health": answer.health}
        print(json.dumps({"event": "status", **health, **fields}))
    else:
        _show(answer)
    raise typer.Exit(0 if answer.healthy else 1)


def _asked() -> Status:
    from gradingd.protocol.control import AskStatus, ask
    from gradingd.protocol.events import Status

    answer = ask(AskStatus())
    assert isinstance(answer, Status)
    return answer


def _acknowledged() -> Status:
    """Return a status from after the supervisor has heard us."""
    from gradingd.protocol.control import ask
    from gradingd.protocol.stages import Acknowledge

    ask(Acknowledge())
    time.sleep(_CATCH_UP_S)
    heard_ns = time.monotonic_ns()
    for _ in range(_CATCH_UP_TRIES):
        if (answer := _asked()).at_ns > heard_ns:
            break
        time.sleep(_CATCH_UP_S)
    return answer


def _show(status: Status) -> None:
    from gradingd.protocol.events import Ending

    totals = status.totals
    print(
        f"{_WORDS.get(status.health, 'NOT HEALTHY')}. "
        f"Up for {timedelta(seconds=round(status.uptime_s))}, with {totals.fruit} fruit decided, "
        f"{totals.fruit - sum(totals.grades.values())} of it with no grade."
    )
    if status.recirculates:
        print(f"{totals.valves.get('no_outlet', 0)} more went round for want of a free outlet.")
    for alarm in status.alarms:
        where = "" if alarm.line is None else f" on line {alarm.line}"
        print(f"ALARM {alarm.name}{where}: {alarm.text}")
    if waiting := {alarm.name: None for alarm in status.alarms if alarm.ending is Ending.PERSON}:
        print(f"gradingd status --acknowledge clears {', '.join(waiting)}.")
    _print_table(
        ["stage", "state", "pid", "restarts"],
        *(
            [s.name, "up" if s.up else "DOWN" if s.restarts else "starting", s.pid, s.restarts]
            for s in status.stages
        ),
    )
    _print_table(
        [
            "line",
            "machine",
            "health",
            "fruit/s",
            "least slack",
            "mean slack",
            "model",
            "recipe",
            "lot",
        ],
        *(
            [
                line.line,
                "connected" if line.connected else None,
                status.health_of(line),
                f"{line.fruit_per_s:.1f}",
                *(
                    None if slack_ms is None else f"{slack_ms:.0f} ms"
                    for slack_ms in (line.least_slack_ms, line.mean_slack_ms)
                ),
                line.model_hash,
                line.recipe_hash,
                line.lot if line.lot is None or line.lot.isprintable() else repr(line.lot),
            ]
            for line in status.lines
        ),
    )


def _print_table(*rows: Sequence[object]) -> None:
    from gradingd.text_table import text_table

    print(f"\n{text_table(rows, left_columns=len(rows[0]))}")
