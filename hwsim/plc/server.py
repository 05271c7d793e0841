"""A Modbus TCP server over a PLC's registers, on loopback only."""

import logging
from collections.abc import Callable

from gradingd.config.attach import Plc
from gradingd.drivers.extras import extra
from gradingd.drivers.plc.registers import MAP_SIZE
from gradingd.errors import InputError

with extra("plc"):
    from pymodbus.server import ModbusTcpServer
    from pymodbus.simulator import DataType, SimData, SimDevice

LOOPBACK = "127.0.0.1"

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it would log every cut connection


class Server:
    """It runs in the caller's event loop. `registers` gives those of the program that now runs."""

    def __init__(self, settings: Plc, registers: Callable[[], list[int]]) -> None:
        self._settings, self._registers = settings, registers
        self._server: ModbusTcpServer | None = None

    async def plug_in(self) -> None:
        """Start to listen, unless it does."""
        if self._server:
            return
        settings = self._settings
        memory = SimData(settings.first_register, MAP_SIZE, 0, DataType.REGISTERS)
        device = SimDevice(settings.unit, memory, action=self._share)
        self._server = ModbusTcpServer(device, address=(LOOPBACK, settings.port))
        try:
            await self._server.serve_forever(background=True)
        except RuntimeError as error:
            raise InputError(
                f"The simulated PLC cannot listen on port {settings.port}. Set attach.plc.port "
                "to a free one above 1023."
            ) from error

    async def unplug(self) -> None:
        """Cut every connection, and take no more."""
        if self._server:
            await self._server.shutdown()
            self._server = None

    async def _share(
        self,
        _function: int,
        start: int,
        address: int,
        count: int,
        served: list[int],
        written: list[int] | list[bool] | None,
    ) -> None:
        span = slice(address - start, address - start + count)
        if written:
            self._registers()[span] = written
        served[span] = self._registers()[span]
