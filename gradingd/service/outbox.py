"""The events that wait for the recorder. One batch is out at a time, and kept until it is taken."""

from collections import Counter, deque

from gradingd.control.alarms import Alarms
from gradingd.fruit import NS_PER_MS, NS_PER_S
from gradingd.protocol.events import EVENTS, Event, Gap, Graded, Rules

MAX_BYTES = 16 << 20

_GATHER_NS = 50 * NS_PER_MS  # the recorder commits once a batch
_MAX_BATCH = 500
_STALL_NS = NS_PER_S


class Outbox:
    """When it is full, it sheds new events, and reports the decisions among them as gaps."""

    def __init__(self, alarms: Alarms) -> None:
        self._alarms = alarms
        self._waiting: deque[bytes] = deque()
        self._bytes = 0
        self._out: list[bytes] = []
        self._sent_ns = -_GATHER_NS
        self._resend = False
        self._lost: Counter[tuple[int, str | None]] = Counter()

    @property
    def all_sent(self) -> bool:
        """Whether the batch that is out holds the latest event."""
        return not self._waiting

    @property
    def all_taken(self) -> bool:
        """Whether the recorder has dealt with every event."""
        return not self._waiting and not self._out

    def add(self, event: Event, now_ns: int) -> None:
        """Queue an event."""
        if self._bytes < MAX_BYTES or isinstance(event, Rules):
            self._append(event)
        elif isinstance(event, Graded):
            self._lost[event.decision.fruit.line, event.decision.lot] += 1
            self._alarms.drop("recorder_behind", "A decision was not recorded.", now_ns)

    def next_batch(self, now_ns: int) -> list[bytes] | None:
        """Return what to send to the recorder now, if anything."""
        if self._resend:
            self._resend = False
        elif self._out:
            if now_ns - self._sent_ns > _STALL_NS:
                self._alarms.flash("recorder_behind", None, "The recorder lags.", now_ns)
            return None
        elif len(self._waiting) < _MAX_BATCH and now_ns - self._sent_ns < _GATHER_NS:
            return None
        while self._waiting and len(self._out) < _MAX_BATCH:
            self._out.append(self._waiting.popleft())
        if not self._out:
            return None
        self._sent_ns = now_ns
        return self._out

    def taken(self, now_ns: int) -> None:
        """Forget the batch that was out."""
        self._bytes -= sum(map(len, self._out))
        self._out = []
        for (line, lot), count in self._lost.items():
            self._append(Gap(now_ns, "recorder_behind", count, line, lot))
        self._lost.clear()

    def start_again(self, rules: list[Rules]) -> None:
        """Give a new recorder the rules in force, and what its predecessor never took."""
        packed = [EVENTS.encode(each) for each in rules]
        self._bytes += sum(map(len, packed))
        self._out[:0] = packed
        self._resend = True

    def _append(self, event: Event) -> None:
        packed = EVENTS.encode(event)
        self._waiting.append(packed)
        self._bytes += len(packed)
