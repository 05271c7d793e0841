"""A real-time orange grader. docs/python.md shows how to call it from a program."""

from typing import TYPE_CHECKING

from gradingd.errors import InputError
from gradingd.fruit import Decision, Mark, Measurements, Reason, Verdict

if TYPE_CHECKING:
    from gradingd.streams.grader import Grader

__all__ = ["Decision", "Grader", "InputError", "Mark", "Measurements", "Reason", "Verdict"]


def __getattr__(name: str) -> type[Grader]:
    """Load vision only when it is asked for: most of the service's processes do without it."""
    if name != "Grader":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gradingd.streams.grader import Grader

    return Grader
