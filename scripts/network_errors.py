"""The errors of each network by itself, in the terms of the table of Recce et al., section 6.

"Down" is a good sample taken for a bad one, and "over" is a bad sample taken for a good one. Every
network sees all samples, whatever the step before it would have cleared.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradingd.capture.views import RADIUS_PX, SIDE_PX, TILE_PX, TILES, Floats, Records, Views
from gradingd.fruit import Mark
from gradingd.learning.training.examples import BLEMISHES, Example
from gradingd.vision.model import Model, make_model
from gradingd.vision.papers.regions import distances_mm
from gradingd.vision.papers.stem import find_candidates
from gradingd.vision.papers.steps import STEM_RULES
from gradingd.vision.tiles import BLOSSOM, CANDIDATE, TILE

# A square is what the paper's masks span: about 10 mm across, and 95 mm².
_SQUARE_TILES = 4
_CLEARLY_BLEMISHED = 0.1
_CALLED_BLEMISHED = 0.01
_SAME_PLACE_MM, _MARK_REACH_MM = 8.0, 5.0
_EVEN_ODDS = {"min_stem_odds": 0.0, "min_photo_stem_odds": 0.0, "decisive_mm2": 1e-6}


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


class NetworkErrors:
    """A model's errors, by view, by square of peel and by place that may be the stem."""

    def __init__(self, model: Model) -> None:
        self.histogram, self.defect, self.stem = Errors(), Errors(), Errors()
        # Asked about one candidate at even odds, the stem step gives its network's own verdict.
        thresholds = tuple((dict(model.stored.thresholds) | _EVEN_ODDS).items())
        self._steps = make_model(replace(model.stored, thresholds=thresholds)).steps
        self._cuts_patches = model.stored.method in ("recce", "fisher", "ingrassia")

    def add_example(self, example: Example) -> None:
        """Count a fruit whose every pixel has a label."""
        views, each = example.views, range(example.views.count)
        flagged, (found, tiles) = self._steps.flag_views(views), self._search(views)
        self.histogram.add(map(example.is_blemished, each), (view in flagged for view in each))

        true = _squares(example.whole_cover()[:, 1 : 1 + len(BLEMISHES)].sum(axis=1)).mean(axis=1)
        clear = (true == 0) | (true >= _CLEARLY_BLEMISHED)
        clear &= _squares(views.facing).all(axis=1) & _squares(views.area_mm2).any(axis=1)
        self.defect.add(true[clear] > 0, _squares(found)[clear].mean(axis=1) >= _CALLED_BLEMISHED)

        asked = self._steps.find_candidates(views, tiles)
        self.stem.add((not example.is_stem(one) for one in asked), self._defects(views, asked))
        # A model that asks about only some stem-sized regions has called the others defects.
        for region in find_candidates(STEM_RULES, views, tiles):
            if not (distances_mm(views.poses, asked, region) <= _SAME_PLACE_MM).any():
                self.stem.add([not example.is_stem(region)], [True])

    def add_photo(self, views: Views, marks: Sequence[Mark]) -> None:
        """Count a photo with some labelled points. Its other peel is not known to be sound."""
        found, tiles = self._search(views)
        self.histogram.add([True], [bool(self._steps.flag_views(views))])
        asked = self._steps.find_candidates(views, tiles)
        for mark in marks:
            x, y, _ = views.to_picture(mark)
            left, top = (max(round(at / TILE_PX - _SQUARE_TILES / 2), 0) for at in (x, y))
            square = found[0, top : top + _SQUARE_TILES, left : left + _SQUARE_TILES]
            self.defect.add([True], [square.sum() / _SQUARE_TILES**2 >= _CALLED_BLEMISHED])
            # The papers tested on patches that were cut around each stem and defect.
            u, v = ((at - SIDE_PX / 2) / RADIUS_PX for at in (x, y))
            near = np.array([(0, u, v, 1, 1, 0)], CANDIDATE)
            if not self._cuts_patches:
                near = asked[distances_mm(views.poses, asked, near[0]) <= _MARK_REACH_MM]
            self.stem.add([mark.kind == "defect"], [all(self._defects(views, near))])

    def _search(self, views: Views) -> tuple[Floats, Records]:
        """Return the share of each tile that is called a defect or the stem, and those tiles."""
        tiles, found = self._steps.find_tiles(views, tuple(range(views.count))), 0 * views.facing
        shares = tiles["shares"][:, :BLOSSOM].sum(axis=1)
        found[tiles["view"], tiles["row"], tiles["column"]] = shares
        return found, tiles

    def _defects(self, views: Views, candidates: Records) -> list[bool]:
        no_tiles = np.empty(0, TILE)
        alone = (self._steps.remove_ends(views, no_tiles, one) for one in candidates[:, None])
        return [not len(stems) for _, stems in alone]


def _squares(tiles: Floats) -> Floats:
    """Regroup the tiles of some views as one row for each square."""
    across = TILES // _SQUARE_TILES
    grouped = tiles.reshape(-1, across, _SQUARE_TILES, across, _SQUARE_TILES).swapaxes(2, 3)
    return grouped.reshape(-1, _SQUARE_TILES**2)
