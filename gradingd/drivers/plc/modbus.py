"""Holding registers over Modbus TCP, through pymodbus."""

import logging
from collections.abc import Callable
from typing import Any

from gradingd.config.attach import Plc
from gradingd.drivers.extras import extra
from gradingd.drivers.plc.session import PlcError

with extra("plc"):
    from pymodbus import ModbusException
    from pymodbus.client import ModbusTcpClient
    from pymodbus.pdu import ModbusPdu, PDUexception

# It would log every failed attempt, while one alarm says the same.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


class Modbus:
    """A Bus that connects when it is used, and again after any failure."""

    def __init__(self, settings: Plc) -> None:
        self._settings = settings
        # A second attempt must fit in before the PLC gives us up.
        timeout_s = settings.watchdog_ms / 3000
        self._client = ModbusTcpClient(
            settings.address, port=settings.port, timeout=timeout_s, retries=0
        )

    def read(self, address: int, count: int) -> list[int]:
        """Return some registers."""
        words = self._ask(self._client.read_holding_registers, address, count=count).registers
        if len(words) != count:
            raise PlcError(f"gave {len(words)} registers for {count}. Check its Modbus server.")
        return list(words)

    def write(self, address: int, words: list[int]) -> None:
        """Set some registers, and return once the PLC has them all."""
        self._ask(self._client.write_registers, address, values=words)

    def close(self) -> None:
        """Drop the connection."""
        self._client.close()

    def _ask(self, request: Callable[..., ModbusPdu], address: int, **fields: Any) -> ModbusPdu:
        address += self._settings.first_register
        try:
            answer = request(address, device_id=self._settings.unit, **fields)
        except (ModbusException, OSError) as error:
            self.close()  # or a late answer could pass for the next one
            raise PlcError("does not answer. Check its address, cable and power.") from error
        if isinstance(answer, PDUexception):
            raise PlcError(
                f"refuses register {address} with Modbus exception {answer.exception_code}. "
                "Check unit and first_register, and that its program has the whole map."
            )
        return answer
