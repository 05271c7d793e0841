"""The messages in an MCAP file, however a tool has laid them out, in bounded memory.

The library's reader would load skipped truth, unpack a chunk of any size, and take a short read
for a whole record.
"""

import io
import mmap
import os
import struct
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.frame  # type: ignore[import-untyped]
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, Header
from mcap.writer import MCAP0_MAGIC

from gradingd.errors import InputError
from gradingd.streams.stream_format import MAX_RECORD_BYTES, TOPICS, checksum_of

MAX_CHUNK_BYTES = 128 << 20

_RECORD_HEAD = struct.Struct("<BQ")  # opcode, length
_MESSAGE_HEAD = struct.Struct("<HI16x")  # channel, sequence, two times
_LIMITS = {
    Opcode.HEADER: MAX_RECORD_BYTES,
    Opcode.CHANNEL: MAX_RECORD_BYTES,
    Opcode.MESSAGE: MAX_RECORD_BYTES,
    Opcode.CHUNK: MAX_CHUNK_BYTES,
}
_FILE_START = MCAP0_MAGIC + bytes([Opcode.HEADER])
# Our messages start with their type's name, in msgpack.
_OPENINGS = {
    bytes([0x92, 0xA0 + len(kind.__name__)]) + kind.__name__.encode(): topic
    for kind, topic in TOPICS.items()
}
_OPENING_BYTES = max(map(len, _OPENINGS))


class StreamRecords:
    """`whole` tells, after the last message, whether the file has its proper end."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.whole = False
        self.channels: dict[int, Channel] = {}
        self._path = path
        self._file = file
        self._count = 0

    def profile(self) -> str | None:
        """Start from the beginning, and return the header's profile if the file is MCAP."""
        self._file.seek(0)
        record = self._next(self._file) if self._file.read(8) == MCAP0_MAGIC else None
        if record is None or record[0] != Opcode.HEADER:
            return None
        return self._parse(Header, self._file.read(record[1])).profile

    def messages(self, topics: Collection[str]) -> Iterator[bytes]:
        """Yield the checked messages of these topics. All else is skipped unread."""
        return self._messages_in(self._file, topics)

    def refuse_sequel(self, count: str) -> None:
        """Once the end is reached, raise InputError if another stream follows it."""
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if (start := content.find(_FILE_START, self._file.tell())) >= 0:
                raise InputError(
                    f"{self._path}: a second stream starts at byte {start}, after {count}, "
                    "and was not read. Put streams into one folder instead of joining them."
                )

    def _messages_in(self, source: BinaryIO, topics: Collection[str]) -> Iterator[bytes]:
        while record := self._next(source):
            opcode, length = record
            if opcode == Opcode.DATA_END and length == 4:
                self.whole = True
                return
            if opcode == Opcode.CHANNEL:
                channel = self._parse(Channel, source.read(length))
                self.channels[channel.id] = channel
            elif opcode == Opcode.CHUNK and source is self._file:
                yield from self._messages_in(self._unpack(source.read(length)), topics)
            elif packed := self._read_message(source, opcode, length, topics):
                yield packed

    def _read_message(
        self, source: BinaryIO, opcode: int, length: int, topics: Collection[str]
    ) -> bytes | None:
        start = source.tell()
        head = source.read(min(length, _MESSAGE_HEAD.size + _OPENING_BYTES))
        opening = head[_MESSAGE_HEAD.size :]
        looks = next((topic for ours, topic in _OPENINGS.items() if opening.startswith(ours)), None)
        topic, sequence = None, 0
        if opcode == Opcode.MESSAGE and length >= _MESSAGE_HEAD.size:
            number, sequence = _MESSAGE_HEAD.unpack_from(head)
            topic = self.channels[number].topic if number in self.channels else None
            self._count += 1
        # What it looks like counts too, so that a frame with a damaged label cannot pass as lost.
        if topic not in topics and looks not in topics:
            source.seek(start + length)
            return None
        source.seek(start + _MESSAGE_HEAD.size)
        packed = source.read(length - _MESSAGE_HEAD.size)
        # A tool that rewrites a file may put zero or a count in place of our checksum.
        if topic != looks or (sequence > self._count and sequence != checksum_of(packed)):
            raise self._damaged(f"the message that ends at byte {self._file.tell()} is corrupt")
        return packed

    def _unpack(self, body: bytes) -> BinaryIO:
        chunk = self._parse(Chunk, body)
        size, content = min(chunk.uncompressed_size, MAX_CHUNK_BYTES), chunk.data
        try:
            if chunk.compression == "zstd":
                content = zstandard.ZstdDecompressor().stream_reader(content).read(size)
            elif chunk.compression == "lz4":
                content = lz4.frame.LZ4FrameDecompressor().decompress(content, size)
        except zstandard.ZstdError, RuntimeError:
            content = b""
        crc = chunk.uncompressed_crc
        if len(content) != chunk.uncompressed_size or (crc and crc != zlib.crc32(content)):
            raise self._damaged(
                f"the chunk that ends at byte {self._file.tell()} is corrupt, or unpacks to over "
                f"{MAX_CHUNK_BYTES >> 20} MB"
            )
        return io.BytesIO(content)

    def _next(self, source: BinaryIO) -> tuple[int, int] | None:
        """Return the next record's opcode and length, or None at the end or the cut."""
        start = source.tell()
        size = source.seek(0, os.SEEK_END)
        source.seek(start)
        head = source.read(_RECORD_HEAD.size)
        if head == _FILE_START:  # a stream that was cut off, and then joined to another
            source.seek(start)
            return None
        # After a power cut, the last blocks of a file may read as zeros.
        if len(head) == _RECORD_HEAD.size and any(head):
            opcode, length = _RECORD_HEAD.unpack(head)
            if length > (limit := _LIMITS.get(opcode, length)):
                raise self._damaged(
                    f"the record at byte {start} is over the {limit >> 20} MB limit"
                )
            if start + len(head) + length <= size:
                return opcode, length
        if source is self._file:
            source.seek(max(len(MCAP0_MAGIC), size - len(MCAP0_MAGIC)))
            ends_here = source.read() != MCAP0_MAGIC
        else:
            ends_here = not head  # a chunk ends with a whole record
        if not ends_here:
            raise self._damaged(f"the record at byte {start} has a wrong length")
        return None

    def _parse[R: (Header, Channel, Chunk)](self, kind: type[R], body: bytes) -> R:
        try:
            record: R = kind.read(ReadDataStream(io.BytesIO(body)))
        except (McapError, ValueError, OverflowError, struct.error) as error:
            raise self._damaged(f"a {kind.__name__.lower()} record is corrupt") from error
        return record

    def _damaged(self, cause: str) -> InputError:
        return damaged(self._path, cause)


def damaged(path: Path, cause: str) -> InputError:
    """Return the error for a stream that cannot be read on."""
    return InputError(f"{path}: this stream is damaged: {cause}. Copy or record it again.")
