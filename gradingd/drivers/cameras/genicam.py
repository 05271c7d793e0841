"""Sets a camera up by the standard names of its features, whichever library reaches it."""

from collections.abc import Iterator
from typing import Protocol

from gradingd.config.attach import Camera
from gradingd.drivers.cameras.pixel_formats import PixelFormat
from gradingd.errors import InputError

_OLDER_NAMES = {
    "ExposureTime": "ExposureTimeAbs",
    "AcquisitionFrameRate": "AcquisitionFrameRateAbs",
}
# They only make way for another setting, and a camera without them needs no telling.
_OPTIONAL = ("ExposureAuto", "GainAuto", "AcquisitionFrameRateEnable")


class Features(Protocol):
    """A camera's features, with their values as text."""

    def has(self, name: str) -> bool: ...

    def get(self, name: str) -> str: ...

    def set(self, name: str, value: str) -> None:
        """Raise ValueError with the camera's reason if it refuses."""


def set_up(features: Features, settings: Camera, triggered: bool) -> PixelFormat:
    """Apply the settings, and return the format in which frames will come."""
    for name, value in _wanted(settings, triggered):
        if features.has(older := _OLDER_NAMES.get(name, name)) and not features.has(name):
            name = older
        if not features.has(name):
            if name in _OPTIONAL and name not in settings.features:
                continue
            raise InputError(f"it has no feature {name}. Check the name in the camera's manual.")
        try:
            features.set(name, str(int(value) if isinstance(value, bool) else value))
        except ValueError as error:
            raise InputError(f"it refuses {name} = {value}: {error}") from error
    width, height = int(features.get("Width")), int(features.get("Height"))
    return PixelFormat(features.get("PixelFormat"), width, height, settings.gamma)


def _wanted(settings: Camera, triggered: bool) -> Iterator[tuple[str, bool | int | float | str]]:
    yield "AcquisitionMode", "Continuous"
    if settings.pixel_format:
        yield "PixelFormat", settings.pixel_format
    if settings.region:
        x, y, width, height = settings.region
        # The last run's offsets could leave no room for this size.
        yield from (("OffsetX", 0), ("OffsetY", 0), ("Width", width), ("Height", height))
        yield from (("OffsetX", x), ("OffsetY", y))
    if settings.exposure_us is not None:
        yield from (("ExposureAuto", "Off"), ("ExposureTime", settings.exposure_us))
    if settings.gain_db is not None:
        yield from (("GainAuto", "Off"), ("Gain", settings.gain_db))
    yield from (("TriggerSelector", "FrameStart"), ("TriggerMode", "On" if triggered else "Off"))
    if triggered:
        by_wire = settings.trigger == "hardware"
        yield "TriggerSource", settings.trigger_source if by_wire else "Software"
        yield "AcquisitionFrameRateEnable", False  # or it would ignore triggers that come faster
    elif settings.frames_per_s:
        yield "AcquisitionFrameRateEnable", True
        yield "AcquisitionFrameRate", settings.frames_per_s
    yield from settings.features.items()
