"""Basler's cameras, through pypylon."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from gradingd.config.attach import Camera
from gradingd.drivers.cameras.genicam import set_up
from gradingd.drivers.cameras.interface import BROKEN, CameraLostError, Frame
from gradingd.drivers.extras import extra
from gradingd.fruit import NS_PER_S

with extra("pylon"):
    from pypylon import genicam, pylon

_READY_MS = 1000


def open_camera(settings: Camera, triggered: bool) -> _Device:
    """Open a camera by its IP address or its serial number."""
    with _reaching():
        return _Device(settings, triggered)


def list_cameras() -> list[str]:
    """Describe each camera that answers."""
    return [
        f"{one.GetModelName()}, serial number {one.GetSerialNumber()}"
        + (f", at {one.GetIpAddress()}" if one.IsIpAddressAvailable() else "")
        for one in pylon.TlFactory.GetInstance().EnumerateDevices()
    ]


class _Device:
    def __init__(self, settings: Camera, triggered: bool) -> None:
        wanted, factory = pylon.DeviceInfo(), pylon.TlFactory.GetInstance()
        if re.fullmatch(r"\d+(\.\d+){3}", settings.address):
            wanted.SetDeviceClass("BaslerGigE")
            wanted.SetIpAddress(settings.address)
        else:
            wanted.SetSerialNumber(settings.address)
        self._camera = pylon.InstantCamera(factory.CreateDevice(wanted))
        with ExitStack() as undo:
            undo.callback(self.close)
            self._camera.Open()
            self._nodes = self._camera.GetNodeMap()
            self._format = set_up(self, settings, triggered)
            tick_rate = "GevTimestampTickFrequency"  # other cameras count nanoseconds
            self._ticks_per_s = int(self.get(tick_rate)) if self.has(tick_rate) else NS_PER_S
            self._camera.StartGrabbing()
            undo.pop_all()

    def has(self, name: str) -> bool:
        node = self._nodes.GetNode(name)
        return bool(node.IsValid() and (node.IsReadable() or node.IsWritable()))

    def get(self, name: str) -> str:
        return str(self._nodes.GetNode(name).ToString())

    def set(self, name: str, value: str) -> None:
        try:
            self._nodes.GetNode(name).FromString(value)
        except genicam.GenericException as error:
            if self._camera.IsCameraDeviceRemoved():
                raise
            raise ValueError(_cause(error)) from error

    def trigger(self) -> None:
        with _reaching():
            if self._camera.CanWaitForFrameTriggerReady():
                self._camera.WaitForFrameTriggerReady(_READY_MS)
            self._camera.ExecuteSoftwareTrigger()

    def grab(self, timeout_s: float) -> Frame | None:
        with _reaching():
            timeout_ms = round(1000 * timeout_s)
            with self._camera.RetrieveResult(timeout_ms, pylon.TimeoutHandling_Return) as result:
                arrived_ns = time.monotonic_ns()
                if self._camera.IsCameraDeviceRemoved():
                    raise CameraLostError("it was removed")
                if not result.IsValid():
                    return None
                if not result.GrabSucceeded() or result.ImageSize < self._format.size_bytes:
                    return BROKEN
                camera_ns = result.TimeStamp * NS_PER_S // self._ticks_per_s
                pixels = self._format.to_rgb(result.GetImageBuffer())
                return Frame(pixels, result.BlockID, camera_ns or None, arrived_ns)

    def close(self) -> None:
        with suppress(genicam.GenericException):
            self._camera.DestroyDevice()


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except genicam.GenericException as error:
        raise CameraLostError(_cause(error)) from error


def _cause(error: Exception) -> str:
    """Leave out the place in pylon's own source."""
    return re.split(r" : \w+ thrown", str(error))[0]
