"""What sound citrus looks like: its peel, its varieties and its two ends.

Colours are RGB from 0 to 255, under white light of strength 1. Lengths are millimetres on a
fruit of the nominal size. A relief is a slope, so 0.1 tilts the surface by about 6°.
"""

from hwsim.fruit.traits import Log, Sometimes, Traits

# The peel's colour at each whole step of ripeness. Below about 2.6 it counts as green.
RIPENING = (
    (48.0, 84.0, 22.0),
    (88.0, 128.0, 22.0),
    (138.0, 164.0, 22.0),
    (184.0, 176.0, 22.0),
    (220.0, 186.0, 22.0),
    (230.0, 162.0, 20.0),
    (234.0, 138.0, 20.0),
    (230.0, 116.0, 20.0),
    (218.0, 88.0, 20.0),
)

PEEL: Traits = {
    "polar_ratio": (0.9, 1.1),  # the stem axis over the largest equatorial diameter
    "ripeness": (5.2, 7.0),
    "ripeness_tilt": (0.0, 0.6),  # from the middle to one side
    "ripeness_clouds": (0.03, 0.3),
    "ripeness_mottle": (0.0, 0.1),
    "pallor": (0.0, 0.08),  # washes the colour out
    "tone": (0.9, 1.03),
    "gloss": (0.5, 1.3),
    "gland_mm": (0.9, 1.8),
    "gland_relief": (0.03, 0.09),
    "gland_tint": (-0.012, 0.04),  # darker where positive
    "pebble_mm": (1.8, 4.2),
    "pebble_relief": (0.025, 0.08),
    "mottle_mm": (4.0, 11.0),
    "mottle_relief": (0.005, 0.035),
    "mottle_tint": (0.0, 0.018),
    "cloud_mm": (22.0, 50.0),
    "cloud_relief": (0.01, 0.05),
    "creases": Sometimes(0.2, 0.05, 0.3),  # the relief of a network of shallow furrows
    "fold": Sometimes(0.08, 0.15, 0.5),  # the relief of one long ridge from end to end
    "fold_mm": (0.8, 3.0),
    "blush": Sometimes(0.06, 0.1, 0.5),  # how red the sunny side is
    "freckles": Sometimes(0.35, 0.1, 0.45),  # the darkness of specks too small to be defects
}

VARIETIES: dict[str, Traits] = {
    "valencia": {"polar_ratio": (0.92, 1.12), "ripeness": (4.6, 6.6)},
    "navel": {
        "polar_ratio": (0.92, 1.15),
        "ripeness": (5.8, 7.3),
        "pebble_relief": (0.03, 0.09),
        "gland_relief": (0.04, 0.09),
    },
    "shamouti": {"polar_ratio": (1.08, 1.3), "pebble_relief": (0.03, 0.08)},
    "blood": {
        "polar_ratio": (0.88, 1.15),
        "ripeness": (6.6, 7.6),
        "ripeness_tilt": (0.3, 1.0),
        "ripeness_mottle": (0.05, 0.2),
        "blush": Sometimes(0.6, 0.15, 0.8),
    },
    "mandarin": {
        "polar_ratio": (0.75, 0.92),
        "ripeness": (5.2, 6.6),
        "pallor": (0.0, 0.12),
        "gland_mm": (1.1, 2.1),
        "gland_relief": (0.02, 0.07),
        "mottle_relief": (0.015, 0.05),
        "cloud_relief": (0.03, 0.09),
        "creases": Sometimes(0.35, 0.05, 0.3),
    },
    "tropical": {
        "ripeness": (3.0, 5.6),
        "ripeness_tilt": (0.2, 1.6),
        "ripeness_clouds": (0.2, 0.7),
        "ripeness_mottle": (0.05, 0.35),
        "pallor": (0.0, 0.06),
        "gland_tint": (0.0, 0.06),
        "mottle_tint": (0.005, 0.035),
    },
    "lemon": {
        "polar_ratio": (1.1, 1.3),
        "ripeness": (3.3, 4.9),
        "pallor": (0.0, 0.55),
        "gland_tint": (0.0, 0.04),
        "pebble_relief": (0.03, 0.1),
    },
    "grapefruit": {
        "polar_ratio": (0.82, 0.98),
        "ripeness": (4.0, 5.4),
        "pallor": (0.05, 0.3),
        "blush": Sometimes(0.5, 0.1, 0.6),
    },
    "lime": {"polar_ratio": (1.0, 1.2), "ripeness": (0.2, 2.4), "ripeness_mottle": (0.03, 0.25)},
}

# Laid over any variety, for fruit that was picked early.
UNRIPE: Traits = {
    "ripeness": (0.6, 4.8),
    "ripeness_tilt": (0.3, 2.0),
    "ripeness_clouds": (0.15, 0.8),
    "ripeness_mottle": (0.05, 0.4),
    "gland_tint": (-0.03, 0.05),
}

