"""One page of the sorted fruit that a model graded wrongly."""

from collections.abc import Iterable, Sequence
from itertools import islice

from jinja2 import PackageLoader

from gradingd.fruit import Verdict
from gradingd.learning.sorted_fruit import Place, Result
from gradingd.reports.pages import environment
from gradingd.reports.pictures.sheet import Sheet, draw_sheet
from gradingd.streams.grader import Grader
from gradingd.streams.inputs import Input, Problems, map_inputs

MAX_DRAWN = 200


def draw_wrong_fruit(
    grader: Grader, inputs: Iterable[Input], problems: Problems, wrong: Sequence[Result]
) -> str:
    """Return the page. The fruit is read again, so that no run has to hold all of its pixels."""
    shown = {result.place: result for result in wrong[:MAX_DRAWN]}

    def draw(fruit: Input) -> tuple[Sheet | None, Verdict]:
        own = grader.on_line(fruit.fruit.line)
        views, inspection = own.inspect(fruit)
        sheet = draw_sheet(views, inspection.measurements.marks) if views else None
        return sheet, own.decide(fruit, inspection).verdict

    wanted = islice((fruit for fruit in inputs if Place.of(fruit) in shown), len(shown))
    drawn = {Place.of(fruit): each for fruit, each in map_inputs(draw, wanted, problems)}
    cards = [(result, *drawn[place]) for place, result in shown.items() if place in drawn]
    template = environment(PackageLoader("gradingd.reports")).get_template("wrong_fruit.html")
    return template.render(cards=cards, count=len(wrong), model=grader.model)
