"""A user's name for a lot, made fit to be part of a file's name."""

import re


def file_word(lot: str | None) -> str:
    """Return the lot's letters and digits, with an underscore for each other character."""
    return re.sub(r"[^\w-]|^-", "_", lot[:40]) if lot else "no-lot"
