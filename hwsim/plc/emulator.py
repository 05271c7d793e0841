"""Hands frames to pypylon's emulated camera, which then sees them as a real one would."""

from pathlib import Path
from typing import Any

import cv2

from gradingd.capture.images import Pixels

# The emulator plays a folder in a loop, and reads a file again only after it has read another.
_NAMES = ("even.bmp", "odd.bmp")


def settings(number: int, folder: Path, width: int, height: int) -> dict[str, Any]:
    """Return the [[attach.cameras]] table of an emulated camera, counted from 0."""
    return {
        "driver": "pylon",
        "address": f"0815-{number:04}",
        "trigger": "software",
        "region": [0, 0, width, height],
        "pixel_format": "BayerRG8",
        "exposure_us": 100,
        "features": {
            "TestImageSelector": "Off",
            "ImageFileMode": "On",
            "ImageFilename": str(folder),
        },
    }


def save(pixels: Pixels | None, path: Path) -> None:
    """Write a frame in the format that is read fastest. With no pixels, its buffer will fail."""
    if pixels is None:
        path.write_bytes(b"BM")
    else:
        cv2.imencode(".bmp", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tofile(path)


def show(frame: Path, folder: Path) -> None:
    """Put a saved frame in front of the camera, until the next one."""
    folder.mkdir(exist_ok=True)
    link = folder.with_name(f"{folder.name}.next")
    for name in _NAMES:
        link.unlink(missing_ok=True)
        link.hardlink_to(frame)
        link.replace(folder / name)
