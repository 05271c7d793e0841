"""Fruit whose true grade is known: from one folder for each grade, or from streams with truth."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gradingd.capture.images import Truth
from gradingd.capture.views import MAX_VIEWS
from gradingd.config.recipe import MAX_NAME_LENGTH
from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.fruit import FruitId, Measurements
from gradingd.streams.files import Kind, find_sources, kind_of, list_folder
from gradingd.streams.inputs import Input, Problems, read_inputs, read_sources, source_name

MAX_GRADES = 5
_USUAL_VIEWS = 6  # without --views, a sub-folder of more photos is taken for a batch of fruit


class Place(NamedTuple):
    """Where a sorted fruit is, without its pixels."""

    path: Path
    fruit: FruitId
    name: str

    @classmethod
    def of(cls, fruit: Input) -> Place:
        """Return the place of an input."""
        return cls(fruit.path, fruit.fruit, fruit.name)


class Result(NamedTuple):
    """The grade that a sorted fruit was given, or None if it could not be inspected."""

    place: Place
    true: str
    given: str | None
    doubt: float = 0  # about how many grades' width it lay outside its true grade

    def as_json(self) -> dict[str, object]:
        """Return the fields that train and evaluate print."""
        path, fruit, _ = self.place
        in_stream = {"line": fruit.line, "fruit": fruit.number} if fruit.connection else {}
        return {"source": source_name(path), **in_stream, "true": self.true, "given": self.given}


def parse_grades(text: str) -> tuple[str, ...]:
    """Return the names in a --grades option."""
    grades = tuple(name.strip() for name in text.split(","))
    if not 2 <= len(set(grades)) == len(grades) <= MAX_GRADES or "" in grades:
        raise InputError(
            f"--grades {text}: give two to {MAX_GRADES} different names with commas between "
            "them, best first, such as sell,discount,throwaway."
        )
    # The model's own recipe will carry these names, so they must be fit for one.
    for name in grades:
        if not name.isprintable() or len(name) > MAX_NAME_LENGTH:
            raise InputError(
                f"--grades: {name!r} is not printable text of at most {MAX_NAME_LENGTH} "
                "characters. Rename that grade."
            )
    return grades


def grade_folders(path: Path) -> list[str]:
    """Return the names of a path's sub-folders. There are none if it holds streams with truth."""
    path.stat()
    entries = list_folder(path) if path.is_dir() else [path]
    folders = [entry.name for entry in entries if entry.is_dir()]
    if not folders and not (entries and all(kind_of(entry) is Kind.STREAM for entry in entries)):
        raise InputError(
            f"{path}: this is neither a stream with truth nor a folder with one sub-folder for "
            "each grade. Sort the photos or videos into sub-folders named after their grades."
        )
    return folders


def choose_grades(path: Path, option: str | None, usual: tuple[str, ...]) -> tuple[str, ...]:
    """Return the true grades, best first: those of --grades, or else the usual ones."""
    folders = grade_folders(path)
    grades = usual if option is None else parse_grades(option)
    if option is None and not set(folders) <= set(usual):
        raise InputError(
            f"{path}: its folders are {', '.join(folders)}, which are not the grades "
            f"{', '.join(usual)}. List them with --grades, best first."
        )
    if missing := [grade for grade in grades if option and folders and grade not in folders]:
        raise InputError(
            f"{path}: there is no folder for {', '.join(missing)}. Its folders are "
            f"{', '.join(folders)}."
        )
    return grades


def read_sorted(
    path: Path,
    grades: tuple[str, ...],
    config: Config,
    problems: Problems,
    mm_per_px: float | None,
    views: bool,
) -> Iterator[Input]:
    """Yield fruit with its truth, which for a sorted folder is the grade alone."""
    folders = grade_folders(path)
    if not folders:
        yield from read_inputs([path], config, problems, truth=True)
        return
    for entry in list_folder(path):
        if entry.name not in grades:
            problems.note(f"{entry}: skipped, because it is not one of the grades.")
    for grade in (grade for grade in grades if grade in folders):
        truth = Truth(grade, Measurements(), (0, 0, 0))
        entries = list_folder(path / grade) or [path / grade]
        sources = find_sources(entries, problems.add, MAX_VIEWS if views else _USUAL_VIEWS)
        for fruit in read_sources(sources, config, problems, mm_per_px=mm_per_px):
            yield replace(fruit, truth=truth)


def true_grade(fruit: Input, grade: str | None, grades: tuple[str, ...]) -> str:
    """Refuse a stream whose truth names a grade that is not among these."""
    if grade is None or grade not in grades:
        raise InputError(
            f"{fruit.path}: fruit {fruit.fruit.number} is of grade {grade}, but the grades are "
            f"{', '.join(grades)}. List the stream's grades with --grades, best first."
        )
    return grade
