"""gradingd train"""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradingd.cli.options import (
    ConfigOption,
    GradesOption,
    JsonOption,
    SortedArgument,
    ViewsOption,
)
from gradingd.cli.progress import counted
from gradingd.cli.wrong_fruit import check_sheet, name_wrong, write_sheet
from gradingd.errors import InputError
from gradingd.learning.training.method import Method, require_pytorch, train_method

if TYPE_CHECKING:
    from gradingd import Grader
    from gradingd.learning.teach import Lesson

ENOUGH_FRUIT = 1000  # to show each kind of blemish many times


def train(
    path: SortedArgument,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    grades: GradesOption = None,
    views: ViewsOption = False,
    config: ConfigOption = None,
    model: Annotated[
        Path | None, typer.Option(help="The model to teach on top of. Default: the shipped one.")
    ] = None,
    method: Annotated[
        Method | None, typer.Option(help="Which networks to train on label images.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="For training the networks.")] = 0,
    name: Annotated[
        str | None, typer.Option(help="Shown beside its hash. Default: the file's name.")
    ] = None,
    sheet: Annotated[
        Path | None,
        typer.Option(callback=check_sheet, help="The page of wrong fruit. Default: beside --out."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Teach grades from sorted fruit, or train the networks on a stream with label images."""
    from gradingd import Grader
    from gradingd.learning.sorted_fruit import choose_grades, read_sorted
    from gradingd.learning.teach import read_samples, teach
    from gradingd.learning.training.labelled_streams import has_label_images, read_examples
    from gradingd.streams.inputs import Problems
    from gradingd.vision.model import make_model, save_model

    _check_writable(out)
    name, grader, problems = _checked_name(name, out), _grader(config, model), Problems()
    names = choose_grades(path, grades, grader.grades)
    if grades is None and has_label_images(path):
        if model:
            raise InputError(
                f"{path}: its label images train new networks, which would not use --model. "
                "Leave that out, or add --grades to teach grades on top of it."
            )
        require_pytorch()
        examples = list(counted("Reading", read_examples(path, grader.config, problems)))
        try:
            trained = train_method(
                method or Method.DEFAULT, examples, seed, lambda step: _say(f"Fitting: {step}")
            )
        except InputError as error:
            raise InputError(
                f"{path}: {error} These were {len(examples)}. Take {ENOUGH_FRUIT} or more, of a "
                "crop with all three grades."
            ) from error
        trained = make_model(replace(trained.stored, name=name))
        save_model(trained, out)
        text = f"Trained on {len(examples)} fruit. Score it on other fruit with gradingd evaluate."
        figures = {"count": len(examples), "model": trained.hash, "name": name}
        print(json.dumps(figures) if as_json else text)
    elif method:
        raise InputError(
            f"{path}: --method needs a stream from hwsim record --labels, and no --grades. To "
            "teach grades on top of such a model, give it as --model."
        )
    else:
        inputs = read_sorted(path, names, grader.config, problems, None, views)
        samples = list(counted("Inspecting", read_samples(grader, names, inputs, problems)))
        _say("Fitting and cross-validating the score")
        lesson = teach(grader.model, names, samples, name)
        trained = lesson.model
        save_model(trained, out)
        _print_lesson(lesson, as_json)
        taught = Grader(config=grader.config, model=trained)
        sheet = sheet or out.with_name(f"{out.stem}-wrong.html")
        write_sheet(sheet, taught, path, names, None, views, lesson.wrong)
    _say(f"Wrote {out}: model {name} ({trained.hash}).")
    raise typer.Exit(1 if problems.count else 0)


def _grader(config: Path | None, model: Path | None) -> Grader:
    """Lines keep their calibration but not their files, one of which may be about to be taught."""
    from gradingd import Grader
    from gradingd.config.settings import load_config

    settings = load_config(config)
    lines = (line.model_copy(update={"model": None, "recipe": None}) for line in settings.lines)
    return Grader(config=settings.model_copy(update={"lines": tuple(lines)}), model=model)


def _checked_name(name: str | None, out: Path) -> str:
    from gradingd.config.recipe import MAX_NAME_LENGTH

    if name is None:
        return "".join(filter(str.isprintable, out.stem))[:MAX_NAME_LENGTH]
    if not (name.isprintable() and 0 < len(name) <= MAX_NAME_LENGTH):
        raise InputError(f"--name: give printable text of 1 to {MAX_NAME_LENGTH} characters.")
    return name


def _print_lesson(lesson: Lesson, as_json: bool) -> None:
    model, taught = lesson.model, lesson.model.taught
    assert taught is not None
    if as_json:
        suspects = [{**each.as_json(), "doubt": round(each.doubt, 3)} for each in lesson.suspects]
        figures = {
            **lesson.confusion.as_json(),
            "cuts": taught.cuts,
            "head": lesson.head,
            "model": model.hash,
            "name": model.stored.name,
            "wrong": [each.as_json() for each in lesson.wrong],
            "suspects": suspects,
        }
        print(json.dumps(figures))
        return
    cuts = [f"{name} ≥ {cut:g}" for name, cut in zip(taught.names, taught.cuts, strict=False)]
    print("Cross-validated on unseen runs of neighbouring fruit:")
    print(f"{lesson.confusion.as_text()}\nscore: {', '.join(cuts)}\nhead: {lesson.head}")
    print(name_wrong(lesson.wrong), end="")


def _check_writable(out: Path) -> None:
    """Fail before the work and not after it, and replace nothing but an earlier model."""
    from gradingd.vision.model_header import read_header

    if not os.access(out.parent, os.W_OK):
        raise InputError(f"{out}: its folder is missing or read-only. Choose another --out.")
    try:
        if out.is_dir() or (out.exists() and out.stat().st_size):
            read_header(out)
    except InputError as error:
        raise InputError(f"{out}: this exists and is not a model. Choose another --out.") from error


def _say(text: str) -> None:
    print(text, file=sys.stderr)
