"""Tells systemd how the service is doing, if systemd started it."""

import os
import socket
from contextlib import suppress


def notify(state: str) -> None:
    """Send one sd_notify message, such as "READY=1"."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        if address.startswith("@"):  # an abstract socket
            address = "\0" + address[1:]
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(state.encode(), socket.MSG_DONTWAIT, address)
