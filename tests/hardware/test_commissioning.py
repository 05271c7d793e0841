"""`attach --check`, `--fire` and mbpoll, against `hwsim plc` and pypylon's emulated camera."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from PIL import Image

from gradingd.config.settings import load_config
from gradingd.drivers import commissioning
from gradingd.drivers.plc.session import Session
from gradingd.errors import InputError
from hwsim.plc import emulator
from tests.service.running import PROGRAMS, capture, wait_for

pytest.importorskip("pymodbus")
MANUAL = (Path(__file__).parents[2] / "docs" / "plc.md").read_text()
PORT = 5020


def listens():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


@pytest.fixture(scope="module")
def machine_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    emulator.save(capture(0).frame, folder / "fruit.bmp")
    emulator.show(folder / "fruit.bmp", folder / "sight")
    camera = emulator.settings(0, folder / "sight", 1024, 768) | {"pixel_format": "BayerGB12"}
    plc = {"address": "127.0.0.1", "port": PORT}
    path = folder / "machine.toml"
    path.write_text(tomli_w.dumps({"attach": {"plc": plc, "cameras": [camera]}}))
    with subprocess.Popen([PROGRAMS / "hwsim", "plc", "--config", path]) as process:
        wait_for(listens, 60)
        yield path
        process.kill()


def test_mbpoll_fires_an_outlet_as_the_manual_says(machine_file):
    if not shutil.which("mbpoll"):
        pytest.skip("needs mbpoll")
    [script] = re.findall(r"```sh\n(plc=.*?)```", MANUAL, re.DOTALL)
    shown = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True)
    registers = dict(re.findall(r"\[(\d+)\]:\s+(\d+)", shown.stdout))

    assert registers.pop("0") == str(0x4752_0001)
    events = [int(value) for address, value in registers.items() if int(address) >= 500]
    assert (events[:3], events[13:16]) == ([4, 1, 2], [6, 1, 2])  # accepted, and then fired
    assert sum(events[:13]) % 65536 == 65535


def test_check_finds_the_camera_saves_its_frame_and_tries_the_plc(machine_file, tmp_path):
    pytest.importorskip("pypylon")
    command = [PROGRAMS / "gradingd", "attach", "--check", "--json", "--config", machine_file]
    environment = os.environ | {"PYLON_CAMEMU": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    texts = " ".join(json.loads(line)["text"] for line in done.stdout.splitlines())

    assert (done.returncode, done.stderr) == (0, ""), texts
    for remark in ("serial number 0815-0000", "Focus: good", "refuses a wrong one", "watchdog"):
        assert remark in texts
    saved = np.asarray(Image.open(tmp_path / "camera-1-1.png"), int)
    assert np.abs(saved - capture(0).frame).mean() < 3


def test_fire_pulses_one_outlet_that_exists(machine_file):
    config = load_config(machine_file)
    assert commissioning.fire(config, 1, 2) == "Fired lane 2 of line 1 for 100 ms."
    with pytest.raises(InputError, match="has no outlet for lane 1 of line 2"):
        commissioning.fire(config, 2, 1)
    with pytest.raises(InputError, match="Only lanes 1 to 2"):
        commissioning.fire(config, 1, 3)


def test_fire_is_refused_while_another_driver_has_the_plc(machine_file):
    from gradingd.drivers.plc.modbus import Modbus

    config = load_config(machine_file)
    with closing(Modbus(config.attach.plc)) as bus, ThreadPoolExecutor() as pool:
        other = Session(bus, config.attach.plc, time.monotonic_ns)

        def drive():
            other.poll()
            other.flush([1])

        wait_for(lambda: drive() or other.is_obeyed, 30)
        firing = pool.submit(commissioning.fire, config, 1, 1)
        wait_for(lambda: drive() or firing.done(), 30)
    with pytest.raises(InputError, match="fruit may be running"):
        firing.result()


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ({"word_order": "low_first"}, 'Set word_order = "high_first"'),
        ({"first_register": 1}, "Check first_register"),
        ({"first_register": 9000}, "exception 2"),
        ({"port": PORT + 1}, "does not answer"),
    ],
)
def test_a_wrong_setting_is_named(machine_file, wrong, advice):
    config = load_config(machine_file)
    attach = config.attach.model_copy(update={"plc": config.attach.plc.model_copy(update=wrong)})
    with pytest.raises(InputError, match=advice):
        commissioning.fire(config.model_copy(update={"attach": attach}), 1, 1)
