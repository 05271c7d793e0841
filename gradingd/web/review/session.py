"""One sitting of a review: the fruit on show, the answers, and the way back."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from gradingd.errors import InputError
from gradingd.learning.confusion import Confusion
from gradingd.web.review.answers import Answers
from gradingd.web.review.cases import Opened
from gradingd.web.review.order import Offer, given_grade

_AHEAD = 3  # fruit that is opened while the person still looks at the one on show


class Shown(NamedTuple):
    """The fruit on show. An answer names its place, so that it cannot fall on another."""

    place: int
    offer: Offer
    opened: Opened


class _Step(NamedTuple):
    place: int
    grade: str | None  # None if it was skipped
    undo: Callable[[], None]


class Session:
    """Fruit that has an answer from an earlier sitting is not shown again."""

    def __init__(self, offers: Sequence[Offer], answers: Answers, audit: bool) -> None:
        self.answers, self.audit = answers, audit
        self.gone = 0  # fruit whose pictures have been lost since the start
        self._all = offers
        self._offers = [each for each in offers if each.case.file_name not in answers.given]
        self._place = 0
        self._steps: list[_Step] = []
        self._opener = ThreadPoolExecutor(1)
        self._opened: dict[int, Future[Opened]] = {}

    @property
    def left(self) -> int:
        """Return how many fruit are still to come, with the one on show."""
        return len(self._offers) - self._place

    @property
    def last(self) -> _Step | None:
        """Return the step that `undo` would take back."""
        return self._steps[-1] if self._steps else None

    def shown(self) -> Shown | None:
        """Return the fruit that awaits an answer, if any is left."""
        while self.left:
            nearby = range(max(self._place - 1, 0), self._place + min(self.left, _AHEAD))
            self._opened = {
                place: self._opened.get(place) or self._opener.submit(self._offers[place].case.open)
                for place in nearby
                if place >= self._place or place in self._opened
            }
            try:
                opened = self._opened[self._place].result()
                return Shown(self._place, self._offers[self._place], opened)
            except OSError, InputError:
                self.gone, self._place = self.gone + 1, self._place + 1
        return None

    def answer(self, shown: Shown, grade: str | None) -> None:
        """Save the true grade of the fruit on show, or with None pass over it."""
        undo = self.answers.save(shown.offer.case, shown.opened, grade) if grade else lambda: None
        self._steps.append(_Step(shown.place, grade, undo))
        self._place = shown.place + 1

    def undo(self) -> None:
        """Take the last answer back, and show its fruit again."""
        if self._steps:
            self._steps[-1].undo()
            self._place = self._steps.pop().place

    def tallies(self) -> Counter[str]:
        """Return how many of this review's fruit have each true grade."""
        given = self.answers.given
        return Counter(filter(None, (given.get(each.case.file_name) for each in self._all)))

    def agreement(self) -> dict[str | None, Confusion]:
        """Hold the grader against the answers. Lots stay apart, as each has its own sample."""
        grades = self.answers.grades
        lots: defaultdict[str | None, Confusion] = defaultdict(lambda: Confusion(grades))
        for case, _ in self._all:
            if true := self.answers.given.get(case.file_name):
                given = given_grade(case, grades)
                lots[case.decision.lot].add(true, given if given in grades else None)
        return dict(lots)
