import numpy as np

from gradingd.capture.images import Label
from gradingd.capture.views import SIDE_PX
from gradingd.fruit import Mark
from gradingd.learning.training.examples import Example
from gradingd.perceptron import perceptron_graph
from gradingd.vision.colour import GREEN_RULES
from gradingd.vision.model import make_model
from gradingd.vision.model_header import StoredModel
from gradingd.vision.papers.stem import MOMENTS
from gradingd.vision.papers.steps import THRESHOLDS
from scripts.network_errors import Errors, NetworkErrors
from tests.drawn import ORANGE
from tests.vision.literal import ball_views


def line(reads, inputs, biases, slope=0):
    matrix = np.zeros((inputs, 2))
    matrix[4, 0] = slope
    return perceptron_graph([(matrix, np.array(biases))], reads, "logits")


def plain_model(clears_views, sees_stems, **thresholds):
    """Its masks find spots that are less red than their surroundings, by the fifth mask alone."""
    networks = (
        ("histogram", line("segment_errors", 10, [clears_views, not clears_views])),
        ("masks", line("responses", 10, [-20, 0], slope=-1000)),
        ("stem", line("moments", len(MOMENTS), [not sees_stems, sees_stems])),
    )
    limits = THRESHOLDS | GREEN_RULES._asdict() | thresholds
    return make_model(StoredModel("recce", networks, tuple(limits.items())))


def spotted():
    """A stem and a dark defect that the masks see, and a defect of the peel's own colour."""
    views = ball_views(np.reshape(ORANGE, (3, 1, 1)))
    labels = np.full((views.count, SIDE_PX, SIDE_PX), Label.PEEL, np.uint8)
    spot = np.s_[68:76, 68:76]
    labels[0][spot], labels[1][spot], labels[2][spot] = Label.STEM, Label.SEVERE, Label.LIGHT
    labels[3, 70:72, 70:72] = Label.LIGHT  # blemishes its view, but its square is left out
    views.pixels[:2, 0, *spot] = 60
    return Example(views, labels)


def test_errors_are_counted_within_their_own_class():
    errors = Errors()
    errors.add([False, False, False, True, True], [True, False, False, False, False])
    assert errors == Errors(down=1, good=3, over=2, bad=2)


def test_a_labelled_fruit_is_counted_by_view_square_and_region():
    flagging = NetworkErrors(plain_model(clears_views=False, sees_stems=False))
    clearing = NetworkErrors(plain_model(clears_views=True, sees_stems=True))

    flagging.add_example(spotted())
    clearing.add_example(spotted())

    assert flagging.histogram == Errors(down=2, good=2, over=0, bad=4)
    assert clearing.histogram == Errors(down=0, good=2, over=4, bad=4)
    squares = flagging.defect
    assert (squares.down, squares.over, squares.bad) == (0, 1, 3)
    assert squares.good % 6 == 6 - 4  # six like views, less the four squares with a label
    assert clearing.defect == squares
    assert flagging.stem == Errors(down=1, good=1, over=0, bad=1)
    assert clearing.stem == Errors(down=0, good=1, over=1, bad=1)


def test_a_region_that_a_model_never_asks_about_counts_as_called_a_defect():
    errors = NetworkErrors(plain_model(clears_views=False, sees_stems=True, min_stem_mm2=999.0))
    errors.add_example(spotted())
    assert errors.stem == Errors(down=1, good=1, over=0, bad=1)


def test_marks_are_found_where_they_lie_in_the_source_image():
    views = spotted().views
    on_spot, on_peel = (views.to_source(0) @ (at, at, 1) for at in (72, 48))
    marks = [Mark("stem", 0, *on_spot, 0), Mark("defect", 0, *on_peel, 0)]
    errors = NetworkErrors(plain_model(clears_views=True, sees_stems=True))

    errors.add_photo(views, marks)

    assert errors.histogram == Errors(over=1, bad=1)
    assert errors.defect == Errors(over=1, bad=2)
    assert errors.stem == Errors(down=0, good=1, over=1, bad=1)
