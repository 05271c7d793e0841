"""Starting a process that cannot outlive its parent."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import IO, Any

_PR_SET_PDEATHSIG = 1
_MFD_CLOEXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)
_prctl = _libc.prctl


def spawn(
    arguments: Sequence[str], at_our_death: signal.Signals = signal.SIGKILL, **options: Any
) -> subprocess.Popen[bytes]:
    """Run a Python module as a child that by default dies with us, even while it is frozen.

    It gets a process group of its own, so Ctrl-C reaches only us, and we end things in order.
    """
    parent = os.getpid()

    def die_with_parent() -> None:
        _prctl(_PR_SET_PDEATHSIG, at_our_death)
        if os.getppid() != parent:
            os._exit(1)

    # -P: a folder named like one of our packages must not shadow it.
    command = [sys.executable, "-P", "-m", *arguments]
    return subprocess.Popen(command, process_group=0, preexec_fn=die_with_parent, **options)


def memory_file(content: bytes = b"") -> IO[bytes]:
    """Return a file that is on no disk. Unlike a pipe, it never makes its writer wait."""
    # A Python that is built for old C libraries, as conda-forge's is, has no os.memfd_create.
    if (descriptor := _libc.memfd_create(b"gradingd", _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    file = os.fdopen(descriptor, "w+b")
    file.write(content)
    file.seek(0)
    return file
