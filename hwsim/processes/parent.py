"""Starts the machine's processes, and ends them all when the sorter is done."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from gradingd.control.recipe import Recipe
from gradingd.errors import InputError
from hwsim.processes.station import ORDERS, Orders
from hwsim.rig import Rig

_FRAMES_PER_CHAMBER_S = 20  # one chamber process renders this many with time to spare


def run_machine(rig: Rig, recipes: Mapping[int, Recipe], lot: str | None, as_json: bool) -> int:
    """Run the machine against the service, and return the exit status."""
    wanted = 1 + int(len(rig.lines) * rig.config.belt.fruit_per_s / _FRAMES_PER_CHAMBER_S)
    wanted = len(rig.cameras) or wanted  # a camera keeps the peel of the fruit in its sight
    chambers = tuple(f"chamber-{n + 1}" for n in range(min(wanted, len(os.sched_getaffinity(0)))))
    texts = {line: (recipe.text, recipe.default_lane) for line, recipe in recipes.items()}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="hwsim-")))
        orders = Orders(rig, texts, lot, as_json, folder, chambers)
        children: dict[str, subprocess.Popen[bytes]] = {}
        stops: list[int] = []

        def stop(number: int, _: object) -> None:
            stops.append(number)
            if "sorter" in children:
                # The first lets the fruit in flight land. A second one does not wait for that.
                os.kill(children["sorter"].pid, signal.SIGKILL if stops[1:] else signal.SIGTERM)

        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, stop))
        for name in ("impeller", *chambers, "sorter"):
            children[name] = stack.enter_context(_start(name, orders))
            stack.callback(children[name].kill)
        if stops:
            return 0
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        name = next(name for name, child in children.items() if ended and child.pid == ended.si_pid)
        status = children[name].wait()
    if name == "sorter" and (status >= 0 or stops):
        return max(status, 0)
    raise InputError(f"The simulator's {name} process died with status {status}.")


def _start(name: str, orders: Orders) -> subprocess.Popen[bytes]:
    # In a session of its own, a child never sees the terminal's Ctrl-C.
    module = f"hwsim.processes.{name.partition('-')[0]}"
    child = subprocess.Popen(
        [sys.executable, "-m", module, name], stdin=subprocess.PIPE, start_new_session=True
    )
    assert child.stdin
    child.stdin.write(ORDERS.dump_json(orders, exclude_unset=True) + b"\n")
    child.stdin.flush()
    return child
