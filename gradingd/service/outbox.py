"""Events on their way from the supervisor to the recorder, through the journal.

With them, the supervisor leaves its checkpoint and a provisional decision for each fruit in flight.
So whenever it dies, every fruit is either in the queue or in the note, and never in both.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import msgpack

from gradingd.control.scheduling.alarms import Alarms
from gradingd.fruit import NS_PER_S, FruitId
from gradingd.protocol.codec import Codec
from gradingd.protocol.events import (
    EVENTS,
    BeltRead,
    Captured,
    Event,
    Filmed,
    Gap,
    Graded,
    Provisional,
    Signalled,
    Withdrawn,
)
from gradingd.protocol.stages import Checkpoint
from gradingd.service.journal import NOTE_BYTES, QUEUE_BYTES, Journal

MAX_FRUIT_BYTES = QUEUE_BYTES * 7 // 8  # the rest is for rules and alarms

_MAX_BATCH = 500
_STALL_NS = NS_PER_S
_REFRESH_NS = NS_PER_S // 10  # a checkpoint also changes with no event, as an alarm's text does
_CHECKPOINTS = Codec(Checkpoint)
_GRADED = Codec(Graded)
_BEHIND = (
    "Decisions are waiting to be recorded. If this lasts, check the load on the disk and processor."
)

Place = tuple[int, str | None]  # a line and its lot


class Handover(NamedTuple):
    """The supervisor's note, with its parts still packed."""

    packed_checkpoint: bytes = b""
    shed: Sequence[tuple[Place, int]] = ()  # decisions that are not yet in a Gap
    provisional: Sequence[tuple[Place, bytes]] = ()

    @classmethod
    def unpack(cls, note: bytes) -> Handover:
        """Read a note, which is empty before the first supervisor's first turn."""
        if not note:
            return cls()
        parts = msgpack.Unpacker(use_list=False)
        parts.feed(note)
        checkpoint, shed = next(parts)
        return cls(checkpoint, shed, tuple(parts))

    @property
    def checkpoint(self) -> Checkpoint | None:
        """What the scheduler goes on from."""
        return _CHECKPOINTS.decode(self.packed_checkpoint) if self.packed_checkpoint else None

    @property
    def undecided(self) -> tuple[Graded, ...]:
        """The fruit in flight, in the order of its triggers."""
        return tuple(_GRADED.decode(packed) for _, packed in self.provisional)

    @property
    def unrecorded(self) -> Counter[Place]:
        """How much fruit would be on no record if the journal were lost now."""
        return Counter(place for place, _ in self.provisional) + Counter(dict(self.shed))


def recall(journal: Journal) -> Handover:
    """Return what the last supervisor left."""
    return Handover.unpack(journal.written.read()[1])


class Outbox:
    """The supervisor's end. When the queue is full, it sheds decisions and reports them as gaps."""

    def __init__(self, journal: Journal, alarms: Alarms) -> None:
        self._alarms = alarms
        self._journal = journal
        self._position = journal.written.read()[0]
        self._shed = Counter(dict(recall(journal).shed))
        self._taken = self._journal.taken.read()[0]
        self._provisional: dict[FruitId, bytes] = {}  # packed once, since each turn copies them all
        self._provisional_bytes = 0
        self._awaited: tuple[int, int] | None = None  # a decision's end, and when it was added
        self._due_ns = 0

    def add(self, event: Event | Provisional | Withdrawn, now_ns: int) -> None:
        """Queue an event. It counts from the next `commit`."""
        self._due_ns = 0
        if isinstance(event, Provisional):
            self._hold(event.graded)
            return
        if isinstance(event, Withdrawn):
            self._release(event.fruit)
            return
        is_bulk = isinstance(event, Graded | Captured | BeltRead | Filmed | Signalled)
        queued = self._put(event, MAX_FRUIT_BYTES if is_bulk else QUEUE_BYTES)
        if isinstance(event, Graded):
            decision = event.decision
            self._release(decision.fruit)
            self._awaited = self._awaited or (self._position, now_ns)
            if not queued:
                self._shed[decision.fruit.line, decision.lot] += 1
                self._alarms.drop("recorder_behind", "A decision was not recorded.", now_ns)

    def commit(self, checkpoint: Callable[[], Checkpoint], now_ns: int) -> None:
        """Make what was added survive a crash. Call it before a machine hears of any of it."""
        if now_ns < self._due_ns:
            return
        self._due_ns = now_ns + _REFRESH_NS
        self._taken = self._journal.taken.read()[0]
        for (line, lot), count in list(self._shed.items()):
            if self._put(Gap(now_ns, "recorder_behind", count, line, lot), MAX_FRUIT_BYTES // 2):
                del self._shed[line, lot]
        head = msgpack.packb((_CHECKPOINTS.encode(checkpoint()), list(self._shed.items())))
        self._journal.written.move(self._position, b"".join([head, *self._provisional.values()]))
        if self._awaited and self._taken >= self._awaited[0]:
            self._awaited = None
        elif self._awaited and now_ns - self._awaited[1] > _STALL_NS:
            self._alarms.flash("recorder_behind", None, _BEHIND, now_ns)

    def _put(self, event: Event, limit_bytes: int) -> bool:
        record = msgpack.packb((time.time(), EVENTS.encode(event)))
        if self._position + len(record) - self._taken > limit_bytes:
            return False
        self._journal.put(self._position, record)
        self._position += len(record)
        return True

    def _release(self, fruit: FruitId) -> None:
        self._provisional_bytes -= len(self._provisional.pop(fruit, b""))

    def _hold(self, graded: Graded) -> None:
        decision = graded.decision
        if decision.measurements.marks:  # too bulky to copy at every turn
            decision = replace(decision, measurements=replace(decision.measurements, marks=()))
            graded = replace(graded, decision=decision)
        packed = msgpack.packb(((decision.fruit.line, decision.lot), _GRADED.encode(graded)))
        more_bytes = len(packed) - len(self._provisional.get(decision.fruit, b""))
        if self._provisional_bytes + more_bytes < NOTE_BYTES // 4:  # thousands of fruit
            self._provisional[decision.fruit] = packed
            self._provisional_bytes += more_bytes


class Inbox:
    """The recorder's end. `left` is its predecessor's note."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._position, self.left = self.journal.taken.read()
        self.handover = Handover()

    def batches(self) -> Iterator[list[tuple[float, Event]]]:
        """Yield the waiting events, each with its time of day. The last batch may be empty."""
        start, (stop, note) = self._position, self.journal.written.read()
        self.handover = Handover.unpack(note)
        records = msgpack.Unpacker()
        records.feed(self.journal.get(start, stop))
        while True:
            batch = [(at_s, EVENTS.decode(packed)) for at_s, packed in islice(records, _MAX_BATCH)]
            self._position = start + records.tell()
            yield batch
            if self._position == stop:
                return

    def take(self, note: bytes) -> None:
        """Give up the batches so far. Until then, a successor would get them again."""
        self.journal.taken.move(self._position, note)
