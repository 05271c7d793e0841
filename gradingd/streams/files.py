"""Which files a path stands for, and of what kind each is."""

import os
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from gradingd.capture.views import MAX_VIEWS
from gradingd.streams.fruit_file import FRUIT_SUFFIX

MAX_DEPTH = 64
CLUTTER = (".", "__MACOSX", "@eaDir")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi")


class Kind(Enum):
    """How a file is read."""

    PHOTO = auto()
    STREAM = auto()
    VIDEO = auto()
    FRUIT = auto()


_KINDS = {
    ".mcap": Kind.STREAM,
    FRUIT_SUFFIX: Kind.FRUIT,
    **dict.fromkeys((*VIDEO_SUFFIXES, ".m4v", ".webm"), Kind.VIDEO),
    **dict.fromkeys(
        (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"), Kind.PHOTO
    ),
    # These cannot be read, but are listed so that none is skipped in silence.
    **dict.fromkeys((".heic", ".heif", ".avif", ".gif"), Kind.PHOTO),
    **dict.fromkeys((".mts", ".m2ts", ".mpg", ".mpeg", ".wmv"), Kind.VIDEO),
}
_SIGNATURES = (  # where each starts in the file
    (0, b"\x89MCAP0\r\n", Kind.STREAM),
    (4, b"ftyp", Kind.VIDEO),
    (8, b"AVI ", Kind.VIDEO),
    (0, b"\x1a\x45\xdf\xa3", Kind.VIDEO),
)


class Source(NamedTuple):
    """One file, or a folder whose photos are the views of one fruit."""

    path: Path
    kind: Kind
    files: tuple[Path, ...]


def kind_of(path: Path) -> Kind | None:
    """Tell a file's kind by its suffix, or else by how it starts. A folder has none."""
    if path.is_dir():
        return None
    if kind := _KINDS.get(path.suffix.lower()):
        return kind
    if not (path.is_file() and os.access(path, os.R_OK)):
        return Kind.PHOTO
    with path.open("rb") as file:
        start = file.read(12)
    return next((kind for at, sign, kind in _SIGNATURES if start.startswith(sign, at)), Kind.PHOTO)


def list_folder(folder: Path) -> list[Path]:
    """Return a folder's files and sub-folders in natural order, without the clutter."""
    from natsort import natsort_keygen, ns  # here, so that one photo does not wait for it

    entries = (entry for entry in folder.iterdir() if not entry.name.startswith(CLUTTER))
    wanted = (entry for entry in entries if entry.suffix.lower() in _KINDS or entry.is_dir())
    natural = natsort_keygen(alg=ns.IGNORECASE)
    return sorted(wanted, key=lambda entry: (natural(entry.name), entry.name))


def find_sources(
    paths: Iterable[Path], on_problem: Callable[[str], None], max_views: int = 1
) -> Iterator[Source]:
    """Yield all that lies at and below these paths. A folder is read once, whatever links to it.

    A folder of up to `max_views` photos is one fruit. A larger one holds a fruit in each photo,
    unless `max_views` is all that a fruit can have: then it is refused.
    """
    visited: set[Path] = set()

    def walk(path: Path, depth: int) -> Iterator[Source | str]:
        try:
            mode = path.stat().st_mode
            entries = list_folder(path) if S_ISDIR(mode) else []
        except OSError as error:
            yield f"{path}: {error.strerror}."
            return
        if S_ISREG(mode):
            yield Source(path, kind_of(path) or Kind.PHOTO, (path,))
        elif not S_ISDIR(mode):
            yield f"{path}: this is a pipe or a device. Give a file or a folder."
        elif depth > MAX_DEPTH:
            yield f"{path}: this lies over {MAX_DEPTH} folders deep. Move it higher."
        elif (real := path.resolve()) not in visited:
            visited.add(real)
            are_views = min(len(entries), max_views) > 1 and all(map(_is_photo, entries))
            if are_views and len(entries) <= max_views:
                yield Source(path, Kind.PHOTO, tuple(entries))
            elif are_views and max_views == MAX_VIEWS:
                yield (
                    f"{path}: this folder holds {len(entries)} photos, but a fruit may have "
                    f"{MAX_VIEWS} views at most. Remove some, or leave out --views."
                )
            else:
                for entry in entries:
                    yield from walk(entry, depth + 1)

    for given in paths:
        found, is_new = None, Path(os.path.realpath(given)) not in visited
        for found in walk(given, 0):
            if isinstance(found, Source):
                yield found
            else:
                on_problem(found)
        if not found and is_new:
            on_problem(f"{given}: this folder holds no photos, videos or streams.")


def _is_photo(path: Path) -> bool:
    return path.is_file() and kind_of(path) is Kind.PHOTO
