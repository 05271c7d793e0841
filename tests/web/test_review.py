import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from gradingd import Grader, InputError
from gradingd.capture.images import Photo, PhotoCapture
from gradingd.records.file_names import VIEWS_FOLDER, sample_folder, views_name
from gradingd.records.kept import store_views
from gradingd.reports.span import Span
from gradingd.streams.inputs import Problems, read_inputs
from gradingd.web.review.answers import Answers
from gradingd.web.review.app import review_app
from gradingd.web.review.cases import file_cases, kept_cases
from gradingd.web.review.order import most_informative_first
from gradingd.web.review.session import Session
from tests.cli.commands import gradingd, save
from tests.drawn import drawn_fruit
from tests.records.made import START_S, decision, store

GRADES = ("I", "II", "III")
GRADER = Grader()
SOUND, ROTTEN = drawn_fruit(), drawn_fruit(spots=[(215, 140, 40, (50, 30, 20))])
LIGHT_MM2 = {1: 10, 2: 400, 3: 104, 4: 790, 5: 90}  # so 4, 3 and 5 are the nearest to a limit


@cache
def views():
    return GRADER.inspect(PhotoCapture((Photo(SOUND),) * 6))[0]


def keep(state, decisions, sampled=()):
    state.mkdir()
    store(state, decisions)
    for each in decisions:
        in_sample = each.fruit.number in sampled
        folder = sample_folder(state, each.lot) if in_sample else state / VIEWS_FOLDER
        store_views(folder / views_name(each.fruit), views().buffer)
    return state


@pytest.fixture
def state(tmp_path):
    lot = [decision(number, "<b>x</b>", light_mm2=area) for number, area in LIGHT_MM2.items()]
    return keep(tmp_path / "state", [decision(9, "earlier"), *lot], sampled=(1, 2, 5))


def client(cases, out, grades=GRADES):
    session = Session(most_informative_first(cases, grades), Answers(out, grades), audit=False)
    return TestClient(review_app(session, "secret"), "http://127.0.0.1:5000")


def post(web, action, **query):
    return web.post(f"/{action}", params={"token": "secret", **query})


def photo_cases(folder, **options):
    inputs = read_inputs([folder], GRADER.config, Problems(), **options)
    return list(file_cases(GRADER, inputs, Problems(), folder.parent))


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def numbers(cases):
    return [case.decision.fruit.number for case in cases]


def test_kept_fruit_is_chosen_by_lot_or_time_and_the_nearest_to_a_limit_comes_first(state):
    offers = most_informative_first(kept_cases(state, [], Span()), GRADES)
    assert numbers(offer.case for offer in offers[:3]) == [4, 3, 5]
    assert sorted(numbers(offer.case for offer in offers)) == [1, 2, 3, 4, 5]
    assert numbers(kept_cases(state, ["earlier"], Span())) == [9]
    assert numbers(kept_cases(state, [], Span(START_S + 5, None))) == [9, 5]
    with pytest.raises(InputError, match="No fruit of that lot or time"):
        kept_cases(state, [], Span(None, 1))


def test_unfamiliar_fruit_leads_and_unusual_fruit_comes_early(tmp_path):
    lot = [decision(number, light_mm2=100 + number) for number in range(1, 13)]
    cases = kept_cases(keep(tmp_path / "s", [*lot, decision(13, axis_ratio=1.5)]), [], Span())
    offers = most_informative_first(cases, GRADES)
    assert numbers(offer.case for offer in offers[:4]) == [1, 2, 3, 13]
    assert [offer.why for offer in offers[3:5]] == ["Unusual: length to width", "Drawn at random"]

    strange = replace(cases[7], decision=decision(8, novelty=1.4))
    first = most_informative_first([*cases[:7], strange], GRADES)[0]
    assert first == (strange, "Unlike the fruit that was taught")


def test_only_our_own_page_with_the_token_is_answered(state, tmp_path):
    web = client(kept_cases(state, [], Span()), tmp_path / "out")
    answer = "/answer?token=secret&place=0&grade=I"

    assert [web.get(path).status_code for path in ("/", "/?token=x", "/?token=é")] == [403] * 3
    assert web.post("/answer?place=0&grade=I").status_code == 403
    assert web.get(answer).status_code == 405
    assert web.post(answer, headers={"Host": "example.com"}).status_code == 400
    for origin in ("http://example.com", "http://127.0.0.1:5001", "null"):
        assert web.post(answer, headers={"Origin": origin}).status_code == 403
    assert post(web, "answer", place=0, grade="../x").status_code == 400
    assert post(web, "answer", place=1, grade="I").status_code == 409
    assert files(tmp_path / "out") == []
    assert web.post(answer, headers={"Origin": "http://127.0.0.1:5000"}).status_code == 200


def test_answers_outlast_the_budget_and_a_second_sitting_goes_on_from_them(state, tmp_path):
    cases, out = kept_cases(state, [], Span()), tmp_path / "out"
    web = client(cases, out)
    (state / VIEWS_FOLDER / views_name(cases[2].decision.fruit)).unlink()  # fruit 3, not yet shown
    web.get("/?token=secret")
    (state / VIEWS_FOLDER / views_name(cases[3].decision.fruit)).unlink()  # fruit 4, on show

    page = post(web, "answer", place=0, grade="II").text
    post(web, "answer", place=2, grade="I")

    assert "fruit 5" in page and "1 no longer on disk" in page
    assert files(out) == ["I/1-1-0-5.fruit", "II/1-1-0-4.fruit"]
    assert "2 answered, 2 to go" in client(cases, out).get("/?token=secret").text
    [figures] = gradingd("evaluate", out, "--json", "--sheet", tmp_path / "a.html").records
    assert (figures["confusion"]["I"]["I"], figures["confusion"]["II"]["I"]) == (1, 1)


