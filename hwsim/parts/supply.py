"""Which fruit comes next, on either kind of machine."""

from functools import lru_cache
from random import Random

from hwsim.fruit.body import Fruit, grow
from hwsim.rig import Rig, Specimen
from hwsim.scenario import BadFruit


@lru_cache(maxsize=2048)
def grown(seed: int, specimen: Specimen) -> Fruit:
    """Return the fruit that a specimen names."""
    return grow(seed, specimen.number, specimen.crop)


def pick(rig: Rig, line: int, number: int, at_s: float, rng: Random) -> Specimen:
    """Return the fruit that is fed at a place on a line."""
    bad_run = next(rig.faults(BadFruit, line, at_s), None)
    crop = (bad_run or rig.scenario).crop
    if "density_g_cm3" not in crop.model_fields_set:
        crop = crop.model_copy(update={"density_g_cm3": rig.config.density_g_cm3})
    if bad_run and rig.bad_specimens:
        return Specimen(rng.choice(rig.bad_specimens), crop)
    if rig.specimens:
        return Specimen(rng.randrange(rig.specimens), crop)
    return Specimen((line - 1 << 40) + number, crop)


def bounded_error(rng: Random, sigma: float) -> float:
    """Draw an error that end stops keep within three standard deviations."""
    return sigma * min(max(rng.gauss(), -3), 3)
