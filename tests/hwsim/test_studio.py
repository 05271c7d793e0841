import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gradingd.capture.images import Label
from hwsim.fruit.defects import KINDS
from hwsim.render.studio import photograph


def test_a_photograph_depends_on_its_seed_and_number_alone():
    first, other, again = photograph(1, 2), photograph(2, 1), photograph(1, 2)
    assert np.array_equal(first.pixels, again.pixels) and np.array_equal(first.labels, again.labels)
    assert not np.array_equal(first.pixels, other.pixels)


def test_photographs_are_of_whole_fruit_on_black_and_vary_widely():
    medians = []
    for number in range(60):
        pixels, labels = photograph(0, number)
        assert pixels.shape == (*labels.shape, 3) and not pixels[labels == 0].any()
        body = (labels > 0) & (labels != Label.STEM)
        # The longest axis spans 200 to 260 pixels, but it may point at the camera.
        assert 140 < max(body.any(0).sum(), body.any(1).sum()) < 290
        assert body.sum() == body[1:-1, 1:-1].sum()
        medians.append(np.median(pixels[body], 0))
    red, green, _ = np.transpose(medians)
    assert red.min() < 110 and red.max() > 250
    assert (green / red).min() < 0.55 and (green / red).max() > 1.1


@pytest.mark.parametrize(("label", "kind"), [(lb, kind) for lb in KINDS for kind in KINDS[lb]])
def test_each_kind_of_defect_shows_with_the_label_of_its_class(label, kind):
    shown = set(np.unique(photograph(4, 0, "blemish", kind=kind).labels))
    assert shown & set(KINDS) == {label}


def test_the_stem_can_be_turned_to_the_camera_or_away():
    for number in range(8):
        assert (photograph(0, number, "stem").labels == Label.STEM).sum() > 20
        assert Label.STEM not in photograph(0, number, "blossom").labels


@pytest.mark.parametrize("show", ["whole", "chamber", "kinds", "stems", "defects"])
def test_the_contact_sheet_puts_real_photographs_below_simulated_ones(tmp_path, show):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "contact-sheet"))
    Image.new("RGB", (80, 60), "blue").save(tmp_path / "real.png")
    marks = "file,x,y,label\nreal.png,40,30,calyx\nreal.png,30,30,defect\n"
    (tmp_path / "marks.csv").write_text(marks)

    script["main"](tmp_path / "sheet.png", script["Show"](show), tmp_path, columns=2, rows=1)

    sheet = Image.open(tmp_path / "sheet.png")
    assert sheet.size == (400, 400) and sheet.getpixel((100, 300)) == (0, 0, 255)
    assert np.asarray(sheet)[:200].mean() > 20
