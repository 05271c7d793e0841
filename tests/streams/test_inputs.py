import os
import shutil
from itertools import permutations
from pathlib import Path

from PIL import Image

from gradingd.config.settings import Config
from gradingd.learning.sorted_fruit import read_sorted
from gradingd.streams.inputs import Problems, map_captures, read_inputs

STREAM = Path(__file__).parents[1] / "samples" / "stream-v1.mcap"


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), "orange").save(folder / name, "PNG")


def names(folder, **options):
    inputs = read_inputs([folder], Config(), Problems(), **options)
    return [str(fruit.path.relative_to(folder)) for fruit in inputs]


def test_folders_come_in_natural_order_without_their_clutter(tmp_path):
    make(tmp_path, "f10.png", "F2.PNG", "f1.jpeg", "día 1/a.tif")
    make(tmp_path, ".DS_Store", "._f1.jpeg", "Thumbs.db", "notes.txt", "__MACOSX/a.png")
    (tmp_path / "día 1" / "loop").symlink_to(tmp_path)
    assert names(tmp_path) == ["día 1/a.tif", "f1.jpeg", "F2.PNG", "f10.png"]


def test_folders_that_link_to_each_other_are_read_once(tmp_path):
    make(tmp_path, *[f"{name}/1.png" for name in "abcde"])
    for one, other in permutations("abcde", 2):
        (tmp_path / one / other).symlink_to(tmp_path / other)
    problems = Problems()
    assert len(names(tmp_path)) == 5
    assert len(list(read_inputs(sorted(tmp_path.iterdir()), Config(), problems))) == 5
    assert problems.count == 0


def test_folders_that_are_too_deep_get_one_message(tmp_path, capsys):
    make(tmp_path, "a/" * 70 + "1.png")
    assert names(tmp_path) == []
    [message] = capsys.readouterr().err.splitlines()
    assert "over 64 folders deep" in message


def test_a_folder_is_one_fruit_only_on_request_and_within_the_limit(tmp_path, capsys):
    counts = {"I/a": 2, "I/b": 7, "I/c": 32, "I/d": 33}
    make(tmp_path, *[f"{name}/{k}.png" for name, count in counts.items() for k in range(count)])

    def sorted_count(views):
        return len(list(read_sorted(tmp_path, ("I",), Config(), Problems(), None, views)))

    assert (len(names(tmp_path)), sorted_count(views=False)) == (74, 73)
    assert capsys.readouterr().err == ""
    assert names(tmp_path, views=True) == ["I/a", "I/b", "I/c"]
    assert "d: this folder holds 33 photos, but a fruit may have 32" in capsys.readouterr().err
    assert sorted_count(views=True) == 3
    first = next(read_inputs([tmp_path], Config(), Problems(), views=True))
    assert len(first.capture().photos) == 2


def test_bad_paths_are_named_and_the_rest_go_on(tmp_path, capsys):
    make(tmp_path, "in/1.png", "in/9.png")
    (tmp_path / "in" / "2.heic").write_bytes(b"not for Pillow")
    (tmp_path / "in" / "3.mcap").write_text("no stream")
    os.mkfifo(tmp_path / "in" / "4.jpg")
    (tmp_path / "empty").mkdir()
    problems = Problems()
    paths = [tmp_path / name for name in ("missing", "empty", "in")]

    done = map_captures(lambda capture: None, read_inputs(paths, Config(), problems), problems)

    assert [fruit.path.name for fruit, _ in done] == ["1.png", "9.png"]
    named = {Path(line.split(": ")[0]).name for line in capsys.readouterr().err.splitlines()}
    assert named == {"missing", "empty", "2.heic", "3.mcap", "4.jpg"}
    assert problems.count == 5


def test_a_stream_is_known_by_its_content_and_keeps_its_truth_to_itself(tmp_path):
    paths = [STREAM, Path(shutil.copy(STREAM, tmp_path / "no suffix"))]
    inputs = list(read_inputs(paths, Config(), Problems()))
    assert {fruit.fruit.connection for fruit in inputs} == {1, 2}
    assert all(fruit.truth is None for fruit in inputs)


def test_only_a_few_fruit_are_read_ahead(tmp_path):
    make(tmp_path, *[f"{number}.png" for number in range(40)])
    inputs = read_inputs([tmp_path], Config(), Problems())
    results = map_captures(lambda capture: None, inputs, Problems())
    assert next(results)[0].fruit.number == 1
    assert next(inputs).fruit.number < 20
