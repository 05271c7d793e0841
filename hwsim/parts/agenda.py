"""A queue of timed events."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count


class Agenda[Outcome]:
    """An event may plan others, and may have an outcome."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Callable[[], Outcome | None]]] = []
        self._order = count()

    @property
    def next_ns(self) -> int | None:
        """When something next happens."""
        return self._heap[0][0] if self._heap else None

    def plan(self, at_ns: int, event: Callable[[], Outcome | None]) -> None:
        heapq.heappush(self._heap, (at_ns, next(self._order), event))

    def advance(self, now_ns: int) -> Iterator[Outcome]:
        """Yield the outcomes up to now."""
        while self._heap and self._heap[0][0] <= now_ns:
            if outcome := heapq.heappop(self._heap)[2]():
                yield outcome
