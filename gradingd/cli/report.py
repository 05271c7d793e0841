"""gradingd report"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from gradingd.cli.options import JsonOption

if TYPE_CHECKING:
    from gradingd.reports.selection import Selection

_TARGET = "a file, a folder, or - for standard output"
_STANDARD_OUTPUT = Path("-")
_EXCEL = "utf-8-sig"  # it takes a file for UTF-8 only if it starts with the byte-order mark


def report(
    lots: Annotated[
        list[str] | None,
        typer.Option("--lot", help="May be repeated. Default: the lot of the latest fruit."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(help="From this time, such as 22:00 or '2027-01-04 22:00'.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="Up to this time, such as 06:00.")] = None,
    line: Annotated[int | None, typer.Option(min=1, max=9999, help="Only this line.")] = None,
    recipe: Annotated[
        Path | None, typer.Option(help="What if: regrade the fruit with this recipe.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="What if: take the lanes from this machine file.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help=f"Write the tables as CSV to {_TARGET}.")] = None,
    fruit_csv: Annotated[
        Path | None, typer.Option(help=f"Write one CSV row for each fruit to {_TARGET}.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help=f"Write one HTML page to {_TARGET}.")] = None,
    as_json: JsonOption = False,
    list_lots: Annotated[bool, typer.Option("--list", help="List the lots.")] = False,
) -> None:
    """Show the pack-out of lots or of a shift, or what another recipe would have made of it."""
    from gradingd import paths
    from gradingd.config.settings import load_config
    from gradingd.records.ledger import read_ledger
    from gradingd.reports import counting
    from gradingd.reports.formats import report_data, report_text
    from gradingd.reports.regrade import Regrader
    from gradingd.reports.selection import select
    from gradingd.reports.span import parse_span

    targets = [target for target in (csv, fruit_csv, html) if target]
    if targets.count(_STANDARD_OUTPUT) + as_json > 1:
        raise typer.BadParameter("only one format can go to standard output.")
    if any(targets.count(target) > 1 and not target.is_dir() for target in targets):
        raise typer.BadParameter("give each format a file of its own.")
    if list_lots and any((lots, since, until, line, recipe, *targets)):
        raise typer.BadParameter("--list goes with no other option but --json.")
    if config and not recipe:
        raise typer.BadParameter(
            "it sets a what-if's lanes, so add --recipe.", param_hint="--config"
        )
    if list_lots:
        _list_lots(as_json)
        return

    span = parse_span(since, until)
    with read_ledger(paths.state_dir()) as ledger:
        selection = select(ledger, lots or [], line, span)
        exits = load_config(config).exits if config else None
        regrader = Regrader(ledger, recipe, exits) if recipe else None
        packout = counting.pack_out(ledger, selection, regrader)
        stem = _file_stem(selection) + ("-what-if" if recipe else "")
        if fruit_csv:
            with _opened(fruit_csv, f"{stem}-fruit.csv", _EXCEL) as file:
                report_data.write_fruit_csv(file, ledger, selection, regrader)
        if html:
            from gradingd.reports.formats.report_html import as_html, find_examples

            page = as_html(packout, find_examples(paths.state_dir(), ledger, packout))
            with _opened(html, f"{stem}.html", "utf-8") as file:
                file.write(page)
    if csv:
        with _opened(csv, f"{stem}.csv", _EXCEL) as file:
            report_data.write_csv(file, packout)
    if as_json:
        print(json.dumps(report_data.as_object(packout)))
    elif not targets:
        report_text.print_packout(packout)


def _list_lots(as_json: bool) -> None:
    from gradingd import paths
    from gradingd.records.ledger import read_ledger
    from gradingd.reports import counting
    from gradingd.reports.formats import report_data, report_text

    with read_ledger(paths.state_dir()) as ledger:
        lots = counting.list_lots(ledger)
    if as_json:
        for summary in lots:
            print(json.dumps(report_data.lot_as_object(summary)))
    else:
        report_text.print_lots(lots)


def _file_stem(selection: Selection) -> str:
    from gradingd.records.file_names import file_word

    parts = [file_word(lot) for lot in selection.lots[:1]]
    if len(selection.lots) > 1:
        parts.append(f"and-{len(selection.lots) - 1}-more")
    for end, time_s in zip(("since", "until"), selection.span, strict=True):
        if time_s is not None:
            parts.append(f"{end}-{datetime.fromtimestamp(time_s):%Y%m%d-%H%M}")
    return "-".join(parts)


@contextmanager
def _opened(target: Path, name: str, encoding: str) -> Iterator[TextIO]:
    if target == _STANDARD_OUTPUT:
        yield sys.stdout
        return
    path = target / name if target.is_dir() else target
    with path.open("w", encoding=encoding, newline="") as file:
        yield file
    print(f"Wrote {path}", file=sys.stderr)
