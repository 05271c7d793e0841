"""Which camera sees which lines, by the machine file."""

from typing import NamedTuple

from gradingd.config.attach import MAX_PLC_LINE, Camera
from gradingd.config.settings import Config
from gradingd.drivers.plc.registers import LONG_WRAP
from gradingd.errors import InputError

_MAX_OUTLETS = 32  # each is one bit of the status


class Mount(NamedTuple):
    """A camera, and the lines that it sees."""

    camera: Camera
    lines: tuple[int, ...]
    size: tuple[int, int] | None  # the width and height that its calibration is for


def camera_mounts(config: Config) -> list[Mount]:
    """Return each camera's mount, or raise InputError if the rig cannot be driven."""
    found = [_mount(config, camera) for camera in config.attach.cameras]
    lines = [line for mount in found for line in mount.lines]
    for line in lines:
        if lines.count(line) > 1:
            raise InputError(f"Two of attach.cameras see line {line}. Give each its own line.")
        if line > MAX_PLC_LINE:
            raise InputError(f"A camera sees line {line}, but a PLC has lines 1 to {MAX_PLC_LINE}.")
    if config.attach.plc and config.encoder.wrap != LONG_WRAP:
        raise InputError(
            f"encoder.wrap is {config.encoder.wrap}, but the PLC's map counts to {LONG_WRAP}. "
            "Remove the key, and let the PLC's program extend its counter to 32 bits."
        )
    if config.attach.plc and len(config.ejectors) > _MAX_OUTLETS:
        raise InputError(f"The PLC's map has room for {_MAX_OUTLETS} outlets. Remove some.")
    return found


def _mount(config: Config, camera: Camera) -> Mount:
    if config.attach.plc is None:
        return Mount(camera, (camera.line,), None)
    if config.kind == "mirrors":
        chamber = config.chamber_of(camera.line)
        return Mount(camera, (camera.line,), (chamber.width, chamber.height))
    overhead = config.rig_of(camera.line).camera
    lines = tuple(range(camera.line, camera.line + len(overhead.lines_px)))
    return Mount(camera, lines, (overhead.width, overhead.height))
