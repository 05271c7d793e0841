from dataclasses import replace

import numpy as np
import pytest

from gradingd.config.settings import load_config
from gradingd.control.recipe_sources import Sources
from gradingd.errors import InputError
from gradingd.fruit import TaughtGrades
from gradingd.protocol.control import StartLot, Upload
from gradingd.service.line_store import LineStore
from gradingd.vision.model_header import encode_model, read_header
from gradingd.vision.network import store_network
from gradingd.vision.score import FEATURES


def recipe(best):
    return f'[[grades]]\nname="{best}"\nlane=1\nmax_light_mm2=9\n[[grades]]\nname="rest"\n'


@pytest.fixture
def open_store(tmp_path):
    for name in ("default", "configured"):
        (tmp_path / f"{name}.toml").write_text(recipe(name))
    (tmp_path / "line.toml").write_text('[[lines]]\nnumber=2\nrecipe="configured.toml"')
    config, sources = load_config(tmp_path / "line.toml"), Sources(None, tmp_path / "default.toml")
    return lambda: LineStore(config, sources, tmp_path / "state", tmp_path)


def in_force(store):
    rules = store.setup.rules
    return {each.line: (each.lot, rules[each.rules].recipe_text) for each in store.setup.lines}


def test_recipe_of_a_lot_outranks_the_config_until_it_is_reset(open_store, tmp_path):
    store = open_store()
    store.start_lot(StartLot("a", (1, 2), recipe=Upload("r", recipe("given").encode())))
    store.start_lot(StartLot("b", (2,)))
    store.save()
    store = open_store()
    assert in_force(store) == {1: ("a", recipe("given")), 2: ("b", recipe("given"))}

    store.start_lot(StartLot("c", (1, 2), reset=True))
    store.save()
    assert in_force(store) == {1: ("c", recipe("default")), 2: ("c", recipe("configured"))}
    assert not list((tmp_path / "state" / "uploads").iterdir())


def test_one_bad_file_leaves_every_line_as_it_was(open_store, tmp_path):
    store = open_store()
    before = store.setup
    (tmp_path / "default.toml").write_text(recipe("edited"))
    (tmp_path / "configured.toml").write_text("[[grades")
    with pytest.raises(InputError, match=r"configured\.toml"):
        store.reload()
    with pytest.raises(InputError, match=r"^my\.model: this is not a gradingd model"):
        store.start_lot(StartLot("a", (1,), model=Upload("my.model", b"junk")))
    assert store.setup == before

    store.start_lot(StartLot("a", (1,)))
    assert in_force(store) == {1: ("a", recipe("default")), 2: (None, recipe("configured"))}


@pytest.mark.parametrize("text", ["{", '{"version": 2, "lines": {}}', '{"lines": {"0": {}}}'])
def test_damaged_or_newer_state_is_named(open_store, tmp_path, text):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "lines.json").write_text(text)

    with pytest.raises(InputError, match=r"lines\.json: .* Delete the file"):
        open_store()


def test_whole_model_that_a_worker_could_not_load_is_refused(open_store):
    stored = read_header(None).stored
    columns = (10**6, *stored.stem.columns[1:])
    misfit = encode_model(replace(stored, stem=replace(stored.stem, columns=columns)))

    with pytest.raises(InputError, match=r"^my\.model: .*does not fit"):
        open_store().start_lot(StartLot("a", (1,), model=Upload("my.model", misfit)))


@pytest.mark.parametrize(("best", "inherits"), [("default", True), ("sell", False)])
def test_a_lots_taught_model_inherits_only_a_recipe_of_its_own_grades(open_store, best, inherits):
    head = store_network(tuple(range(FEATURES)), [(np.zeros((FEATURES, 1)), np.zeros(1))])
    taught = TaughtGrades((best, "rest"), (0.5,))
    model = encode_model(replace(read_header(None).stored, taught=taught, head=head))
    store = open_store()

    store.start_lot(StartLot("a", (1,), model=Upload("m", model)))

    text = in_force(store)[1][1]
    assert (best in text, text == recipe("default")) == (True, inherits)
