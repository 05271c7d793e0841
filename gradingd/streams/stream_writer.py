"""Writes a stream, so that a kill loses no fruit that was handed over."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self, get_args

import zstandard
from mcap.writer import Writer

from gradingd.capture.images import Pixels, Truth
from gradingd.config.chamber import Chamber
from gradingd.protocol.machine import BeltReport, CameraFrame, Frame, Trigger
from gradingd.streams.stream_format import (
    CALIBRATION_JSON,
    CALIBRATION_KEY,
    CODEC,
    FORMAT_VERSION,
    PROFILE,
    TOPICS,
    Calibration,
    CameraCalibration,
    CameraMessage,
    CarrierTruth,
    FruitMessage,
    Message,
    PackedCameraFrame,
    PackedFrame,
    Signal,
    checksum_of,
)

# Sensor noise leaves no repeats to find, so this looks for none and keeps the entropy coder.
_NOISY = zstandard.ZstdCompressionParameters.from_level(
    1, hash_log=6, min_match=7, write_checksum=True
)


def pack_frame(frame: Frame, pixels: Pixels) -> PackedFrame:
    """Compress a frame's flat pixels. This is most of the cost of writing, and frees the GIL."""
    return PackedFrame(replace(frame, offset=None), _compress(pixels))


def pack_camera_frame(frame: CameraFrame, pixels: Pixels) -> PackedCameraFrame:
    """Do the same for a camera's frame."""
    return PackedCameraFrame(replace(frame, offset=None), _compress(pixels.ravel()))


def _compress(pixels: Pixels) -> bytes:
    return zstandard.ZstdCompressor(compression_params=_NOISY).compress(pixels.data)


class StreamWriter:
    """Writes a new file, never over an old one.

    Given each line's chamber, it takes `write_belt` and `write_fruit`. Given the calibration of
    cameras, it takes `write`.
    """

    def __init__(self, path: Path, chambers: Mapping[int, Chamber] | CameraCalibration) -> None:
        calibration: Calibration | CameraCalibration
        if isinstance(chambers, CameraCalibration):
            calibration, version, kinds = chambers, FORMAT_VERSION, get_args(CameraMessage)
        else:
            calibration = Calibration(tuple(chambers.items()))
            version, kinds = 1, get_args(FruitMessage)
        self._file = path.open("xb")
        self._mcap = Writer(self._file, use_chunking=False)
        self._mcap.start(f"{PROFILE}{version}")
        copy = {CALIBRATION_KEY: CALIBRATION_JSON.dump_json(calibration).decode()}
        self._channels = {
            kind: self._mcap.register_channel(
                TOPICS[kind], "msgpack", 0, copy if kind is Trigger else {}
            )
            for kind in kinds
        }
        self._at_ns = 0
        self._write(calibration)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def size_bytes(self) -> int:
        """How much has been written."""
        return self._file.tell()

    def write_belt(self, report: BeltReport) -> None:
        """Add a reading of the belt."""
        self._at_ns = report.at_ns
        self._write(report)

    def write_fruit(
        self, trigger: Trigger, frame: PackedFrame | None, truth: Truth | None = None
    ) -> None:
        """Add one fruit, with no frame if that was lost. It is safe from a kill on return."""
        self._at_ns = trigger.at_ns
        if truth:
            packer = zstandard.ZstdCompressor(level=1, write_checksum=True)
            self._write(replace(truth, labels=truth.labels and packer.compress(truth.labels)))
        self._write(trigger)
        if frame:
            self._write(frame)
        self._file.flush()

    def write(self, message: Signal | CarrierTruth | PackedCameraFrame) -> None:
        """Add the next thing that a machine with cameras sent. A frame is then safe from a kill."""
        timed = message.frame if isinstance(message, PackedCameraFrame) else message
        self._at_ns = max(self._at_ns, getattr(timed, "at_ns", 0))
        self._write(message)
        if timed is not message:
            self._file.flush()

    def close(self) -> None:
        """End the stream. The file is closed even if the disk is full."""
        with self._file:
            self._mcap.finish()  # type: ignore[no-untyped-call]

    def _write(self, message: Message) -> None:
        packed = CODEC.encode(message)
        channel = self._channels[type(message)]
        self._mcap.add_message(channel, self._at_ns, packed, self._at_ns, checksum_of(packed))
