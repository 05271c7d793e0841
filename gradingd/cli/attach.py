"""gradingd attach"""

import json
import signal
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradingd.cli.options import ConfigOption, JsonOption, checked_line, checked_lot

if TYPE_CHECKING:
    from gradingd.config.settings import Config


def attach(
    config: ConfigOption = None,
    lot: Annotated[
        str | None, typer.Option(callback=checked_lot, help="Start a lot of this name.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="List the cameras, test the PLC, and save a frame.")
    ] = False,
    out: Annotated[Path, typer.Option(help="The folder for the frames of --check.")] = Path(),
    fire: Annotated[
        int | None, typer.Option(min=1, metavar="LANE", help="Pulse one outlet, with no fruit.")
    ] = None,
    line: Annotated[int, typer.Option(callback=checked_line, help="The line for --fire.")] = 1,
    as_json: JsonOption = False,
) -> None:
    """Drive the machine file's cameras and PLC for the running service."""
    from gradingd.config.settings import load_config

    if check + (fire is not None) + (lot is not None) > 1:
        raise typer.BadParameter("give only one of --check, --fire and --lot.")
    settings = load_config(config)
    if check:
        _check(settings, out, as_json)
    elif fire is not None:
        from gradingd.drivers import commissioning

        text = commissioning.fire(settings, line, fire)
        fields = {"event": "fired", "line": line, "lane": fire, "text": text}
        print(json.dumps(fields) if as_json else text)
    else:
        _drive(settings, lot, as_json)


def _check(config: Config, folder: Path, as_json: bool) -> None:
    from gradingd.drivers.commissioning import check_rig

    faults = 0
    for finding in check_rig(config, folder):
        faults += not finding.ok
        text = f"{finding.part}: {'' if finding.ok else 'FAULT: '}{finding.text}"
        print(json.dumps({"event": "check", **finding._asdict()}) if as_json else text, flush=True)
    raise typer.Exit(1 if faults else 0)


def _drive(config: Config, lot: str | None, as_json: bool) -> None:
    import structlog

    from gradingd.drivers.attachment import Attachment
    from gradingd.protocol.machine import Decided
    from gradingd.records.log import set_up_logging

    set_up_logging(as_json)
    log = structlog.get_logger()

    def note(decided: Decided) -> None:
        if as_json:
            log.info("decided", **asdict(decided))

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one does not wait for the fruit
        attachment.stop()

    with Attachment(config, lot, note) as attachment:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        attachment.run()
