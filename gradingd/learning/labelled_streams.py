"""Streams with a label for every pixel, as examples for the three networks."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gradingd.capture.images import MirrorCapture
from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.learning.examples import Example, make_example
from gradingd.learning.sorted_fruit import grade_folders
from gradingd.streams.files import list_folder
from gradingd.streams.inputs import Problems, map_captures, read_inputs
from gradingd.streams.stream_reader import StreamReader

MAX_EXAMPLES = 5000  # each takes 450 kB


def has_label_images(path: Path) -> bool:
    """Tell whether a stream, or the first in a folder of them, was recorded with labels."""
    if grade_folders(path):
        return False
    with StreamReader(list_folder(path)[0] if path.is_dir() else path) as reader:
        if reader.cameras:
            return False
        truths = (truth for stored, truth in reader.fruit_with_truth() if stored.packed)
        return next((truth.labels is not None for truth in truths), False)


def read_examples(path: Path, config: Config, problems: Problems) -> Iterator[Example]:
    """Yield an example for each fruit that can be inspected."""
    inputs = read_inputs([path], config, problems, truth=True)
    count = 0
    for fruit, capture in map_captures(lambda capture: capture, inputs, problems):
        if not isinstance(capture, MirrorCapture):
            continue
        labels = np.frombuffer((fruit.truth and fruit.truth.labels) or b"", np.uint8)
        if labels.size * 3 != capture.frame.size:
            raise InputError(
                f"{fruit.path}: fruit {fruit.fruit.number} has no label image that fits its "
                "frame. Record every stream with hwsim record --labels."
            )
        if example := make_example(capture, labels.reshape(capture.frame.shape[:2])):
            if (count := count + 1) > MAX_EXAMPLES:
                print(f"{path}: only the first {MAX_EXAMPLES} fruit are used.", file=sys.stderr)
                return
            yield example
    if not count:
        raise InputError(
            f"{path}: none of its fruit can be inspected. Check it with gradingd grade."
        )
