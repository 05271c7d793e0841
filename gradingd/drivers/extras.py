"""The libraries that only some rigs need."""

from collections.abc import Iterator
from contextlib import contextmanager

from gradingd.errors import InputError

_INSTALLS = {
    "aravis": "apt install gir1.2-aravis-0.8 libgirepository1.0-dev libcairo2-dev gcc "
    "pkg-config, and then pip install '.[aravis]'",
    "pylon": "pip install '.[pylon]'",
    "plc": "pip install '.[plc]'",
}


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Turn a failed import into the command that mends it."""
    try:
        yield
    except (ImportError, ValueError) as error:  # PyGObject's error for a missing typelib
        raise InputError(
            f"The {name} driver is not installed ({error}). "
            f"In gradingd's source folder, run: {_INSTALLS[name]}"
        ) from error
