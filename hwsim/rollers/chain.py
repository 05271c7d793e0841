"""The chain's carriers, frames and encoder reports, in order. No I/O: it is given the time."""

import heapq
import math
from collections.abc import Callable, Iterator
from itertools import count

from gradingd.protocol.machine import EncoderReport, Trigger
from hwsim.parts.encoder import Encoder, fruit_number
from hwsim.rig import COMMITTED_NS, Carried, Outlets, Rig, Shot
from hwsim.rollers.carriers import Carriers
from hwsim.scenario import DroppedFrames, FullOutlet

_REPORT_S = 0.03
_INDEX_CARRIER = 7  # the first to bring an index pulse

Event = Carried | Shot | EncoderReport | Outlets


def is_lost(rig: Rig, line: int, frame: int, at_s: float) -> bool:
    """Tell whether a frame of the camera whose first line this is never leaves it."""
    return any(
        rig.random("lost frame", line, frame).random() < fault.share
        for fault in rig.faults(DroppedFrames, line, at_s)
    )


def cup_of(rig: Rig, carrier: int) -> int:
    """Return which of the chain's cups a carrier is."""
    return (carrier - _INDEX_CARRIER) % rig.config.rollers.cups


class Chain:
    """Gives out what happens under every camera, `COMMITTED_NS` ahead of time.

    A line is `feeding` until the last fruit of its camera has left the picture. After that come
    only encoder reports.
    """

    def __init__(self, rig: Rig, ball_mm: float | None = None) -> None:
        self.feeding = set(rig.lines)
        self._rig = rig
        self._encoders = {line: Encoder(rig, line) for line in rig.lines}
        self._carriers = {
            line: Carriers(rig, line, lines, ball_mm) for lines in rig.cameras for line in lines
        }
        self._stopped: set[int] = set()
        self._is_fed: Callable[[int], bool] = lambda _: True
        self._events: Iterator[tuple[float, Event | None]] = heapq.merge(
            *map(self._reports, rig.lines),
            *map(self._outlets, rig.lines),
            *map(self._passing, rig.cameras),
            key=lambda timed: timed[0],
        )
        self._next = next(self._events)

    @property
    def next_ns(self) -> int:
        """When there is next something to give out."""
        return self._rig.time_ns(self._next[0]) - COMMITTED_NS

    def stop(self, line: int) -> None:
        """Feed no more fruit on a line. Its chain runs on."""
        self._stopped.add(line)

    def advance(
        self, now_ns: int, is_fed: Callable[[int], bool] = lambda _: True
    ) -> Iterator[Event]:
        """Yield what has become certain by now. `is_fed` can pause a line's feed."""
        self._is_fed = is_fed
        while self.next_ns <= now_ns:
            at_s, event = self._next
            if at_s >= self._rig.killed_s:
                self.feeding.clear()
            elif event:
                yield event
            self._next = next(self._events)

    def _reports(self, line: int) -> Iterator[tuple[float, EncoderReport | None]]:
        encoder = self._encoders[line]
        for report in encoder.reports(_REPORT_S):
            at_s = self._rig.seconds(report.at_ns)
            sent = EncoderReport(line, report.at_ns, encoder.count(at_s), report.speed_m_s)
            yield at_s, None if encoder.is_silent(at_s) else sent

    def _outlets(self, line: int) -> Iterator[tuple[float, Outlets]]:
        rig = self._rig
        faults = [f for f in rig.scenario.faults if isinstance(f, FullOutlet) and rig.hits(f, line)]
        for at_s in sorted({edge for f in faults for edge in (f.start_s, f.end_s)} - {math.inf}):
            lanes = {fault.lane for fault in faults if fault.acts(at_s, at_s)}
            yield at_s, Outlets(line, rig.time_ns(at_s), tuple(sorted(lanes)))

    def _passing(self, lines: tuple[int, ...]) -> Iterator[tuple[float, Event | None]]:
        rig, chain, encoder = self._rig, self._carriers[lines[0]], self._encoders[lines[0]]
        frames_per_pitch = rig.config.rollers.frames_per_pitch
        unfed: tuple[tuple[int, int], ...] = ()
        last = chain.start  # to be triggered
        for carrier in count(chain.start):
            yield chain.time_s(carrier), None  # waits, so that the feed is asked only now
            entering = carrier + chain.sight
            going = [line for line in lines if line not in self._stopped]
            going = [line for line in going if self._carriers[line].is_in_run(entering)]
            last = entering if going else last
            if carrier > last + chain.sight:
                break
            unfed = (
                *(each for each in unfed if each[1] >= carrier - chain.sight),
                *((line, entering) for line in lines if not (line in going and self._is_fed(line))),
            )
            for line in lines if carrier <= last else ():
                yield chain.time_s(carrier), self._carried(line, carrier, (line, carrier) in unfed)
            for frame in range(carrier * frames_per_pitch, (carrier + 1) * frames_per_pitch):
                at_s = chain.time_s(frame / frames_per_pitch)
                if not is_lost(rig, lines[0], frame, at_s):
                    yield at_s, Shot(lines[0], frame, rig.time_ns(at_s), encoder.count(at_s), unfed)
        self.feeding -= set(lines)

    def _carried(self, line: int, carrier: int, unfed: bool) -> Carried:
        rig, carriers = self._rig, self._carriers[line]
        at_s = carriers.time_s(carrier)
        trigger = Trigger(
            line,
            fruit_number(rig, line, carrier - carriers.start + 1, at_s),
            rig.time_ns(at_s),
            self._encoders[line].count(at_s),
            cup_of(rig, carrier) if carrier >= _INDEX_CARRIER else None,
        )
        held = () if unfed else tuple(fruit.measurements for fruit in carriers.load(carrier))
        return Carried(trigger, carrier, held)