GREENS = [(120, 140, 45), (150, 165, 55), (80, 105, 40), (185, 180, 60)]
DARK_GREENS = [(62, 74, 40), (48, 50, 30), (85, 90, 52), (36, 30, 20)]
DRY_TANS = [(170, 135, 80), (140, 100, 55), (195, 170, 110), (105, 72, 42)]
CREAMS = [(228, 220, 175), (205, 190, 135), (235, 232, 205), (190, 200, 135)]
PITHS = [(240, 200, 75), (240, 208, 115), (238, 188, 45), (228, 195, 130)]

# Either end is a lobed outer part, a ring and a centre, in a hollow with grooves around it.
END: Traits = {
    "radius_mm": (3.2, 6.2),
    "lobes": (3.5, 6.5),  # rounded down
    "notch": (0.0, 0.45),  # the depth between lobes, as a share of the radius
    "ragged": (0.03, 0.13),
    "edge_mm": 0.3,
    "opacity": 1.0,
    "outer": GREENS,
    "tips": GREENS + DRY_TANS,
    "ring": GREENS + DRY_TANS,
    "centre": CREAMS,
    "ring_share": (0.42, 0.62),  # of the radius
    "centre_share": (0.2, 0.38),
    "lines": (0.1, 0.5),  # the darkness of the lines between the parts
    "grain": (0.05, 0.16),
    "shadow": (0.1, 0.55),
    "soot": Sometimes(0.25, 0.1, 0.55),  # dust and sooty mould settle in the hollow
    "soot_mm": (5.0, 11.0),
    "stalk_mm": Sometimes(0.2, 1.5, 7.0),
    "ripening": (-0.9, 0.1),  # added to the ripeness of the peel around it
    "hollow": (-0.1, 0.5),
    "hollow_mm": (7.0, 20.0),
    "grooves": Sometimes(0.75, 0.04, 0.3),
    "groove_mm": (10.0, 26.0),
    "groove_angle": (0.2, 0.65),
    "areole": Sometimes(0.12, 0.1, 0.3),  # the relief of a circular furrow
    "areole_mm": (7.0, 14.0),
}

_PARTS = ("outer", "tips", "ring", "centre")
_SOCKET: Traits = {
    "radius_mm": (2.5, 4.2),
    "notch": (0.0, 0.04),
    "ragged": (0.01, 0.05),
    "edge_mm": (0.3, 1.0),
    "opacity": (0.65, 1.0),
    "ring_share": (0.6, 0.85),
    "centre_share": (0.25, 0.55),
    "stalk_mm": 0.0,
}
_FAINT_PITHS = [*PITHS, (235, 170, 95), (225, 160, 80)]
_DULL_TANS = [(150, 140, 100), (110, 105, 70), (85, 80, 55), (170, 150, 110)]
_DEAD_BROWNS = [(70, 45, 22), (40, 28, 16), (98, 62, 26), (58, 52, 28)]
STEMS: dict[str, Traits] = {
    "green": {},
    "dry": {"outer": DRY_TANS, "tips": DRY_TANS, "ring": DRY_TANS + CREAMS, "grain": (0.1, 0.22)},
    "pale": {
        "outer": [(175, 180, 80), (200, 190, 75), (150, 165, 80), (205, 175, 90)],
        "ring": GREENS[1::2] + DRY_TANS + CREAMS,
        "notch": (0.15, 0.5),
        "shadow": (0.05, 0.35),
    },
    "dark": {
        "radius_mm": (3.6, 7.0),
        "edge_mm": (0.3, 1.0),
        "notch": (0.0, 0.3),
        "outer": DARK_GREENS,
        "tips": DARK_GREENS,
        "ring": DARK_GREENS + _DULL_TANS,
        "centre": DARK_GREENS + _DULL_TANS + CREAMS[:2],
        "lines": (0.25, 0.65),
        "grain": (0.1, 0.22),
        "shadow": (0.3, 0.7),
    },
    # In storage the calyx dies and blackens, and the cut stalk stays pale. Drawn only on request.
    "dead": {
        "radius_mm": (3.2, 7.0),
        "edge_mm": (0.3, 1.5),
        "notch": (0.0, 0.3),
        "ragged": (0.05, 0.18),
        "outer": _DEAD_BROWNS,
        "tips": _DEAD_BROWNS + DRY_TANS[1::2],
        "ring": _DEAD_BROWNS + _DULL_TANS + GREENS[::2],
        "centre": _DULL_TANS + DRY_TANS + CREAMS[1::2],
        "centre_share": (0.2, 0.48),
        "lines": (0.2, 0.6),
        "grain": (0.1, 0.22),
        "shadow": (0.3, 0.8),
        "stalk_mm": Sometimes(0.6, 1.0, 4.0),
    },
    "socket": {
        **_SOCKET,
        **dict.fromkeys(_PARTS, PITHS),
        "lines": (0.02, 0.16),
        "grain": (0.01, 0.05),
        "shadow": (0.02, 0.2),
    },
    "brown socket": {
        **_SOCKET,
        **dict.fromkeys(_PARTS, DRY_TANS + CREAMS[:2] + _DULL_TANS),
        "radius_mm": (1.7, 4.2),
        "edge_mm": (0.3, 1.4),
        "opacity": (0.5, 1.0),
        "lines": (0.1, 0.35),
        "grain": (0.04, 0.14),
        "shadow": (0.1, 0.4),
    },
    "faint socket": {
        **_SOCKET,
        **dict.fromkeys(_PARTS, _FAINT_PITHS),
        "centre": [*PITHS, (235, 175, 110), (170, 145, 80), (150, 120, 70)],
        "radius_mm": (1.8, 4.0),
        "opacity": (0.5, 0.9),
        "lines": (0.05, 0.4),
        "grain": (0.01, 0.06),
        "shadow": (0.05, 0.35),
        "grooves": (0.08, 0.35),
    },
}
STEM_SHARES = {
    "green": 0.2,
    "pale": 0.12,
    "dry": 0.13,
    "dark": 0.22,
    "socket": 0.17,
    "brown socket": 0.09,
    "faint socket": 0.07,
}

