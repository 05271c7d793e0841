from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradingd.config.machine import Exits
from gradingd.control.margin import margin
from gradingd.control.recipe import fit_recipe, judge, load_recipe, parse_recipe
from gradingd.control.recipe_review import find_doubts
from gradingd.errors import InputError
from gradingd.fruit import Measurements, Reason, TaughtGrades, Verdict

REFERENCE = load_recipe(None)
EU = load_recipe(Path(__file__).parents[2] / "config" / "eu-sizes.toml")
TAUGHT = TaughtGrades(("sell", "discount", "bin"), (0.7, 0.3))
CLEAN = Measurements(True, 75.0, 200.0, 1.0, 1.1, 0.6, 0.0, 0.0, 0.0, 0.0, 0.0)
STRICT = "max_decay_mm2=0, max_severe_mm2=9, max_light_mm2=9"


def recipe(*grades, more="", taught=None, default_lane=3):
    tables = ", ".join(f"{{{grade}}}" for grade in grades)
    return parse_recipe(f"grades = [{tables}]\n{more}", "my.toml", taught, default_lane)


def verdict(chosen, taught=None, **measured):
    return judge(chosen, replace(CLEAN, **measured), taught)


@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        ({"light_mm2": 100, "severe_mm2": 32, "green_pct": 50}, ("I", 1, Reason.SOUND)),
        ({"diameter_mm": 30, "axis_ratio": 2}, ("I", 1, Reason.SOUND)),
        ({"light_mm2": 100.1}, ("II", 2, Reason.DEFECT_AREA)),
        ({"severe_mm2": 32.1}, ("II", 2, Reason.SEVERE_DEFECT)),
        ({"green_pct": 51}, ("II", 2, Reason.COLOUR)),
        ({"light_mm2": 794, "severe_mm2": 127, "green_pct": 80}, ("II", 2, Reason.SEVERE_DEFECT)),
        ({"light_mm2": 795, "severe_mm2": 40}, ("III", 3, Reason.DEFECT_AREA)),
        ({"severe_mm2": 128}, ("III", 3, Reason.SEVERE_DEFECT)),
        ({"green_pct": 81}, ("III", 3, Reason.COLOUR)),
        ({"decay_mm2": 0.1, "light_mm2": 900}, ("III", 3, Reason.DECAY)),
        ({"severe_mm2": None}, ("III", 3, Reason.SEVERE_DEFECT)),
        ({"light_mm2": float("nan")}, ("III", 3, Reason.DEFECT_AREA)),
    ],
)
def test_reference_recipe(measured, expected):
    found = verdict(REFERENCE, **measured)
    assert (found.grade, found.lane, found.reason) == expected


def test_verdict_names_the_limit_that_decided_it():
    assert verdict(REFERENCE, light_mm2=131).limit == "nominal_light_mm2 131 > 100"
    assert verdict(EU, diameter_mm=52.5).limit == "diameter_mm 52.5 < 53"
    assert verdict(REFERENCE, light_mm2=100.0001).limit == "nominal_light_mm2 100.0001 > 100"


def test_uninspected_fruit_takes_the_machines_default_lane():
    four_lanes = load_recipe(None, exits=4)
    assert four_lanes.no_grade(Reason.LATE) == Verdict(None, 4, Reason.LATE)
    assert verdict(four_lanes, decay_mm2=5).lane == 4


def test_only_fruit_bound_for_the_worst_grade_stops_early():
    assert verdict(REFERENCE, complete=False) is None
    assert verdict(REFERENCE, complete=False, light_mm2=500) is None
    assert verdict(REFERENCE, complete=False, light_mm2=None, decay_mm2=3).grade == "III"
    assert verdict(EU, complete=False, diameter_mm=40) is None  # a size may still move


def test_green_mould_is_not_put_down_to_colour_before_decay_is_measured():
    assert verdict(REFERENCE, complete=False, green_pct=99, decay_mm2=None) is None
    assert verdict(REFERENCE, complete=False, green_pct=99, decay_mm2=9000).reason == Reason.DECAY
    assert verdict(REFERENCE, complete=False, green_pct=99).reason == Reason.COLOUR


