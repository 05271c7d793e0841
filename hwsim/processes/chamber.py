"""The chamber process: it renders each frame a little before it is due."""

import time
from collections.abc import Callable
from dataclasses import replace

import cv2

from gradingd.capture.images import Pixels
from gradingd.fruit import NS_PER_MS
from hwsim.mirrors.chamber import expose
from hwsim.mirrors.impeller import first_launch
from hwsim.processes.station import Exposed, Ready, Start, Station
from hwsim.rig import Launch, Rig, Shot

_STALE_NS = 1000 * NS_PER_MS  # rendering a frame so long after its trigger only delays the next


def _cameras(rig: Rig) -> Callable[[Shot], Pixels]:
    from hwsim.rollers.overhead import Overhead  # the mirrors need not wait for its kernels

    overheads = {lines[0]: Overhead(rig, lines) for lines in rig.cameras}
    for overhead in overheads.values():
        overhead.expose(0)  # fills the renderer's caches
    return lambda shot: overheads[shot.line].shoot(shot)


def main() -> None:
    cv2.setNumThreads(1)
    station = Station()
    rig = station.orders.rig
    if rig.cameras:
        shoot = _cameras(rig)
    else:
        expose(rig, first_launch(rig))  # fills the renderer's caches
    station.send("sorter", Ready())
    while True:
        match station.wait():
            case Start(at_ns):
                rig = replace(rig, start_ns=at_ns)
            case Launch() | Shot() as due if time.monotonic_ns() < due.at_ns + _STALE_NS:
                pixels = shoot(due) if isinstance(due, Shot) else expose(rig, due).pixels
                station.send("sorter", Exposed(due.line, due.place), pixels.data)


if __name__ == "__main__":
    main()
