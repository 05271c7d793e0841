"""The recipe that turns each line's true areas into true grades."""

from pathlib import Path

from gradingd.control.recipe import REFERENCE_DEFAULT_LANE, Recipe, load_recipe
from gradingd.control.recipe_sources import Sources
from gradingd.vision.model_header import read_header
from hwsim.rig import Rig


def true_recipes(rig: Rig, model: Path | None, recipe: Path | None) -> dict[int, Recipe]:
    """Simulated fruit has no true taught score, so the reference recipe stands in for those."""
    recipes, exits = {}, rig.config.exits
    roomy = exits if exits.default_lane > REFERENCE_DEFAULT_LANE else REFERENCE_DEFAULT_LANE
    for number in rig.lines:
        sources = Sources(model, recipe).on_line(rig.config.line(number))
        if read_header(sources.model).taught:
            recipes[number] = load_recipe(None, None, roomy)
        else:
            recipes[number] = sources.load_recipe(None, exits)
    return recipes
