"""The errors of each network by itself, in the terms of the table of Recce et al., section 6.

"Down" is a good sample taken for a bad one, and "over" is a bad sample taken for a good one. Every
network sees all samples, whatever the step before it would have cleared.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gradingd.capture.views import RADIUS_PX, SIDE_PX, TILE_PX, TILES, Floats, Records, Views
from gradingd.fruit import NOMINAL_DIAMETER_MM, Mark
from gradingd.learning.examples import Example
from gradingd.vision import cascade, masks
from gradingd.vision.candidates import choose_candidates, tiles_under
from gradingd.vision.ends import end_odds, find_ends
from gradingd.vision.histogram import Histograms
from gradingd.vision.model import Model
from gradingd.vision.regions import REGION, join_tiles
from gradingd.vision.review import find_blemishes

# A square is what the paper's masks span: about 10 mm across, and 95 mm².
_SQUARE_TILES = 4
_CLEARLY_BLEMISHED = 0.1
_CALLED_BLEMISHED = 0.01
_MARK_REACH = 5 / (NOMINAL_DIAMETER_MM / 2)  # 5 mm, in u and v
_PLACE = ["view", "stem_u", "stem_v"]


@dataclass(slots=True)
class Errors:
    """Down errors among good samples, and over errors among bad ones."""

    down: int = 0
    good: int = 0
    over: int = 0
    bad: int = 0

    def add(self, is_bad: Iterable[bool], called_bad: Iterable[bool]) -> None:
        """Count some more samples."""
        for bad, called in zip(map(bool, is_bad), map(bool, called_bad), strict=True):
            self.good, self.bad = self.good + (not bad), self.bad + bad
            self.down += called and not bad
            self.over += bad and not called


@dataclass(slots=True)
class NetworkErrors:
    """A model's errors, by view, by square of peel and by stem-sized region."""

    model: Model
    histogram: Errors = field(default_factory=Errors)
    defect: Errors = field(default_factory=Errors)
    stem: Errors = field(default_factory=Errors)
    stem_step: Errors = field(default_factory=Errors)  # once a fruit's candidates have competed

    def add_example(self, example: Example) -> None:
        """Count a fruit whose every pixel has a label."""
        views, each = example.views, range(example.views.count)
        flagged, found, tiles = self._search(views)
        self.histogram.add(map(example.is_blemished, each), (view in flagged for view in each))

        true = _squares(1 - example.whole_cover()[:, 0]).mean(axis=1)
        clear = (true == 0) | (true >= _CLEARLY_BLEMISHED)
        clear &= _squares(views.facing).all(axis=1) & _squares(views.area_mm2).any(axis=1)
        self.defect.add(true[clear] > 0, _squares(found)[clear].mean(axis=1) >= _CALLED_BLEMISHED)

        asked = cascade.stem_candidates(self.model, views, tiles)
        stems, _ = find_ends(self.model, views, asked)
        defects = [not example.is_stem(region) for region in asked]
        self.stem.add(defects, self._defects(views, asked))
        self.stem_step.add(defects, (place not in stems[_PLACE] for place in asked[_PLACE]))
        # A model that asks about only some stem-sized regions has called the others defects.
        defects = _passed_over(example, tiles[~tiles_under(views, tiles, np.append(asked, stems))])
        for errors in (self.stem, self.stem_step):
            errors.add(defects, [True] * len(defects))

    def add_photo(self, views: Views, marks: Sequence[Mark]) -> None:
        """Count a photo with some labelled points. Its other peel is not known to be sound."""
        flagged, found, tiles = self._search(views)
        self.histogram.add([True], [bool(flagged)])
        asked = cascade.stem_candidates(self.model, views, tiles)
        for mark in marks:
            x, y, _ = views.to_picture(mark)
            left, top = (max(round(at / TILE_PX - _SQUARE_TILES / 2), 0) for at in (x, y))
            square = found[0, top : top + _SQUARE_TILES, left : left + _SQUARE_TILES]
            self.defect.add([True], [square.sum() / _SQUARE_TILES**2 >= _CALLED_BLEMISHED])
            near = self._candidates_at(asked, *((at - SIDE_PX / 2) / RADIUS_PX for at in (x, y)))
            self.stem.add([mark.kind == "defect"], [all(self._defects(views, near))])

    def _search(self, views: Views) -> tuple[tuple[int, ...], Floats, Floats]:
        """Return the flagged views, the blemished share of each tile, and the blemished tiles."""
        histograms = Histograms(views, self.model.screen)
        suspects = np.flatnonzero(histograms.suspect)
        tiles = find_blemishes(views, suspects, self.model.masks, self.model.review)
        found = np.zeros_like(views.facing)
        found.flat[tiles[:, masks.PLACE].astype(int)] = tiles[:, masks.LIGHT :].sum(axis=1)
        return cascade.flag_views(self.model, histograms), found, tiles

    def _defects(self, views: Views, candidates: Records) -> list[bool]:
        return [odds <= 0 for odds in end_odds(self.model, views, candidates).stem]

    def _candidates_at(self, asked: Records, u: float, v: float) -> Records:
        if masks.sees_stems(self.model.masks):  # its stem network reads what its masks saw
            near = [math.dist((r["stem_u"], r["stem_v"]), (u, v)) <= _MARK_REACH for r in asked]
            return asked.compress(near)
        # The papers tested on patches that were cut around each stem and defect.
        patch = np.zeros(1, REGION)
        patch["stem_u"], patch["stem_v"], patch["seen_mm2"] = u, v, 1
        return patch


def _passed_over(example: Example, tiles: Floats) -> list[bool]:
    """Tell which stem-sized regions are defects, by their own tiles: rot may ring a stem."""
    views, places = example.views, tiles[:, masks.PLACE].astype(int)
    regions, owners = join_tiles(views, tiles)
    cover = example.whole_cover()[places]
    leads = np.bincount(
        owners, cover[:, masks.STEM] - cover[:, masks.LIGHT : masks.STEM].sum(axis=1)
    )
    sized = choose_candidates(views, tiles, False)
    return [lead <= 0 for region, lead in zip(regions, leads, strict=True) if region in sized]


def _squares(tiles: Floats) -> Floats:
    """Regroup the tiles of some views as one row for each square."""
    across = TILES // _SQUARE_TILES
    grouped = tiles.reshape(-1, across, _SQUARE_TILES, across, _SQUARE_TILES).swapaxes(2, 3)
    return grouped.reshape(-1, _SQUARE_TILES**2)
