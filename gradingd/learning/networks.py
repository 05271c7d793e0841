"""Training the cascade's networks, each on what the step before it lets through."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter

from gradingd.capture.images import Label
from gradingd.capture.views import TILE_PX, Floats, Indices, Records
from gradingd.learning.examples import Example
from gradingd.learning.fitting import Design, Fitted, as_shares, fit, fit_pooled, require
from gradingd.learning.stems import train_stem
from gradingd.vision import histogram, masks, review
from gradingd.vision.candidates import choose_candidates
from gradingd.vision.model import Model, make_model
from gradingd.vision.model_header import StoredModel
from gradingd.vision.network import Network
from gradingd.vision.regions import join_tiles
from gradingd.vision.summary import SUMMARY

Report = Callable[[str], None]

HISTOGRAM = Design(tuple(range(histogram.FEATURES)), (32, 16), epochs=20, decay=0.3)
WORST = Design(tuple(range(histogram.WORST_FEATURES)), (64, 32))
SCREEN = Design(tuple(range(SUMMARY)), (32, 16), epochs=10, decay=0.05)
MASKS = Design(tuple(range(masks.FEATURES)), (128, 64, review.HIDDEN), epochs=18, decay=0.4)
REFINED_MASKS = replace(MASKS, epochs=2, pace=0.15)
REVIEW = Design(tuple(range(review.FEATURES)), (64, 32), epochs=20, decay=1.0)

# Of what is blemished, the share that each of the two sieves may let pass as sound.
_VIEWS_MISSED = 0.007
_TILES_MISSED = 0.01
# A wholly rotten view says little more than a few of its tiles do.
_MOST_TILES = 50
_SOUND_SUSPECTS_KEPT = 0.5
_SOUND_TILES_KEPT = 0.05
_SCREEN_SOUND_WEIGHT = 0.3
_PLAIN_COVER = 0.25  # of a tile that the screen should be sure of
_DECISIVE_MM2 = 120  # larger regions count no more towards the review
_ABSENT_FACTOR = 0.2  # of a region's area; with less that is truly blemished, it is a false alarm
# Real light makes more of clean peel look blemished than a studio's does, so there it counts more.
_LOOK_ALIKES = 4


def train_histogram(
    design: Design,
    examples: Sequence[Example],
    missed: float,
    seed: int,
    screen: Network | None = None,
) -> tuple[Fitted, Fitted | None]:
    """Fit the first network, and with a screen the one that reads the worst tiles for it.

    It is biased towards downgrading on frames that it has not seen.
    """
    rows, tiles, truth, unseen = [], [], [], []
    for number, example in enumerate(examples):
        histograms, each = histogram.Histograms(example.views, screen), range(example.views.count)
        rows.append(histograms.features)
        tiles.append(histograms.worst)
        truth += [example.is_blemished(view) for view in each]
        unseen += [example.views.from_mirrors and number % 5 == 0] * len(each)
    features, worst = np.concatenate(rows), np.concatenate(tiles)
    blemished, held = np.array(truth), np.array(unseen)
    require("sound views", np.count_nonzero(~blemished))
    require("blemished views", np.count_nonzero(blemished))
    shares, inner = as_shares(blemished[~held]), None
    if screen:
        network, inner = fit_pooled(design, features[~held], WORST, worst[~held], shares, seed)
        features = inner.network(histogram.WORST_FEATURES).pool(features, worst)
    else:
        network = fit(design, features[~held], shares, seed)
    network.shift(-float(np.quantile(network(features[held & blemished]), missed)))
    return network.with_two_outputs(), inner


def tile_samples(
    examples: Sequence[Example],
    screen: Network | None,
    kept: tuple[float, float],
    seed: int,
    columns: int = masks.FEATURES,
    clean_weight: float = 1,
) -> tuple[Floats, Floats]:
    """Return the first features and the true cover of tiles. Sound ones are thinned and weighted.

    `kept` is the share to keep of sound tiles that the screen suspects, and of those that it
    clears. If the second is 0, no cleared tile is kept at all. `clean_weight` is that of a photo's
    tiles far from any blemish. Tiles fall across blemishes at every offset, so these are the
    paper's translated samples.
    """
    rng, rows, covers = np.random.default_rng(seed), [], []
    for example in examples:
        for view, suspect in enumerate(histogram.Histograms(example.views, screen).suspect):
            tiles = np.flatnonzero(example.views.facing[view] if kept[1] else suspect)
            cover = example.cover(view)[tiles]
            sound, whole = cover[:, 0] == 1, cover[:, 0] == 0
            chance = np.where(sound, np.where(suspect[tiles], *kept), 1)
            cover /= chance[:, None]
            if clean_weight != 1 and not example.views.from_mirrors:
                near = maximum_filter(example.labels[view] > Label.PEEL, 2 * TILE_PX + 1)
                cover[~near[2::TILE_PX, 2::TILE_PX].ravel()[tiles] & sound] *= clean_weight
            chance[whole] = _MOST_TILES / (whole.sum() + 1)
            keep = rng.random(len(tiles)) < chance
            features = masks.tile_features(example.views, view, tiles[keep])
            rows.append(np.ascontiguousarray(features[:, :columns]))
            covers.append(cover[keep])
    return np.concatenate(rows), np.concatenate(covers)


def _fit_shares(design: Design, features: Floats, shares: Floats, seed: int) -> Fitted:
    for kind, name in enumerate(
        ("sound peel", "light defects", "severe defects", "decay", "stems")
    ):
        require(f"samples of {name}", np.count_nonzero(shares[:, kind]))
    return fit(design, features, shares, seed)


def train_screen(examples: Sequence[Example], seed: int, rough: Fitted | None = None) -> Fitted:
    """Fit the small network that spares most tiles the masks.

    It sees every sound tile that fools a `rough` one, and few of the others.
    """
    sieve = rough.network(SUMMARY) if rough else None
    kept = (1 if rough else _SOUND_TILES_KEPT, _SOUND_TILES_KEPT / 2)
    features, cover = tile_samples(examples, sieve, kept, seed, SUMMARY)
    blemished = cover[:, 1:].sum(axis=1)
    require("blemished tiles", np.count_nonzero(blemished))
    plain = np.minimum(blemished / _PLAIN_COVER, 1)
    sound = np.where(blemished > 0, 1 - plain, cover[:, 0] * _SCREEN_SOUND_WEIGHT)
    network = fit(SCREEN, features, np.column_stack([sound, plain]), seed)
    logits = network(features)[:, 0]
    line = np.quantile(logits, _TILES_MISSED, weights=blemished, method="inverted_cdf")
    network.shift(-float(line))
    return network


def _mask_samples(examples: Sequence[Example], screen: Network, seed: int) -> tuple[Floats, Floats]:
    kept = (_SOUND_SUSPECTS_KEPT, 0)
    return tile_samples(examples, screen, kept, seed, clean_weight=_LOOK_ALIKES)


def train_masks(
    examples: Sequence[Example], screen: Network, seed: int, rare_defects: Sequence[Example] = ()
) -> Fitted:
    """Fit the mask network, so that its probabilities are shares of a tile's area.

    Rare defects are added in a short, slow second round, which leaves the rest much as it was.
    """
    network = _fit_shares(MASKS, *_mask_samples(examples, screen, seed), seed)
    if not rare_defects:
        return network
    samples = _mask_samples([*examples[::2], *rare_defects], screen, seed)
    return fit(REFINED_MASKS, *samples, seed, start=network)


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
        true = example.whole_cover()
        true[:, 0] = 0
        true[places, 0] = found[:, masks.LIGHT :].sum(axis=1) * review.HEADROOM
        sums = np.zeros((len(regions), true.shape[1]), np.float32)
        np.add.at(sums, numbers[near], true[near])
        sums[:, 0] = np.maximum(sums[:, 0] - sums[:, 1:].sum(axis=1), 0)
        rows.append(review.region_features(found, hidden, regions, owners))
        targets.append(sums / sums.sum(axis=1, keepdims=True))
        sizes.append(regions["seen_mm2"])
    shares = np.concatenate(targets)
    absent = shares[:, 1:].sum(axis=1, keepdims=True) * review.HEADROOM < _ABSENT_FACTOR
    shares = np.hstack([shares * ~absent, absent])
    weights = np.minimum(np.concatenate(sizes), _DECISIVE_MM2).astype(np.float32) ** 0.7
    return _fit_shares(REVIEW, np.concatenate(rows), shares * weights[:, None], seed)


def candidates_of(
    example: Example, screen: Network | None, tiles: Network, reviewer: Network | None = None
) -> Records:
    """Return the regions that the stem network would be asked about."""
    views = example.views
    found = review.find_blemishes(views, _suspects(example, screen), tiles, reviewer)
    return choose_candidates(views, found, masks.sees_stems(tiles))


def train_networks(
    examples: Sequence[Example],
    seed: int,
    report: Report,
    rare_defects: Sequence[Example] = (),
    hard_stems: Sequence[Example] = (),
) -> Model:
    """Return the default configuration of the cascade, trained on these examples.

    The picked examples are kept from the first steps, whose balance they would upset.
    """
    report("screening network")
    screen = train_screen(examples[::2], seed, train_screen(examples[::8], seed))
    sieve = screen.network(SUMMARY)
    report("histogram network")
    first, worst = train_histogram(HISTOGRAM, examples, _VIEWS_MISSED, seed, sieve)
    report("mask network")
    second = train_masks(examples, sieve, seed, rare_defects)
    report("review network")
    tiles = second.network(masks.FEATURES)
    examples = [*examples, *rare_defects, *hard_stems]
    reviewer = train_review(examples, sieve, tiles, seed)
    report("stem network")
    nets = sieve, tiles, reviewer.network(review.FEATURES)
    third, wedges = train_stem(examples, lambda example: candidates_of(example, *nets), seed)
    return make_model(
        StoredModel(
            *(first.stored(), screen.stored(), second.stored(), third.stored()),
            review=reviewer.stored(),
            worst=worst.stored() if worst else None,
            sectors=wedges.stored(),
        )
    )
