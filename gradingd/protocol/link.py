"""A machine's connection to the running service, for `gradingd feed` and hwsim alike."""

import math
import time
from collections import OrderedDict
from dataclasses import replace
from itertools import chain
from typing import Self

import zmq

from gradingd import paths
from gradingd.capture.images import Capture, Pixels
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_MS, NS_PER_S
from gradingd.protocol import sockets
from gradingd.protocol.control import AskStatus, ask
from gradingd.protocol.frame_file import FrameFile
from gradingd.protocol.frames import describe_capture, flatten_capture
from gradingd.protocol.machine import (
    FROM_MACHINE,
    TO_MACHINE,
    CameraFrame,
    Decided,
    Drained,
    Empty,
    EndOfFrames,
    FromMachine,
    FullOutlets,
    Goodbye,
    Heartbeat,
    Hello,
    Image,
    LineMessage,
    MachineFault,
    Released,
    Stranger,
    ToMachine,
    Trigger,
    Welcome,
)

_HEARTBEAT_NS = NS_PER_S // 2
_LAUNCH_S = 2  # for a service that was started at the same moment
_START_NS = 600 * NS_PER_S  # a first start compiles the kernels
_RESTART_NS = 15 * NS_PER_S
_SILENCE_NS = 3 * NS_PER_S
_FRAME_FILE_BYTES = 128 << 20
_RECENT_TRIGGERS = 4096


