"""Recce et al., section 3: how a view's red and green histograms depart from a Gaussian."""

import numpy as np
from scipy.special import ndtr

from gradingd.capture.views import Doubles, Floats, Views
from gradingd.network import Network
from gradingd.vision.planes import GREEN, RED, planes_of

BINS = 128
RANGES = {RED: (0.2, 0.8), GREEN: (0.15, 0.6)}  # as shares of R + G + B
SEGMENT_ENDS = np.array([-2.0, -0.7, 0.7, 2.0])  # in standard deviations from the mean


def histograms(values: Floats, weights: Floats, low: float, high: float) -> Doubles:
    """Return h(x) for each view: the share of its weight in each bin."""
    bins = ((values - low) * (BINS / (high - low))).clip(0, BINS - 1).astype(np.intp)
    each = zip(bins, weights, strict=True)
    counts = np.array([np.bincount(at.ravel(), weight.ravel(), BINS) for at, weight in each])
    return np.asarray(counts / counts.sum(axis=1, keepdims=True).clip(1e-6))


def colour_histograms(cells: Floats, area_mm2: Floats) -> Doubles:
    """Return views × red and green × BINS, over the peel that each view answers for."""
    weights = area_mm2.repeat(2, axis=1).repeat(2, axis=2)
    return np.stack([histograms(cells[:, plane], weights, *RANGES[plane]) for plane in RANGES], 1)


def fit_gaussian(shares: Doubles) -> tuple[Doubles, Doubles]:
    """Return the μ and σ of each histogram, in bins."""
    bins = np.arange(BINS)[:, None]
    mean = shares @ bins
    return mean, np.sqrt((shares @ bins**2 - mean**2).clip(0) + 1 / 12)


def segment_errors(shares: Doubles) -> Doubles:
    """Return I = |Σ h(x) − g(x)| over each segment of each histogram."""
    mean, spread = fit_gaussian(shares)
    ends = np.floor(mean + SEGMENT_ENDS * spread + 0.5)  # the first bin of the next segment
    below = (shares[..., None, :] * (np.arange(BINS) < ends[..., None])).sum(axis=-1)
    excess = below - ndtr((ends - 0.5 - mean) / spread)
    return np.asarray(abs(np.diff(excess, prepend=0, append=0)))


def histogram_inputs(views: Views) -> Floats:
    """Return the ten inputs of each view: the red segments' errors, then the green ones'."""
    shares = colour_histograms(planes_of(views.pixels).cells, views.area_mm2)
    return segment_errors(shares).reshape(views.count, -1).astype(np.float32)


def not_cleared(logits: Floats, sound_below: float) -> tuple[int, ...]:
    """Return the views that go on to the masks, given outputs for sound and for blemished."""
    return tuple(np.flatnonzero(~(logits[:, 1] - logits[:, 0] < sound_below)).tolist())


def flag_views(network: Network, sound_below: float, views: Views) -> tuple[int, ...]:
    """Return the views that the histogram network does not clear."""
    return not_cleared(network(segment_errors=histogram_inputs(views))["logits"], sound_below)
