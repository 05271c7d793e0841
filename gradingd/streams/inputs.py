"""Whatever a user names on the command line, as one lazy run of fruit.

Each kind of file imports its reader when one is met, which keeps the start short.
"""

import itertools
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gradingd.capture.images import Capture, MirrorCapture, Pixels, Truth
from gradingd.capture.rollers.followed import Followed
from gradingd.capture.views import MAX_VIEWS
from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.fruit import Box, FruitId
from gradingd.inspection import Inspection
from gradingd.streams.files import Kind, Source, find_sources
from gradingd.streams.fruit_file import read_fruit
from gradingd.streams.photos import read_capture, read_every_fruit, read_frame

if TYPE_CHECKING:
    from gradingd.streams.stream_format import LabelPatch
    from gradingd.streams.stream_reader import StreamReader


_MAX_THREADS = 4  # more would only queue for the GIL


@dataclass(frozen=True, slots=True)
class Input:
    """One fruit. If it has pictures of its own, they are not yet decoded."""

    fruit: FruitId  # streams and videos count as connections from 1, and all photos as 0
    path: Path  # the file, or the folder of its views
    source: str | None
    capture: Callable[[], Capture | None]  # frees the GIL; None if the stream lost the frame
    truth: Truth | None = None
    extracted: Callable[[], Followed] | None = None  # in place of a capture
    box: Box | None = None  # among other fruit, in the first of `frames`
    frames: tuple[int, ...] = ()  # that its views are from
    labels: tuple[LabelPatch, ...] = ()  # of a fruit on rollers, with its truth

    @classmethod
    def of(
        cls,
        fruit: FruitId,
        path: Path,
        source: str | None,
        followed: Followed,
        truth: Truth | None = None,
    ) -> Input:
        """Return a fruit that was found among others."""
        no_capture = partial(_refuse_capture, path)
        frames = followed.frames if fruit.connection else ()
        return cls(fruit, path, source, no_capture, truth, lambda: followed, followed.box, frames)

    @property
    def name(self) -> str:
        """Return what to call this fruit in a message."""
        if self.source is None:
            return f"{self.path}, line {self.fruit.line}, fruit {self.fruit.number}"
        return f"{self.source}, fruit {self.fruit.number}" if self.box else self.source


