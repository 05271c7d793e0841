"""The impeller process: it throws fruit, or runs the chain, at the pace of the clock."""

import math
import time
from dataclasses import replace

from gradingd.fruit import NS_PER_MS
from gradingd.protocol.machine import StopFeeding
from hwsim.conveyor import feed_of
from hwsim.processes.station import FeedEnded, Ready, Start, Station
from hwsim.rig import Launch, Shot


def main() -> None:
    station = Station()
    chambers = station.orders.chambers
    station.send("sorter", Ready())
    start = station.wait()
    assert isinstance(start, Start), "the sorter starts us before it stops us"
    for chamber in chambers:
        station.send(chamber, start)
    impeller = feed_of(replace(station.orders.rig, start_ns=start.at_ns))
    cameras = [lines[0] for lines in station.orders.rig.cameras]
    launched, ended = 0, False
    while True:
        for event in impeller.advance(time.monotonic_ns()):
            station.send("sorter", event)
            if isinstance(event, Launch) and event.imaged:
                station.send(chambers[launched % len(chambers)], event)
                launched += 1
            elif isinstance(event, Shot):
                station.send(chambers[cameras.index(event.line) % len(chambers)], event)
        if not impeller.feeding and not ended:
            station.send("sorter", FeedEnded())
            ended = True
        wait_ms = math.ceil(max(impeller.next_ns - time.monotonic_ns(), 0) / NS_PER_MS)
        if station.inbox.poll(wait_ms) and isinstance(stop := station.wait(), StopFeeding):
            impeller.stop(stop.line)


if __name__ == "__main__":
    main()
