"""Whatever a user names on the command line, as one lazy run of fruit."""

import itertools
import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import TypeVar

from mcap.writer import MCAP0_MAGIC
from natsort import natsort_keygen, ns

from gradingd.capture.images import Capture, MirrorCapture, Pixels, Truth
from gradingd.capture.views import Views
from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.fruit import FruitId, Measurements
from gradingd.streams.fruit_file import FRUIT_SUFFIX, read_fruit
from gradingd.streams.photos import read_capture, read_frame
from gradingd.streams.stream_reader import StreamReader

T = TypeVar("T")

MAX_VIEWS = 6
MAX_DEPTH = 64

_STREAM_SUFFIX = ".mcap"
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
# These cannot be read, but are listed so that no photo is skipped in silence.
_OTHER_PHOTO_SUFFIXES = (".heic", ".heif", ".avif", ".gif")
_SUFFIXES = {_STREAM_SUFFIX, FRUIT_SUFFIX, *_PHOTO_SUFFIXES, *_OTHER_PHOTO_SUFFIXES}
CLUTTER = (".", "__MACOSX", "@eaDir")
_NATURAL = natsort_keygen(alg=ns.IGNORECASE)
_MAX_THREADS = 4  # more would only queue for the GIL


@dataclass(frozen=True, slots=True)
class Input:
    """One fruit, not yet decoded."""

    fruit: FruitId  # streams count as connections from 1, and all photos as connection 0
    path: Path  # the stream, the photo, or the folder of its views
    source: str | None
    capture: Callable[[], Capture | None]  # frees the GIL; None if the stream lost the frame
    truth: Truth | None = None
    extracted: Callable[[], tuple[Views, Measurements]] | None = None  # in place of a capture

    @property
    def name(self) -> str:
        """Return what to call this fruit in a message."""
        return self.source or f"{self.path}, line {self.fruit.line}, fruit {self.fruit.number}"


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
    truth: bool = False,
    line: int = 1,
) -> Iterator[Input]:
    """Yield the fruit in streams, photos, frames and folders of them, in natural name order.

    With `views`, a folder that holds only two to six photos is one fruit. With `truth`, streams
    must carry it; only scoring and training may ask for that. Image files are on `line`.
    """
    connections, numbers = itertools.count(1), itertools.count(1)
    chamber = config.chamber_of(line)
    for path, files in _find(paths, views, problems):
        if is_stream(path):
            yield from _read_stream(path, config, next(connections), truth, problems)
            continue
        fruit, source = FruitId(0, line, next(numbers)), source_name(path)
        if path.suffix == FRUIT_SUFFIX:
            no_capture = partial(_refuse_capture, path)
            yield Input(fruit, path, source, no_capture, extracted=partial(read_fruit, path))
        else:
            yield Input(fruit, path, source, partial(read_capture, files, chamber, mm_per_px))


def source_name(path: Path) -> str:
    """Return a path as text that can be written anywhere."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _refuse_capture(path: Path) -> Capture:
    raise InputError(f"{path}: this holds a fruit's views but not its frame, which is needed here.")


def read_frames(paths: Iterable[Path], problems: Problems) -> Iterator[tuple[str, Pixels]]:
    """Yield the whole frames of a rig that has no calibration yet, each with a name."""
    for path, _ in _find(paths, False, problems):
        try:
            if not is_stream(path):
                yield str(path), read_frame(path)
                continue
            for fruit in _read_stream(path, Config(), 1, False, problems):
                if isinstance(capture := fruit.capture(), MirrorCapture):
                    yield fruit.name, capture.frame
        except InputError as error:
            problems.add(str(error))


def map_captures(
    work: Callable[[Capture | None], T], inputs: Iterable[Input], problems: Problems
) -> Iterator[tuple[Input, T]]:
    """Decode each fruit, and do the work on its capture."""
    return map_inputs(lambda fruit: work(fruit.capture()), inputs, problems)


def map_inputs(
    work: Callable[[Input], T], inputs: Iterable[Input], problems: Problems
) -> Iterator[tuple[Input, T]]:
    """Do the work on all cores. Results keep their order, and few are held."""
    threads = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    pending: deque[tuple[Input, Future[T]]] = deque()

    def drain(leave: int) -> Iterator[tuple[Input, T]]:
        while len(pending) > leave:
            fruit, future = pending.popleft()
            try:
                yield fruit, future.result()
            except InputError as error:
                problems.add(str(error))

    with ThreadPoolExecutor(threads) as pool:
        for fruit in inputs:
            pending.append((fruit, pool.submit(work, fruit)))
            yield from drain(4 * threads)
        yield from drain(0)


def is_stream(path: Path) -> bool:
    """Tell a stream from a photo or a folder: by its suffix, or else by how it starts."""
    if path.suffix.lower() in _SUFFIXES or not (path.is_file() and os.access(path, os.R_OK)):
        return path.suffix.lower() == _STREAM_SUFFIX and not path.is_dir()
    with path.open("rb") as file:
        return file.read(len(MCAP0_MAGIC)) == bytes(MCAP0_MAGIC)


def list_folder(folder: Path) -> list[Path]:
    """Return a folder's photos, streams and sub-folders in natural order, without the clutter."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith(CLUTTER))
    wanted = (entry for entry in entries if entry.suffix.lower() in _SUFFIXES or entry.is_dir())
    return sorted(wanted, key=lambda entry: (_NATURAL(entry.name), entry.name))


def _find(
    paths: Iterable[Path], views: bool, problems: Problems
) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each stream or fruit with its files. A folder is read once, whatever links to it."""
    visited: set[Path] = set()
    for given in paths:
        found, known = None, problems.count
        is_new = Path(os.path.realpath(given)) not in visited
        for found in _walk(given, views, problems, visited, 0):
            yield found
        if not found and is_new and problems.count == known:
            problems.add(f"{given}: this folder holds no photos or streams.")


def _walk(
    path: Path, views: bool, problems: Problems, visited: set[Path], depth: int
) -> Iterator[tuple[Path, list[Path]]]:
    try:
        mode = path.stat().st_mode
        entries = list_folder(path) if S_ISDIR(mode) else []
    except OSError as error:
        problems.add(f"{path}: {error.strerror}.")
        return
    if S_ISREG(mode):
        yield path, [path]
    elif not S_ISDIR(mode):
        problems.add(f"{path}: this is a pipe or a device. Give a file or a folder.")
    elif depth > MAX_DEPTH:
        problems.add(f"{path}: this lies over {MAX_DEPTH} folders deep. Move it higher.")
    elif (real := path.resolve()) not in visited:
        visited.add(real)
        if views and 1 < len(entries) <= MAX_VIEWS and all(map(_is_photo, entries)):
            yield path, entries
        else:
            for entry in entries:
                yield from _walk(entry, views, problems, visited, depth + 1)


def _is_photo(path: Path) -> bool:
    return path.is_file() and not is_stream(path) and path.suffix != FRUIT_SUFFIX


def _read_stream(
    path: Path, config: Config, connection: int, truth: bool, problems: Problems
) -> Iterator[Input]:
    try:
        with StreamReader(path, config.chamber_of) as reader:
            pairs = reader.fruit_with_truth() if truth else ((one, None) for one in reader.fruit())
            for stored, known in pairs:
                fruit = FruitId(connection, stored.trigger.line, stored.trigger.fruit)
                yield Input(fruit, path, stored.source, stored.capture, known)
        if reader.warning:
            problems.note(reader.warning)
    except InputError as error:
        problems.add(str(error))
    except OSError as error:
        problems.add(f"{path}: {error.strerror}.")
