"""A camera's or a PLC's clock, in terms of this host's."""

MAX_DRIFT = 2e-4  # between two cheap crystals


class ForeignClock:
    """A reading can only be delayed on its way here, so the quickest one is the truest."""

    def __init__(self) -> None:
        self._offset_ns: int | None = None
        self._last_ns = 0

    def note(self, foreign_ns: int, arrived_ns: int) -> None:
        """Take a reading of the other clock, and the time at which it came."""
        offset_ns = arrived_ns - foreign_ns
        if self._offset_ns is not None and foreign_ns >= self._last_ns:
            drift_ns = round(MAX_DRIFT * (foreign_ns - self._last_ns))
            offset_ns = min(offset_ns, self._offset_ns + drift_ns)
        self._offset_ns, self._last_ns = offset_ns, foreign_ns

    def host_ns(self, foreign_ns: int) -> int:
        """Return this host's time at a time of the other clock."""
        assert self._offset_ns is not None, "a reading comes first"
        return foreign_ns + self._offset_ns
