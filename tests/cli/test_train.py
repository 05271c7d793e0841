import shutil
from pathlib import Path

import numpy as np
import pytest

from gradingd.control.recipe import REFERENCE_RECIPE
from gradingd.streams.stream_reader import StreamReader
from gradingd.vision.model import load_model
from gradingd.vision.model_header import DEFAULT_MODEL
from tests.cli.commands import gradingd, recorded, save
from tests.drawn import BLACK, BLUE, GREY, LEMON, WHITE, drawn_fruit

SPOTS = {"sell": 0, "[b]discount": 4, "throwaway": 30}
GRADES = ",".join(SPOTS)


def sort_photos(folder, count, seed):
    rng = np.random.default_rng(seed)
    for grade, spots in SPOTS.items():
        for number in range(count):
            pixels = drawn_fruit(
                peel=(240, 135 + rng.integers(10), 20),
                behind=(BLACK, WHITE, GREY, BLUE)[number % 4],
                size=(200, 200),
                centre=(100, 100),
                half_axes=rng.uniform(78, 84, 2),
                spots=[(*rng.integers(45, 155, 2), 5, (150, 110, 70)) for _ in range(spots)],
            )
            save(folder / grade / f"{number}.bmp", pixels)
    return folder


@pytest.fixture(autouse=True)
def sheets_go_to_a_scratch_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(scope="module")
def sorted_photos(tmp_path_factory):
    return sort_photos(tmp_path_factory.mktemp("sorted"), 10, seed=1)


@pytest.fixture(scope="module")
def taught(sorted_photos, tmp_path_factory):
    model = tmp_path_factory.mktemp("model") / "taught.model"
    return model, gradingd("train", sorted_photos, "--grades", GRADES, "--out", model)


def test_teaching_prints_a_confusion_table_and_its_model_grades_new_fruit(taught, tmp_path):
    model, training = taught
    fresh = sort_photos(tmp_path, 4, seed=2)

    [figures] = gradingd("evaluate", fresh, "--model", model, "--json").records
    decisions = gradingd("grade", fresh / "sell", "--model", model, "--json").records

    assert training.status == 0
    assert "Inspecting: 30 fruit" in training.err
    assert training.out.splitlines()[1].split()[3:6] == list(SPOTS)
    assert figures["balanced_accuracy"] > 0.9
    assert {(one["grade"], one["lane"]) for one in decisions} == {("sell", 1)}


def test_wrong_fruit_is_named_and_drawn_and_the_model_has_a_name(taught, sorted_photos, tmp_path):
    folder, model = shutil.copytree(sorted_photos, tmp_path / "sorted"), tmp_path / "m.model"
    misplaced = (folder / "throwaway" / "3.bmp").rename(folder / "sell" / "3 <b>.bmp")
    named = {"source": str(misplaced), "true": "sell", "given": "throwaway"}

    command = ("train", folder, "--grades", GRADES, "--out", model, "--name", "Week 12", "--json")
    [lesson] = gradingd(*command).records
    [figures] = gradingd("evaluate", folder, "--model", taught[0], "--json").records

    assert named.items() <= lesson["suspects"][0].items()
    assert named in lesson["wrong"] and figures["wrong"] == [named]
    for sheet, wrong in ((tmp_path / "m-wrong.html", lesson), (Path("wrong-fruit.html"), figures)):
        assert "3 &lt;b&gt;.bmp" in sheet.read_text()
        assert sheet.read_text().count("data:image/jpeg") == len(wrong["wrong"])
    text = gradingd("evaluate", folder, "--model", taught[0]).out
    assert f"{misplaced} is sell, but got throwaway" in text
    assert [load_model(each).stored.name for each in (model, taught[0])] == ["Week 12", "taught"]


