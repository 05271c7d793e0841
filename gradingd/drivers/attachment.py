"""The running driver: cameras and a PLC on one side, and the service on the other."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Self

import structlog

from gradingd.capture.images import MirrorCapture, Pixels
from gradingd.config.attach import Plc
from gradingd.config.settings import Config
from gradingd.drivers.cameras.interface import load_driver
from gradingd.drivers.clock import ForeignClock
from gradingd.drivers.grabber import Grabber
from gradingd.drivers.pairing import Pairing
from gradingd.drivers.plc.relay import Relay
from gradingd.drivers.plc.session import Session, TimedEvent
from gradingd.drivers.wiring import Mount, camera_mounts
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_MS, NS_PER_S
from gradingd.protocol.link import Link
from gradingd.protocol.machine import Decided, Hello, MachineFault, StopFeeding, ToMachine
from gradingd.service.priority import MESSENGER_PRIORITY, real_time

_IDLE_POLL_MS = 5.0
_MAX_BROKEN = 20  # frames in a row
_TRANSIT_POLLS, _PLC_SCANS_MS = 2, 15  # what a command needs to reach the PLC's outputs
_LAST_TRIGGERS_NS = NS_PER_S  # fruit that was already on its way when the feed was stopped
_PATIENCE_NS = 15 * NS_PER_S  # for the last decisions, on a belt that may stand

_log = structlog.get_logger()


class _OpenCamera:
    """One camera, and what became of its frames."""

    def __init__(self, mount: Mount, triggered: bool, stale_ns: int) -> None:
        self.mount = mount
        self.grabber = Grabber(mount.camera, triggered, stale_ns)
        self.pairing = Pairing(by_wire=mount.camera.trigger == "hardware")
        self.clock = ForeignClock()
        self.sent = self.shed = 0

    @property
    def fault(self) -> tuple[str, str] | None:
        """The name and the text of its alarm."""
        if trouble := self.grabber.trouble:
            remedy = "Check its address, cable and power."
            return "camera_lost", f"The camera is lost ({trouble:.300}). {remedy}"
        if self.grabber.is_silent:
            remedy = "Check the firewall and the packet size."
            return "camera_lost", f"The camera answers, but sends no frames. {remedy}"
        if self.grabber.counts.broken_in_a_row >= _MAX_BROKEN:
            return "broken_frames", "No frame comes whole. Check the camera's cable and network."
        return None

    def count(self, was_sent: bool) -> None:
        self.sent += was_sent
        self.shed += not was_sent

    def close(self) -> None:
        self.grabber.close()
        self.pairing.forget()
        counts = self.grabber.counts
        _log.info(
            "frames",
            line=self.mount.camera.line,
            taken=counts.taken,
            sent=self.sent,
            broken=counts.broken,
            missing=counts.missing,
            unpaired=self.pairing.unpaired,
            shed=self.shed + self.grabber.shed,
        )


class Attachment:
    """Connects at once. `note` hears each decision."""

    def __init__(self, config: Config, lot: str | None, note: Callable[[Decided], None]) -> None:
        self._config, self._note, plc = config, note, config.attach.plc
        if not (mounts := camera_mounts(config)):
            raise InputError(
                "The machine file names no camera. Add an [[attach.cameras]] table, as in "
                "docs/attach.md, and give the file with --config."
            )
        self._lines = tuple(line for mount in mounts for line in mount.lines)
        self._poll_ns = round((plc.poll_ms if plc else _IDLE_POLL_MS) * NS_PER_MS)
        self._grades: Counter[str | None] = Counter()
        self._faults: dict[tuple[int, str], str] = {}
        self._stopped_ns: int | None = None
        self._relay: Relay | None = None
        for mount in mounts:
            load_driver(mount.camera.driver)  # a missing one should not start a lot
        with ExitStack() as stack:
            if plc:
                from gradingd.drivers.plc.modbus import Modbus

                stack.enter_context(real_time(MESSENGER_PRIORITY))
                bus = stack.enter_context(closing(Modbus(plc)))
            self._link = stack.enter_context(Link(self._hello(plc, lot)))
            if plc:
                session = Session(bus, plc, time.monotonic_ns)
                self._relay = Relay(config, self._lines, session, self._link.send)
            stack.callback(self._sum_up)
            half_pitch_ns = round(NS_PER_S / config.belt.fruit_per_s / 2)
            self._cameras = [
                stack.enter_context(closing(_OpenCamera(mount, plc is not None, half_pitch_ns)))
                for mount in mounts
            ]
            if self._relay:
                stack.callback(self._relay.flush, ())
            self._undo = stack.pop_all()
        _log.info("attached", lines=",".join(map(str, self._lines)), ejects=plc is not None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def run(self) -> None:
        """Work until `stop`, or until every file has ended. InputError says why it cannot."""
        while self._goes_on():
            self._turn(time.monotonic_ns() + self._poll_ns)
        if self._relay is None:
            self._obey(self._link.finish())

    def stop(self) -> None:
        """Stop the feed, and end once the fruit on its way is sorted. A signal may call this."""
        self._stopped_ns = self._stopped_ns or time.monotonic_ns()

    def _sum_up(self) -> None:
        graded = dict(sorted((grade, count) for grade, count in self._grades.items() if grade))
        _log.info("summary", fruit=self._grades.total(), grades=graded, no_grade=self._grades[None])

    def _hello(self, plc: Plc | None, lot: str | None) -> Hello:
        if plc is None:
            return Hello(self._lines, 2, lot=lot, frames="camera", ejects=False)
        rollers = self._config.kind == "rollers"
        return Hello(
            self._lines,
            2,
            lot=lot,
            encoder=self._config.encoder,
            frames="camera" if rollers else "fruit",
            weighs=rollers and plc.weighs,
            transit_ms=_TRANSIT_POLLS * plc.poll_ms + _PLC_SCANS_MS,
        )

    def _goes_on(self) -> bool:
        if self._stopped_ns is None:
            return not all(camera.grabber.has_ended for camera in self._cameras)
        last_ns, now_ns = self._stopped_ns + _LAST_TRIGGERS_NS, time.monotonic_ns()
        if self._relay is None or now_ns > last_ns + _PATIENCE_NS:
            return False
        # On rollers, empty carriers go on coming.
        oldest_ns = (triggers[0].at_ns for triggers in self._link.undecided.values())
        return now_ns < last_ns or any(at_ns < last_ns for at_ns in oldest_ns)

    def _turn(self, until_ns: int) -> None:
        if self._relay:
            self._follow_plc(self._relay)
        else:
            for camera in self._cameras:
                self._pass_on_untriggered(camera)
        self._report_faults()
        self._obey(self._link.exchange(until_ns))
        if self._relay:
            self._relay.flush(self._lines_that_may_feed())

    def _lines_that_may_feed(self) -> list[int]:
        if self._stopped_ns is not None or not self._link.is_heard:
            return []
        return [line for one in self._cameras if one.grabber.is_open for line in one.mount.lines]

    def _follow_plc(self, relay: Relay) -> None:
        news = relay.poll(self._link.undecided)
        for camera in self._cameras:
            if news and news.lost_track:
                camera.pairing.forget()
            for shot in camera.grabber.take():
                camera.pairing.add_shot(shot)
            if news is None:
                continue
            for trigger in news.triggers_of(camera.mount.camera.line):
                camera.pairing.add_trigger(trigger)
                camera.grabber.ask(trigger)
            for trigger, frame in camera.pairing.pairs(news.at_ns):
                camera.count(self._pass_on_pair(trigger, frame.pixels))

    def _pass_on_pair(self, trigger: TimedEvent, pixels: Pixels) -> bool:
        line, number, count = trigger.event.line, trigger.event.number, trigger.event.at_count
        if self._config.kind == "rollers":
            return self._link.send_frame(line, number, trigger.at_ns, pixels, count)
        self._link.send_capture(line, number, MirrorCapture(pixels, self._config.chamber_of(line)))
        return True

    def _pass_on_untriggered(self, camera: _OpenCamera) -> None:
        for frame, *_ in camera.grabber.take():
            at_ns = frame.arrived_ns
            if frame.camera_ns is not None:
                camera.clock.note(frame.camera_ns, at_ns)
                at_ns = camera.clock.host_ns(frame.camera_ns)
            camera.count(
                self._link.send_frame(camera.mount.camera.line, frame.number, at_ns, frame.pixels)
            )

    def _obey(self, messages: list[ToMachine]) -> None:
        for message in messages:
            if self._relay:
                self._relay.obey(message)
            if isinstance(message, Decided):
                self._grades[message.grade] += 1
                self._note(message)
            elif isinstance(message, StopFeeding) and self._relay:
                _log.warning("feed_stopped", line=message.line, reason=message.reason)

    def _report_faults(self) -> None:
        of_plc = self._relay.faults if self._relay else {}
        faults = {(line, name): text for name, text in of_plc.items() for line in self._lines}
        for camera in self._cameras:
            if fault := camera.fault:
                faults |= {(line, fault[0]): fault[1] for line in camera.mount.lines}
        for line, name in sorted(faults.keys() | self._faults.keys()):
            if (text := faults.get((line, name), "")) != self._faults.get((line, name)):
                self._link.send(MachineFault(line, name, text))
                if text:
                    _log.warning("alarm", name=name, line=line, text=text)
                else:
                    _log.info("cleared", name=name, line=line)
        self._faults = faults
