"""A roller machine whose frames are in memory, for bench-service."""

import gc
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from load import LINE_FRUIT_PER_S, Outcome, Service

from gradingd.capture.images import Pixels
from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_S
from gradingd.protocol.control import AskStatus, ask
from gradingd.protocol.link import Link
from gradingd.protocol.machine import (
    CameraFrame,
    CancelValve,
    Decided,
    Eject,
    EjectAck,
    EncoderReport,
    Fired,
    Hello,
    Image,
    LineMessage,
    Trigger,
    Weight,
)
from hwsim.rig import Rig
from hwsim.rollers.overhead import Overhead
from hwsim.scenario import Scenario

MACHINE = f'kind = "rollers"\nbelt.fruit_per_s = {LINE_FRUIT_PER_S}\n'

_CONFIG = Config(kind="rollers", belt={"fruit_per_s": LINE_FRUIT_PER_S})
_STEPS = _CONFIG.rollers.frames_per_pitch
_STEP_COUNTS = _CONFIG.rollers.pitch_m * _CONFIG.encoder.counts_per_m / _STEPS
_WEIGHED_AFTER = round(_CONFIG.load_cell.distance_m / _CONFIG.rollers.pitch_m)
_SEAM = 4  # carriers at either end of the loop stay empty, so that its ends show the same
_FIRST = 20  # of the simulator's carriers, well within its run
_TARE_G = 180.0


@dataclass
class Loop:
    """One camera's frames of a stretch of chain that can be played round and round."""

    frames: list[Pixels]
    loads_g: list[tuple[float, ...]]  # of each carrier, on each of the two lines


def render_loop(frames: int, seed: int) -> Loop:
    """Return about so many frames of the reference crop."""
    carriers = max(frames // _STEPS, 3 * _SEAM)
    overhead = Overhead(Rig(_CONFIG, Scenario(), seed, (1, 2), 10 * carriers + 100), (1, 2))
    places, fed = range(_FIRST, _FIRST + carriers), range(_FIRST + _SEAM, _FIRST + carriers - _SEAM)
    unfed = {(line, at) for line in (1, 2) for at in range(places.stop + _FIRST) if at not in fed}
    return Loop(
        [
            overhead.expose(frame, unfed=unfed).pixels.ravel()
            for frame in range(places.start * _STEPS, places.stop * _STEPS)
        ],
        [
            tuple(
                sum(fruit.measurements.mass_g or 0 for fruit in line.load(at)) * (at in fed)
                for line in overhead.lines.values()
            )
            for at in places
        ],
    )


class _Camera:
    """Plays the loop for so many carriers, and then only runs the chain on."""

    def __init__(self, line: int, loop: Loop, offsets: list[int], carriers: int) -> None:
        self._line, self._loop, self._offsets, self._carriers = line, loop, offsets, carriers

    def step(self, step: int, at_ns: int) -> Iterator[LineMessage]:
        count, (carrier, part) = round(step * _STEP_COUNTS), divmod(step, _STEPS)
        for side, line in enumerate((self._line, self._line + 1)):
            yield EncoderReport(line, at_ns, count, _CONFIG.belt.speed_m_s)
            if not part and carrier < self._carriers:
                yield Trigger(line, carrier, at_ns, count, carrier % _CONFIG.rollers.cups)
            if not part and 0 <= (weighed := carrier - _WEIGHED_AFTER) < self._carriers:
                loads_g = self._loop.loads_g[weighed % len(self._loop.loads_g)]
                yield Weight(line, weighed, _TARE_G + loads_g[side])
        if carrier < self._carriers + _SEAM:
            image = Image(_CONFIG.camera.width, _CONFIG.camera.height)
            offset = self._offsets[step % len(self._offsets)]
            yield CameraFrame(0, self._line, step, at_ns, image, count, offset)


def feed_rollers(
    service: Service, loop: Loop, lines: int, seconds: float, now_and_then: Callable[[], object]
) -> tuple[Outcome, int]:
    """Run two lines under each camera, for whole loops. Also return how many frames were lost."""
    carriers = len(loop.loads_g) * max(round(seconds * LINE_FRUIT_PER_S / len(loop.loads_g)), 1)
    cameras, lot = range(1, lines + 1, 2), f"load-{time.monotonic_ns()}"
    held = sum(map(bool, sum(loop.loads_g, ()))) * carriers // len(loop.loads_g)
    outcome = Outcome(held * len(cameras), carriers / LINE_FRUIT_PER_S)
    own = tuple(range(1, 2 * len(cameras) + 1))
    hello = Hello(own, 2, lot=lot, encoder=_CONFIG.encoder, frames="camera", weighs=True)
    with Link(hello, frame_file_bytes=1 << 40) as link:
        offsets = [link.frame_file.store(pixels) for pixels in loop.frames]
        if None in offsets:
            raise InputError("/dev/shm has no room for the frames. Use fewer.")
        players = [_Camera(line, loop, offsets, carriers) for line in cameras]
        queue: dict[tuple[int, int], Eject] = {}
        gc.freeze()
        start_ns = due_ns = second_ns = time.monotonic_ns()
        step = 0
        while step < carriers * _STEPS or link.undecided:
            if due_ns <= (now_ns := time.monotonic_ns()):
                for player in players:
                    for message in player.step(step, due_ns):
                        link.send(message)
                for each in [each for each in queue.values() if each.count <= step * _STEP_COUNTS]:
                    del queue[each.line, each.fruit]
                    link.send(Fired(each.line, each.fruit, each.lane, each.count))
                step += 1
                due_ns = start_ns + step * NS_PER_S // (_STEPS * LINE_FRUIT_PER_S)
            for heard in link.exchange(due_ns):
                if isinstance(heard, Eject):
                    if in_time := heard.count > step * _STEP_COUNTS:
                        queue[heard.line, heard.fruit] = heard
                    link.send(EjectAck(heard.line, heard.fruit, heard.count, in_time))
                elif isinstance(heard, CancelValve):
                    queue.pop((heard.line, heard.fruit), None)
                elif isinstance(heard, Decided):
                    outcome.count(heard)
            if now_ns >= second_ns:
                second_ns += 5 * NS_PER_S
                now_and_then()
    service.audit(outcome, lot)
    return outcome, ask(AskStatus()).totals.shed.get("lost_frame", 0)
