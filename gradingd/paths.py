"""Where the sockets and the stored data are.

The service and its clients must agree without being told. So whoever has access to the system
service's folders uses those, and anyone else has folders of their own.
"""

import os
import tempfile
from pathlib import Path

import platformdirs


def runtime_dir() -> Path:
    """Return the folder of the sockets and the shared memory. It may not exist yet."""
    if session := os.environ.get("XDG_RUNTIME_DIR"):
        own = Path(session, "gradingd")
    else:
        own = Path(tempfile.gettempdir(), f"gradingd-{os.getuid()}")
    return _choose("GRADINGD_RUNTIME_DIR", Path("/run/gradingd"), own)


def state_dir() -> Path:
    """Return the folder of the ledger, pictures, recordings and lots. It may not exist yet."""
    own = platformdirs.user_state_path("gradingd")
    return _choose("GRADINGD_STATE_DIR", Path("/var/lib/gradingd"), own)


def _choose(variable: str, system: Path, own: Path) -> Path:
    if chosen := os.environ.get(variable):
        return Path(chosen).absolute()
    return system if os.access(system, os.R_OK | os.X_OK) else own
