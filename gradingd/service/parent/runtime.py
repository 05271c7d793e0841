"""The runtime folder: one service at a time, open to its group alone."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.protocol import sockets
from gradingd.protocol.jobs import Stage
from gradingd.service.journal import JOURNAL, JOURNAL_BYTES
from gradingd.service.processes import processes
from gradingd.service.spawning import memory_file

_ELSEWHERE = "Set GRADINGD_RUNTIME_DIR and GRADINGD_STATE_DIR to run another."


@contextmanager
def claim(runtime: Path, config: Config) -> Iterator[list[int]]:
    """Lock and set up the folder. Yield the descriptors that every child must inherit."""
    sockets.address(runtime, sockets.STAGES)
    runtime.mkdir(mode=0o750, parents=True, exist_ok=True)
    if runtime.stat().st_uid not in (0, os.geteuid()) or not os.access(runtime, os.W_OK):
        raise InputError(f"{runtime} belongs to another user's service. {_ELSEWHERE}")
    with ExitStack() as stack:
        lock = stack.enter_context((runtime / "lock").open("w"))
        try:
            # ZeroMQ would let a second service take over the sockets without a word.
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"A service is already running in {runtime}. {_ELSEWHERE}") from None
        _clear(runtime)
        stack.callback(_clear, runtime)
        (runtime / sockets.PRIVATE).mkdir(mode=0o700)
        (runtime / sockets.FRAME_FILES).mkdir(exist_ok=True)
        (runtime / sockets.FRAME_FILES).chmod(0o1770)
        descriptors = []
        for name, size_bytes in _shared(config):
            # The folder may be on a disk, or small. Plain memory is neither, and leaves with us.
            ring = stack.enter_context(memory_file())
            ring.truncate(size_bytes)
            (runtime / sockets.PRIVATE / name).symlink_to(f"/proc/self/fd/{ring.fileno()}")
            descriptors.append(ring.fileno())
        yield descriptors


def _shared(config: Config) -> Iterator[tuple[str, int]]:
    yield JOURNAL, JOURNAL_BYTES
    for process in processes(config).values():
        if process.stage is Stage.CAMERA:
            yield process.views_ring, config.service.views_mb << 20
            yield process.frames_ring, config.service.frames_mb << 20


def _clear(runtime: Path) -> None:
    # The folder was the user's choice, so only what is ours may go.
    private = runtime / sockets.PRIVATE
    if private.is_dir():
        shutil.rmtree(private)
    for name in (sockets.CONTROL, sockets.MACHINE, sockets.FRAMES):
        (runtime / name).unlink(missing_ok=True)