def test_limits_on_the_count_of_defects_and_the_colour_index():
    chosen = recipe(
        "name='A', lane=1, max_defect_count=2, min_colour_index=-1, max_colour_index=14",
        "name='B'",
    )

    def limit(count, index, **more):
        found = verdict(chosen, defect_count=count, colour_index=index, **more)
        return found and found.limit

    assert limit(2, -1) is None
    assert limit(3, 5) == limit(3, None, complete=False) == "defect_count 3 > 2"
    assert limit(2, -1.5) == "colour_index -1.5 < -1"
    assert limit(0, 15) == "colour_index 15 > 14"
    assert limit(None, 5) == "defect_count not measured"
    assert verdict(chosen, complete=False, defect_count=1, colour_index=-9) is None
    assert REFERENCE.can_judge(CLEAN) and not chosen.can_judge(CLEAN)


def test_recipes_have_names_and_the_reference_keeps_its_hash():
    assert (REFERENCE.name, REFERENCE.hash, EU.name) == ("reference", "a3b4537821c6", "EU sizes")
    assert parse_recipe(REFERENCE.text.replace("794", "700"), "copy", None, 3).name is None


def test_the_eu_recipe_allows_a_fifth_of_green():
    assert [verdict(EU, green_pct=share).grade for share in (20, 21)] == ["I", "III"]


@pytest.mark.parametrize(
    ("measured", "distance", "words"),
    [
        ({"light_mm2": 90}, 0.5, "nominal_light_mm2 90 <= 100"),
        ({"light_mm2": 110}, 0.5, "nominal_light_mm2 110 > 100"),
        ({"light_mm2": 101, "severe_mm2": 48}, 2, "nominal_severe_mm2 48 > 32"),
        ({"light_mm2": 400, "severe_mm2": 127}, 0, "nominal_severe_mm2 127 <= 127"),
        ({"light_mm2": 101, "decay_mm2": 300}, 10, "nominal_decay_mm2 300 > 0"),
    ],
)
def test_the_margin_is_the_least_change_that_would_give_another_grade(measured, distance, words):
    assert margin(REFERENCE, replace(CLEAN, **measured), None) == (pytest.approx(distance), words)


def test_a_spotless_fruit_is_not_near_a_limit_of_zero_and_a_score_is_near_its_cut():
    assert margin(REFERENCE, CLEAN, None) is None
    assert margin(REFERENCE, Measurements(), None) is None
    near = margin(load_recipe(None, TAUGHT), replace(CLEAN, score=0.75), TAUGHT)
    assert near.is_near and near.limit == "score 0.75 >= 0.7"


@pytest.mark.parametrize("worst", ["lane=2", "size_lanes={big=2}"])
def test_fruit_that_might_need_a_jet_never_stops_early(worst):
    chosen = recipe(
        f"name='A', lane=1, {STRICT}", f"name='B', {worst}", more="sizes=[{name='big'}]"
    )
    assert verdict(chosen, complete=False, decay_mm2=50) is None
    assert verdict(chosen, decay_mm2=50).lane == 2


amounts = st.tuples(*(st.floats(0, top) for top in (100, 1200, 200)), st.sampled_from([0, 0, 4]))


@given(amounts, amounts, st.floats(40, 120), st.sampled_from([REFERENCE, EU]))
def test_finding_more_never_raises_a_grade_or_undoes_an_early_verdict(seen, more, size_mm, chosen):
    fields = ("green_pct", "light_mm2", "severe_mm2", "decay_mm2")
    before = dict(zip(fields, seen, strict=True))
    after = {field: before[field] + extra for field, extra in zip(fields, more, strict=True)}
    final = verdict(chosen, diameter_mm=size_mm, **after)
    assert len(final.grade) >= len(verdict(chosen, diameter_mm=size_mm, **before).grade)
    if early := verdict(chosen, complete=False, **before):
        assert (early.grade, early.lane) == (final.grade, final.lane) == ("III", 3)


def test_eu_bands_lie_within_the_standards_codes():
    lows = (53, 56, 58, 60, 62, 64, 67, 70, 73, 77, 81, 84, 87, 92)
    highs = (60, 63, 66, 68, 70, 73, 76, 80, 84, 88, 92, 96, 100, 110)
    assert EU.sizes == tuple(str(code) for code in range(13, -1, -1))
    for (start, stop), low, high in zip(pairwise(EU.size_edges), lows, highs, strict=True):
        assert low <= start < stop <= high


@pytest.mark.parametrize(
    ("diameter_mm", "expected"),
    [
        (52.9, ("III", None, 3)),
        (53, ("I", "13", 2)),
        (64.9, ("I", "10", 2)),
        (65, ("I", "9", 1)),
        (110, ("I", "0", 1)),
        (110.1, ("III", None, 3)),
        (None, ("I", None, 1)),  # a photo with no scale
    ],
)
def test_size_chooses_the_lane(diameter_mm, expected):
    found = verdict(EU, diameter_mm=diameter_mm)
    assert (found.grade, found.size, found.lane) == expected


