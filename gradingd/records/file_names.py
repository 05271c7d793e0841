"""The names of the files that hold fruit."""

import hashlib
import os
import re
from pathlib import Path

from gradingd.fruit import FruitId

VIEWS_FOLDER = "views"
AUDIT_FOLDER = "audit"
STREAMS_FOLDER = "streams"

VIEWS_NAME = re.compile(r"(\d{1,18})-(\d{1,3})-(\d{1,19})(?:-(\d{1,18}))?\.views")


def file_word(lot: str | None) -> str:
    """Return the lot's letters and digits, with an underscore for each other character."""
    return re.sub(r"[^\w-]|^-", "_", lot[:40]) if lot else "no-lot"


def views_name(fruit: FruitId) -> str:
    """Return the name of the file for a fruit's views."""
    return "-".join(map(str, fruit if fruit.lap else fruit[:3])) + ".views"


def fruit_in(folder: Path) -> list[FruitId]:
    """Return the fruit whose views lie in a folder, which need not exist."""
    names = os.listdir(folder) if folder.is_dir() else ()  # noqa: PTH208
    found = filter(None, map(VIEWS_NAME.fullmatch, names))
    return [FruitId(*map(int, match.groups("0"))) for match in found]


def sample_folder(state_dir: Path, lot: str | None) -> Path:
    """Return the folder of a lot's audit sample."""
    digest = hashlib.sha256((lot or "").encode()).hexdigest()[:8]  # two lots may share a word
    return state_dir / AUDIT_FOLDER / f"{file_word(lot)}-{digest}"
