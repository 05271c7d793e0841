from pathlib import Path

import pytest

from gradingd.config.machine import Machine
from gradingd.config.settings import Config, load_config
from gradingd.config.table import parse_table
from gradingd.errors import InputError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[jets]]\ndistance_m = 0.1", r"jets\.0\.distance_m is 0\.1, but a fruit lands 0\.125 m"),
        ("[[jets]]\ndistance_m = 0.25", r"must leave 0\.298 m ahead"),
        ("jets = [{distance_m = 2}, {distance_m = 1}]", r"jets\.1\.distance_m is 1.*belt order"),
        pytest.param("jets = " + "[" * 5000, "nested too deeply|not valid TOML", id="deep"),
        pytest.param("jets = " + "9" * 5000, "too long|not valid TOML", id="long"),
        ("jets = []", "jets is empty"),
        ("[lanes]\nslowest_m_s = 0.9", "lanes: slowest_m_s is 0.9, but fastest_m_s is 0.8"),
        ("[belt]\nspeed = 4", r"belt\.speed is not a known key"),
    ],
)
def test_an_impossible_machine_gets_one_message(text, message):
    with pytest.raises(InputError, match=rf"^line\.toml: .*({message})"):
        parse_table(Machine, text, "line.toml")


def test_feed_so_dense_that_neighbours_show_in_the_mirrors_is_refused_by_the_check():
    Config(belt={"fruit_per_s": 20}).require_room_between_fruit(None)
    with pytest.raises(InputError, match="100 mm apart"):
        Config(belt={"speed_m_s": 1}).require_room_between_fruit(None)


def test_the_default_lane_comes_after_the_last_jet():
    three = "jets = [{distance_m = 2}, {distance_m = 2.1}, {distance_m = 2.2}]"
    assert Machine().default_lane == 3
    assert parse_table(Machine, three, "line.toml").default_lane == 4


def test_the_roller_file_spells_out_the_defaults():
    assert load_config(Path(__file__).parents[2] / "config/rollers.toml") == Config(kind="rollers")


@pytest.mark.parametrize(
    ("keys", "speed_m_s", "fruit_per_s"),
    [
        ({}, 1.0, 10),
        ({"belt": {"speed_m_s": 1.5}}, 1.5, 15),
        ({"belt": {"fruit_per_s": 5}, "rollers": {"pitch_m": 0.12}}, 0.6, 5),
    ],
)
def test_a_chains_speed_and_rate_give_each_other(keys, speed_m_s, fruit_per_s):
    config = Config(kind="rollers", **keys)
    assert (config.belt.speed_m_s, config.belt.fruit_per_s) == pytest.approx(
        (speed_m_s, fruit_per_s)
    )
    assert Config.model_validate_json(config.model_dump_json()) == config


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("outlets = [{distance_m = 3}]", 'outlets is set, but kind is "mirrors"'),
        ("camera.width = 640", 'camera is set, but kind is "mirrors"'),
        ("kind = 'rollers'\njets = [{distance_m = 3}]", "jets is set"),
        ("kind = 'rollers'\nbelt = {speed_m_s = 2, fruit_per_s = 10}", "Give only one"),
        ("kind = 'rollers'\noutlets = [{distance_m = 3, window_mm = 50}]", "next cup would tip"),
        ("kind = 'rollers'\nload_cell.distance_m = 2", "weighed before"),
        ("kind = 'rollers'\nrollers.pitch_m = 'x'", "rollers.pitch_m is 'x'"),
    ],
)
def test_parts_that_do_not_fit_the_machine_are_refused(text, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_table(Config, text, "m.toml")


def test_a_roller_file_that_has_lost_its_kind_is_not_taken_for_mirrors(tmp_path):
    (path := tmp_path / "m.toml").write_text("[rollers]\npitch_m = 0.1")
    with pytest.raises(InputError, match='Add kind = "rollers"'):
        load_config(path)
