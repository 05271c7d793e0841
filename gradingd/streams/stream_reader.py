"""Reads a stream piece by piece, and tells one that is cut off from one that is damaged."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Self, get_args

import numpy as np
import zstandard
from pydantic import ValidationError

from gradingd.capture.images import Capture, Pixels, Truth
from gradingd.config.chamber import Chamber
from gradingd.errors import InputError
from gradingd.protocol.codec import MalformedError
from gradingd.protocol.frames import rebuild_capture
from gradingd.protocol.machine import MAX_FRAME_BYTES, BeltReport, CameraFrame, Trigger
from gradingd.streams.stream_format import (
    CALIBRATION_JSON,
    CALIBRATION_KEY,
    CODEC,
    FORMAT_VERSION,
    PROFILE,
    TOPICS,
    Calibration,
    CameraCalibration,
    CarrierTruth,
    Message,
    PackedCameraFrame,
    PackedFrame,
    Signal,
)
from gradingd.streams.stream_records import StreamRecords, damaged


@dataclass(frozen=True, slots=True)
class StoredFruit:
    """One fruit of a stream, with its pixels still compressed."""

    path: Path
    trigger: Trigger
    chamber: Chamber
    packed: PackedFrame | None  # None if the machine sent no frame

    @property
    def source(self) -> str | None:
        """The photo that this fruit was fed from, if it was."""
        return self.packed.frame.source if self.packed else None

    def capture(self) -> Capture | None:
        """Decompress the pixels. This is most of the cost of reading, and frees the GIL."""
        if self.packed is None:
            return None
        frame = self.packed.frame
        pixels = _decompress(self.packed.zstd)
        if pixels is None or len(pixels) != frame.size_bytes:
            raise damaged(self.path, f"the pixels of fruit {frame.fruit} fail their check")
        return rebuild_capture(frame, np.frombuffer(pixels, np.uint8), self.chamber)


@dataclass(frozen=True, slots=True)
class StoredFrame:
    """One frame of a camera, with its pixels still compressed."""

    path: Path
    frame: CameraFrame
    zstd: bytes

    def pixels(self) -> Pixels:
        """Decompress the RGB image. This is most of the cost of reading, and frees the GIL."""
        image, pixels = self.frame.image, _decompress(self.zstd)
        if pixels is None or len(pixels) != self.frame.size_bytes:
            raise damaged(self.path, f"the pixels of frame {self.frame.number} fail their check")
        return np.frombuffer(pixels, np.uint8).reshape(image.height, image.width, 3)


class StreamReader:
    """Reads a stream once, piece by piece. After the last piece, show `warning` if there is one.

    `chamber_of` gives each line's chamber if the stream has lost its calibration. A stream of
    camera frames has `cameras` and no `chambers`, and is read with `camera_events`.
    """

    def __init__(
        self, path: Path, chamber_of: Callable[[int], Chamber] = lambda _: Chamber()
    ) -> None:
        self.path = path
        self.warning: str | None = None
        self._file = path.open("rb")
        self._records = StreamRecords(path, self._file)
        try:
            calibration = self._read_calibration(chamber_of)
        except BaseException:
            self.close()
            raise
        self.chambers = dict(calibration.lines) if isinstance(calibration, Calibration) else {}
        self.cameras = calibration if isinstance(calibration, CameraCalibration) else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    @property
    def read_bytes(self) -> int:
        """How far the reading has come, for a progress bar."""
        return self._file.tell()

    def events(self) -> Iterator[BeltReport | StoredFruit]:
        """Yield what the machine sent, in order. Truth is skipped unread."""
        return (event for event in self._assemble() if not isinstance(event, Truth))

    def fruit(self) -> Iterator[StoredFruit]:
        """Yield the fruit alone."""
        return (event for event in self._assemble() if isinstance(event, StoredFruit))

    def fruit_with_truth(self) -> Iterator[tuple[StoredFruit, Truth]]:
        """Yield each fruit with what it really was. Only scoring and training may call this."""
        truth = None
        for event in self._assemble(Truth):
            if isinstance(event, Truth):
                truth = replace(event, labels=event.labels and _decompress(event.labels))
                if event.labels and truth.labels is None:
                    raise damaged(self.path, "a label image fails its check")
            elif isinstance(event, StoredFruit):
                if truth is None:
                    raise InputError(
                        f"{self.path}: fruit {event.trigger.fruit} has no truth. Use a stream from "
                        "hwsim record, or put streams into one folder for each grade."
                    )
                yield event, truth
                truth = None

    def camera_events(self, truth: bool = False) -> Iterator[Signal | StoredFrame | CarrierTruth]:
        """Yield what a machine with cameras sent, in order. Only scoring may ask for the truth."""
        kinds = (CameraCalibration, PackedCameraFrame, *get_args(Signal), *[CarrierTruth] * truth)
        count = 0
        for message in self._read(*kinds):
            if isinstance(message, PackedCameraFrame):
                count += 1
                yield StoredFrame(self.path, message.frame, message.zstd)
            elif isinstance(message, Signal | CarrierTruth):
                yield message
            elif message != self.cameras:
                raise self._merged()
        if not self._records.whole:
            self._warn(f"the stream is cut off after {count} whole frames.")
        self._records.refuse_sequel(f"{count} frames")

    def _assemble(self, *also: type[Message]) -> Iterator[BeltReport | StoredFruit | Truth]:
        if self.cameras:
            raise InputError(
                f"{self.path}: this stream holds a camera's frames of rollers, and not one frame "
                "for each fruit. Use a stream of the mirror machine."
            )
        waiting: StoredFruit | None = None
        count = 0
        for message in self._read(Calibration, BeltReport, Trigger, PackedFrame, *also):
            if isinstance(message, PackedFrame):
                owner = (message.frame.line, message.frame.fruit)
                if not waiting or owner != (waiting.trigger.line, waiting.trigger.fruit):
                    raise damaged(self.path, f"the frame of fruit {owner[1]} has no trigger")
                waiting = replace(waiting, packed=message)
            if waiting:
                yield waiting
                waiting, count = None, count + 1
            if isinstance(message, Calibration) and dict(message.lines) != self.chambers:
                raise self._merged()
            if isinstance(message, Trigger) and message.line not in self.chambers:
                raise damaged(self.path, f"line {message.line} has no calibration")
            if isinstance(message, Trigger):
                waiting = StoredFruit(self.path, message, self.chambers[message.line], None)
            elif isinstance(message, Truth) or (
                isinstance(message, BeltReport) and message.line in self.chambers
            ):
                yield message
        if not self._records.whole:
            self._warn(f"the stream is cut off after {count} whole fruit.")
        elif waiting:
            yield waiting
            count += 1
        self._records.refuse_sequel(f"{count} fruit")

    def _warn(self, text: str) -> None:
        self.warning = "\n".join(filter(None, (self.warning, f"{self.path}: {text}")))

    def _merged(self) -> InputError:
        return InputError(
            f"{self.path}: streams with different calibrations were merged into this one. "
            "Put them into one folder instead."
        )

    def _read_calibration(
        self, chamber_of: Callable[[int], Chamber]
    ) -> Calibration | CameraCalibration:
        messages = self._read(Calibration, Trigger)
        first = next(messages, None)
        if isinstance(first, Calibration | CameraCalibration):
            return first
        if first is None:
            raise (
                self._not_a_stream()
                if self._records.whole
                else damaged(self.path, "it has no calibration")
            )
        # A tool that trims a stream drops its first message, but keeps the channels.
        for channel in self._records.channels.values():
            with suppress(KeyError, ValidationError):
                return CALIBRATION_JSON.validate_json(channel.metadata[CALIBRATION_KEY])
        self._warn(
            "the stream has lost its calibration, as a trimmed one may, so the "
            "machine file's was used. Give --config if another machine recorded it."
        )
        lines = {each.line for each in chain([first], messages) if isinstance(each, Trigger)}
        return Calibration(tuple((line, chamber_of(line)) for line in sorted(lines)))

    def _read(self, *kinds: type[Message]) -> Iterator[Message]:
        """Start from the beginning, and yield the messages of these types."""
        profile = self._records.profile()
        if profile is None or not PROFILE.startswith(profile[: len(PROFILE)]):
            raise self._not_a_stream()
        # A tool that rewrites a stream may leave the profile empty.
        version = profile.removeprefix(PROFILE)
        if profile and version not in map(str, range(1, FORMAT_VERSION + 1)):
            raise InputError(
                f"{self.path}: this stream has format version {version!r:.20}, but this gradingd "
                f"reads versions 1 to {FORMAT_VERSION}. Upgrade gradingd."
            )
        return map(self._decode, self._records.messages({TOPICS[kind] for kind in kinds}))

    def _decode(self, packed: bytes) -> Message:
        try:
            return CODEC.decode(packed)
        except MalformedError as error:
            raise damaged(self.path, str(error).rstrip(".")) from error

    def _not_a_stream(self) -> InputError:
        return InputError(
            f"{self.path}: this is not a gradingd stream. hwsim record writes one, and so does "
            "the service when it is asked to record."
        )


def _decompress(packed: bytes) -> bytes | None:
    """Return None for data that is damaged, or that would unpack to more than any frame."""
    try:
        if 0 < zstandard.frame_content_size(packed) <= MAX_FRAME_BYTES:
            return zstandard.ZstdDecompressor().decompress(packed)
    except zstandard.ZstdError:
        pass
    return None
