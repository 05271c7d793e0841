import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gradingd import Grader, InputError, Reason
from gradingd.capture.images import MirrorCapture
from gradingd.config.chamber import Chamber
from gradingd.protocol.machine import Frame, Image, Trigger
from gradingd.streams.fruit_file import encode_fruit
from gradingd.streams.stream_writer import StreamWriter, pack_frame
from hwsim.fruit.body import ball
from tests.calibration.rigs import frames
from tests.cli.commands import save
from tests.drawn import drawn_fruit

ROOT = Path(__file__).parents[2]
[(_, FRAME)] = frames([ball(70)], Chamber())
GRADER = Grader()


def test_the_examples_of_the_python_page_run_and_print_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    for folder in (tmp_path, tmp_path / "photos"):
        save(folder / "orange.jpg", drawn_fruit(), quality=95)
        save(folder / "other-side.jpg", drawn_fruit(spots=[(220, 130, 16, (50, 30, 20))]))
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)

    exec("\n".join(examples), {})

    assert len(examples) == 6
    assert capfd.readouterr() == ("", "")


def test_importing_the_package_loads_no_vision():
    program = "import sys, gradingd; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("fruit", "words"),
    [
        (np.zeros((9, 9), np.uint8), r"shape \(9, 9\)"),
        (np.zeros((9, 9, 4), np.uint8), "RGB array"),
        (np.zeros((0, 9, 3), np.uint8), "RGB array"),
        (np.zeros((9, 9, 3)), "float64"),
        (None, "a NoneType"),
        ([], "this has 0"),
        ([drawn_fruit()] * 40, "this has 40"),
        (["missing.png"], "No such file"),
        ("", "is not a path"),
    ],
)
def test_what_is_no_picture_raises_our_own_error(fruit, words):
    with pytest.raises(InputError, match=words):
        GRADER.grade(fruit)


def test_bad_settings_raise_our_own_error(tmp_path):
    for key in ("model", "recipe", "config"):
        with pytest.raises(InputError, match="No such file"):
            Grader(**{key: tmp_path / "missing"})
    with pytest.raises(InputError, match="mm_per_px is nan"):
        GRADER.grade(drawn_fruit(), mm_per_px=float("nan"))


def test_arrays_in_any_layout_and_frames_get_the_decision_of_their_files(tmp_path):
    photo = drawn_fruit(size=(1400, 1100), centre=(700, 500), half_axes=(400, 380))
    for pixels in (photo, FRAME):
        [filed] = GRADER.grade(save(tmp_path / "a.bmp", pixels))
        [given] = GRADER.grade(pixels[..., ::-1].copy()[..., ::-1])
        assert filed.verdict.grade and given.measurements == filed.measurements


def test_a_fruit_file_is_graded_as_its_frame_was_and_a_cut_off_one_is_named(tmp_path):
    views, inspection = GRADER.inspect(MirrorCapture(FRAME, Chamber()))
    whole = encode_fruit(views, inspection.measurements)
    (tmp_path / "a.fruit").write_bytes(whole)

    assert GRADER.grade(tmp_path)[0].measurements == inspection.measurements
    for length in (0, 30, len(whole) - views.buffer.size // 6):
        (tmp_path / "a.fruit").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"a\.fruit: this is not a whole fruit"):
            GRADER.grade(tmp_path)


def test_a_frozen_camera_in_a_stream_gets_no_grade_as_in_the_service(tmp_path):
    frame = Frame(1, 1, 1, (Image(*FRAME.shape[1::-1]),))
    with StreamWriter(tmp_path / "a.mcap", {1: Chamber()}) as writer:
        for number in (1, 2):
            packed = pack_frame(replace(frame, fruit=number), FRAME.ravel())
            writer.write_fruit(Trigger(1, number, number * 10**8), packed)

    first, second = GRADER.grade(tmp_path / "a.mcap")

    assert first.verdict.grade and second.verdict == GRADER.recipe.no_grade(Reason.STALE)
