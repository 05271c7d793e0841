"""A thread that keeps one camera open, triggers it if need be, and counts every frame."""

import threading
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass

from gradingd.config.attach import Camera
from gradingd.config.chamber import MAX_FRAME_SIDE_PX
from gradingd.drivers.cameras.interface import BROKEN, CameraLostError, Device, Frame, load_driver
from gradingd.drivers.pairing import Shot
from gradingd.drivers.plc.session import TimedEvent
from gradingd.errors import InputError

_POLL_S = 0.1
_RETRY_S = 1.0
_ANSWER_S = 2.0  # for the frame of a software trigger
_SILENCE_S = 5.0  # of a camera that runs freely
_MAX_SHOTS = 16
_LAST_SHORT_NUMBER = 65535  # GigE Vision 1 goes on at 1, and never uses 0


@dataclass(slots=True)
class FrameCounts:
    """Every frame that a camera took is `whole`, `broken` or `missing`."""

    whole: int = 0
    broken: int = 0
    missing: int = 0  # only the gap in the numbers shows these
    _last: int | None = None  # the camera's own number
    broken_in_a_row: int = 0

    @property
    def taken(self) -> int:
        """The frames so far, which is also the number of the last one."""
        return self.whole + self.broken + self.missing

    def count(self, frame: Frame) -> None:
        """Note what came."""
        if frame is BROKEN:
            self.broken += 1
            self.broken_in_a_row += 1
            return
        if self._last is not None:
            step = frame.number - self._last
            step += _LAST_SHORT_NUMBER if step < 0 and self._last <= _LAST_SHORT_NUMBER else 0
            if step <= 0:
                raise CameraLostError("its frame numbers do not rise")
            # Stray packets of one frame can fill a second buffer.
            self.broken -= max(self.broken_in_a_row - (step - 1), 0)
            self.missing += max(step - 1 - self.broken_in_a_row, 0)
        self.whole += 1
        self._last, self.broken_in_a_row = frame.number, 0

    def reopen(self) -> None:
        """Let the camera's numbers start anew."""
        self._last = None


class Grabber:
    """Use it only from the thread that made it.

    A trigger that is `stale_ns` old is not passed on, since the next fruit would be in sight.
    """

    def __init__(self, settings: Camera, triggered: bool, stale_ns: int) -> None:
        self._settings, self._stale_ns = settings, stale_ns
        self.counts = FrameCounts()
        self.shed = 0
        self.is_open = False
        self.trouble: str | None = None  # why it is not open, once it has been tried
        self._driver, self._triggered = load_driver(settings.driver), triggered
        self._failure: Exception | None = None
        self._heard_s = 0.0
        self._shots: deque[Shot] = deque()
        self._request: deque[TimedEvent] = deque(maxlen=1)  # only the latest is worth a picture
        self._requested, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        """Whether it was a file, whose last frame has been taken."""
        return isinstance(self._failure, EOFError) and not self._shots

    @property
    def is_silent(self) -> bool:
        """Whether it is open and runs freely, but sends no frames."""
        should_send = self.is_open and not self._triggered and not self._failure
        return should_send and time.monotonic() - self._heard_s > _SILENCE_S

    def ask(self, trigger: TimedEvent) -> None:
        """Have a picture taken by software trigger."""
        self._request.append(trigger)
        self._requested.set()

    def take(self) -> list[Shot]:
        """Return the frames that have come. It raises whatever no retry can mend."""
        if self._failure and not self._shots and not isinstance(self._failure, EOFError):
            raise self._failure
        return [self._shots.popleft() for _ in range(len(self._shots))]

    def close(self) -> None:
        """Let the camera go, unless it hangs."""
        self._closing.set()
        self._thread.join(_ANSWER_S)
        self.shed += len(self._shots)

    def _run(self) -> None:
        try:
            while not self._closing.is_set():
                try:
                    self._use_camera()
                except CameraLostError as error:
                    self.is_open, self.trouble = False, str(error).rstrip(".")
                    self._closing.wait(_RETRY_S)
        except InputError as error:
            self._failure = InputError(f"The camera of line {self._settings.line}: {error}")
        except Exception as error:
            self._failure = error

    def _use_camera(self) -> None:
        opened_ns = time.monotonic_ns()
        with closing(self._driver.open_camera(self._settings, self._triggered)) as device:
            self.counts.reopen()
            self._request.clear()
            self._heard_s = time.monotonic()
            self.is_open, self.trouble = True, None
            if self._triggered and self._settings.trigger == "software":
                self._grab_on_request(device, opened_ns)
            while not self._closing.is_set():
                if (frame := self._grab(device, _POLL_S)) and frame is not BROKEN:
                    self._keep(Shot(frame, opened_ns))

    def _grab_on_request(self, device: Device, opened_ns: int) -> None:
        """The nth trigger gets the nth frame.

        Only the first frame tells where the camera's numbers start, so until it has come, no
        second trigger is passed on.
        """
        trigger, due, has_begun = None, self.counts.taken, False
        awaited_since_s: float | None = None
        while not self._closing.is_set():
            if awaited_since_s is None and not self._request:
                self._requested.wait(_POLL_S)
                self._requested.clear()
            if self._request and (has_begun or awaited_since_s is None):
                request = self._request.pop()
                if time.monotonic_ns() - request.at_ns < self._stale_ns:
                    trigger, due = request, due + 1
                    awaited_since_s = awaited_since_s or time.monotonic()
                    device.trigger()
            frame = self._grab(device, _POLL_S if awaited_since_s else 0)
            is_answer = frame is not None and self.counts.taken == due
            if frame and frame is not BROKEN:
                has_begun = True
                self._keep(Shot(frame, opened_ns, trigger if is_answer else None))
            if is_answer:
                awaited_since_s = None
            elif awaited_since_s and time.monotonic() - awaited_since_s > _ANSWER_S:
                raise CameraLostError("it does not answer its software triggers")
            elif self.counts.taken > due:
                raise CameraLostError("it takes pictures with no trigger")

    def _grab(self, device: Device, timeout_s: float) -> Frame | None:
        if (frame := device.grab(timeout_s)) is None:
            return None
        self._heard_s = time.monotonic()
        if max(frame.pixels.shape) > MAX_FRAME_SIDE_PX:
            raise InputError(
                f"a side of its frames is over {MAX_FRAME_SIDE_PX} px. Set its region."
            )
        self.counts.count(frame)
        return frame if frame is BROKEN else frame._replace(number=self.counts.taken)

    def _keep(self, shot: Shot) -> None:
        if len(self._shots) < _MAX_SHOTS:
            self._shots.append(shot)
        else:
            self.shed += 1
