"""A folder for each grade, as train and evaluate read it. It is the only record of the answers."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gradingd.atomic import replacing
from gradingd.errors import InputError
from gradingd.streams.files import CLUTTER
from gradingd.web.review.cases import Case, Opened


class Answers:
    """A fruit that lies in one of these folders already is moved, and any other is copied."""

    def __init__(self, folder: Path, grades: tuple[str, ...]) -> None:
        for grade in grades:
            if "/" in grade or grade.startswith(CLUTTER):
                raise InputError(
                    f"Grade {grade!r} cannot be a folder's name. Give other names with --grades."
                )
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise InputError(f"{folder}: this folder is read-only. Choose another --out.")
        self.folder, self.grades = folder, grades
        self.given = {  # by each case's file name
            entry.name: grade for grade in grades for entry in (folder / grade).glob("[!.]*")
        }

    def save(self, case: Case, opened: Opened, grade: str) -> Callable[[], None]:
        """Put a fruit in its grade's folder, whole or not at all. Return what undoes that."""
        target, origin = self.folder / grade / case.file_name, case.path
        target.parent.mkdir(parents=True, exist_ok=True)
        if origin and (sorted_as := self._folder_of(origin)):
            if not (plain := target.with_name(origin.name)).exists():
                target = plain
            target = origin if sorted_as == grade else origin.rename(target)
        else:
            origin = None
            with replacing(target) as draft:
                opened.save(draft)
        self.given[case.file_name] = grade

        def undo() -> None:
            if origin:
                target.rename(origin)
            else:
                _remove(target)
            del self.given[case.file_name]
            with suppress(OSError):
                target.parent.rmdir()  # if it is empty, which train would complain of

        return undo

    def _folder_of(self, path: Path) -> str | None:
        above = path.parent.resolve()
        homes = ((grade, (self.folder / grade).resolve()) for grade in self.grades)
        return next((grade for grade, home in homes if above.is_relative_to(home)), None)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
