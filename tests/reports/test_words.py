import pytest

from gradingd.reports import words


@pytest.mark.parametrize(
    ("limit", "phrase"),
    [
        ("nominal_light_mm2 171.8 > 100", "Light marks: 172 mm², over the limit of 100 mm²"),
        ("nominal_light_mm2 100.2 > 100", "Light marks: 100.2 mm², over the limit of 100 mm²"),
        ("nominal_decay_mm2 16566.3589 > 0", "Rot or mould: 16,566 mm², where none is allowed"),
        ("diameter_mm 51.24 < 53", "Diameter: 51.2 mm, under the limit of 53 mm"),
        ("score 0.61 >= 0.5", "Quality score: 0.61, within the limit of 0.5"),
        ("brightness not measured", "Brightness not measured"),
    ],
)
def test_limit_reads_as_a_phrase(limit, phrase):
    assert words.limit(limit) == phrase