def test_unfamiliar_fruit_goes_down_and_a_run_of_it_gets_one_note(taught, sorted_photos, tmp_path):
    for number in range(6):
        save(tmp_path / f"{number}.bmp", drawn_fruit(peel=LEMON))
    options = ("--model", taught[0], "--json")

    one = gradingd("grade", sorted_photos / "sell", tmp_path / "0.bmp", *options)
    run = gradingd("grade", tmp_path, *options)

    assert [each["novelty"] > 1 for each in one.records] == [False] * 10 + [True]
    assert {each["grade"] for each in run.records} == {"throwaway"}
    assert (one.err.count("are unfamiliar"), run.err.count("are unfamiliar")) == (0, 1)


def test_a_recipe_moves_a_cut_point(taught, sorted_photos, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        'grades = [{name = "sell", lane = 1, min_score = 9}, {name = "[b]discount", lane = 2},'
        ' {name = "throwaway"}]'
    )
    photo = sorted_photos / "sell" / "0.bmp"
    [record] = gradingd("grade", photo, "--model", taught[0], "--recipe", recipe, "--json").records
    assert (record["grade"], record["reason"]) == ("[b]discount", "score")


def test_a_grade_may_hold_streams_and_folders_of_views_and_bad_photos_are_named(
    sorted_photos, stream, tmp_path
):
    shutil.copytree(sorted_photos / "throwaway", tmp_path / "bad")
    (tmp_path / "bad" / "one fruit").mkdir()
    for name in ("0.bmp", "1.bmp", "2.bmp"):
        (tmp_path / "bad" / name).rename(tmp_path / "bad" / "one fruit" / name)
    (tmp_path / "bad" / "broken.jpg").write_text("no photo")
    save(tmp_path / "bad" / "blank.png", np.full((99, 99, 3), WHITE, np.uint8))
    (tmp_path / "good").mkdir()
    (tmp_path / "good" / "run.mcap").symlink_to(stream)

    outcome = gradingd("train", tmp_path, "--grades=good,bad", "--out", tmp_path / "m", "--json")

    table = outcome.records[0]["confusion"]
    assert [sum(table[grade].values()) for grade in ("good", "bad")] == [60, 9]
    assert table["bad"]["no_grade"] == 1
    assert "broken.jpg: this is not" in outcome.err
    assert "blank.png: nothing is learnt" in outcome.err
    assert outcome.status == 1
    assert (tmp_path / "m").exists()


def test_a_stream_without_label_images_teaches_its_true_grades(stream, tmp_path):
    [figures] = gradingd("train", stream, "--out", tmp_path / "m", "--json").records
    assert (figures["grades"], figures["count"]) == (["I", "II", "III"], 60)
    assert figures["balanced_accuracy"] > 0.55


