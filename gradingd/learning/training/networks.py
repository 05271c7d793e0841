"""Training the cascade's three networks, and the thresholds that go with them."""

from collections.abc import Sequence

from gradingd.capture.views import Records, Views
from gradingd.learning.training.examples import Example
from gradingd.learning.training.histogram_network import train_histogram
from gradingd.learning.training.mask_network import train_masks
from gradingd.learning.training.stem_network import train_stem
from gradingd.learning.training.torch_training import Report
from gradingd.network import Network
from gradingd.vision.colour import GREEN_RULES
from gradingd.vision.defects import DefectRules
from gradingd.vision.masks import find_tiles
from gradingd.vision.model import Model, make_model
from gradingd.vision.model_header import StoredModel
from gradingd.vision.stem import EndRules, find_candidates

# These were chosen on simulated fruit. The model file carries them.
DEFECT_RULES = DefectRules(
    min_tile_cover=0.03,
    min_peak_cover=0.12,
    min_defect_mm2=0.7,
    severe_weight=2.0,
    decay_weight=1.5,
    min_decay_share=0.5,
    min_decay_mm2=45.0,
    min_joining_cover=0.15,
    area_gain=1.04,
    small_rot_mm2=100.0,
    small_rot_weight=10.0,
)
# Shade raises the size of a colour index, so peel looks a little greener than it is.
SEEN_GREEN_RULES = GREEN_RULES._replace(green_below=-7.8)
END_RULES = EndRules(
    min_candidate_mm2=0.4,
    min_stem_odds=-0.25,
    min_blossom_odds=0.0,
    end_radius_mm=3.0,
    end_odds_gain=10_000.0,
    end_reach_mm=14.0,
    min_ring_mm2=30.0,
)


def train_networks(
    examples: Sequence[Example], seed: int, report: Report, steps: int | None = None
) -> Model:
    """Return the default configuration of the cascade. `steps` are the mask network's."""
    report("histogram network")
    histogram, sound_below = train_histogram(examples, seed)
    masks = train_masks(examples, seed, lambda text: report(f"mask network, {text}"), steps)
    report("stem network")
    network = Network(masks)

    def candidates_of(views: Views) -> Records:
        tiles = find_tiles(network, DEFECT_RULES.min_tile_cover, views, tuple(range(views.count)))
        return find_candidates(END_RULES, views, tiles)

    networks = {
        "histogram": histogram,
        "masks": masks,
        "stem": train_stem(examples, candidates_of, seed),
    }
    thresholds = {"sound_below": sound_below} | SEEN_GREEN_RULES._asdict()
    thresholds |= DEFECT_RULES._asdict() | END_RULES._asdict()
    return make_model(StoredModel("default", tuple(networks.items()), tuple(thresholds.items())))
