import numpy as np
import pytest

from gradingd.vision import masks, review
from gradingd.vision.network import Network, store_network
from tests.vision.literal import ball_views

TILES = np.array([16 * 32 + 16, 16 * 32 + 17])


def constant(features, shares, hidden=()):
    """A network that gives these shares whatever it reads."""
    sizes = [1, *hidden]
    layers = [(np.zeros((1, units)), np.zeros(units)) for units in hidden]
    layers.append((np.zeros((sizes[-1], len(shares))), np.log(np.add(shares, 1e-9))))
    return Network.load(store_network((0,), layers), features)


@pytest.mark.parametrize(
    ("verdict", "covers"),
    [
        ([0.25, 0, 0.75, 0, 0], [0.6, 0.6]),
        ([0.15, 0, 0.45, 0, 0, 0.4], [0.6, 0.6]),
        ([0.1, 0, 0.3, 0, 0, 0.6], []),
        ([0.9, 0, 0.1, 0, 0], []),
    ],
    ids=["no output for absence", "more likely there", "more likely absent", "all but sound"],
)
def test_a_region_takes_the_reviews_class_and_size_unless_it_is_absent(verdict, covers):
    tiles = constant(masks.FEATURES, [0.6, 0.4, 0, 0, 0], [review.HIDDEN])

    found = review.find_blemishes(ball_views(), TILES, tiles, constant(review.FEATURES, verdict))

    assert found[:, masks.SEVERE].tolist() == pytest.approx(covers, abs=1e-3)
