"""gradingd report"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from gradingd.cli.options import JsonOption

_TARGET = "a file, a folder, or - for standard output"


def report(
    lot: Annotated[str | None, typer.Option(help="Default: the lot of the latest fruit.")] = None,
    line: Annotated[int | None, typer.Option(min=1, max=9999, help="Only this line.")] = None,
    recipe: Annotated[
        Path | None, typer.Option(help="What if: regrade the lot with this recipe.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="What if: take the lanes from this machine file.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help=f"Write CSV to {_TARGET}.")] = None,
    html: Annotated[Path | None, typer.Option(help=f"Write one HTML page to {_TARGET}.")] = None,
    as_json: JsonOption = False,
    list_lots: Annotated[bool, typer.Option("--list", help="List the lots.")] = False,
) -> None:
    """Show a lot's pack-out, or what another recipe would have made of it."""
    from gradingd import paths
    from gradingd.config.settings import load_config
    from gradingd.records.file_names import file_word
    from gradingd.records.ledger import read_ledger
    from gradingd.reports import counting, report_data, report_html, report_text
    from gradingd.reports.regrade import Regrader

    if [as_json, csv == Path("-"), html == Path("-")].count(True) > 1:
        raise typer.BadParameter("only one format can go to standard output.")
    if list_lots and any((lot, line, recipe, csv, html)):
        raise typer.BadParameter("--list goes with no other option but --json.")
    if config and not recipe:
        raise typer.BadParameter(
            "it sets a what-if's lanes, so add --recipe.", param_hint="--config"
        )
    with read_ledger(paths.state_dir()) as ledger:
        if list_lots:
            lots = counting.list_lots(ledger)
        else:
            default_lane = load_config(config).default_lane if config else None
            regrader = Regrader(ledger, recipe, default_lane) if recipe else None
            counted = counting.pack_out(ledger, lot, line, regrader)

    if list_lots and as_json:
        for summary in lots:
            print(json.dumps(report_data.lot_as_object(summary)))
    elif list_lots:
        report_text.print_lots(lots)
    else:
        stem = file_word(counted.lot) + ("-what-if" if recipe else "")
        if csv:
            # Excel takes a file for UTF-8 only if it starts with the byte-order mark.
            _save(report_data.as_csv(counted), csv, f"{stem}.csv", "utf-8-sig")
        if html:
            _save(report_html.as_html(counted), html, f"{stem}.html", "utf-8")
        if as_json:
            print(json.dumps(report_data.as_object(counted)))
        elif not (csv or html):
            report_text.print_packout(counted)


def _save(text: str, target: Path, name: str, encoding: str) -> None:
    if target == Path("-"):
        sys.stdout.write(text)
        return
    path = target / name if target.is_dir() else target
    path.write_text(text, encoding, newline="")
    print(f"Wrote {path}", file=sys.stderr)
