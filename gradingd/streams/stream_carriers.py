"""The fruit in a stream of camera frames, followed and weighed as the service does it."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from gradingd.capture.images import Photo
from gradingd.capture.rollers.carriers import CarrierFollower
from gradingd.capture.rollers.followed import Followed
from gradingd.capture.rollers.motion import MotionFollower
from gradingd.config.machine import Encoder
from gradingd.config.rollers import RollerRig
from gradingd.config.settings import Config
from gradingd.control.sensors.encoder import Chain
from gradingd.control.sensors.scale import BLANKS, Scale
from gradingd.fruit import Measurements, Reason
from gradingd.inspection import Inspection
from gradingd.protocol.machine import Trigger, Voided, Weight
from gradingd.streams.stream_format import CarrierTruth
from gradingd.streams.stream_reader import StoredFrame, StreamReader

_UNSEEN = Followed(None, Inspection(Measurements(), unfit=Reason.NO_FRAME))


class CarriedFruit(NamedTuple):
    """What one carrier held. Its inspection has the weighed mass, if there is one."""

    trigger: Trigger
    followed: Followed
    truth: CarrierTruth | None


@dataclass(slots=True)
class _Carrier:
    trigger: Trigger
    place: tuple[int, int] | None  # of its line among the camera's, and on the chain
    truth: CarrierTruth | None
    followed: Followed | None = None
    gross_g: float | None = None


class _Camera:
    """A carrier waits here for its views and its weight, but no longer than on the machine."""

    def __init__(
        self, lines: tuple[int, ...], rig: RollerRig, encoder: Encoder, weighs: bool, config: Config
    ) -> None:
        self.chain = Chain(encoder, rig.rollers.pitch_m)
        self._lines, self._weighs = lines, weighs
        self._follower_settings = (rig.camera, 1000 * rig.rollers.pitch_m, config.density_g_cm3)
        self._follower = CarrierFollower(*self._follower_settings)
        self._scales = {line: Scale(config.load_cell) for line in lines}
        self._max_waiting = len(lines) * round(config.outlets[0].distance_m / rig.rollers.pitch_m)
        self._waiting: deque[_Carrier] = deque()

    def trigger(self, trigger: Trigger, truth: CarrierTruth | None) -> None:
        place = None
        if trigger.count is not None:
            place = (self._lines.index(trigger.line), self.chain.see_trigger(trigger.count))
        self._waiting.append(_Carrier(trigger, place, truth))

    def weigh(self, weight: Weight) -> None:
        for carrier in self._waiting:
            if (carrier.trigger.line, carrier.trigger.fruit) == (weight.line, weight.fruit):
                carrier.gross_g = weight.gross_g

    def see(self, stored: StoredFrame) -> None:
        frame = stored.frame
        if frame.count is not None and (place := self.chain.place(frame.count)) is not None:
            self._take(self._follower.see(stored.pixels(), place, frame.number))

    def break_off(self) -> None:
        self._take(self._follower.finish())
        self._follower = CarrierFollower(*self._follower_settings)
        self.chain.break_off()

    def finished(self, at_end: bool = False) -> Iterator[CarriedFruit]:
        while self._waiting:
            first = self._waiting[0]
            is_whole = first.followed and (first.gross_g is not None or not self._weighs)
            if not (is_whole or at_end or len(self._waiting) > self._max_waiting):
                return
            if followed := self._weighed(self._waiting.popleft()):
                yield CarriedFruit(first.trigger, followed, first.truth)

    def _take(self, found: Iterable[Followed]) -> None:
        by_place = {(each.line, each.carrier): each for each in found}
        for carrier in self._waiting if by_place else ():
            if carrier.place in by_place:
                carrier.followed = by_place.pop(carrier.place)

    def _weighed(self, carrier: _Carrier) -> Followed | None:
        followed, cup = carrier.followed or _UNSEEN, carrier.trigger.cup
        scale, inspection = self._scales[carrier.trigger.line], followed.inspection
        if inspection.unfit:
            is_blank = inspection.unfit in BLANKS
            is_empty = is_blank and scale.is_empty(inspection.unfit, cup, carrier.gross_g)
            return None if is_empty else followed
        if measured := scale.weigh(inspection.measurements, cup, carrier.gross_g):
            return replace(followed, inspection=replace(inspection, measurements=measured))
        return replace(
            followed, views=None, inspection=replace(inspection, unfit=Reason.WRONG_WEIGHT)
        )


def carried_fruit(
    reader: StreamReader, config: Config, truth: bool = False
) -> Iterator[CarriedFruit]:
    """Yield each carrier that is not empty. Only scoring and training may ask for the truth."""
    machine = reader.cameras
    assert machine, "only a stream of camera frames has carriers"
    if machine.encoder is None:
        yield from _moving_fruit(reader, config, machine.mm_per_px)
        return
    cameras: dict[int, _Camera] = {}
    for lines, rig in machine.rigs:
        cameras |= dict.fromkeys(
            lines, _Camera(lines, rig, machine.encoder, machine.weighs, config)
        )
    truths: dict[tuple[int, int], CarrierTruth] = {}
    for event in reader.camera_events(truth):
        camera = cameras.get(event.frame.line if isinstance(event, StoredFrame) else event.line)
        if camera is None:
            continue
        match event:
            case StoredFrame():
                camera.see(event)
            case CarrierTruth():
                truths[event.line, event.fruit] = event
            case Trigger():
                camera.trigger(event, truths.pop((event.line, event.fruit), None))
            case Weight():
                camera.weigh(event)
            case Voided():
                camera.break_off()
        yield from camera.finished()
    for camera in dict.fromkeys(cameras.values()):
        camera.break_off()
        yield from camera.finished(at_end=True)


def _moving_fruit(
    reader: StreamReader, config: Config, mm_per_px: float | None
) -> Iterator[CarriedFruit]:
    """Follow the fruit of cameras with no encoder, and number it as it leaves."""
    followers: dict[int, MotionFollower] = {}
    counts: Counter[int] = Counter()
    at_ns = 0

    def numbered(line: int, found: list[Followed]) -> Iterator[CarriedFruit]:
        for followed in found:
            counts[line] += 1
            yield CarriedFruit(Trigger(line, counts[line], at_ns), followed, None)

    for event in reader.camera_events():
        if isinstance(event, StoredFrame):
            line, at_ns = event.frame.line, event.frame.at_ns
            if line not in followers:
                followers[line] = MotionFollower(config.density_g_cm3, mm_per_px)
            photo = Photo(event.pixels(), event.frame.image.source_px_per_px)
            yield from numbered(line, followers[line].see(photo, event.frame.number))
    for line, follower in followers.items():
        yield from numbered(line, follower.finish())
