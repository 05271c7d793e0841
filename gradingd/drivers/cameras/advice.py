"""What a first picture says of exposure, focus and white balance."""

import math

import cv2
import numpy as np

from gradingd.capture.images import Pixels

_BRIGHT_PCT = 99  # a percentile that highlights do not reach, and even one fruit does
_GOOD_LEVEL, _DIM_LEVEL, _CLIPPED_LEVEL = 215, 150, 254
_BLIND_LEVEL = 20
_EDGE_PX = 21  # the width over which an edge's whole step is measured
_MAX_BLUR_PX = 2.0
_LEAST_GREY = 0.4  # a card's weakest colour over its strongest; a citrus has far less blue
_CARD_SHARE = 0.02
_BALANCE_ERROR = 0.05


def advise(pixels: Pixels, gamma: float) -> list[str]:
    """Return one remark on each of the three. `gamma` is that which the driver has applied."""
    brightest = pixels.max(axis=2)
    level = float(np.percentile(brightest, _BRIGHT_PCT))
    if level < _BLIND_LEVEL:
        return ["Exposure: the picture is black. Check the lens cap and the lamps."]
    lit = pixels[(brightest > max(level, _DIM_LEVEL) / 2) & (brightest < _CLIPPED_LEVEL)]
    balance = _white_balance(lit, brightest.size, gamma)
    return [_exposure(level, gamma), _focus(brightest, level), balance]


def _exposure(level: float, gamma: float) -> str:
    if level >= _CLIPPED_LEVEL:
        return "Exposure: too bright, since over 1% of the picture is clipped. Lower exposure_us."
    if level < _DIM_LEVEL:
        return (
            f"Exposure: too dark, at {level:.0f} of 255. If a fruit is in view, it needs "
            f"{(_GOOD_LEVEL / level) ** gamma:.1f} times the light: open the lens, add lamps or "
            "raise gain_db. A longer exposure_us blurs moving fruit."
        )
    return f"Exposure: good, at {level:.0f} of 255."


def _focus(brightest: Pixels, level: float) -> str:
    """A step of height h, blurred by σ, is at most h / (σ √2π) steep."""
    image = cv2.medianBlur(brightest, 3).astype(np.float32)
    window = np.ones((_EDGE_PX, _EDGE_PX), np.uint8)
    slope = np.hypot(*np.gradient(image))
    height = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, window)
    steepest = (slope == cv2.dilate(slope, window)) & (height > level / 3) & (slope > 0)
    if not steepest.any():
        return "Focus: no edge is in view. Put a fruit under the camera."
    blur_px = float(np.median(height[steepest] / slope[steepest])) / math.sqrt(2 * math.pi)
    if blur_px > _MAX_BLUR_PX:
        return (
            f"Focus: soft, with edges blurred by σ {blur_px:.1f} px. "
            f"Turn the focus ring until it is under {_MAX_BLUR_PX:g}."
        )
    return f"Focus: good, with edges blurred by σ {blur_px:.1f} px."


def _white_balance(lit: Pixels, picture_px: int, gamma: float) -> str:
    card = lit[lit.min(axis=1) > _LEAST_GREY * lit.max(axis=1)]
    if len(card) < _CARD_SHARE * picture_px:
        return "White balance: no lit card is in view. Put a light grey one beside the fruit."
    red, green, blue = np.median(card, axis=0).tolist()
    if max(abs(green / red - 1), abs(green / blue - 1)) <= _BALANCE_ERROR:
        return "White balance: good."
    return (
        f"White balance: the card is tinted. In the camera's BalanceRatio, multiply red by "
        f"{(green / red) ** gamma:.2f} and blue by {(green / blue) ** gamma:.2f}."
    )
