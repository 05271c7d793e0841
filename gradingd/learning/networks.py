"""Training the cascade's networks, each on what the step before it lets through."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.ndimage import maximum_filter

from gradingd.errors import InputError
from gradingd.learning.examples import Example
from gradingd.learning.fitting import Design, Fitted, fit
from gradingd.vision import histogram, masks, review, stem
from gradingd.vision.candidates import choose_candidates
from gradingd.vision.model import Model, make_model
from gradingd.vision.model_header import StoredModel
from gradingd.vision.network import Network
from gradingd.vision.regions import join_tiles
from gradingd.vision.summary import SUMMARY
from gradingd.vision.views import Floats, Indices, Records
from gradingd.vision.zernike import DISC

Report = Callable[[str], None]

HISTOGRAM = Design(tuple(range(histogram.FEATURES)), (32, 16), epochs=30, penalty=0.02)
SCREEN = Design(tuple(range(SUMMARY)), (32, 16), epochs=12)
MASKS = Design(tuple(range(masks.FEATURES)), (128, 64, review.HIDDEN), epochs=26, penalty=0.01)
REVIEW = Design(tuple(range(review.FEATURES)), (64, 32), epochs=40, penalty=1.0)
STEM = Design(stem.INVARIANT_FEATURES, (96, 32), epochs=20, penalty=0.8)

# Of what is blemished, the share that each of the two sieves may let pass as sound.
_VIEWS_MISSED = 0.005
_TILES_MISSED = 0.01
# A wholly rotten view says little more than a few of its tiles do.
_MOST_TILES = 100
_SOUND_SUSPECTS_KEPT = 0.5
_DECISIVE_MM2 = 120  # larger regions count no more towards the review
_STEM_COPIES = 5
_MIN_EXAMPLES = 10


def require(what: str, count: int | np.integer) -> None:
    """Refuse to learn a class from almost nothing."""
    if count < _MIN_EXAMPLES:
        raise InputError(
            f"the fruit shows only {count} {what}, and training needs {_MIN_EXAMPLES}. "
            "Record more fruit."
        )


def view_samples(
    examples: Sequence[Example], screen: Network | None = None
) -> tuple[Floats, Indices]:
    """Return each view's histogram features, and whether it is blemished."""
    features = np.concatenate([histogram.Histograms(e.views, screen).features for e in examples])
    return features, np.array(
        [e.is_blemished(v) for e in examples for v in range(e.views.count)], int
    )


def train_histogram(
    design: Design,
    examples: Sequence[Example],
    missed: float,
    seed: int,
    screen: Fitted | None = None,
) -> Fitted:
    """Fit the first network, and bias it towards downgrading on views that it has not seen."""
    features, blemished = view_samples(examples, screen.network(SUMMARY) if screen else None)
    require("sound views", np.count_nonzero(blemished == 0))
    require("blemished views", np.count_nonzero(blemished))
    held = np.arange(len(features)) % 35 < 7
    network = fit(design, features[~held], blemished[~held], seed)
    network.shift(-float(np.quantile(network(features[held & (blemished == 1)]), missed)))
    return network.with_two_outputs()


def tile_samples(
    examples: Sequence[Example], screen: Fitted | None, sound_share: float, seed: int
) -> tuple[Floats, Floats]:
    """Return the features and true cover of tiles that pass the screen.

    Tiles fall across blemishes at every offset, so these are the paper's translated samples.
    """
    rng, rows, covers = np.random.default_rng(seed), [], []
    sieve = screen.network(SUMMARY) if screen else None
    for example in examples:
        for view, suspect in enumerate(histogram.Histograms(example.views, sieve).suspect):
            tiles = np.flatnonzero(example.views.facing[view])
            cover = example.cover(view)[tiles]
            sound = cover[:, 0] == 1
            whole = cover[:, 0] == 0
            chance = np.where(
                sound, sound_share, np.where(whole, _MOST_TILES / (whole.sum() + 1), 1)
            )
            keep = (rng.random(len(tiles)) < chance) & suspect[tiles]
            rows.append(masks.tile_features(example.views, view, tiles[keep]))
            covers.append(cover[keep])
    return np.concatenate(rows), np.concatenate(covers)


def _fit_shares(design: Design, features: Floats, shares: Floats, seed: int) -> Fitted:
    """Fit probabilities to weighted shares, by showing a row once for each class in it."""
    for kind, name in enumerate(
        ("sound peel", "light defects", "severe defects", "decay", "stems")
    ):
        require(f"samples of {name}", np.count_nonzero(shares[:, kind]))
    rows, kinds = np.nonzero(shares)
    return fit(design, features, kinds, seed, shares[rows, kinds], rows)


