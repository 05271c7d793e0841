"""The ways in which people light a fruit that they photograph."""

import math
from random import Random

from hwsim.fruit.traits import Drawn, Log, Sometimes, Traits, draw
from hwsim.render.shading import Lighting

# Strengths are linear light; `tilt` is a lamp's angle from the camera, in radians.
_LAMP: Traits = {
    "tilt": (0.2, 1.0),
    "strength": (0.1, 0.3),
    "wrap": (0.0, 0.2),
    "glare": Log(0.02, 0.2),
    "spread": (0.1, 0.28),
    "sheen": (0.0, 0.03),
    "length": Sometimes(0.35, 0.1, 0.6),
    "ring": Sometimes(0.12, 0.15, 0.55),
    "turn": (0.0, math.pi),
}
SCENE: Traits = {
    "weight": 1.0,
    "lamps": 1.0,  # rounded down
    "ambient": (0.04, 0.25),
    "front": (0.1, 0.4),
    "glow": (0.0, 0.5),
    "relief": (0.4, 1.1),
    "glare_blue": (0.45, 1.15),
    "rim": Sometimes(0.6, 0.03, 0.5),
    "exposure": (0.7, 1.1),  # of the best-lit peel, where 1 shows its colour as tabled
    "warmth": (-0.04, 0.04),
    "tint": (-0.02, 0.02),
    "mixed_light": Sometimes(0.65, 0.3, 1.0),
    "shake_px": Sometimes(0.08, 3.0, 8.0),
    "defocus_px": Sometimes(0.25, 0.4, 1.6),
}
SCENES: dict[str, Traits] = {
    "light box": {
        "weight": 3.0,
        "lamps": (2, 5),
        "length": Sometimes(0.7, 0.1, 0.7),
        "ring": Sometimes(0.3, 0.15, 0.6),
        "rim": Sometimes(0.3, 0.03, 0.3),
        "ambient": (0.08, 0.4),
        "front": (0.3, 0.6),
        "strength": (0.04, 0.14),
        "tilt": (0.0, 1.1),
        "glare": Log(0.015, 0.11),
        "spread": Log(0.09, 0.38),
        "sheen": (0.01, 0.05),
        "glow": (0.4, 1.0),
        "exposure": (1.08, 1.34),
        "warmth": (0.0, 0.07),
        "glare_blue": (0.7, 1.1),
        "relief": (0.55, 1.15),
        "defocus_px": Sometimes(0.15, 0.4, 1.0),
        "mixed_light": 0.0,
        "shake_px": 0.0,
    },
    "hard lamp": {
        "weight": 2.5,
        "ambient": Log(0.02, 0.6),
        "front": (0.0, 0.25),
        "glare_blue": (0.25, 1.0),
        "defocus_px": Sometimes(0.2, 0.4, 1.4),
        "tilt": (0.03, 0.7),
        "strength": 0.8,
        "glare": Log(0.5, 4.0),
        "spread": (0.06, 0.15),
        "length": Sometimes(0.15, 0.05, 0.3),
        "ring": 0.0,
        "sheen": (0.04, 0.2),
        "exposure": Log(0.5, 1.08),
    },
    "side light": {
        "weight": 2.0,
        "ambient": Log(0.02, 0.25),
        "front": (0.0, 0.15),
        "tilt": (0.6, 1.45),
        "strength": 0.8,
        "wrap": (0.0, 0.35),
        "glare": Log(0.04, 0.8),
        "sheen": (0.0, 0.08),
        "exposure": (0.65, 1.25),
    },
    "room": {"weight": 2.0, "lamps": (1, 4), "glare": Log(0.03, 0.7), "spread": Log(0.06, 0.25)},
    # A grader's tunnel: even light from above, with little glare or none.
    "polarised": {
        "weight": 2.0,
        "glare": Log(0.002, 0.03),
        "sheen": 0.0,
        "lamps": (2, 5),
        "ambient": Log(0.03, 0.4),
        "front": (0.2, 0.7),
        "mixed_light": Sometimes(0.3, 0.1, 0.5),
    },
    # White all round, which the limb mirrors, and a softbox or two.
    "white tent": {
        "weight": 2.0,
        "lamps": (1, 3),
        "ambient": (0.15, 0.6),
        "strength": (0.2, 0.6),
        "glare": Log(0.08, 1.0),
        "spread": Log(0.08, 0.25),
        "sheen": (0.01, 0.12),
        "rim": Log(0.15, 1.1),
        "glow": (0.4, 1.0),
        "relief": (0.6, 1.3),
        "exposure": (1.0, 1.3),
        "mixed_light": Sometimes(0.3, 0.1, 0.5),
        "shake_px": 0.0,
    },
    "flash": {
        "weight": 1.2,
        "tilt": (0.0, 0.3),
        "strength": (0.3, 0.8),
        "ambient": Log(0.03, 0.3),
        "glare": Log(0.05, 1.0),
        "spread": (0.06, 0.2),
        "sheen": (0.02, 0.2),
        "rim": Sometimes(0.3, 0.03, 0.2),
        "glow": (0.2, 1.0),
        "exposure": (0.9, 1.5),
        "mixed_light": Sometimes(0.3, 0.1, 0.5),
    },
}
# Wax mirrors whole walls as a wide, faint sheen with an edge. Drawn only on request.
SCENES["lit walls"] = SCENES["light box"] | {
    "weight": 0.0,
    "lamps": (1, 4),
    "tilt": (0.0, 0.8),
    "spread": (0.25, 0.6),
    "glare": Log(0.015, 0.14),
    "sheen": (0.0, 0.02),
    "relief": (0.4, 1.1),
}


def draw_lighting(traits: Traits, settings: Drawn, rng: Random) -> Lighting:
    """Return the lamps of one of SCENES, given what was drawn from it."""
    lamps = [draw(_LAMP | traits, rng) for _ in range(int(settings["lamps"]))]
    turn = rng.uniform(0, math.tau)
    for lamp in lamps:
        turn += math.tau / len(lamps) + rng.gauss(0, 0.4)
        aside = math.sin(lamp["tilt"])
        lamp["towards"] = (aside * math.cos(turn), aside * math.sin(turn), math.cos(lamp["tilt"]))
    direct = sum(lamp["strength"] * math.cos(lamp["tilt"] / 2) for lamp in lamps)
    light = settings["ambient"] + settings["front"] + direct
    for lamp in lamps:
        lamp["strength"] /= light
    gain, warmth = settings["exposure"], settings["warmth"]
    return Lighting(
        ambient=settings["ambient"] / light,
        front=settings["front"] / light,
        glow=settings["glow"],
        relief=settings["relief"],
        glare_blue=settings["glare_blue"],
        gains=(gain * (1 + warmth), gain * (1 + settings["tint"]), gain * (1 - 2 * warmth)),
        lamps=lamps,
        rim=settings["rim"],
        table=(rng.gauss(0, 0.7), rng.gauss(0, 0.7), 0.0),
    )
