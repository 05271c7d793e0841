"""A model's figures on the sets of real photographs, by the reference recipe."""

import csv
import io
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageEnhance

from gradingd.control.recipe import judge, load_recipe
from gradingd.fruit import NOMINAL_DIAMETER_MM, Reason
from gradingd.learning.intervals import share

RECIPE = load_recipe(None)
SETS = ("turning", "plates", "stock", "lemons", "mandarins", "orange-lesions", "leaves", "no-fruit")
# These labels are model-labelled: the turning oranges by number, and the fresh groups by name.
CLEAN, MARKED, BLEMISHED, FAINT = (2, 9), (1, 4, 6, 8), (5, 7), (3, 10)
GROUPS = ("11-59-38-PM", "12-03-01-AM", "12-06-43-AM", "12-07-32-AM", "12-09-49-AM")
MANDARINS = ("sell", "discount", "throwaway")
TOLERANCE = 0.02  # of the fruit's diameter: how far outside an outline a labelled point may lie


def files(photos):
    """Return the names of all photos of single fruit or none, relative to their folder."""
    paths = (path for name in SETS for path in sorted((photos / name).rglob("*")))
    pictures = (path for path in paths if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    return [str(path.relative_to(photos)) for path in pictures]


def grade_of(inspection, colour=True):
    """Return the reference recipe's grade, with or without its limits on colour."""
    if inspection.unfit:
        return None
    measured = inspection.measurements
    return judge(RECIPE, measured if colour else replace(measured, green_pct=0.0), None).grade


def grade_rows(seen):
    """Yield the figures for {file: (views, inspection)}."""

    def of(*folders, without=()):
        return [
            inspection
            for file, (_, inspection) in seen.items()
            if file.startswith(folders) and not any(part in file for part in without)
        ]

    def turning(*numbers):
        return of(*(f"turning/obj{number:04}/" for number in numbers))

    def given(inspections, *grades):
        return share(sum(grade_of(one) in grades for one in inspections), len(inspections))

    def found(inspections):
        return share(sum(one.unfit is not Reason.NO_FRUIT for one in inspections), len(inspections))

    yield "Turning: clean fruit's views in I", given(turning(*CLEAN), "I")
    yield "Turning: rot-free fruit's views in III", given(turning(*CLEAN, *MARKED), "III")
    for number in (*BLEMISHED, *FAINT):
        yield f"Turning: fruit {number}'s views below I", given(turning(number), "II", "III")
    yield "Plates: found", found(of("plates"))
    for folder in "ABCD":
        yield f"Plates: `{folder}` in I", given(of(f"plates/{folder}"), "I")
    yield "Stock: single `fresh` in I", given(of("stock/fresh", without=GROUPS), "I")
    yield "Stock: `rotten` found", found(of("stock/rotten"))
    yield "Stock: `rotten` in I", given(of("stock/rotten"), "I")
    yield "Lemons: found", found(of("lemons"))
    for folder in ("lemons/good", "lemons/bad", *map("mandarins/{}".format, MANDARINS)):
        name, label = folder.split("/")
        yield f"{name.title()}: `{label}` in I", given(of(folder), "I")
    yield "Oranges with lesions in I", given(of("orange-lesions"), "I")
    yield "Leaves and bare concrete with a grade", given(of("leaves", "no-fruit"), "I", "II", "III")


def verdict_on(point, views, inspection):
    """Return what the model made of one labelled point."""
    if views is None:
        return "missed"
    (across, _), (_, down) = views.poses[0]["to_source"]
    diameter_px, at = 2 * math.sqrt(across * down), (float(point["x"]), float(point["y"]))
    verdicts = set()
    for mark in inspection.measurements.marks:
        outline = np.array(mark.outline, np.float32).reshape(-1, 2)
        if cv2.pointPolygonTest(outline, at, True) >= -TOLERANCE * diameter_px:
            inside_mm2 = cv2.contourArea(outline) * (NOMINAL_DIAMETER_MM / diameter_px) ** 2
            fits = mark.kind == "stem" or mark.area_mm2 >= inside_mm2 / 2
            verdicts.add(mark.kind if fits else "loose")
    return next((one for one in ("stem", "defect", "loose") if one in verdicts), "missed")


def read_points(photos):
    with (photos / "marks.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def mark_rows(seen, points):
    stems, defects = Counter(), Counter()
    for point in points:
        tally = defects if point["label"] == "defect" else stems
        tally[verdict_on(point, *seen[point["file"]])] += 1
    yield "Stems called a defect", share(stems["defect"] + stems["loose"], stems.total())
    yield "Stems marked as the stem", share(stems["stem"], stems.total())
    yield "Defects called a stem", share(defects["stem"], defects.total())
    yield "Defects inside an outline that fits", share(defects["defect"], defects.total())


def _curve(change):
    table = (255 * change(np.linspace(0, 1, 256)[:, None]) * np.ones(3)).clip(0, 255)
    return lambda pixels: cv2.LUT(pixels, np.rint(table).astype(np.uint8)[None])


def _as_jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=50)
    return np.asarray(Image.open(file))


# These are written apart from the simulator's cameras, which the model learnt from.
CHANGES = {
    "0.7 times the saturation": lambda p: np.asarray(
        ImageEnhance.Color(Image.fromarray(p)).enhance(0.7)
    ),
    "a 15% veil": _curve(lambda level: 0.15 + 0.85 * level),
    "gamma 0.7": _curve(lambda level: level**0.7),
    "gamma 1.6": _curve(lambda level: level**1.6),
    "red up and blue down by 15%": _curve(lambda level: level * (1.15, 1, 0.85)),
    "red down and blue up by 15%": _curve(lambda level: level * (0.85, 1, 1.15)),
    "JPEG 50": _as_jpeg,
}


def camera_sample(seen):
    """Return the graded photos, with only every sixth lemon, which would outweigh the rest."""
    graded = [file for file, (views, _) in seen.items() if views]
    lemons = [file for file in graded if Path(file).parts[0] == "lemons"]
    return sorted({*graded} - {*lemons} | {*lemons[::6]})