_BLOSSOM: Traits = {
    "notch": 0.0,
    "lines": 0.0,
    "soot": Sometimes(0.1, 0.1, 0.3),
    "soot_mm": (3.0, 6.0),
    "stalk_mm": 0.0,
    "ripening": (-0.4, 0.4),
    "hollow": (-0.15, 0.3),
    "grooves": Sometimes(0.35, 0.03, 0.15),
    "areole": Sometimes(0.3, 0.08, 0.3),
}
_FOLDS = [(205, 125, 25), (190, 130, 35), (170, 100, 25)]
BLOSSOMS: dict[str, Traits] = {
    "dot": {
        **_BLOSSOM,
        **dict.fromkeys(_PARTS, DRY_TANS + _DULL_TANS),
        "radius_mm": Log(0.4, 1.4),
        "opacity": (0.5, 1.0),
        "shadow": (0.0, 0.2),
    },
    "navel": {
        **_BLOSSOM,
        **dict.fromkeys(_PARTS, _FOLDS),
        "centre": [*_FOLDS, (110, 65, 25), (80, 55, 25)],
        "radius_mm": (2.0, 7.0),
        "ragged": (0.1, 0.22),
        "edge_mm": (0.6, 1.5),
        "opacity": (0.35, 0.8),
        "ring_share": (0.55, 0.85),
        "lines": (0.3, 0.65),
        "shadow": (0.05, 0.3),
        "grooves": (0.05, 0.25),
    },
    # The second fruit shows through, in folds that lie in deep shade and keep some green.
    "open navel": {
        **_BLOSSOM,
        **dict.fromkeys(("outer", "tips"), _FOLDS),
        "ring": [*_FOLDS, (120, 105, 45), (110, 70, 30)],
        "centre": [(80, 55, 25), (95, 90, 45), (170, 100, 25), (60, 42, 22)],
        "radius_mm": (3.5, 8.0),
        "ragged": (0.14, 0.3),
        "edge_mm": (0.6, 1.5),
        "opacity": (0.5, 0.9),
        "ring_share": (0.6, 0.9),
        "centre_share": (0.2, 0.5),
        "lines": (0.45, 0.8),
        "grain": (0.08, 0.2),
        "shadow": (0.15, 0.5),
        "hollow": (-0.6, 0.3),
        "grooves": (0.08, 0.3),
    },
    # A lemon's nipple stands out of a furrow, and ripens after the rest.
    "tip": {
        **_BLOSSOM,
        **dict.fromkeys(_PARTS, DRY_TANS + _DULL_TANS),
        "radius_mm": Log(0.4, 1.3),
        "opacity": (0.5, 1.0),
        "shadow": (0.0, 0.2),
        "ripening": (-2.8, 1.0),
        "hollow": (-1.3, -0.4),
        "hollow_mm": (5.0, 10.0),
        "areole": Sometimes(0.6, 0.15, 0.6),
        "areole_mm": (6.0, 11.0),
    },
}
# By variety. Any other has dots.
BLOSSOM_SHARES = {
    "navel": {"navel": 0.6, "open navel": 0.25, "dot": 0.15},
    **{name: {"navel": 0.1, "dot": 0.9} for name in ("shamouti", "mandarin", "blood")},
    **{name: {"tip": 0.85, "dot": 0.15} for name in ("lemon", "lime")},
}

# A matt grey ball, for calibration.
BALL: Traits = {name: float(name.endswith("_mm")) for name in PEEL}
BALL |= {"polar_ratio": 1.0, "ripeness": 4.0, "pallor": 1.0, "tone": 0.8}
NO_END: Traits = dict.fromkeys(("opacity", "lines", "shadow", "soot", "stalk_mm", "ripening"), 0.0)
NO_END |= {"radius_mm": 1e-9, "hollow": 0.0, "grooves": 0.0, "areole": 0.0}
