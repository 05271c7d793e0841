"""The frames that a camera over rollers is calibrated on, from images, videos and streams."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gradingd.capture.images import Pixels
from gradingd.config.chamber import MAX_FRAME_SIDE_PX
from gradingd.config.rollers import RollerRig
from gradingd.protocol.machine import Trigger
from gradingd.streams.files import Kind, find_sources, kind_of
from gradingd.streams.inputs import Problems, read_frames
from gradingd.streams.stream_reader import StoredFrame, StreamReader
from gradingd.streams.video import VideoReader


class ChainFrame(NamedTuple):
    """A frame, and where the chain was in pitches from a trigger, if that is known."""

    name: str
    pixels: Pixels
    chain: float | None = None


def rig_in(path: Path) -> RollerRig | None:
    """Return the rig to start from, if a file can only be of rollers."""
    kind = kind_of(path) if path.is_file() else None
    if kind is Kind.STREAM:
        with StreamReader(path) as reader:
            return reader.cameras.rigs[0][1] if reader.cameras else None
    return RollerRig() if kind is Kind.VIDEO else None


def chain_frames(paths: Iterable[Path], pitch_m: float, problems: Problems) -> Iterator[ChainFrame]:
    """Yield the frames in order. Of a stream, they are those of its first camera."""
    for path, kind, _ in find_sources(paths, problems.add):
        if kind is Kind.STREAM:
            yield from _of_stream(path, pitch_m, problems)
        elif kind is Kind.VIDEO:
            with VideoReader(path, MAX_FRAME_SIDE_PX) as video:
                yield from (ChainFrame(str(path), frame.pixels) for frame in video.frames())
        else:
            yield from (ChainFrame(*each) for each in read_frames([path], problems))


def _of_stream(path: Path, pitch_m: float, problems: Problems) -> Iterator[ChainFrame]:
    with StreamReader(path) as reader:
        if reader.cameras is None:
            problems.add(f"{path}: this stream is of the mirror machine, and not of rollers.")
            return
        line, encoder, latched = reader.cameras.rigs[0][0][0], reader.cameras.encoder, None
        for event in reader.camera_events():
            if isinstance(event, Trigger) and event.line == line:
                latched = event.count
            elif isinstance(event, StoredFrame) and event.frame.line == line:
                count, chain = event.frame.count, None
                if encoder and count is not None and latched is not None:
                    moved = (count - latched + encoder.wrap // 2) % encoder.wrap - encoder.wrap // 2
                    chain = moved / encoder.counts_per_m / pitch_m
                yield ChainFrame(f"{path}, frame {event.frame.number}", event.pixels(), chain)
