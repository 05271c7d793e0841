"""gradingd train"""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from gradingd.cli.options import (
    ConfigOption,
    GradesOption,
    JsonOption,
    SortedArgument,
)
from gradingd.cli.progress import counted
from gradingd.errors import InputError
from gradingd.learning.method import Method, require_pytorch, train_method

ENOUGH_FRUIT = 1000  # to show each kind of blemish many times


def train(
    path: SortedArgument,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    grades: GradesOption = None,
    config: ConfigOption = None,
    model: Annotated[
        Path | None, typer.Option(help="The model to teach on top of. Default: the shipped one.")
    ] = None,
    method: Annotated[
        Method | None, typer.Option(help="Which networks to train on label images.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="For training the networks.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Teach grades from sorted fruit, or train the networks on a stream with label images."""
    from gradingd.config.settings import load_config
    from gradingd.control.recipe import load_recipe
    from gradingd.learning.labelled_streams import has_label_images, read_examples
    from gradingd.learning.sorted_fruit import choose_grades, read_sorted
    from gradingd.learning.teach import read_samples, teach
    from gradingd.streams.grader import Grader
    from gradingd.streams.inputs import Problems
    from gradingd.vision.model import load_model, save_model

    _check_writable(out)
    settings, base, problems = load_config(config), load_model(model), Problems()
    grader = Grader(settings, base, load_recipe(None, base.taught))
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
        figures: dict[str, object] = {"count": len(examples)}
        text = f"Trained on {len(examples)} fruit. Score it on other fruit with gradingd evaluate."
    elif method:
        raise InputError(
            f"{path}: --method needs a stream from hwsim record --labels, and no --grades. To "
            "teach grades on top of such a model, give it as --model."
        )
    else:
        inputs = read_sorted(path, names, grader.config, problems, None)
        samples = list(counted("Inspecting", read_samples(grader, names, inputs, problems)))
        _say("Fitting and cross-validating the score")
        trained, confusion = teach(grader.model, names, samples)
        assert trained.taught is not None
        figures = {**confusion.as_json(), "cuts": trained.taught.cuts}
        cuts = [f"{name} ≥ {cut:g}" for name, cut in zip(names, trained.taught.cuts, strict=False)]
        text = (
            "Cross-validated on unseen runs of neighbouring fruit:\n"
            f"{confusion.as_text()}\nscore: {', '.join(cuts)}"
        )
    save_model(trained, out)
    print(json.dumps({**figures, "model": trained.hash}) if as_json else text)
    _say(f"Wrote {out}.")
    raise typer.Exit(1 if problems.count else 0)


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
