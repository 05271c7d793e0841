"""What each kind of defect looks like, in the units of `hwsim.fruit.looks`.

A blemish is an ellipse whose depth runs from 1 at its centre to 0 at its edge. Depth is capped
at `solid` and then disturbed by a coarse and a fine texture, so a low cap breaks the blemish up
into islands or specks. It is labelled where depth is positive, and has half its opacity at 0.
"""

from gradingd.capture.images import Label
from hwsim.fruit.looks import PITHS
from hwsim.fruit.traits import Colours, Log, Sometimes, Traits

SILVERS = [(228, 200, 155), (215, 195, 160), (232, 190, 125), (200, 185, 155)]
RUSSETS = [(175, 125, 70), (165, 135, 95), (185, 120, 50), (150, 130, 105)]
CORKS = [(160, 125, 80), (135, 105, 75), (185, 150, 100), (125, 110, 90)]
BROWNS = [(115, 62, 28), (95, 60, 35), (130, 70, 30), (100, 58, 48)]
BLACKS = [(35, 26, 18), (55, 35, 22), (30, 30, 24), (62, 40, 38)]
STAINS = [(190, 100, 50), (170, 100, 40), (185, 105, 70), (150, 105, 40)]
SOAKED = [(190, 118, 62), (180, 112, 58), (198, 125, 75), (160, 108, 50), (175, 130, 70)]
SOAKED += [(208, 122, 64), (202, 120, 72)]
WHITES = [(232, 228, 215), (215, 212, 200), (225, 215, 185)]
GREYS = [(160, 138, 112), (178, 155, 130), (150, 120, 90), (170, 140, 125)]
SPORES = [(110, 130, 100), (125, 150, 135), (95, 110, 75), (140, 145, 130), (125, 148, 148)]
POWDERS = [(240, 240, 236), (222, 226, 226), (205, 205, 198), (236, 226, 214)]
BLOOMS = [(150, 170, 150), (135, 165, 170), (175, 185, 160), (120, 138, 112), (185, 195, 190)]
FLESH = [(190, 78, 10), (165, 62, 10), (205, 92, 14), (140, 55, 10), (185, 88, 30)]
HALOS = [(215, 185, 40), (120, 125, 30), (150, 90, 25)]

BLEMISH: Traits = {
    "weight": 1.0,  # how common the kind is within its class
    "least_mm2": 0.0,  # the kind never covers less
    "most_mm2": 1e5,  # nor more
    "spot_mm2": 1e5,  # a larger area is shared out between several spots
    "scatter": (0.25, 1.2),  # how far those spread, in radians
    "at_stem": 0.0,  # the chance that it lies around the stem
    "aspect": Log(1.0, 2.2),
    "bend": (-0.3, 0.3),
    "wander": (0.0, 0.6),  # how far its middle line strays, in mm
    "solid": 1.0,
    "ragged": (0.08, 0.25),  # the strength of the coarse texture
    "lobe": (0.7, 1.4),  # its size, in half-widths of the blemish
    "fray": (0.03, 0.1),  # the strength of the fine texture
    "fray_mm": (1.0, 2.5),
    "streak": 1.0,  # stretches the fine texture lengthwise
    "net": 0.0,  # 1 turns the fine texture into a network of lines
    "soft": (0.1, 0.3),  # the width of the edge, in depth
    "opacity": (0.85, 1.0),
    "rim": BROWNS,
    "body": BROWNS,
    "core": BROWNS,
    "adapt": 0.0,  # how far these colours, given as on an orange, follow the peel's
    "blotches": (0.02, 0.1),
    "blotch_mm": Log(4.0, 16.0),
    "rim_depth": (0.1, 0.35),
    "core_depth": (0.45, 0.8),
    "fleck": BROWNS,
    "flecks": 0.0,
    "grain": (0.02, 0.07),
    "grain_mm": (0.7, 1.4),
    "rough": (0.0, 0.1),
    "wrinkle": 0.0,
    "sunken": 0.0,
    "gloss": (0.1, 0.5),  # as a share of the peel's
    "halo": STAINS,
    "halo_opacity": 0.0,
    "halo_depth": (0.4, 1.0),
}


def _all_over(colours: Colours) -> Traits:
    return dict.fromkeys(("rim", "body", "core"), colours)


