"""The recorder process: the one writer of the log, the ledger, kept views and recordings."""

import sys

from gradingd import paths
from gradingd.protocol.events import EVENTS
from gradingd.protocol.ring import Rings
from gradingd.records.bookkeeper import Bookkeeper
from gradingd.service.child import Child
from gradingd.service.priority import give_way


def main() -> None:
    """Record the supervisor's events until SIGTERM."""
    give_way()
    child = Child()
    rings = Rings(child.private)
    books = Bookkeeper(
        child.config, paths.state_dir(), rings, sys.stdout.fileno(), child.launch.as_json
    )
    for events in child.batches(EVENTS):
        books.take(events)
        for name, text in books.alarms().items():
            child.set_trouble(name, text)
    books.close()


if __name__ == "__main__":
    main()