@pytest.mark.parametrize(
    ("cuts", "lanes"), [((0.5,), [1, 3]), ((0.8, 0.6, 0.4, 0.2), [1, 2, 3, 3, 3])]
)
def test_taught_model_with_no_recipe_grades_by_score_alone(cuts, lanes):
    taught = TaughtGrades(('Añejo "7"', "b", "c", "d", "e")[: len(lanes)], cuts)
    own = load_recipe(None, taught)
    found = [verdict(own, taught, score=score, decay_mm2=99) for score in (*cuts, 0)]
    assert [(each.grade, each.lane) for each in found] == list(
        zip(taught.names, lanes, strict=True)
    )
    assert verdict(own, taught, score=None).lane == 3
    assert verdict(own, taught, complete=False, score=0) is None


def test_an_unfamiliar_fruit_takes_the_last_grade_whatever_its_score():
    own = load_recipe(None, TAUGHT)
    assert verdict(own, TAUGHT, score=0.9, novelty=1).grade == "sell"
    strange = verdict(own, TAUGHT, score=0.9, novelty=1.5)
    assert strange == Verdict("bin", 3, Reason.UNFAMILIAR, limit="novelty 1.5 > 1")
    assert verdict(own, TAUGHT, score=0.1, novelty=1.5).reason == Reason.SCORE


def test_taught_cut_points_that_coincide_are_accepted():
    tied = replace(TAUGHT, cuts=(0.5, 0.5))
    assert verdict(load_recipe(None, tied), tied, score=0.4).grade == "bin"


def test_recipe_moves_a_cut_point_and_adds_a_limit():
    chosen = recipe(
        "name='sell', lane=1, min_score=0.9, max_axis_ratio=1.2",
        "name='discount', lane=2",
        "name='bin'",
        taught=TAUGHT,
    )
    assert verdict(chosen, TAUGHT, score=0.95).grade == "sell"
    assert verdict(chosen, TAUGHT, score=0.8).limit == "score 0.8 < 0.9"
    assert verdict(chosen, TAUGHT, score=0.95, axis_ratio=1.3).reason == Reason.SHAPE
    assert verdict(chosen, TAUGHT, score=0.29).grade == "bin"


A = "name='A', lane=1, max_light_mm2=50"


@pytest.mark.parametrize(
    ("grades", "more", "words"),
    [
        ([A], "", "at least 2"),
        ([A, "name='A'"], "", "two grades are named A"),
        ([A, "name='B', max_light_mm2=90"], "", "the last grade, B, has limits"),
        (["name='A', max_light_mm2=50", "name='B'"], "", "grade A has no lane"),
        (["name='A', lane=1", "name='B'"], "", "no fruit can get grade B"),
        ([A, "name='B', lane=2, max_light_mm2=40", "name='C'"], "", "better grade A has 50"),
        ([A, "name='B', lane=2, min_mass_g=40", "name='C'"], "", "A has no such limit"),
        ([A + ", min_mass_g=9, max_mass_g=8", "name='B'"], "", "min_mass_g is 9"),
        ([A + ", max_defect_count=1.5", "name='B'"], "", "max_defect_count is 1.5"),
        ([A + ", max_lihgt_mm2=1", "name='B'"], "", "grades.0.max_lihgt_mm2 is not a known key"),
        ([A + ", max_decay_mm2=false", "name='B'"], "", "grades.0.max_decay_mm2 is False"),
        ([A + ", max_green_pct=nan", "name='B'"], "", "grades.0.max_green_pct is nan"),
        ([A + ", min_score=0.5", "name='B'"], "", "min_score needs a taught model"),
        ([A, "name='B', lane=4"], "", "the machine has lanes 1 to 3"),
        (["name='A', lane=3, max_light_mm2=5", "name='B', lane=1"], "", "uninspected fruit"),
        ([A + ", size_lanes={S=2}", "name='B'"], "", "lane for size 'S'"),
        ([A, 'name="B\\n"'], "", "control character"),
        ([A, "name='B'"], "sizes=[{name=1, max_mm=70}, {name=2, min_mm=72}]", "gap from 70 to 72"),
        ([A, "name='B'"], "sizes=[{name=1, min_mm=68}, {name=2, max_mm=70}]", "overlap from 68"),
        ([A, "name='B'"], "sizes=[{name=1, min_mm=70, max_mm=60}]", "min_mm is 70"),
    ],
)
def test_gaps_and_contradictions_are_refused(grades, more, words):
    with pytest.raises(InputError, match=f"^my.toml: .*{words}"):
        recipe(*grades, more=more)


