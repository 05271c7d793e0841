import sys

import pytest

from gradingd.config.settings import Config, load_config
from gradingd.config.table import parse_table
from gradingd.drivers.cameras.interface import load_driver
from gradingd.drivers.wiring import camera_mounts
from gradingd.errors import InputError

PLC = '[attach.plc]\naddress = "127.0.0.1"\n'


def camera(driver="pylon", address="1", more=""):
    return f'[[attach.cameras]]\ndriver = "{driver}"\naddress = "{address}"\n{more}\n'


def wire(folder, text):
    (folder / "machine.toml").write_text(text)
    return camera_mounts(load_config(folder / "machine.toml"))


def test_a_camera_over_rollers_sees_a_line_for_each_row(tmp_path):
    found = wire(tmp_path, 'kind = "rollers"\n' + PLC + camera() + camera(more="line = 3"))
    assert [(one.lines, one.size) for one in found] == [
        ((1, 2), (1280, 640)),
        ((3, 4), (1280, 640)),
    ]


@pytest.mark.parametrize("address", ["belt.mp4", "/dev/video0", "rtsp://127.0.0.1/belt"])
def test_only_a_file_starts_at_the_machine_files_folder(tmp_path, address):
    [mount] = wire(tmp_path, camera("video", address))
    assert mount.camera.address == (str(tmp_path / address) if address == "belt.mp4" else address)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLC + camera("video"), "has no trigger"),
        (camera("video", more="gain_db = 3"), "cannot set gain_db"),
        ('kind = "rollers"\n' + PLC + camera() + camera(more="line = 2"), "see line 2"),
        ('kind = "rollers"\n' + PLC + camera(more="line = 16"), "lines 1 to 16"),
        ("encoder.wrap = 65536\n" + PLC + camera(), "encoder.wrap"),
    ],
)
def test_a_rig_that_cannot_be_driven_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        wire(tmp_path, text)


@pytest.mark.parametrize(("driver", "library"), [("aravis", "gi"), ("pylon", "pypylon")])
def test_a_missing_extra_names_its_install_command(monkeypatch, driver, library):
    monkeypatch.delitem(sys.modules, f"gradingd.drivers.cameras.{driver}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{driver}\]'"):
        load_driver(driver)


@pytest.mark.parametrize(
    "text",
    [
        '[attach.cameras]\ndriver = "video"\naddress = "rtsp://a:secret@cam"',
        '[[attach.cameras]]\ndriver = "video"\naddress = ["rtsp://a:s/secret@cam"]',
        '[[attach.cameras]]\ndriver = "aravis"\naddress = "rtsp://a:secret@cam"',
        '[[attach.cameras]]\ndriver = "video"\naddress = "rtsp:/a:secret@cam"',
        '[[attach.cameras]]\ndriver = "video"\naddress = "a:secret@cam/live"',
    ],
)
def test_a_wrong_camera_is_refused_without_its_password(text):
    with pytest.raises(InputError, match=r"attach\.cameras") as refusal:
        parse_table(Config, text, "machine.toml")
    assert "secret" not in str(refusal.value)
