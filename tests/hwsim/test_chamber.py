from dataclasses import replace

import numpy as np
import pytest

from gradingd.config.chamber import unit_vector
from hwsim.fruit.body import ball
from hwsim.mirrors.chamber import conditions_at, expose
from hwsim.mirrors.impeller import first_launch
from tests.hwsim.rigs import rig


def test_a_trigger_error_moves_the_fruit_in_all_six_views():
    machine, offset_mm = rig(), (3.0, 3.0, -2.0)
    launch = replace(first_launch(machine), offset_mm=offset_mm)
    labels = expose(machine, launch, labels=True, instead=ball(70)).labels
    for window in machine.config.chamber.windows:
        rows, columns = labels[window.y :, window.x :][: window.height, : window.width].nonzero()
        moved_px = (columns.mean() - (window.width - 1) / 2, rows.mean() - (window.height - 1) / 2)
        wanted_mm = [np.dot(offset_mm, unit_vector(axis)) for axis in (window.right, window.down)]
        assert np.multiply(moved_px, window.mm_per_px) == pytest.approx(wanted_mm, abs=0.1)


def test_blur_follows_from_the_exposure_and_the_speed():
    machine = rig(optics={"exposure_us": 1000})
    blur_mm = conditions_at(machine, first_launch(machine)).blur_mm
    assert np.linalg.norm(blur_mm) == pytest.approx(4, rel=0.04)


def test_optical_faults_come_and_go_on_time():
    machine = rig(
        {"kind": "lamp_drift", "start_s": 1, "duration_s": 4, "ramp_s": 2, "colour": (1, 1, 0.5)},
        {"kind": "lamp_failure", "start_s": 3, "duration_s": 1, "sides": ["+z"]},
        {"kind": "dirty_mirror", "start_s": 6},
    )
    launch = first_launch(machine)
    seen = [conditions_at(machine, replace(launch, at_ns=s * 10**9)) for s in (0, 2, 3, 6, 8)]
    assert [one.lamp_gain for one in seen] == pytest.approx([1, 0.8, 0.6, 0.8, 1])
    assert [one.lamp_colour[2] for one in seen] == pytest.approx([1, 0.75, 0.5, 0.75, 1])
    assert [one.failed_lamps for one in seen] == [(), (), ("+z",), (), ()]
    assert [one.dirty_mirrors for one in seen] == [{}, {}, {}, {"-z": 0.5}, {"-z": 0.5}]
