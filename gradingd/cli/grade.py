"""gradingd grade"""

import os
import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradingd.cli.options import (
    ConfigOption,
    JsonOption,
    ManyOption,
    ModelOption,
    RecipeOption,
    ScaleOption,
    ViewsOption,
    check_many,
)
from gradingd.fruit import UNFAMILIAR_ABOVE, Decision, Reason
from gradingd.hints import HINTS

if TYPE_CHECKING:
    from gradingd import Grader
    from gradingd.streams.inputs import Input

    Decided = Iterator[tuple[Input, Decision]]

_RUN, _UNFAMILIAR_IN_RUN = 20, 8
_ALONE_HINTS = {Reason.DOUBLE: "The photo shows more than one fruit. Give --many to grade each."}
_MANY_HINTS = {
    Reason.DOUBLE: "Another fruit hides part of this one. Lay them apart.",
    Reason.CLIPPED: "The edge of the photo cuts this fruit, or something covers it.",
}
_VIDEO_HINTS = {
    Reason.LOW_COVERAGE: (
        "Too little of its peel came into view: it did not turn, or the video starts or ends "
        "while it passes."
    ),
}


def _hints_for(decision: Decision) -> dict[Reason, str]:
    """Return the hints that replace a machine's, for fruit that was on none."""
    if not decision.fruit.connection:
        return _MANY_HINTS if decision.box else _ALONE_HINTS
    return _VIDEO_HINTS if decision.source else {}


class _Notes:
    """Says once what to do about each fault of the camera, and about a run of unfamiliar fruit."""

    def __init__(self) -> None:
        self._recent: deque[bool] = deque(maxlen=_RUN)
        self._said: set[Reason] = set()

    def take(self, decision: Decision, name: str) -> None:
        novelty, reason = decision.measurements.novelty, decision.verdict.reason
        if novelty is not None:
            self._recent.append(novelty > UNFAMILIAR_ABOVE)
        unfamiliar, seen = sum(self._recent), len(self._recent)
        if decision.verdict.grade is None:
            self._say(reason, name, _hints_for(decision).get(reason))
        elif unfamiliar >= max(_UNFAMILIAR_IN_RUN * seen / _RUN, _UNFAMILIAR_IN_RUN / 2):
            self._say(Reason.UNFAMILIAR, f"{unfamiliar} of the last {seen} fruit are unfamiliar")

    def _say(self, reason: Reason, subject: str, hint: str | None = None) -> None:
        if reason in HINTS and reason not in self._said:
            self._said.add(reason)
            print(f"{subject}: {hint or HINTS[reason]}", file=sys.stderr)


def grade(
    paths: Annotated[
        list[Path], typer.Argument(help="Photos, videos, streams, or folders of them.")
    ],
    config: ConfigOption = None,
    model: ModelOption = None,
    recipe: RecipeOption = None,
    mm_per_px: ScaleOption = None,
    views: ViewsOption = False,
    many: ManyOption = False,
    annotate: Annotated[
        Path | None,
        typer.Option(help="Write a copy of the video with the grades drawn on it."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Grade photos, videos, streams or folders at full speed, with no service."""
    from gradingd.records.log import decision_line
    from gradingd.streams.inputs import Problems, read_inputs

    check_many(many, views)
    if annotate:
        _check_annotate(paths, annotate)
    grader, problems = load_grader(config, model, recipe), Problems()
    inputs = read_inputs(
        paths, grader.config, problems, mm_per_px=mm_per_px, views=views, many=many
    )
    decided = grader.decide_all(inputs, problems)
    counts: Counter[str | None] = Counter()
    lines, notes = set(), _Notes()
    for fruit, decision in _annotated(decided, grader, annotate) if annotate else decided:
        print(decision_line(decision, as_json), flush=True)
        notes.take(decision, fruit.name)
        counts[decision.verdict.grade] += 1
        lines.add(decision.fruit.line)
    names = dict.fromkeys(name for line in sorted(lines) for name in grader.on_line(line).grades)
    shares = [f"{counts[name]} in {name}" for name in names]
    summary = f"{counts.total()} fruit: {', '.join(shares)}, {counts[None]} with no grade."
    if problems.count:
        summary += f" Left out, as named above: {problems.count}."
    if counts:
        print(summary, file=sys.stderr)
    raise typer.Exit(1 if problems.count else 0)


def _check_annotate(paths: list[Path], out: Path) -> None:
    """Fail before the work and not after it."""
    from gradingd.streams.files import VIDEO_SUFFIXES, Kind, kind_of

    if [kind_of(path) for path in paths] != [Kind.VIDEO]:
        fault = "it needs one video to grade."
    elif out.suffix.lower() not in VIDEO_SUFFIXES:
        fault = f"end it in one of {', '.join(VIDEO_SUFFIXES)}."
    elif out.exists() and out.samefile(paths[0]):
        fault = "it would replace the video."
    elif out.is_dir() or not os.access(out.parent, os.W_OK):
        fault = "its folder is missing or read-only, or it is a folder itself."
    else:
        return
    raise typer.BadParameter(fault, param_hint="--annotate")


def _annotated(decided: Decided, grader: Grader, out: Path) -> Decided:
    """Pass on the decisions on a video's fruit, and write its copy after the last."""
    from gradingd.reports.pictures.annotate import Annotations

    video = None
    with closing(Annotations()) as annotations:
        for fruit, decision in decided:
            assert fruit.extracted
            annotations.add(fruit.extracted(), decision, grader.on_line(1).grades)
            video = fruit.path
            yield fruit, decision
        if video:
            annotations.write(video, out)
    print(f"Wrote {out}." if video else f"There is no fruit to draw in {out}.", file=sys.stderr)


def load_grader(config: Path | None, model: Path | None, recipe: Path | None) -> Grader:
    """Return the grader of a command's options, and name the lines that those do not reach."""
    from gradingd import Grader

    grader = Grader(config=config, model=model, recipe=recipe)
    for line in grader.config.lines:
        if (model and line.model) or (recipe and line.recipe):
            note = f"{config}: line {line.number} keeps the files that its table names."
            print(note, file=sys.stderr)
    return grader
