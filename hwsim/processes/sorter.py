"""The sorter process: it holds the link to the service, works the valves and prints the score."""

import os
import signal
import sys
import time
from collections import deque
from dataclasses import replace

import numpy as np

from gradingd.control.recipe import parse_recipe
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_MS, NS_PER_S
from gradingd.protocol import sockets
from gradingd.protocol.link import Link
from gradingd.protocol.machine import StopFeeding
from hwsim.conveyor import Coming, Conveyor, hello_of, sorter_of
from hwsim.mirrors.chamber import as_capture
from hwsim.processes.station import MESSAGES, Exposed, FeedEnded, Start, Station
from hwsim.rig import Launch, Shot
from hwsim.scoring.score import Score
from hwsim.scoring.summary import print_summary

_INBOX_POLL_NS = 20 * NS_PER_MS  # enough, since the feed announces events ahead of time
_END_TIMEOUT_NS = 10 * NS_PER_S  # for the last decisions, or after Ctrl-C for a belt that stands


class Simulation:
    """One run, from the first trigger to the last landing."""

    def __init__(self, station: Station, link: Link) -> None:
        orders = station.orders
        self._station, self._link = station, link
        self._rig = rig = replace(orders.rig, start_ns=time.monotonic_ns())
        recipes = {
            line: parse_recipe(text, "the recipe", None, default_lane)
            for line, (text, default_lane) in orders.recipes.items()
        }
        self.score = Score(rig, recipes)
        self._conveyor = Conveyor(sorter_of(rig), self.score)
        self._frames: dict[tuple[int, int], memoryview] = {}  # that await their triggers
        self._behind: deque[Launch | Shot] = deque(maxlen=1000)  # triggers that await frames
        self._feeding = True
        self._give_up_ns: int | None = None
        self._interrupted = False
        signal.signal(signal.SIGTERM, self._interrupt)

    def run(self) -> None:
        """Work until all fruit has landed and been decided."""
        self._station.send("impeller", Start(self._rig.start_ns))
        while self._goes_on() and not self.is_killed:
            soon_ns = time.monotonic_ns() + _INBOX_POLL_NS
            orders = self._link.exchange(min(self._conveyor.next_ns or soon_ns, soon_ns))
            now_ns = time.monotonic_ns()
            self._read_inbox()
            for event in self._conveyor.advance(now_ns):
                if isinstance(event, Launch | Shot):
                    self._image(event)
                else:
                    self._link.send(event)
            for order in orders:
                if isinstance(order, StopFeeding):
                    self._station.send("impeller", order)
                if ack := self._conveyor.handle(order, now_ns):
                    self._link.send(ack)

    def end(self) -> None:
        """Let the fruit on the belt run out. Pulses that were acknowledged still fire."""
        deque(self._conveyor.sort(sys.maxsize), maxlen=0)
        self.score.close()

    @property
    def is_killed(self) -> bool:
        """Whether the scenario has killed the machine's program."""
        return self._rig.seconds(time.monotonic_ns()) >= self._rig.killed_s

    def _goes_on(self) -> bool:
        now_ns = time.monotonic_ns()
        landed = not self._feeding and self._conveyor.is_empty
        if self._give_up_ns is None and (landed or self._interrupted):
            self._give_up_ns = now_ns + _END_TIMEOUT_NS
            for line in self._rig.lines:
                self._station.send("impeller", StopFeeding(line, "The run is over."))
        if landed and not self._link.undecided:
            return False
        return self._give_up_ns is None or now_ns < self._give_up_ns

    def _read_inbox(self) -> None:
        for head, *pixels in sockets.receive(self._station.inbox):
            match MESSAGES.decode(head):
                case Exposed(line, place):
                    late = (one for one in self._behind if (one.line, one.place) == (line, place))
                    if launch := next(late, None):
                        self._send_frame(launch, pixels[0])
                    else:
                        self._frames[line, place] = pixels[0]
                case FeedEnded():
                    self._feeding = False
                case event if isinstance(event, Coming):
                    self._conveyor.expect(event)

    def _image(self, launch: Launch | Shot) -> None:
        if pixels := self._frames.pop((launch.line, launch.place), None):
            self._send_frame(launch, pixels)
        elif isinstance(launch, Shot) or launch.imaged:
            self._behind.append(launch)
            self.score.frames_behind += 1

    def _send_frame(self, launch: Launch | Shot, pixels: memoryview) -> None:
        if isinstance(launch, Shot):
            camera = self._rig.config.rig_of(launch.line).camera
            frame = np.frombuffer(pixels, np.uint8).reshape(camera.height, camera.width, 3)
            self._link.send_frame(launch.line, launch.place, launch.at_ns, frame, launch.count)
            return
        chamber = self._rig.config.chamber_of(launch.line)
        frame = np.frombuffer(pixels, np.uint8).reshape(chamber.height, chamber.width, 3)
        self._link.send_capture(launch.line, launch.fruit, as_capture(self._rig, launch, frame))

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True


def main() -> None:
    station = Station()
    orders = station.orders
    for _ in ("impeller", *orders.chambers):
        station.wait()
    with Link(replace(hello_of(orders.rig), lot=orders.lot)) as link:
        simulation = Simulation(station, link)
        try:
            simulation.run()
        except InputError:
            # A service that shuts down in good order stops every feed before it goes.
            if len(simulation.score.feed_stops) < len(orders.rig.lines):
                raise
        finally:
            simulation.end()
            print_summary(simulation.score, orders.as_json)
        if simulation.is_killed:
            os._exit(0)  # with no Goodbye


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
