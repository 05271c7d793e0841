"""gradingd review"""

import json
import secrets
import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from gradingd.cli.grade import load_grader
from gradingd.cli.options import (
    ConfigOption,
    GradesOption,
    JsonOption,
    ModelOption,
    RecipeOption,
    ScaleOption,
    ViewsOption,
)
from gradingd.cli.progress import counted
from gradingd.errors import InputError

if TYPE_CHECKING:
    from gradingd.web.review.cases import Case
    from gradingd.web.review.session import Session


def review(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Files or folders. Default: fruit that the service kept."),
    ] = None,
    lot: Annotated[
        list[str] | None, typer.Option(help="A lot of kept fruit. Default: the latest.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="Kept fruit from this time, as 22:00.")] = None,
    until: Annotated[str | None, typer.Option(help="Kept fruit before this time.")] = None,
    out: Annotated[
        Path, typer.Option(help="Where the answers go, in a folder for each grade.")
    ] = Path("reviewed"),
    grades: GradesOption = None,
    audit: Annotated[
        bool, typer.Option("--audit", help="Show a random sample, and hide the grader's answer.")
    ] = False,
    sample: Annotated[int, typer.Option(min=1, help="The most fruit that an audit draws.")] = 100,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 0,
    config: ConfigOption = None,
    model: ModelOption = None,
    recipe: RecipeOption = None,
    mm_per_px: ScaleOption = None,
    views: ViewsOption = False,
    as_json: JsonOption = False,
) -> None:
    """Open a page on which to give fruit its true grade, for teaching or for an audit."""
    if paths and (lot or since or until):
        raise typer.BadParameter("--lot, --since and --until choose kept fruit, so give no path.")
    if not paths and (model or recipe):
        raise typer.BadParameter("kept fruit has the model and the recipe that judged it.")

    from gradingd.learning.sorted_fruit import parse_grades
    from gradingd.paths import state_dir
    from gradingd.reports.span import parse_span
    from gradingd.streams.inputs import Problems, read_inputs
    from gradingd.web.review.cases import file_cases, kept_cases

    names, problems = parse_grades(grades) if grades is not None else None, Problems()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too ends tidily
    with TemporaryDirectory(prefix="gradingd-review-") as scratch:
        if paths:
            grader, answered = load_grader(config, model, recipe), out.resolve()
            inputs = read_inputs(paths, grader.config, problems, mm_per_px=mm_per_px, views=views)
            if not any(path.resolve().is_relative_to(answered) for path in paths):
                inputs = (one for one in inputs if answered not in one.path.resolve().parents)
            cases = list(counted("Grading", file_cases(grader, inputs, problems, Path(scratch))))
        else:
            cases = kept_cases(state_dir(), lot or (), parse_span(since, until))
            cases = [case for case in cases if case.in_sample or not audit]
        session = _begin(cases, names, out, sample if audit else None)
        _serve(session, port, as_json)
    _sum_up(session, views, as_json)
    raise typer.Exit(1 if problems.count else 0)


def _begin(
    cases: list[Case], names: tuple[str, ...] | None, out: Path, sample: int | None
) -> Session:
    from gradingd.learning.evaluation import pair_off
    from gradingd.web.review.answers import Answers
    from gradingd.web.review.order import most_informative_first, random_sample
    from gradingd.web.review.session import Session

    if not cases:
        raise InputError(
            "There is no fruit to show. An audit of kept fruit needs a lot that ran with "
            "records.audit_fruit above 0."
            if sample
            else "There is no fruit to show."
        )
    recipes = dict.fromkeys(case.grades for case in cases)
    names = names or tuple(dict.fromkeys(name for own in recipes for name in own))
    if sample is None:
        return Session(most_informative_first(cases, names), Answers(out, names), audit=False)
    for own in recipes:
        if not set(own) <= set(names):
            pair_off(own, names)  # refuses grades that the grader's cannot be held against
    return Session(random_sample(cases, sample), Answers(out, names), audit=True)


def _serve(session: Session, port: int, as_json: bool) -> None:
    from gradingd.web.review.app import review_app
    from gradingd.web.serving import LOOPBACK, listen, serve

    try:
        listener, url = listen(LOOPBACK, port)
    except OSError as error:
        raise InputError(f"Port {port} is taken or not allowed. Choose another --port.") from error
    token = secrets.token_urlsafe(18)
    url += f"?token={token}"
    with listener, suppress(KeyboardInterrupt):
        note = f"{session.left} fruit to review. Open this address, and end with Ctrl-C:"
        print(note, file=sys.stderr)
        print(json.dumps({"url": url, "fruit": session.left}) if as_json else url, flush=True)
        serve(review_app(session, token), listener)


def _sum_up(session: Session, views: bool, as_json: bool) -> None:
    answers = session.answers
    for lot, confusion in session.agreement().items() if session.audit else ():
        figures = confusion.as_json()
        agreement = {"agreement": figures["accuracy"], "interval": figures["accuracy_interval"]}
        title = f"Agreement in lot {lot}:" if lot else "Agreement:"
        text = f"{title}\n{confusion.as_text()}"
        print(json.dumps({"lot": lot, **agreement, **figures}) if as_json else text)
    if answers.given:
        command = ["gradingd", "train", str(answers.folder), "--grades", ",".join(answers.grades)]
        command += ["--views"] * views
        print(
            f"{answers.folder} holds {len(answers.given)} fruit. To teach from it:\n"
            f"  {shlex.join(command)} --out taught.model",
            file=sys.stderr,
        )
