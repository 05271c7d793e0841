"""Reads a stream piece by piece, and tells one that is cut off from one that is damaged."""

import io
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Header
from mcap.writer import MCAP0_MAGIC

from gradingd.capture.images import Capture, Truth
from gradingd.config.chamber import Chamber
from gradingd.errors import InputError
from gradingd.protocol.codec import MalformedError
from gradingd.protocol.frames import rebuild_capture
from gradingd.protocol.machine import MAX_FRAME_BYTES, BeltReport, Trigger
from gradingd.streams.stream_format import (
    CODEC,
    FORMAT_VERSION,
    MAX_RECORD_BYTES,
    PROFILE,
    TOPICS,
    Calibration,
    Message,
    PackedFrame,
    checksum_of,
)

_RECORD_HEAD = struct.Struct("<BQ")  # opcode, length
_MESSAGE_HEAD = struct.Struct("<HI16x")  # channel, sequence, two times

_Record = TypeVar("_Record", Header, Channel)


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
            raise _damaged(self.path, f"the pixels of fruit {frame.fruit} fail their check")
        return rebuild_capture(frame, np.frombuffer(pixels, np.uint8), self.chamber)


class StreamReader:
    """Reads a stream once, piece by piece. After the last piece, show `warning` if there is one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.warning: str | None = None
        self._file = path.open("rb")
        self._topics: dict[int, str] = {}
        self._wants_truth = self._whole = False
        try:
            self._check_header()
            self._messages = self._read_messages()
            first = next(self._messages, None)
            if not isinstance(first, Calibration):
                raise _damaged(path, "it has no calibration")
        except BaseException:
            self.close()
            raise
        self.chambers = dict(first.lines)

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
        self._wants_truth = True
        truth = None
        for event in self._assemble():
            if isinstance(event, Truth):
                truth = replace(event, labels=event.labels and _decompress(event.labels))
                if event.labels and truth.labels is None:
                    raise _damaged(self.path, "a label image fails its check")
            elif isinstance(event, StoredFruit):
                if truth is None:
                    raise InputError(
                        f"{self.path}: fruit {event.trigger.fruit} has no truth. Use a stream from "
                        "hwsim record, or put streams into one folder for each grade."
                    )
                yield event, truth
                truth = None

    def _assemble(self) -> Iterator[BeltReport | StoredFruit | Truth]:
        waiting: StoredFruit | None = None
        count = 0
        for message in self._messages:
            if isinstance(message, PackedFrame):
                owner = (message.frame.line, message.frame.fruit)
                if not waiting or owner != (waiting.trigger.line, waiting.trigger.fruit):
                    raise _damaged(self.path, f"the frame of fruit {owner[1]} has no trigger")
                waiting = replace(waiting, packed=message)
            if waiting:
                yield waiting
                waiting, count = None, count + 1
            if isinstance(message, Trigger | BeltReport) and message.line not in self.chambers:
                raise _damaged(self.path, f"line {message.line} has no calibration")
            if isinstance(message, Trigger):
                waiting = StoredFruit(self.path, message, self.chambers[message.line], None)
            elif isinstance(message, BeltReport | Truth):
                yield message
        if not self._whole:
            self.warning = f"{self.path}: the stream is cut off after {count} whole fruit."
        elif waiting:
            yield waiting

    def _check_header(self) -> None:
        start = self._file.read(len(MCAP0_MAGIC))
        record = self._next_record() if start == MCAP0_MAGIC else None
        profile = ""
        if record and record[0] == Opcode.HEADER:
            profile = self._parse(Header, self._file.read(record[1])).profile
        version = profile.removeprefix(PROFILE)
        if version == profile:
            raise InputError(
                f"{self.path}: this is not a gradingd stream. hwsim record writes one, and so "
                "does the service when it is asked to record."
            )
        if version != str(FORMAT_VERSION):
            raise InputError(
                f"{self.path}: this stream has format version {version!r:.20}, but this gradingd "
                f"reads version {FORMAT_VERSION}. Upgrade gradingd."
            )

    def _read_messages(self) -> Iterator[Message]:
        # The library's reader would load skipped truth, and takes a short read for a whole record.
        while record := self._next_record():
            opcode, length = record
            if opcode == Opcode.DATA_END and length == 4:
                self._whole = True
                return
            if opcode == Opcode.CHANNEL:
                channel = self._parse(Channel, self._file.read(length))
                self._topics[channel.id] = channel.topic
            elif opcode == Opcode.MESSAGE and length >= _MESSAGE_HEAD.size:
                if message := self._read_message(length - _MESSAGE_HEAD.size):
                    yield message
            elif opcode == Opcode.CHUNK:
                raise _damaged(self.path, "it holds MCAP chunks, as if another tool rewrote it")
            else:
                raise _damaged(self.path, f"an unknown record lies before byte {self.read_bytes}")

    def _read_message(self, length: int) -> Message | None:
        channel, checksum = _MESSAGE_HEAD.unpack(self._file.read(_MESSAGE_HEAD.size))
        topic = self._topics.get(channel)
        # A frame that strayed onto the truth channel must not pass for a lost one.
        if topic == TOPICS[Truth] and not self._wants_truth:
            name = self._file.read(min(length, 7))
            self._file.seek(length - len(name), os.SEEK_CUR)
            if name.endswith(b"Truth"):
                return None
        elif checksum_of(packed := self._file.read(length)) == checksum:
            try:
                message = CODEC.decode(packed)
            except MalformedError as error:
                raise _damaged(self.path, str(error).rstrip(".")) from error
            if TOPICS[type(message)] == topic:
                return message
        raise _damaged(self.path, f"the message that ends at byte {self.read_bytes} is corrupt")

    def _next_record(self) -> tuple[int, int] | None:
        """Return the next record's opcode and length, or None where the file is cut off."""
        start, size = self._file.tell(), os.fstat(self._file.fileno()).st_size
        head = self._file.read(_RECORD_HEAD.size)
        # After a power cut, the last blocks of a file may read as zeros.
        if len(head) == _RECORD_HEAD.size and any(head):
            opcode, length = _RECORD_HEAD.unpack(head)
            if length > MAX_RECORD_BYTES:
                cause = f"the record at byte {start} is over the {MAX_RECORD_BYTES >> 20} MB limit"
                raise _damaged(self.path, cause)
            if start + len(head) + length <= size:
                return opcode, length
        magic = len(MCAP0_MAGIC)
        if size > magic and os.pread(self._file.fileno(), magic, size - magic) == MCAP0_MAGIC:
            raise _damaged(self.path, f"the record at byte {start} has a wrong length")
        return None

    def _parse(self, kind: type[_Record], body: bytes) -> _Record:
        try:
            record: _Record = kind.read(ReadDataStream(io.BytesIO(body)))
        except (McapError, ValueError, struct.error) as error:
            raise _damaged(self.path, "its header is corrupt") from error
        return record


def _decompress(packed: bytes) -> bytes | None:
    """Return None for data that is damaged, or that would unpack to more than any frame."""
    try:
        if 0 < zstandard.frame_content_size(packed) <= MAX_FRAME_BYTES:
            return zstandard.ZstdDecompressor().decompress(packed)
    except zstandard.ZstdError:
        pass
    return None


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: this stream is damaged: {cause}. Copy or record it again.")
