"""What a roller machine sends when nothing grades. Slow parts come as calls, yet to be made."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2

from gradingd.capture.images import Pixels
from gradingd.protocol.machine import CameraFrame, FullOutlets, Image, Weight
from gradingd.streams.stream_format import CarrierTruth, LabelPatch, PackedCameraFrame, Signal
from gradingd.streams.stream_writer import pack_camera_frame
from hwsim.rig import Carried, Outlets, Rig, Shot
from hwsim.rollers.chain import Chain, Event
from hwsim.rollers.cups import Cups
from hwsim.rollers.overhead import Overhead
from hwsim.rollers.truth import passage

Message = Signal | CarrierTruth | PackedCameraFrame


def messages(
    rig: Rig, labels: bool, ball_mm: float | None, on_fruit: Callable[[], None]
) -> Iterator[Message | Callable[[], Message]]:
    """Yield a stream's messages in order."""
    overheads = _overheads(rig, ball_mm)
    for event in _play_out(rig, ball_mm, on_fruit):
        if isinstance(event, Shot):
            yield partial(_packed, overheads[event.line], event)
        elif isinstance(event, Carried):
            if event.held and not ball_mm:
                yield partial(_truth, overheads[event.line], event, labels)
            yield event.trigger
        else:
            yield FullOutlets(event.line, event.full) if isinstance(event, Outlets) else event


def frames(
    rig: Rig, ball_mm: float | None, on_fruit: Callable[[], None]
) -> Iterator[Callable[[], Pixels]]:
    """Yield only the frames."""
    overheads = _overheads(rig, ball_mm)
    for event in _play_out(rig, ball_mm, on_fruit):
        if isinstance(event, Shot):
            yield partial(overheads[event.line].shoot, event)


def _overheads(rig: Rig, ball_mm: float | None) -> dict[int, Overhead]:
    overheads: dict[int, Overhead] = {}
    for lines in rig.cameras:
        overheads |= dict.fromkeys(lines, overhead := Overhead(rig, lines, ball_mm))
        overhead.frames()  # finds the end of the run, which threads must not do at once
    return overheads


def _play_out(
    rig: Rig, ball_mm: float | None, on_fruit: Callable[[], None]
) -> Iterator[Event | Weight]:
    chain, cups, unweighed = Chain(rig, ball_mm), Cups(rig), 0
    while chain.feeding or (unweighed and rig.seconds(chain.next_ns) < rig.killed_s):
        for event in chain.advance(chain.next_ns):
            for outcome in cups.advance(event.at_ns):
                if isinstance(outcome, Weight):
                    unweighed -= 1
                    yield outcome
            if isinstance(event, Carried):
                cups.take(event)
                unweighed += 1
                if event.held:
                    on_fruit()
            yield event


def _packed(overhead: Overhead, shot: Shot) -> PackedCameraFrame:
    image = Image(overhead.camera.width, overhead.camera.height)
    frame = CameraFrame(0, shot.line, shot.place, shot.at_ns, image, shot.count)
    return pack_camera_frame(frame, overhead.shoot(shot))


def _truth(overhead: Overhead, carried: Carried, labels: bool) -> CarrierTruth:
    line, carrier = carried.line, carried.place
    held = tuple(fruit.truth() for fruit in overhead.lines[line].load(carrier))
    if len(held) > 1:
        return CarrierTruth(line, carried.fruit, held)
    way, patches = passage(overhead, line, carrier), []
    for frame in overhead.lines[line].frames(carrier) if labels else ():
        image = overhead.labels(next(overhead.poses(line, carrier, frame)))
        left, top, width, height = cv2.boundingRect(image)
        if not width:
            continue
        _, png = cv2.imencode(".png", image[top : top + height, left : left + width])
        patches.append(LabelPatch(frame, left, top, png.tobytes()))
    return CarrierTruth(line, carried.fruit, held, way.seen_grade, not way.stalled, tuple(patches))
