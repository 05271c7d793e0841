"""A run's frames as files. Another process renders them, so that the PLC never misses a scan."""

from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from hwsim.mirrors.chamber import expose
from hwsim.plc import emulator
from hwsim.rig import Launch, Rig, Shot
from hwsim.rollers.overhead import Overhead

_overheads: dict[int, Overhead] = {}  # in the rendering process, by each camera's first line


class FrameFiles:
    """Close it when the run is over."""

    def __init__(self, rig: Rig, folder: Path) -> None:
        self._rig, self._folder = rig, folder
        self._renderer = ProcessPoolExecutor(1, get_context("spawn"))
        self._frames: dict[tuple[object, ...], Future[Path]] = {}
        self.spoilt = folder / "spoilt.bmp"  # the camera gives a failed buffer for it
        emulator.save(None, self.spoilt)

    def order(self, due: Launch | Shot) -> Future[Path]:
        """Return a frame's file, and have it rendered unless it has been."""
        key = (due.line, due.place, due.unfed if isinstance(due, Shot) else ())
        if key not in self._frames:
            path = self._folder / f"{len(self._frames)}.bmp"
            self._frames[key] = self._renderer.submit(_render, self._rig, due, path)
        return self._frames[key]

    def close(self) -> None:
        """End the rendering process."""
        self._renderer.shutdown(cancel_futures=True)


def _render(rig: Rig, due: Launch | Shot, path: Path) -> Path:
    if isinstance(due, Launch):
        emulator.save(expose(rig, due).pixels if due.imaged else None, path)
        return path
    if not _overheads:
        _overheads.update((lines[0], Overhead(rig, lines)) for lines in rig.cameras)
    emulator.save(_overheads[due.line].shoot(due), path)
    return path