# Each kind gives what differs from BLEMISH: its extent, outline, colours and finish, in turn.
# fmt: off
_SCAR: Traits = {
    "spot_mm2": Log(25, 2500), "scatter": (0.15, 0.7), "aspect": Log(1.0, 4.5),
    "solid": (0.0, 0.6), "ragged": (0.15, 0.3), "fray": Log(0.06, 0.3), "fray_mm": (0.9, 3.2),
    "streak": Log(1.0, 3.5), "net": Sometimes(0.25, 0.7, 1.0), "soft": (0.12, 0.5),
    "opacity": (0.55, 0.95), "fleck": CORKS + BROWNS[:1], "flecks": Sometimes(0.5, 0.2, 0.7),
}

LIGHT: dict[str, Traits] = {
    "silver scar": {**_SCAR, **_all_over(SILVERS), "weight": 3.0, "adapt": (0.0, 0.3)},
    "russet scar": {**_SCAR, **_all_over(RUSSETS), "weight": 2.5, "grain": (0.03, 0.1)},
    "grey scar": {**_SCAR, **_all_over(GREYS), "weight": 1.2, "grain": (0.03, 0.1)},
    "dent": {
        "weight": 0.5, "spot_mm2": Log(40, 220), "aspect": (1.0, 1.8), "ragged": (0.03, 0.1),
        "soft": (0.15, 0.4), **_all_over(STAINS), "opacity": (0.25, 0.5), "adapt": (0.7, 1.0),
        "grain": 0.02, "sunken": (0.4, 0.9), "gloss": (0.7, 1.0),
    },
    "scratch": {
        **_SCAR, "spot_mm2": Log(8, 70), "aspect": Log(7, 30),
        "lobe": (2, 6), "solid": (0.3, 1.0),
        **_all_over(SILVERS + RUSSETS[:2] + GREYS[::2]),
    },
    "oil spot": {
        "weight": 1.5, "spot_mm2": Log(12, 250), "scatter": (0.12, 0.6),
        "soft": (0.2, 0.5), "fray": (0.08, 0.25),
        **_all_over([*STAINS, (150, 140, 45)]), "opacity": (0.5, 0.85), "adapt": (0.3, 0.8),
        "sunken": (0.0, 0.15), "gloss": (0.5, 1.0),
    },
    "scale": {
        "weight": 0.7, "spot_mm2": (2.0, 5.0), "aspect": (1.0, 1.5),
        "ragged": 0.05,
        "rim": SILVERS + RUSSETS, "body": RUSSETS + STAINS, "core": STAINS + CORKS,
        "sunken": -0.2,
    },
    "bruise": {
        "weight": 0.7, "spot_mm2": Log(60, 300),
        "soft": (0.4, 0.8), "fray": (0.05, 0.15),
        **_all_over(STAINS), "opacity": (0.45, 0.7), "adapt": (0.5, 0.9),
        "grain": 0.02, "sunken": (0.05, 0.2), "gloss": (0.6, 1.0),
    },
    "melanose": {
        "spot_mm2": Log(60, 900),
        "solid": (-0.35, -0.15), "ragged": (0.04, 0.12), "fray": 0.3, "fray_mm": (0.9, 1.7),
        **_all_over([(140, 85, 35), (125, 85, 45), (160, 95, 40)]), "opacity": (0.6, 0.9),
        "soft": 0.25, "adapt": (0.0, 0.6),
    },
}

