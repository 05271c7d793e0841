"""The simulated PLC and its cameras in real time, with an operator at the start button."""

import asyncio
import time
from pathlib import Path

from gradingd.errors import InputError
from gradingd.fruit import NS_PER_MS, NS_PER_S
from hwsim.plc import emulator
from hwsim.plc.controller import Controller
from hwsim.plc.machine import FedMachine
from hwsim.plc.server import Server
from hwsim.rig import Rig

_SCAN_NS = 5 * NS_PER_MS
_OPERATOR_NS = NS_PER_S  # how long it takes to notice that the feed stands


class Bench:
    """`image_folders` gives the folder that each emulated camera plays, by its first line."""

    def __init__(
        self, rig: Rig, machine: FedMachine | None, image_folders: dict[int, Path]
    ) -> None:
        if rig.config.attach.plc is None:
            raise InputError("The machine file has no [attach.plc]. Add it, and give --config.")
        self.controller = Controller(rig, machine, time.monotonic_ns())
        self.server = Server(rig.config.attach.plc, lambda: self.controller.program.registers)
        self._has_operator, self._image_folders = machine is not None, image_folders

    async def run(self) -> None:
        """Scan until it is cancelled."""
        await self.server.plug_in()
        fed_ns = 0
        try:
            while True:
                now_ns = time.monotonic_ns()
                fed_ns = now_ns if self.controller.program.feeding else fed_ns
                presses_start = self._has_operator and now_ns - fed_ns > _OPERATOR_NS
                for exposure in self.controller.scan(now_ns, presses_start):
                    emulator.show(exposure.frame, self._image_folders[exposure.line])
                await asyncio.sleep((-time.monotonic_ns() % _SCAN_NS) / NS_PER_S)
        finally:
            await self.server.unplug()