def test_a_stream_with_label_images_trains_the_chosen_networks(tmp_path):
    pytest.importorskip("torch")
    recorded(tmp_path / "a.mcap", "--count=90", "--seed=42", "--labels")

    outcome = gradingd("train", tmp_path / "a.mcap", "--method=ingrassia", "--out", tmp_path / "m")

    assert outcome.status == 0, outcome.err
    model = load_model(tmp_path / "m")
    assert (model.taught, model.stored.method) == (None, "ingrassia")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "List them with --grades"),
        (["--grades=sell"], "two to 5 different names"),
        (["--grades=sell,sell"], "two to 5 different names"),
        (["--grades=sell,a\tb"], "is not printable text"),
        (["--grades=sell," + "x" * 101], "at most 100 characters"),
        (["--grades=sell,keep"], "no folder for keep"),
        (["--grades", GRADES, "--method=recce"], "--method needs a stream"),
        (["--grades", GRADES, "--name=a\nb"], "--name: give printable text"),
        (["--grades", GRADES, "--out=missing/m"], "folder is missing"),
        (["--grades", GRADES, "--out=notes.txt"], "is not a model"),
    ],
)
def test_training_refuses_with_the_way_out(sorted_photos, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    outcome = gradingd("train", sorted_photos, "--out=m", *options)
    assert (outcome.status, message in outcome.err) == (1, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_grades_with_too_few_fruit_are_named(tmp_path):
    folder = sort_photos(tmp_path, 5, seed=3)
    (folder / "sell" / "0.bmp").unlink()
    outcome = gradingd("train", folder, "--grades", GRADES, "--out", tmp_path / "m")
    assert "too few usable fruit: sell has 4." in outcome.err


def test_evaluate_counts_what_grade_decides_against_the_truth(stream, graded):
    with StreamReader(stream) as reader:
        truths = [truth.grade for _, truth in reader.fruit_with_truth()]
    given = [record["grade"] for record in graded.records]
    pairs = list(zip(truths, given, strict=True))
    recalls = [pairs.count((grade, grade)) / truths.count(grade) for grade in set(truths)]

    [figures] = gradingd("evaluate", stream, "--json").records

    assert figures["accuracy"] == sum(true == one for true, one in pairs) / 60
    assert figures["balanced_accuracy"] == pytest.approx(np.mean(recalls))
    assert figures["confusion"]["II"]["III"] == pairs.count(("II", "III"))
    assert 0 < figures["diameter_rms_mm"] < 2


def test_another_recipe_moves_the_true_grades_too(stream, tmp_path):
    recipe = tmp_path / "size.toml"
    recipe.write_text('grades = [{name = "big", lane = 1, min_diameter_mm = 75}, {name = "small"}]')
    [figures] = gradingd("evaluate", stream, "--recipe", recipe, "--json").records
    assert figures["grades"] == ["big", "small"]
    assert figures["balanced_accuracy"] > 0.9


def test_folders_stand_for_the_shipped_grades_in_the_order_given(sorted_photos):
    outcome = gradingd("evaluate", sorted_photos, "--grades=sell,throwaway", "--json")
    assert outcome.records[0]["confusion"]["throwaway"]["throwaway"] == 10
    assert "discount: skipped" in outcome.err


def test_a_two_grade_model_sends_its_worse_grade_to_the_default_lane(sorted_photos, tmp_path):
    gradingd("train", sorted_photos, "--grades=sell,throwaway", "--out", tmp_path / "m")
    folders = (sorted_photos / "sell", sorted_photos / "throwaway")
    decisions = gradingd("grade", *folders, "--model", tmp_path / "m", "--json").records

    assert {(one["grade"], one["lane"]) for one in decisions} == {("sell", 1), ("throwaway", 3)}


def test_a_lines_taught_model_inherits_no_recipe_of_other_grades(taught, sorted_photos, tmp_path):
    config, photo = tmp_path / "machine.toml", sorted_photos / "sell" / "0.bmp"
    config.write_text(f"lines = [{{number = 1, model = '{taught[0]}'}}]")
    options = ("--recipe", REFERENCE_RECIPE, "--json")

    [record] = gradingd("grade", photo, "--config", config, *options).records
    assert record["grade"] == "sell"
    assert gradingd("check", "--config", config, *options).status == 0
    assert "the model was taught" in gradingd("grade", photo, "--model", taught[0], *options).err


def test_folders_of_some_of_the_grades_pair_off_by_name(stream, graded, tmp_path):
    for grade in ("II", "III"):
        (tmp_path / grade).mkdir()
        (tmp_path / grade / "run.mcap").symlink_to(stream)
    given = [record["grade"] for record in graded.records]

    [figures] = gradingd("evaluate", tmp_path, "--grades=II,III", "--json").records

    assert "II" in given
    assert figures["confusion"]["II"]["III"] == given.count("III")


def test_too_few_labelled_fruit_are_told_how_many_to_record(tmp_path):
    pytest.importorskip("torch")
    recorded(tmp_path / "a.mcap", "--count=2", "--seed=42", "--labels")
    command = ("train", tmp_path / "a.mcap", "--out", tmp_path / "m")

    assert "These were 2. Take 1000 or more" in gradingd(*command).err
    assert "would not use --model" in gradingd(*command, "--model", DEFAULT_MODEL).err