SEVERE: dict[str, Traits] = {
    "black spot": {
        "weight": 3.0, "spot_mm2": Log(0.8, 8.0), "scatter": (0.3, 1.4), "aspect": (1.0, 1.4),
        "ragged": (0.04, 0.18), "soft": (0.35, 0.9),
        "rim": BROWNS + BLACKS, "body": BLACKS, "core": BLACKS + CORKS[1:2], "opacity": (0.75, 1),
        "halo": HALOS[1:] + BROWNS, "halo_opacity": Sometimes(0.7, 0.1, 0.45),
        "halo_depth": (0.7, 1.3), "sunken": (0.0, 0.2),
    },
    "canker": {
        "weight": 2.0, "spot_mm2": Log(8, 90), "scatter": (0.15, 0.8), "aspect": (1.0, 1.7),
        "ragged": (0.06, 0.2), "fray": (0.05, 0.18), "soft": (0.2, 0.6),
        "rim": BROWNS + BLACKS[:2] + STAINS, "body": CORKS, "core": CORKS + BROWNS + BLACKS[:1],
        "flecks": (0.3, 0.9), "halo": HALOS + BROWNS[:2], "halo_opacity": (0.1, 0.5),
        "grain": (0.08, 0.2), "rough": (0.15, 0.4), "sunken": (-0.35, 0.0), "gloss": (0.1, 0.4),
    },
    "split": {
        "spot_mm2": Log(40, 400), "aspect": Log(5, 30),
        "lobe": (1.5, 4), "ragged": (0.2, 0.35), "fray": (0.1, 0.25), "wander": (0.5, 2.0),
        "rim": BROWNS + STAINS, "body": BROWNS + BLACKS[1:2], "core": BLACKS + SILVERS + STAINS,
        "halo_opacity": (0.1, 0.4), "sunken": (0.3, 0.7), "rough": (0.1, 0.3),
    },
    # Nothing has dried or browned yet: torn pith, and flesh in deep shade. Drawn only on request.
    "fresh split": {
        "weight": 0.0, "least_mm2": 40, "spot_mm2": Log(60, 500), "aspect": Log(4, 35),
        "lobe": (1.2, 4), "ragged": (0.2, 0.4), "fray": (0.1, 0.3), "wander": (0.5, 2.2),
        "rim": FLESH + SILVERS[2:3] + PITHS[:2], "body": FLESH, "core": FLESH + PITHS[2:3],
        "adapt": (0.4, 1.0), "fleck": PITHS + FLESH, "flecks": Sometimes(0.6, 0.3, 0.9),
        "halo": FLESH + STAINS[:1], "halo_opacity": (0.0, 0.25), "opacity": (0.75, 1.0),
        "soft": (0.2, 0.6), "sunken": (0.1, 0.7), "rough": (0.05, 0.3), "gloss": (0.2, 1.0),
    },
    "deep scar": {
        **_SCAR, "weight": 2.0, "solid": (0.15, 1.0),
        "rim": BROWNS + CORKS, "body": BROWNS + BLACKS[1:2], "core": BROWNS + BLACKS,
        "opacity": (0.85, 1.0), "fleck": CORKS + BLACKS, "flecks": Sometimes(0.7, 0.3, 0.9),
        "grain": (0.06, 0.2), "rough": (0.1, 0.35),
    },
    "scab": {
        "weight": 0.7,
        "soft": 0.06, "fray_mm": (2, 4), "rim_depth": (0.08, 0.2), "core_depth": (0.8, 1.5),
        "body": [(150, 88, 35), (135, 85, 40), (140, 115, 60), (175, 140, 35)], "core": CORKS,
        "sunken": (0.1, 0.3), "gloss": 0.1,
    },
    "skin breakdown": {
        "weight": 2.0, "spot_mm2": Log(10, 250), "scatter": (0.12, 0.5), "at_stem": 0.1,
        "solid": (0.2, 0.9), "fray": (0.12, 0.28), "fray_mm": (1.8, 4), "soft": (0.3, 0.7),
        "rim": STAINS + BROWNS[2:], "core": BROWNS + BLACKS[1:], "opacity": (0.65, 1.0),
        "halo_opacity": (0.15, 0.45), "sunken": (0.05, 0.3), "gloss": (0.3, 0.9),
    },
    "stem mimic": {
        "spot_mm2": (25, 90), "aspect": (1.0, 1.2),
        "ragged": (0.03, 0.12), "soft": (0.15, 0.6),
        "rim": BLACKS + BROWNS, "body": BROWNS + BLACKS, "core": CORKS + BLACKS,
        "fleck": CORKS, "flecks": Sometimes(0.5, 0.3, 0.9), "rough": (0.0, 0.4),
        "gloss": (0.1, 0.9),
        "halo_opacity": Sometimes(0.5, 0.1, 0.4), "grain": (0.05, 0.18), "sunken": (-0.3, 0.3),
    },
}

_ROT: Traits = {
    "aspect": (1.0, 1.5), "bend": 0.0, "wander": 0.0, "at_stem": 0.2,
    "ragged": (0.04, 0.14), "fray": (0.005, 0.04), "fray_mm": (2.5, 6.0), "soft": (0.12, 0.5),
}

