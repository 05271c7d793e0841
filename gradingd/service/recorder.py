"""The recorder process: the one writer of the log, the ledger, kept views and recordings."""

import signal
import sys
import time

from gradingd import paths
from gradingd.protocol.events import Event, Gap
from gradingd.protocol.ring import Rings
from gradingd.protocol.stages import Trouble
from gradingd.records.bookkeeper import Bookkeeper
from gradingd.service.child import Child
from gradingd.service.journal import Journal
from gradingd.service.outbox import Inbox
from gradingd.service.priority import give_way

_GATHER_S = 0.05  # the ledger is committed once a batch
_GAPS = "gaps.json"  # in the runtime folder, which is seldom on the ledger's disk


def main() -> None:
    """Record the supervisor's events until the service ends, in whatever way, or until SIGTERM."""
    give_way()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the kernel sends it to a frozen orphan
    child = Child()
    inbox = Inbox(Journal(child.private))
    output = (sys.stdout.fileno(), child.launch.as_json)
    books = Bookkeeper(child.config, paths.state_dir(), Rings(child.private), *output)
    books.begin(child.launch.setup, child.launch.checkpoint, inbox.left, child.check_in)
    books.adopt_gaps(child.runtime / _GAPS)
    inbox.take(books.unsaved())
    has_ended = False
    while not (has_ended or child.stopping):
        # Asked before the pause, so that a dying supervisor's last turn is among the batches.
        has_ended = inbox.journal.has_ended or child.orphaned
        time.sleep(_GATHER_S)
        for batch in inbox.batches():
            books.take(batch, inbox.handover.unrecorded)
            inbox.take(books.unsaved())
            _tell_troubles(child, inbox, books)
    if has_ended:
        _end_run(child, inbox, books)
    books.close()
    if has_ended:
        books.leave_gaps(child.runtime / _GAPS)
    else:
        inbox.take(books.unsaved())


def _tell_troubles(child: Child, inbox: Inbox, books: Bookkeeper) -> None:
    for name, text in books.alarms().items():
        child.set_trouble(name, text)
    child.check_in()
    if text := books.ledger_file.replaced:
        # A supervisor that does not know us yet would drop it, so it is told until it shows.
        checkpoint = inbox.handover.checkpoint
        if checkpoint and any(alarm.text == text for alarm in checkpoint.alarms):
            books.ledger_file.replaced = None
        else:
            child.send(Trouble("ledger_replaced", text, waits=True))


def _end_run(child: Child, inbox: Inbox, books: Bookkeeper) -> None:
    """Do what a next supervisor would have done."""
    handover, now_s = inbox.handover, time.time()
    gaps = [
        Gap(time.monotonic_ns(), "recorder_behind", count, *place) for place, count in handover.shed
    ]
    books.history.end(handover.checkpoint or child.launch.checkpoint, in_order=not child.orphaned)
    events: list[Event] = [*handover.undecided, *gaps]
    books.take([(now_s, event) for event in events], {})


if __name__ == "__main__":
    main()