def test_an_answer_that_cannot_be_saved_keeps_its_fruit_on_show(state, tmp_path):
    web = client(kept_cases(state, [], Span()), tmp_path / "out")
    (tmp_path / "out" / "I").write_text("in the way")
    page = post(web, "answer", place=0, grade="I").text
    assert "Not saved" in page and "fruit 4" in page


def test_photos_of_one_name_and_folders_of_views_are_copied_whole(tmp_path):
    for name in ("monday/1.png", "tuesday/1.png", "fruit/a.png", "fruit/b.png"):
        save(tmp_path / "in" / name, SOUND)
    web = client(photo_cases(tmp_path / "in", views=True), tmp_path / "out")

    for place in range(3):
        post(web, "answer", place=place, grade="II")

    plain = [re.sub("-[0-9a-f]{8}", "", name) for name in files(tmp_path / "out")]
    assert plain == ["II/1.png", "II/1.png", "II/fruit/a.png", "II/fruit/b.png"]
    assert len(files(tmp_path / "in")) == 4
    for _ in range(4):
        post(web, "undo")
    assert list((tmp_path / "out").iterdir()) == []


def test_a_photo_at_odds_with_its_folder_comes_first_and_is_moved_in_place(tmp_path):
    for name, pixels in {"good/1.png": SOUND, "good/2.png": ROTTEN, "bad/2.png": ROTTEN}.items():
        save(tmp_path / "sorted" / name, pixels)
    folder = tmp_path / "sorted"
    before, web = files(folder), client(photo_cases(folder), folder, ("good", "bad"))

    assert "Its folder says good" in web.get("/?token=secret").text
    post(web, "answer", place=0, grade="bad")
    assert [name.split("/")[0] for name in files(folder)] == ["bad", "bad", "good"]
    post(web, "undo")
    assert files(folder) == before


def test_grades_that_cannot_name_a_folder_are_refused(tmp_path):
    for name in ("a/b", ".."):
        with pytest.raises(InputError, match="cannot be a folder's name"):
            Answers(tmp_path, ("I", name))


@contextmanager
def reviewing(state, monkeypatch, *options):
    """Yield the address, and a list that holds the command's JSON once it has ended."""
    monkeypatch.setenv("GRADINGD_STATE_DIR", str(state))
    program = "from gradingd.cli.main import main; main()"
    command = [sys.executable, "-c", program, "review", "--json", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield json.loads(process.stdout.readline())["url"], (printed := [])
        finally:
            process.send_signal(signal.SIGTERM)
        printed += map(json.loads, process.stdout)
    assert process.returncode == 0


def test_one_key_answers_and_one_undoes_at_every_width(page, state, tmp_path, monkeypatch):
    out = tmp_path / "out"
    with reviewing(state, monkeypatch, "--out", out) as (url, _):
        assert url.startswith("http://127.0.0.1:")
        for width, height in ((390, 780), (768, 1024), (1280, 800)):
            page.set_viewport_size({"width": width, "height": height})
            page.goto(url)
            facts, keys = page.locator("#facts"), page.locator("#grades").bounding_box()
            expect(facts).to_contain_text("lot <b>x</b>, line 1, fruit 4")
            expect(facts).to_contain_text("790 mm², within the limit of 794")
            picture = page.locator("#pictures").bounding_box()
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert max(box["y"] + box["height"] for box in (keys, picture)) <= height
            assert width == 1280 or picture["y"] + picture["height"] <= keys["y"]

            page.keyboard.press("3")
            expect(facts).to_contain_text("fruit 3")
            assert files(out) == ["III/1-1-0-4.fruit"]
            assert page.locator("#grades").bounding_box() == keys
            page.click("#skip")
            expect(facts).to_contain_text("fruit 5")
            for number in (3, 4):
                page.keyboard.press("u")
                expect(facts).to_contain_text(f"fruit {number}")
            assert files(out) == []
    page.keyboard.press("1")
    expect(page.locator("#offline")).to_be_visible()


def test_an_audit_hides_the_graders_answer_and_gives_the_agreement(
    page, state, tmp_path, monkeypatch
):
    with reviewing(state, monkeypatch, "--audit", "--out", tmp_path / "out") as (url, printed):
        page.goto(url)
        for left in (3, 2, 1):
            expect(page.locator("#progress")).to_contain_text(f"{left} to go")
            assert not re.search("said I|mm²|limit", page.locator("main").inner_html())
            page.keyboard.press("1")
        expect(page.locator(".agreement")).to_have_text("66.7% (2 of 3; 95% interval 20.8–93.9)")

    assert files(tmp_path / "out") == [f"I/1-1-0-{number}.fruit" for number in (1, 2, 5)]
    assert (printed[0]["lot"], printed[0]["agreement"]) == ("<b>x</b>", pytest.approx(2 / 3))