class Link:
    """Connects at once. What is sent leaves at the next `exchange`, so call that often.

    `undecided` holds the triggers that await their decisions, by (line, fruit). If the supervisor
    restarts, the link says hello and sends them again. If the whole service does, they are `lost`.
    """

    def __init__(self, hello: Hello, frame_file_bytes: int = _FRAME_FILE_BYTES) -> None:
        self.undecided: dict[tuple[int, int], list[Trigger]] = {}
        self.lost = 0
        self.connection: int | None = None
        self._runtime = paths.runtime_dir()
        sockets.require_service(self._runtime, _LAUNCH_S)
        self._patience_ns = _START_NS
        self._farewell: str | None = None
        self._run = self._present_run()
        self._recent: OrderedDict[Trigger, None] = OrderedDict()
        self._frame_file_bytes = frame_file_bytes
        self.frame_file = FrameFile(self._runtime / sockets.FRAME_FILES, frame_file_bytes)
        self._hello = replace(hello, frame_file=self.frame_file.name)
        self._offsets: dict[tuple[int, int], int] = {}
        self._camera_offsets: dict[tuple[int, int], int] = {}
        self._standing: dict[tuple[int, str], FullOutlets | MachineFault] = {}
        self._socket = sockets.open_socket(zmq.DEALER)
        self._socket.connect(sockets.address(self._runtime, sockets.MACHINE))
        self._frames = sockets.open_socket(zmq.PUSH, sndhwm=16)
        self._frames.connect(sockets.address(self._runtime, sockets.FRAMES))
        self._outgoing = [FROM_MACHINE.encode(self._hello)]
        self._heard_ns = self._spoke_ns = self._greeted_ns = time.monotonic_ns()
        try:
            while self.connection is None:
                self.exchange(time.monotonic_ns() + _HEARTBEAT_NS)
                if self.connection is None and self._farewell is None:
                    ask(AskStatus())  # a service that is starting answers, and a frozen one not
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_heard(self) -> bool:
        """Whether the service knows us, and has lately spoken."""
        return self.connection is not None and time.monotonic_ns() - self._heard_ns < _SILENCE_NS

    @property
    def frames_held(self) -> int:
        """How many camera frames the grader has yet to release."""
        return len(self._camera_offsets)

    def send(self, message: LineMessage) -> None:
        """Queue a message."""
        # One that is repeated in both number and time gets no decision of its own.
        if isinstance(message, Trigger) and message not in self._recent:
            self.undecided.setdefault((message.line, message.fruit), []).append(message)
            self._recent[message] = None
            if len(self._recent) > _RECENT_TRIGGERS:
                self._recent.popitem(last=False)
        elif isinstance(message, FullOutlets | MachineFault):
            self._standing[message.line, getattr(message, "name", "")] = message
        self._outgoing.append(FROM_MACHINE.encode(message))

    def send_capture(
        self, line: int, fruit: int, capture: Capture, source: str | None = None
    ) -> None:
        """Pass on a fruit's pixels, after its trigger. The caller may reuse its arrays at once."""
        frame = describe_capture(capture, self.connection or 0, line, fruit, source)
        pixels = flatten_capture(capture)
        # Only a decision frees a slot, and only a trigger leads to one.
        lend = (line, fruit) in self.undecided and (line, fruit) not in self._offsets
        if lend and (offset := self.frame_file.store(pixels)) is not None:
            self._offsets[line, fruit] = offset
            self.send(replace(frame, offset=offset))
        else:
            sockets.send(self._frames, [FROM_MACHINE.encode(frame), pixels])

    def send_frame(
        self,
        line: int,
        number: int,
        at_ns: int,
        pixels: Pixels,
        count: int | None = None,
        source_px_per_px: float = 1.0,
    ) -> bool:
        """Pass on an RGB frame of the camera whose first line this is, unless it must be shed.

        The caller may reuse its array at once.
        """
        if self.connection is None:
            return False
        image, flat = Image(pixels.shape[1], pixels.shape[0], source_px_per_px), pixels.ravel()
        frame = CameraFrame(self.connection, line, number, at_ns, image, count)
        if (line, number) in self._camera_offsets or (
            offset := self.frame_file.store(flat)
        ) is None:
            return sockets.send(self._frames, [FROM_MACHINE.encode(frame), flat])
        self._camera_offsets[line, number] = offset
        self.send(replace(frame, offset=offset))
        return True

    def exchange(self, until_ns: int = 0) -> list[ToMachine]:
        """Send what is queued, and return the grader's messages as soon as there are any.

        It waits until `until_ns` at most, rounded up to a millisecond, and may return sooner with
        nothing. It raises InputError when the service refuses us or has gone.
        """
        if self._farewell is not None:
            raise InputError(f"The service closed the connection: {self._farewell}")
        now_ns = time.monotonic_ns()
        if not self._outgoing and now_ns - self._spoke_ns >= _HEARTBEAT_NS:
            self._outgoing.append(FROM_MACHINE.encode(Heartbeat()))
        if self._outgoing:
            sockets.send(self._socket, self._outgoing)
            self._outgoing, self._spoke_ns = [], now_ns
        if until_ns > now_ns:
            self._socket.poll(math.ceil(min(until_ns - now_ns, _HEARTBEAT_NS) / NS_PER_MS))
        messages = [
            TO_MACHINE.decode(part) for parts in sockets.receive(self._socket) for part in parts
        ]
        if messages:
            self._heard_ns = time.monotonic_ns()
        elif now_ns - self._heard_ns > 2 * _HEARTBEAT_NS:
            sockets.require_service(self._runtime)
            if now_ns - self._heard_ns > self._patience_ns:
                raise InputError("The service does not answer. See gradingd status.")
        return [message for message in messages if self._note(message)]

    def finish(self) -> list[ToMachine]:
        """End the frames of cameras that eject nothing, and return the last messages."""
        connection, awaited = self.connection, {Drained(line) for line in self._hello.lines}
        messages: list[ToMachine] = []
        for line in self._hello.lines:
            self.send(EndOfFrames(line))
        while connection and self.connection == connection and awaited:
            messages += (latest := self.exchange(time.monotonic_ns() + _HEARTBEAT_NS))
            awaited.difference_update(latest)
        return messages

    def close(self) -> None:
        """Say goodbye."""
        sockets.send(self._socket, [*self._outgoing, FROM_MACHINE.encode(Goodbye())])
        self._socket.close(linger=200)
        self._frames.close()
        self.frame_file.close()

    def _note(self, message: ToMachine) -> bool:
        """Update what is awaited, and tell whether the machine needs the message."""
        match message:
            case Decided(line, fruit) | Empty(line, fruit):
                if len(self.undecided.get((line, fruit), ())) > 1:
                    del self.undecided[line, fruit][0]  # a counter is stuck
                    return True
                self.undecided.pop((line, fruit), None)
                if (offset := self._offsets.pop((line, fruit), None)) is not None:
                    self.frame_file.free(offset)
            case Released(line, number):
                if (offset := self._camera_offsets.pop((line, number), None)) is not None:
                    self.frame_file.free(offset)
                return False
            case Heartbeat():
                return False
            case Stranger():
                # Every message that left before our Hello earns this answer too.
                if self.connection is not None or self._heard_ns - self._greeted_ns > NS_PER_S:
                    self._start_again()
                return False
            case Welcome(connection):
                self.connection, self._patience_ns = connection, _RESTART_NS
                # The service remembers the lot, and an operator may start another meanwhile.
                self._hello = replace(self._hello, lot=None)
            case Goodbye(reason):
                self._farewell = reason  # the decisions that came with it are delivered first
                return False
        return True

    def _start_again(self) -> None:
        self.connection = None
        triggers = sorted(chain(*self.undecided.values()), key=lambda trigger: trigger.at_ns)
        for offsets in (self._offsets, self._camera_offsets):
            while offsets:
                self.frame_file.free(offsets.popitem()[1])
        if (run := self._present_run()) != self._run:
            # This service cannot tell which of them the last one had recorded.
            self._run, self.lost, triggers = run, self.lost + len(triggers), []
            self.undecided.clear()
        folder = self._runtime / sockets.FRAME_FILES
        if not (folder / self.frame_file.name).exists():
            self.frame_file.close()
            self.frame_file = FrameFile(folder, self._frame_file_bytes)
            self._hello = replace(self._hello, frame_file=self.frame_file.name)
        greeting: list[FromMachine] = [self._hello, *self._standing.values(), *triggers]
        self._outgoing = [FROM_MACHINE.encode(message) for message in greeting]
        self._greeted_ns = self._heard_ns

    def _present_run(self) -> int:
        return (self._runtime / sockets.CONTROL).stat().st_mtime_ns