DECAY: dict[str, Traits] = {
    # Soaked peel is a little duller than the fruit's own, so only its edge gives it away.
    "soft rot": {
        **_ROT, "weight": 3.0, "most_mm2": 3500, "soft": (0.06, 0.3),
        **_all_over(SOAKED), "rim": SOAKED + STAINS[1::2], "core": SOAKED + BROWNS[2:3],
        "adapt": (0.3, 0.85), "blotches": (0.0, 0.04), "grain": (0.005, 0.02), "rough": 0.0,
        "wrinkle": Sometimes(0.3, 0.03, 0.1), "sunken": Sometimes(0.4, 0.05, 0.25),
        "gloss": (0.5, 1.2),
    },
    "shrivel": {
        **_ROT, "weight": 3.0, "least_mm2": 1500,
        "ragged": (0.08, 0.16), "fray_mm": (7, 16), "soft": (0.3, 0.6),
        **_all_over([(220, 124, 48), (208, 116, 52), (216, 130, 56)]), "adapt": (0.5, 0.8),
        "blotches": (0.04, 0.1), "blotch_mm": (9, 22), "fleck": STAINS, "flecks": (0.1, 0.4),
        "wrinkle": (0.1, 0.28), "rough": (0.08, 0.2), "gloss": (0.3, 0.9),
        "grain": (0.01, 0.04), "grain_mm": (1.0, 1.9),
    },
    "dark rot": {
        **_ROT, "weight": 2.5, "fray": (0.02, 0.08), "rim_depth": (0.15, 0.45),
        "rim": SOAKED + STAINS, "core": BROWNS + BLACKS,
        "halo_opacity": (0.1, 0.4), "halo_depth": (0.2, 0.6), "blotches": (0.05, 0.16),
        "wrinkle": Sometimes(0.6, 0.05, 0.2), "sunken": (0.0, 0.3),
    },
    # Smooth, even and sharply bounded, as a stray leaf or holder is too. Drawn only on request.
    "black rot": {
        **_ROT, "weight": 0.0, "most_mm2": Log(70, 2500), "aspect": Log(1.0, 2.5),
        "soft": Log(0.01, 0.15), "ragged": Log(0.005, 0.12), "opacity": (0.9, 1.0),
        **_all_over(BLACKS + BROWNS + [(12, 12, 12), (70, 70, 68)]), "rim_depth": 0.01,
        "core_depth": (0.6, 3.0), "blotches": Log(0.002, 0.06), "grain": Log(0.002, 0.04),
        "gloss": Log(0.02, 0.8),
    },
    "white mould": {
        **_ROT, "fray": (0.04, 0.14), "fray_mm": (1.2, 3.5), "solid": (0.3, 0.8),
        "rim": SOAKED, "body": WHITES + CORKS[2:], "core": WHITES + SPORES[3:4],
        "fleck": SOAKED, "flecks": Sometimes(0.6, 0.3, 0.9), "rough": (0.1, 0.25), "gloss": 0.05,
    },
    # Mould that has outgrown its soaked margin: an even felt, or a powder over the peel.
    "felt": {
        **_ROT, "fray": Log(0.01, 0.25), "fray_mm": (0.9, 2.5), "solid": (0.2, 1.0),
        "soft": Log(0.03, 0.4), "rim": POWDERS + BLOOMS[:2], "body": POWDERS + BLOOMS[::2],
        "core": POWDERS + BLOOMS, "rough": (0.0, 0.25), "grain": (0.005, 0.08), "gloss": 0.05,
        "blotches": (0.0, 0.08), "wrinkle": Sometimes(0.3, 0.05, 0.25),
    },
    "green mould": {
        **_ROT, "weight": 1.5, "fray": (0.02, 0.07), "fray_mm": (1.5, 4), "solid": (0.55, 0.9),
        "rim": SOAKED, "body": WHITES, "core": SPORES + BLOOMS[:2],
        "rim_depth": (0.08, 0.25), "core_depth": (0.3, 0.55),
        "rough": (0.1, 0.25), "grain": (0.03, 0.09), "gloss": 0.05,
    },
}
# fmt: on

KINDS = {Label.LIGHT: LIGHT, Label.SEVERE: SEVERE, Label.DECAY: DECAY}
