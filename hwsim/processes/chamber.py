"""The chamber process: it renders each frame while the fruit is still in the impeller."""

import time
from dataclasses import replace

from gradingd.fruit import NS_PER_MS
from hwsim.mirrors.chamber import expose
from hwsim.mirrors.impeller import first_launch
from hwsim.processes.station import Exposed, Ready, Start, Station
from hwsim.rig import Launch

_STALE_NS = 1000 * NS_PER_MS  # rendering a frame so long after its trigger only delays the next


def main() -> None:
    station = Station()
    rig = station.orders.rig
    expose(rig, first_launch(rig))  # fills the renderer's caches
    station.send("sorter", Ready())
    while True:
        match station.wait():
            case Start(at_ns):
                rig = replace(rig, start_ns=at_ns)
            case Launch() as launch if time.monotonic_ns() < launch.at_ns + _STALE_NS:
                pixels = expose(rig, launch).pixels
                station.send("sorter", Exposed(launch.line, launch.place), pixels.data)


if __name__ == "__main__":
    main()
