"""Streams with a label for every pixel, as examples for the three networks."""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from gradingd.capture.images import Capture, MirrorCapture
from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.learning.sorted_fruit import grade_folders
from gradingd.learning.training.examples import Example, label_views, make_example
from gradingd.streams.files import list_folder
from gradingd.streams.inputs import Input, Problems, map_inputs, read_inputs
from gradingd.streams.stream_format import CarrierTruth
from gradingd.streams.stream_reader import StreamReader

MAX_EXAMPLES = 5000  # each takes 450 kB


def has_label_images(path: Path) -> bool:
    """Tell whether a stream, or the first in a folder of them, was recorded with labels."""
    if grade_folders(path):
        return False
    with StreamReader(list_folder(path)[0] if path.is_dir() else path) as reader:
        if reader.cameras:
            events = reader.camera_events(truth=True)
            singles = (e for e in events if isinstance(e, CarrierTruth) and len(e.held) == 1)
            return next((bool(truth.labels) for truth in singles), False)
        truths = (truth for stored, truth in reader.fruit_with_truth() if stored.packed)
        return next((truth.labels is not None for truth in truths), False)


def read_examples(path: Path, config: Config, problems: Problems) -> Iterator[Example]:
    """Yield an example for each fruit that can be inspected."""
    inputs = read_inputs([path], config, problems, truth=True)
    count = 0
    for fruit, capture in map_inputs(_capture, inputs, problems):
        if example := _thrown(fruit, capture) if capture else _rolled(fruit):
            if (count := count + 1) > MAX_EXAMPLES:
                print(f"{path}: only the first {MAX_EXAMPLES} fruit are used.", file=sys.stderr)
                return
            yield example
    if not count:
        raise InputError(
            f"{path}: none of its fruit can be inspected. Check it with gradingd grade."
        )


def _capture(fruit: Input) -> Capture | None:
    return None if fruit.extracted else fruit.capture()


def _thrown(fruit: Input, capture: Capture) -> Example | None:
    if not isinstance(capture, MirrorCapture):
        return None
    labels = np.frombuffer((fruit.truth and fruit.truth.labels) or b"", np.uint8)
    if labels.size * 3 != capture.frame.size:
        raise _unlabelled(fruit)
    return make_example(capture, labels.reshape(capture.frame.shape[:2]))


def _rolled(fruit: Input) -> Example | None:
    """Each view of a fruit on rollers is from another frame."""
    if not (fruit.extracted and (views := fruit.extracted().views)):
        return None
    patches, labels = {patch.frame: patch for patch in fruit.labels if patch.png}, []
    for view, frame in enumerate(fruit.frames):
        if not (patch := patches.get(frame)):
            raise _unlabelled(fruit)
        image = cv2.imdecode(np.frombuffer(patch.png, np.uint8), cv2.IMREAD_GRAYSCALE)
        if image is None:
            raise _unlabelled(fruit)
        placed = np.pad(np.asarray(image, np.uint8), ((patch.top, 0), (patch.left, 0)))
        labels.append(label_views(views, placed).labels[view])
    return Example(views, np.array(labels))


def _unlabelled(fruit: Input) -> InputError:
    return InputError(
        f"{fruit.path}: fruit {fruit.fruit.number} has no label image that fits its "
        "frame. Record every stream with hwsim record --labels."
    )