class Problems:
    """Names each file that cannot be used, so that the rest can go on."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, message: str) -> None:
        """Report something that was left out."""
        self.count += 1
        self.note(message)

    def note(self, message: str) -> None:
        """Say what the user should know, though nothing was left out."""
        print(message, file=sys.stderr)


class QuietProblems(Problems):
    """Prints nothing. A problem goes to `on_problem`, or else is raised, and a note to the log."""

    def __init__(self, on_problem: Callable[[str], None] | None) -> None:
        super().__init__()
        self._on_problem = on_problem

    def add(self, message: str) -> None:
        if self._on_problem is None:
            raise InputError(message)
        self.count += 1
        self._on_problem(message)

    def note(self, message: str) -> None:
        logging.getLogger("gradingd").info(message)


def read_inputs(
    paths: Iterable[Path],
    config: Config,
    problems: Problems,
    *,
    mm_per_px: float | None = None,
    views: bool = False,
    many: bool = False,
    truth: bool = False,
) -> Iterator[Input]:
    """Yield the fruit in files and folders, in natural name order.

    With `views`, a folder that holds only photos is one fruit.
    """
    sources = find_sources(paths, problems.add, MAX_VIEWS if views else 1)
    return read_sources(sources, config, problems, mm_per_px=mm_per_px, many=many, truth=truth)


def read_sources(
    sources: Iterable[Source],
    config: Config,
    problems: Problems,
    *,
    mm_per_px: float | None = None,
    many: bool = False,
    truth: bool = False,
    line: int = 1,
) -> Iterator[Input]:
    """Yield the fruit in these files. All but streams are on `line`.

    With `many`, a photo may hold several fruit. With `truth`, streams must carry it; only scoring
    and training may ask for that.
    """
    connections, numbers = itertools.count(1), itertools.count(1)
    chamber = config.chamber_of(line)

    def search(source: Source) -> list[Followed]:
        if source.kind is not Kind.PHOTO:
            return []
        return read_every_fruit(source.path, mm_per_px, config.density_g_cm3)

    searched = map_inputs(search, sources, problems) if many else ((one, []) for one in sources)
    for (path, kind, files), found in searched:
        name = source_name(path)
        if kind is Kind.STREAM:
            inputs = _read_stream(path, config, next(connections), truth, problems)
            yield from _until_fault(inputs, path, problems)
        elif kind is Kind.VIDEO:
            inputs = _read_video(path, config, next(connections), line, mm_per_px, problems)
            yield from _until_fault(inputs, path, problems)
        elif found:
            yield from (Input.of(FruitId(0, line, next(numbers)), path, name, one) for one in found)
        elif kind is Kind.FRUIT:
            fruit, no_capture = FruitId(0, line, next(numbers)), partial(_refuse_capture, path)
            yield Input(fruit, path, name, no_capture, extracted=partial(_read_saved, path))
        else:
            capture = partial(read_capture, files, chamber, mm_per_px)
            yield Input(FruitId(0, line, next(numbers)), path, name, capture)


def source_name(path: Path) -> str:
    """Return a path as text that can be written anywhere."""
    return os.fsencode(path).decode(errors="backslashreplace")


def read_frames(paths: Iterable[Path], problems: Problems) -> Iterator[tuple[str, Pixels]]:
    """Yield the whole frames of a rig that has no calibration yet, each with a name."""
    for path, kind, _ in find_sources(paths, problems.add):
        yield from _until_fault(_read_frames(path, kind, problems), path, problems)


def _read_frames(path: Path, kind: Kind, problems: Problems) -> Iterator[tuple[str, Pixels]]:
    if kind is not Kind.STREAM:
        yield str(path), read_frame(path)
        return
    for fruit in _read_stream(path, Config(), 1, False, problems):
        if isinstance(capture := fruit.capture(), MirrorCapture):
            yield fruit.name, capture.frame


def map_captures[T](
    work: Callable[[Capture | None], T], inputs: Iterable[Input], problems: Problems
) -> Iterator[tuple[Input, T]]:
    """Decode each fruit, and do the work on its capture."""
    return map_inputs(lambda fruit: work(fruit.capture()), inputs, problems)


def map_inputs[U, T](
    work: Callable[[U], T], inputs: Iterable[U], problems: Problems
) -> Iterator[tuple[U, T]]:
    """Do the work on all cores. Results keep their order, and few are held."""
    threads = min(len(os.sched_getaffinity(0)), _MAX_THREADS)

    def attempt(fruit: U) -> tuple[U, T] | InputError:
        try:
            return fruit, work(fruit)
        except InputError as error:
            return error

    with ThreadPoolExecutor(threads) as pool:
        # On one core, a second thread and reading ahead would only spoil the caches.
        in_order = partial(pool.map, buffersize=4 * threads) if threads > 1 else map
        for outcome in in_order(attempt, inputs):
            if isinstance(outcome, InputError):
                problems.add(str(outcome))
            else:
                yield outcome


def _refuse_capture(path: Path) -> Capture:
    raise InputError(f"{path}: this does not hold one frame for each fruit, which is needed here.")


def _read_saved(path: Path) -> Followed:
    views, measured = read_fruit(path)
    return Followed(views, Inspection(measured))


def _until_fault[T](read: Iterator[T], path: Path, problems: Problems) -> Iterator[T]:
    try:
        yield from read
    except InputError as error:
        problems.add(str(error))
    except OSError as error:
        problems.add(f"{path}: {error.strerror}.")


def _read_video(
    path: Path,
    config: Config,
    connection: int,
    line: int,
    mm_per_px: float | None,
    problems: Problems,
) -> Iterator[Input]:
    from gradingd.streams.video import VideoReader

    number, name = 0, source_name(path)
    with VideoReader(path) as reader:
        for number, followed in enumerate(reader.fruit(config.density_g_cm3, mm_per_px), 1):
            yield Input.of(FruitId(connection, line, number), path, name, followed)
    if reader.cut_off:
        problems.note(f"{path}: the video is cut off after {number} whole fruit.")
    elif not number:
        problems.note(f"{path}: no whole fruit shows in this video.")


def _read_stream(
    path: Path, config: Config, connection: int, truth: bool, problems: Problems
) -> Iterator[Input]:
    from gradingd.streams.stream_reader import StreamReader

    with StreamReader(path, config.chamber_of) as reader:
        if reader.cameras:
            yield from _read_carriers(reader, config, connection, truth, problems)
        else:
            pairs = reader.fruit_with_truth() if truth else ((one, None) for one in reader.fruit())
            for stored, known in pairs:
                fruit = FruitId(connection, stored.trigger.line, stored.trigger.fruit)
                yield Input(fruit, path, stored.source, stored.capture, known)
    if reader.warning:
        problems.note(reader.warning)


def _read_carriers(
    reader: StreamReader, config: Config, connection: int, truth: bool, problems: Problems
) -> Iterator[Input]:
    """A carrier has a true grade only if it holds a single fruit, so scoring leaves out others."""
    from gradingd.streams.stream_carriers import carried_fruit

    path, has_truth, left_out = reader.path, False, 0
    for trigger, followed, known in carried_fruit(reader, config, truth):
        has_truth = has_truth or known is not None
        if truth and not has_truth:
            raise InputError(
                f"{path}: fruit {trigger.fruit} has no truth. Use a stream from hwsim record, or "
                "put streams into one folder for each grade."
            )
        single = known.held[0] if known and len(known.held) == 1 else None
        if truth and single is None:
            left_out += 1
        else:
            fruit = FruitId(connection, trigger.line, trigger.fruit)
            carried = Input.of(fruit, path, None, followed, single)
            yield replace(carried, labels=known.labels) if known else carried
    if left_out:
        problems.note(f"{path}: left out {left_out} carriers that held no single fruit.")
