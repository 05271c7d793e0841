import math
from itertools import islice

import cv2
import numpy as np
import pytest
from PIL import Image

from gradingd.config.settings import load_config
from gradingd.streams.stream_reader import StreamReader
from hwsim.fruit.body import ball, grow
from hwsim.fruit.crop import Crop
from hwsim.record import record_stream
from tests.calibration.rigs import OTHER_RIG, frames
from tests.cli.commands import gradingd, save
from tests.drawn import BLUE, GREY, WHITE, drawn_fruit
from tests.hwsim.rigs import rig

SPOTTED = drawn_fruit(behind=GREY, spots=[(240, 120, 24, (50, 30, 20))])


def test_a_stream_is_graded_in_order_and_its_frames_as_files_get_the_same(stream, graded, tmp_path):
    with StreamReader(stream) as reader:
        for stored in islice(reader.fruit(), 11):
            save(tmp_path / f"frame {stored.trigger.fruit}.bmp", stored.capture().frame)

    whole, files = graded, gradingd("grade", tmp_path, "--json")

    assert (whole.status, files.status) == (0, 0)
    assert [record["fruit"] for record in whole.records] == list(range(1, 61))
    for key in ("grade", "diameter_mm", "marks"):
        assert [one[key] for one in files.records] == [one[key] for one in whole.records[:11]]


def test_a_cut_off_stream_gives_its_whole_fruit_and_says_so(stream, tmp_path):
    with stream.open("rb") as file:
        (tmp_path / "cut.mcap").write_bytes(file.read(5_000_000))
    outcome = gradingd("grade", tmp_path / "cut.mcap", "--json")
    assert outcome.records
    assert f"cut off after {len(outcome.records)} whole fruit" in outcome.err


def test_a_photo_has_millimetres_only_with_a_scale(tmp_path):
    photo = save(tmp_path / "a.png", drawn_fruit(behind=BLUE))
    [plain] = gradingd("grade", photo, "--json").records
    [scaled] = gradingd("grade", photo, "--json", "--mm-per-px", 0.4).records
    assert (plain["event"], plain["source"]) == ("decision", str(photo))
    assert (plain["diameter_mm"], plain["mass_g"]) == (None, None)
    assert scaled["diameter_mm"] == pytest.approx(80, abs=1)


def test_marks_lie_in_the_pixels_of_the_upright_source(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    large = np.rot90(cv2.resize(SPOTTED, None, fx=6, fy=6))
    [record] = gradingd("grade", save(tmp_path / "a.JPG", large, exif=exif), "--json").records
    assert min(math.hypot(mark["x"] - 1443, mark["y"] - 723) for mark in record["marks"]) < 30


def test_bad_files_are_named_the_rest_are_graded_and_the_status_says_so(tmp_path):
    save(tmp_path / "1 grey.png", SPOTTED[..., 0])
    cut = save(tmp_path / "2 cut.jpg", SPOTTED)
    cut.write_bytes(cut.read_bytes()[:3000])
    save(tmp_path / "3 año.PNG", SPOTTED)
    save(tmp_path / "4 empty.png", np.full((300, 400, 3), WHITE, np.uint8))

    outcome = gradingd("grade", tmp_path, "--json")

    fruit, empty = outcome.records
    assert outcome.status == 1
    assert "1 grey.png: this image is greyscale" in outcome.err
    assert "2 cut.jpg: this image is cut off" in outcome.err
    assert "4 empty.png: No fruit shows in the picture" in outcome.err
    assert fruit["grade"] in ("II", "III")
    assert (empty["grade"], empty["lane"], empty["reason"]) == (None, 3, "no_fruit")


def test_several_views_make_one_decision(tmp_path):
    save(tmp_path / "fruit" / "1.png", drawn_fruit())
    save(tmp_path / "fruit" / "2.png", SPOTTED)
    [record] = gradingd("grade", tmp_path, "--views", "--json").records
    assert record["source"] == str(tmp_path / "fruit")
    assert 1 in {mark["view"] for mark in record["marks"]}


@pytest.mark.parametrize("scale", ["0", "-1", "nan", "inf"])
def test_a_senseless_scale_is_wrong_usage(tmp_path, scale):
    assert gradingd("grade", tmp_path, f"--mm-per-px={scale}").status == 2


def test_another_rigs_frames_are_graded_once_it_is_calibrated(tmp_path):
    fruit = [grow(5, number, Crop()) for number in range(12)]
    for folder, bodies in (("ball", [ball(70)] * 5), ("fruit", fruit)):
        for name, pixels in frames(bodies, OTHER_RIG):
            save(tmp_path / folder / f"{name}.bmp", pixels)
    (tmp_path / "old.toml").write_text("density_g_cm3 = 0.87\nmonitor.port = 1234")
    config = tmp_path / "rig.toml"
    command = ("calibrate", tmp_path / "ball", "--ball-mm", 70, "--out", config)

    assert gradingd(*command, "--config", tmp_path / "old.toml").status == 0
    records = gradingd("grade", tmp_path / "fruit", "--config", config, "--json").records

    masses_g = [record["mass_g"] for record in records]
    assert masses_g == pytest.approx([one.mass_g for one in fruit], rel=0.08)
    assert sum(r["grade"] == one.truth().grade for r, one in zip(records, fruit, strict=True)) >= 10
    with Image.open(tmp_path / "rig.png") as overlay:
        assert overlay.size == (700, 1000)
    assert "add --force" in gradingd(*command).err
    assert "port = 1234" in config.read_text()


def test_each_line_of_a_stream_is_judged_by_its_own_recipe(tmp_path):
    stream, config, out = tmp_path / "a.mcap", tmp_path / "machine.toml", tmp_path / "a.png"
    record_stream(rig(count=2, lines=(1, 2)), stream, False, None, lambda: None)
    for name in ("own", "given"):
        (tmp_path / f"{name}.toml").write_text(
            f"grades = [{{name = '{name}', lane = 1, min_diameter_mm = 1}}, {{name = 'rest'}}]"
        )
    config.write_text("lines = [{number = 2, recipe = 'own.toml'}]")
    options = (stream, "--config", config, "--recipe", tmp_path / "given.toml")

    graded = gradingd("grade", *options, "--json")

    assert {(one["line"], one["grade"]) for one in graded.records} == {(1, "given"), (2, "own")}
    assert "2 in given, 0 in rest, 2 in own" in graded.err
    assert "line 2 keeps the files" in graded.err
    assert "Grade own" in gradingd("explain", *options, "--line=2", "--out", out).out
    assert (
        gradingd("evaluate", *options, "--json", "--sheet", tmp_path / "a.html").records[0]["right"]
        == 4
    )


def test_calibrating_into_another_folder_keeps_the_lines_files(tmp_path):
    for name, pixels in frames([ball(70)] * 3, OTHER_RIG):
        save(tmp_path / "ball" / f"{name}.bmp", pixels)
    old, new = tmp_path / "old.toml", tmp_path / "ball" / "rig.toml"
    old.write_text("lines = [{number = 2, recipe = 'own.toml'}]")

    gradingd("calibrate", tmp_path / "ball", "--ball-mm", 70, "--config", old, "--out", new)

    assert load_config(new).line(2).recipe == tmp_path / "own.toml"