def train_screen(examples: Sequence[Example], seed: int) -> Fitted:
    """Fit the small network that spares most tiles the masks."""
    features, cover = tile_samples(examples[::2], None, 0.1, seed)
    blemished = 1 - cover[:, 0]
    network = fit(SCREEN, features, blemished > 0.1, seed)
    logits = network(features)[:, 0]
    line = np.quantile(logits, _TILES_MISSED, weights=blemished, method="inverted_cdf")
    network.shift(-float(line))
    return network


def train_masks(examples: Sequence[Example], screen: Fitted, seed: int) -> Fitted:
    """Fit the mask network, so that its probabilities are shares of a tile's area."""
    features, cover = tile_samples(examples, screen, _SOUND_SUSPECTS_KEPT, seed)
    cover[cover[:, 0] == 1] /= _SOUND_SUSPECTS_KEPT
    return _fit_shares(MASKS, features, cover, seed)


def _suspects(example: Example, screen: Network | None) -> Indices:
    return np.flatnonzero(histogram.Histograms(example.views, screen).suspect)


def train_review(examples: Sequence[Example], screen: Network, tiles: Network, seed: int) -> Fitted:
    """Fit the network that corrects a region, to the true areas under the region's tiles."""
    rows, targets, sizes = [], [], []
    for example in examples:
        views = example.views
        found, hidden = masks.apply_masks(views, _suspects(example, screen), tiles)
        regions, owners = join_tiles(views, found)
        # A region also answers for the edge of its blemish that the masks have missed.
        places = found[:, masks.PLACE].astype(int)
        grid = np.full(views.facing.shape, -1)
        grid.flat[places] = owners
        numbers = np.where(grid < 0, maximum_filter(grid, (1, 3, 3)), grid).ravel()
        near = (numbers >= 0) & (views.facing.ravel() > 0)
        true = np.concatenate([example.cover(view) for view in range(views.count)])
        true[:, 0] = 0
        true[places, 0] = found[:, masks.LIGHT :].sum(axis=1) * review.HEADROOM
        sums = np.zeros((len(regions), true.shape[1]), np.float32)
        np.add.at(sums, numbers[near], true[near])
        sums[:, 0] = np.maximum(sums[:, 0] - sums[:, 1:].sum(axis=1), 0)
        rows.append(review.region_features(found, hidden, regions, owners))
        targets.append(sums / sums.sum(axis=1, keepdims=True))
        sizes.append(regions["seen_mm2"])
    shares = np.concatenate(targets)
    weights = np.minimum(np.concatenate(sizes), _DECISIVE_MM2).astype(np.float32) ** 0.7
    return _fit_shares(REVIEW, np.concatenate(rows), shares * weights[:, None], seed)


def candidates_of(
    example: Example, screen: Network | None, tiles: Network, reviewer: Network | None = None
) -> Records:
    """Return the regions that the stem network would be asked about."""
    views = example.views
    found = review.find_blemishes(views, _suspects(example, screen), tiles, reviewer)
    return choose_candidates(views, found, masks.sees_stems(tiles))


def stem_samples(
    examples: Sequence[Example], candidates_in: Callable[[Example], Records], seed: int
) -> tuple[Floats, Indices]:
    """Return candidates' Zernike features, turned, scaled and shifted, and which are stems."""
    rng, rows, stems = np.random.default_rng(seed), [], []
    for example in examples:
        candidates = candidates_in(example)
        for _ in range(_STEM_COPIES if len(candidates) else 0):
            turn = rng.uniform(0.85, 1.15) * np.exp(1j * rng.uniform(0, 2 * np.pi))
            points = (DISC[0] + 1j * DISC[1]) * turn + complex(*rng.normal(0, 0.04, 2))
            disc = np.array([points.real, points.imag], np.float32)
            rows.append(stem.zernike_features(example.views, candidates, disc))
            stems += [example.is_stem(candidate) for candidate in candidates]
    require("stems", sum(stems) // _STEM_COPIES)
    require("stem-sized defects", (len(stems) - sum(stems)) // _STEM_COPIES)
    return np.concatenate(rows), np.array(stems, int)


def train_networks(examples: Sequence[Example], seed: int, report: Report) -> Model:
    """Return the default configuration of the cascade, trained on these examples."""
    report("screening network")
    screen = train_screen(examples, seed)
    report("histogram network")
    first = train_histogram(HISTOGRAM, examples, _VIEWS_MISSED, seed, screen)
    report("mask network")
    second = train_masks(examples, screen, seed)
    report("review network")
    sieve, tiles = screen.network(SUMMARY), second.network(masks.FEATURES)
    reviewer = train_review(examples, sieve, tiles, seed)
    report("stem network")
    nets = sieve, tiles, reviewer.network(review.FEATURES)
    samples = stem_samples(examples, lambda example: candidates_of(example, *nets), seed)
    third = fit(STEM, *samples, seed).with_two_outputs()
    stored = first.stored(), screen.stored(), second.stored(), third.stored()
    return make_model(StoredModel(*stored, review=reviewer.stored()))
