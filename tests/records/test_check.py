import json
from pathlib import Path

import pytest

from gradingd.cli.check import check
from gradingd.config.settings import Config, load_config
from gradingd.errors import InputError
from tests.records.made import RECIPE, run

EXAMPLES = Path(__file__).parents[2] / "config"


def test_example_machine_file_states_the_defaults():
    assert load_config(EXAMPLES / "machine.toml") == Config()


@pytest.mark.parametrize("name", ["recipe.toml", "eu-sizes.toml"])
def test_example_recipes_pass(name):
    lines = run(check, "--recipe", EXAMPLES / name).stdout.splitlines()
    assert lines[-2:] == [
        "  III (lane 3): all the rest",
        "OK, with no warnings. Lane 3 is the default lane.",
    ]


def test_each_lines_recipe_is_checked_against_the_machine(tmp_path):
    own = tmp_path / "own.toml"
    own.write_text(RECIPE.text.replace("lane = 2", "lane = 1"))
    machine = tmp_path / "machine.toml"
    machine.write_text("lines = [{number = 2, recipe = 'own.toml'}]")
    found = map(json.loads, run(check, "--config", machine, "--json").stdout.splitlines())
    assert [(each["line"], each["warnings"]) for each in found] == [
        (None, []),
        (2, ["grade II joins grade I in lane 1.", "no fruit goes to lane 2."]),
    ]
    own.write_text(RECIPE.text.replace("lane = 2", "lane = 5"))
    with pytest.raises(InputError, match=r"own\.toml: grade II goes to lane 5"):
        run(check, "--config", machine)
