"""`gradingd attach --check` and `--fire`. Neither needs the service."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from gradingd.capture.images import Pixels
from gradingd.config.attach import DRIVERS, Camera, Plc
from gradingd.config.settings import Config
from gradingd.drivers.cameras.advice import advise
from gradingd.drivers.cameras.interface import BROKEN, CameraLostError, load_driver
from gradingd.drivers.plc.commissioning import PlcCheck
from gradingd.drivers.plc.session import PlcError
from gradingd.drivers.wiring import Mount, camera_mounts
from gradingd.errors import InputError

_PICTURE_S = 5.0
_SETTLING_FRAMES = 5  # a webcam's first are dark


class Finding(NamedTuple):
    """One line of the check."""

    part: str
    text: str
    ok: bool = True


def check_rig(config: Config, folder: Path) -> Iterator[Finding]:
    """List the cameras in reach, and try those of the machine file and its PLC."""
    mounts = camera_mounts(config)
    for name in DRIVERS:
        try:
            cameras = load_driver(name).list_cameras()
        except InputError as error:
            yield Finding(name, str(error))
        else:
            yield from (Finding(name, f"Found {one}.") for one in cameras or ["no camera"])
    for mount in mounts:
        yield from _check_camera(mount, folder)
    if not mounts:
        yield Finding("camera", "The machine file names none. Add [[attach.cameras]].", ok=False)
    if config.attach.plc is None:
        yield Finding("PLC", "The machine file names none, so nothing will be ejected.")
        return
    try:
        with _plc_check(config.attach.plc) as plc:
            yield from (Finding("PLC", text) for text in plc.check(config.encoder.counts_per_m))
    except InputError as error:
        yield Finding("PLC", str(error), ok=False)


def fire(config: Config, line: int, lane: int) -> str:
    """Pulse one outlet, and return what the PLC saw of it."""
    if config.attach.plc is None:
        raise InputError("The machine file has no [attach.plc]. Add it, and give --config.")
    if lane >= config.default_lane:
        raise InputError(f"Only lanes 1 to {config.default_lane - 1} have an outlet to fire.")
    with _plc_check(config.attach.plc) as plc:
        return plc.fire(line, lane)


@contextmanager
def _plc_check(settings: Plc) -> Iterator[PlcCheck]:
    from gradingd.drivers.plc.modbus import Modbus

    try:
        with closing(Modbus(settings)) as bus:
            yield PlcCheck(bus, settings)
    except PlcError as error:
        raise InputError(error.about(settings)) from error


def _check_camera(mount: Mount, folder: Path) -> Iterator[Finding]:
    part = f"camera {mount.camera.line}"
    try:
        pixels = _take_picture(mount.camera)
    except (CameraLostError, InputError) as error:
        yield Finding(part, f"No picture: {str(error).rstrip('.')}.", ok=False)
        return
    paths = (folder / f"camera-{mount.camera.line}-{number}.png" for number in count(1))
    path = next(path for path in paths if not path.exists())
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    height, width, _ = pixels.shape
    yield Finding(part, f"Saved a frame of {width}×{height} as {path}.")
    if mount.size and mount.size != (width, height):
        wanted = "×".join(map(str, mount.size))
        text = f"The calibration is for {wanted}. Set the camera's region, or calibrate again."
        yield Finding(part, text, ok=False)
    yield from (Finding(part, remark) for remark in advise(pixels, mount.camera.gamma))


def _take_picture(settings: Camera) -> Pixels:
    """Let the camera run freely, so that no fruit need pass."""
    pictures: list[Pixels] = []
    with closing(load_driver(settings.driver).open_camera(settings, triggered=False)) as device:
        give_up_s = time.monotonic() + _PICTURE_S
        while len(pictures) < _SETTLING_FRAMES and time.monotonic() < give_up_s:
            try:
                frame = device.grab(0.1)
            except EOFError:
                break
            if frame and frame is not BROKEN:
                pictures.append(frame.pixels)
    if not pictures:
        raise CameraLostError("no whole frame came. Check the firewall and the packet size")
    return pictures[-1]
