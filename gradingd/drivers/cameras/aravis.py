"""Any GigE Vision or USB3 Vision camera, through Aravis."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gradingd.config.attach import Camera
from gradingd.drivers.cameras.genicam import set_up
from gradingd.drivers.cameras.interface import BROKEN, CameraLostError, Frame
from gradingd.drivers.extras import extra

with extra("aravis"):
    import gi

    gi.require_version("Aravis", "0.8")
    from gi.repository import Aravis, GLib

_BUFFERS = 16
_PROBE_S = 0.5  # a camera that waits for a trigger is as quiet as one that is unplugged


def open_camera(settings: Camera, triggered: bool) -> _Device:
    """Open a camera by its IP address, or by the name that `list_cameras` gives."""
    with _reaching():
        return _Device(settings, triggered)


def list_cameras() -> list[str]:
    """Describe each camera that answers."""
    Aravis.update_device_list()
    return [
        f"{Aravis.get_device_id(n)} at {Aravis.get_device_address(n)}"
        for n in range(Aravis.get_n_devices())
    ]


class _Device:
    def __init__(self, settings: Camera, triggered: bool) -> None:
        self._camera = Aravis.Camera.new(settings.address)
        self._format = set_up(self, settings, triggered)
        self._stream = self._camera.create_stream(None, None)
        if self._camera.is_gv_device():
            # A frame comes in one burst, which the system's usual buffer cannot hold.
            self._stream.set_property("socket-buffer", Aravis.GvStreamSocketBuffer.AUTO)
        for _ in range(_BUFFERS):
            self._stream.push_buffer(Aravis.Buffer.new_allocate(self._camera.get_payload()))
        self._camera.start_acquisition()
        self._heard_s = time.monotonic()

    def has(self, name: str) -> bool:
        return bool(self._camera.is_feature_available(name))

    def get(self, name: str) -> str:
        return str(self._camera.get_device().get_feature(name).get_value_as_string())

    def set(self, name: str, value: str) -> None:
        feature = self._camera.get_device().get_feature(name)
        if isinstance(feature, Aravis.GcBoolean):
            value = {"0": "false", "1": "true"}.get(value, value)
        try:
            feature.set_value_from_string(value)
        except GLib.Error as error:
            self._camera.get_payload()  # this fails too if the camera has gone
            raise ValueError(error.message) from error

    def trigger(self) -> None:
        with _reaching():
            self._camera.software_trigger()

    def grab(self, timeout_s: float) -> Frame | None:
        buffer = self._stream.timeout_pop_buffer(round(timeout_s * 1e6))
        if buffer is None:
            if time.monotonic() - self._heard_s > _PROBE_S:
                with _reaching():
                    self._camera.get_payload()
                self._heard_s = time.monotonic()
            return None
        arrived_ns, self._heard_s = time.monotonic_ns(), time.monotonic()
        try:
            data = buffer.get_data() if buffer.get_status() == Aravis.BufferStatus.SUCCESS else b""
            if len(data) < self._format.size_bytes:
                return BROKEN
            pixels = self._format.to_rgb(data)
            return Frame(pixels, buffer.get_frame_id(), buffer.get_timestamp() or None, arrived_ns)
        finally:
            self._stream.push_buffer(buffer)

    def close(self) -> None:
        with suppress(GLib.Error):
            self._camera.stop_acquisition()
        del self._stream, self._camera  # only this gives up the camera's control channel


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except GLib.Error as error:
        raise CameraLostError(error.message) from error
