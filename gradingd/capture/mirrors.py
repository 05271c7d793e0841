"""View extraction from a frame of six mirror windows."""

from functools import lru_cache

import numpy as np

from gradingd.capture import body, silhouette
from gradingd.capture.exposure import CHAMBER_WASHED_LEVEL, check_exposure, is_badly_lit
from gradingd.capture.images import MirrorCapture, Pixels
from gradingd.capture.resample import resample
from gradingd.capture.views import Floats, Records, Views
from gradingd.config.chamber import Chamber, unit_vector
from gradingd.fruit import Measurements, Reason

_UNFIT = {
    silhouette.EMPTY: Reason.NO_FRUIT,
    silhouette.CLIPPED: Reason.CLIPPED,
    silhouette.BRIGHT: Reason.WASHED_OUT,
}
# Past these, the six outlines are not those of one citrus fruit.
_MAX_DISAGREEMENT = 0.08
_MAX_AXIS_RATIO = 1.7
_REACH = 0.97


@lru_cache(maxsize=256)
def _layout(chamber: Chamber) -> tuple[Records, Floats]:
    windows = [
        (w.x, w.y, w.width, w.height, w.mm_per_px, np.transpose(axes))
        for w in chamber.windows
        for axes in [[unit_vector(w.right), unit_vector(w.down), unit_vector(w.side)]]
    ]
    return np.array(windows, silhouette.WINDOW), np.array(chamber.gains, np.float32)


def extract_mirrors(
    capture: MirrorCapture, density_g_cm3: float, out: Pixels | None
) -> tuple[Views, Measurements] | Reason:
    """Return a frame's six views and the fruit's size, or why it cannot be inspected."""
    chamber, frame = capture.chamber, np.ascontiguousarray(capture.frame)
    if frame.shape != (chamber.height, chamber.width, 3) or frame.dtype != np.uint8:
        return Reason.BAD_FRAME
    windows, gains = _layout(chamber)
    views = Views.blank(len(windows), out)
    shown, spread = silhouette.find_outlines(frame, windows, views.poses), np.eye(3)
    if shown in _UNFIT:
        return _UNFIT[shown]
    agree = shown == silhouette.WHOLE
    agree = agree and body.fit_spread(views.poses, windows, spread) <= _MAX_DISAGREEMENT
    short2, middle2, long2 = body.squared_semi_axes(spread)
    if not agree or long2 > short2 * _MAX_AXIS_RATIO**2:
        return Reason.DARK if is_badly_lit(capture) else Reason.DOUBLE
    resample(frame, views.poses, gains, _REACH, views.pixels)
    brightness = check_exposure(views, CHAMBER_WASHED_LEVEL)
    if isinstance(brightness, Reason):
        return brightness
    size = body.measure_body((short2**0.5, middle2**0.5, long2**0.5), density_g_cm3, brightness)
    assert size.area_scale
    spread /= size.area_scale
    body.cut_unique_regions(spread, windows, views.poses, views.facing, views.area_mm2)
    return views, size
