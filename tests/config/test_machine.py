import pytest

from gradingd.config.machine import Machine
from gradingd.config.settings import Config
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
