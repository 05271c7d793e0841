"""The recorder process: the one writer of the log, the ledger, kept views and recordings."""

import sys

from gradingd import paths
from gradingd.protocol.events import EVENTS
from gradingd.protocol.ring import Rings
from gradingd.records.keeper import Keeper
from gradingd.service.child import Child


def main() -> None:
    """Record the supervisor's events until SIGTERM."""
    child = Child()
    rings = Rings(child.private)
    keeper = Keeper(
        child.config, paths.state_dir(), rings, sys.stdout.fileno(), child.launch.as_json
    )
    for events in child.batches(EVENTS):
        keeper.take(events)
        for name, text in keeper.alarms().items():
            child.set_trouble(name, text)
    keeper.close()


if __name__ == "__main__":
    main()
