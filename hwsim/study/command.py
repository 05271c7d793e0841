"""Runs one study with the real cascade, and writes its table and its plot."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import track

from gradingd.control.recipe import load_recipe
from gradingd.protocol.events import Rules
from gradingd.vision.model import load_model
from hwsim.rig import Rig
from hwsim.scoring.recipes import true_recipes
from hwsim.study import report
from hwsim.study.costs import Tracer
from hwsim.study.paper import PaperStudy
from hwsim.study.settings import Study
from hwsim.study.sweep import sweep
from hwsim.study.virtual import Grader


def load_grader(rig: Rig, model: Path | None, recipe: Path | None, cores: int) -> Grader:
    """Return a grader with the real cascade, at this computer's speed."""
    loaded, default_lane = load_model(model), rig.config.default_lane
    used = load_recipe(recipe, loaded.taught, rig.config.exits)
    rules = Rules(loaded.hash, loaded.taught, used.hash, used.text, default_lane)
    return Grader(rules, true_recipes(rig, model, recipe)[rig.lines[0]], Tracer(loaded), cores)


def run_study(
    study: Study, values: Sequence[float], rig: Rig, grader: Grader, out: Path, as_json: bool
) -> None:
    """Print the table, and write it and the plot under the name `out`."""
    paper = PaperStudy(rig, grader)
    if study is Study.PAPER:
        coming = paper.points(values)
        total = 1 + 2 * len(values) + len(paper.run_lengths) * len(paper.run_rates)
    else:
        coming, total = sweep(study, values, rig, grader), len(values)
    quiet = not sys.stderr.isatty()
    points = list(
        track(coming, "Running", total, console=Console(stderr=True), transient=True, disable=quiet)
    )
    if as_json:
        for point in points:
            print(json.dumps({"event": "study", **report.point_fields(point)}))
        for text in paper.conclusions:
            print(json.dumps({"event": "conclusion", "text": text}))
    else:
        print(report.as_text(points), *paper.conclusions, sep="\n")
    table, plot = (out.with_name(out.name + suffix) for suffix in (".csv", ".png"))
    report.write_csv(points, table)
    report.write_plot(points, plot)
    print(f"Wrote {table} and {plot}.", file=sys.stderr)