def test_recipe_that_does_not_fit_the_model_is_refused():
    with pytest.raises(InputError, match="I, II, III, but the model was taught sell, discount"):
        parse_recipe(REFERENCE.text, "my.toml", TAUGHT, 3)
    with pytest.raises(InputError, match=r"discount needs a score of 0\.3, but .* only 0\.2"):
        grades = ("name='sell', lane=1, min_score=0.2", "name='discount', lane=2", "name='bin'")
        recipe(*grades, taught=TAUGHT)


def test_doubtful_recipes_get_warnings():
    assert find_doubts(REFERENCE, None) == find_doubts(EU, None) == []
    assert find_doubts(load_recipe(None, TAUGHT), TAUGHT) == []
    doubtful = recipe(
        A + ", size_lanes={S=3}", "name='B', lane=1", more="sizes=[{name='S', min_mm=60}]"
    )
    assert find_doubts(doubtful, None) == [
        "grade A has no max_decay_mm2, so it takes decay.",
        "grade A has no max_severe_mm2, so it takes any such area.",
        "grade B joins grade A in lane 1.",
        "no fruit goes to lane 2.",
        "some of grade A goes to lane 3, where uninspected fruit also rolls.",
        "fruit below 60 mm has no size, but can be grade A.",
    ]


@given(st.data())
def test_damaged_text_is_a_recipe_or_one_message(data):
    start = data.draw(st.integers(0, len(EU.text)))
    text = EU.text[:start] + data.draw(st.text('[]{}="\n,.-09x', max_size=4))
    text += EU.text[start + data.draw(st.integers(0, 30)) :]
    try:
        damaged = parse_recipe(text, "my.toml", None, 3)
    except InputError as error:
        assert str(error).startswith("my.toml: ") and "\n" not in str(error)
    else:
        assert 1 <= verdict(damaged).lane <= 3


SIZER = Exits(("export", "export", "local", "", "round"), recirculates=True)


def on_sizer(text):
    return fit_recipe(text, "r.toml", None, SIZER)


def test_on_rollers_the_worst_grade_takes_the_first_spare_outlet():
    recipe = load_recipe(None, exits=SIZER)
    assert [grade.lane for grade in recipe.grades] == [1, 2, 3]
    assert (recipe.name, recipe.may_stop_early) == ("reference", False)


def test_outlets_go_by_name_and_sizes_by_mass_and_the_text_stands_alone():
    recipe = on_sizer(
        "sizes=[{name='S', max_g=150}, {name='L', min_g=150}]\n"
        "grades=[{name='A', lane='export', size_lanes={S=[4, 'local']}, max_decay_mm2=0},"
        "{name='B', lane=3}]"
    )
    for mass_g, size, lanes in [(149.9, "S", (4, 3)), (150, "L", (1, 2)), (None, None, (1, 2))]:
        verdict = judge(recipe, Measurements(True, 70, mass_g, decay_mm2=0), None)
        assert (verdict.size, verdict.lane, recipe.lanes_of(verdict)) == (size, lanes[0], lanes)
    assert parse_recipe(recipe.text, "on record", None, 5) == recipe == on_sizer(recipe.text)


@pytest.mark.parametrize(
    ("lane", "more", "complaint"),
    [
        ("'exprot'", "", "no lane has that name"),
        ("'round'", "", "go round for ever"),
        ("[1, 2, 3, 4]", "", "other grades take every outlet"),
        ("[]", "", "is not a lane"),
        ("1", "sizes=[{name='S', min_mm=5, max_g=9}]", "both mm and g"),
        ("1", "sizes=[{name='S', max_g=9}, {name='L', min_mm=9}]", "in g and in mm"),
        ("1", "sizes=[{name='S', max_g=9}, {name='L', min_g=10}]", "gap from 9 to 10 g"),
    ],
)
def test_a_recipe_that_does_not_fit_the_sizer_is_refused(lane, more, complaint):
    with pytest.raises(InputError, match=complaint):
        on_sizer(f"grades=[{{name='A', lane={lane}, max_decay_mm2=0}}, {{name='B'}}]\n{more}")
