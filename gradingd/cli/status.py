"""gradingd status"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING

import typer

from gradingd.cli.options import JsonOption

if TYPE_CHECKING:
    from gradingd.protocol.events import Status


def status(as_json: JsonOption = False) -> None:
    """Show stages, rates, slack and alarms. The exit status is 0 only if all is well."""
    from gradingd.protocol.control import AskStatus, ask
    from gradingd.protocol.events import Status

    answer = ask(AskStatus())
    assert isinstance(answer, Status)
    if as_json:
        fields = {key: value for key, value in asdict(answer).items() if key != "latest"}
        print(json.dumps({"event": "status", "healthy": answer.healthy, **fields}))
    else:
        _show(answer)
    raise typer.Exit(0 if answer.healthy else 1)


def _show(status: "Status") -> None:
    totals = status.totals
    print(
        f"{'Healthy' if status.healthy else 'NOT HEALTHY'}. "
        f"Up for {timedelta(seconds=round(status.uptime_s))}, with {totals.fruit} fruit decided, "
        f"{totals.fruit - sum(totals.grades.values())} of it with no grade."
    )
    for alarm in status.alarms:
        where = "" if alarm.line is None else f" on line {alarm.line}"
        print(f"ALARM {alarm.name}{where}: {alarm.text}")
    _print_table(
        ["stage", "state", "pid", "restarts"],
        *([s.name, "up" if s.up else "DOWN", s.pid, s.restarts] for s in status.stages),
    )
    _print_table(
        ["line", "machine", "fruit/s", "least slack", "mean slack", "model", "recipe", "lot"],
        *(
            [
                line.line,
                "connected" if line.connected else None,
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
    cells = [["-" if value is None else str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print()
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
