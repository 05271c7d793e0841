"""Tells the service what the PLC reports, and the PLC what the service commands."""

from collections.abc import Callable, Iterable

from gradingd.config.settings import Config
from gradingd.drivers.plc.registers import LONG_WRAP, Command, Status, ahead, numbers_in
from gradingd.drivers.plc.session import News, Session
from gradingd.drivers.plc.translation import to_command, to_messages
from gradingd.fruit import NS_PER_MS
from gradingd.protocol.machine import (
    CancelValve,
    Decided,
    Eject,
    EjectAck,
    Empty,
    EncoderReport,
    FullOutlets,
    LineMessage,
    StopFeeding,
    ToMachine,
    Voided,
)

_REPORT_NS = 30 * NS_PER_MS
_MAX_SPEED_M_S = 100.0  # the most that a report may give

FruitKey = tuple[int, int]  # its line and its number


class Relay:
    """Call `poll`, then `obey` with the service's messages, then `flush`."""

    def __init__(
        self,
        config: Config,
        lines: tuple[int, ...],
        session: Session,
        send: Callable[[LineMessage], None],
    ) -> None:
        self._config, self._lines, self._session, self._send = config, lines, session, send
        self._reported_ns: int | None = None
        self._full = 0
        self._void: set[FruitKey] = set()  # fruit from before the PLC lost its count
        self._past_faults: dict[str, str] = {}  # they stand until the feed is started again

    @property
    def faults(self) -> dict[str, str]:
        """The text of each alarm that stands, by its name."""
        faults = dict(self._past_faults)
        if self._session.is_silent:
            faults["plc_silent"] = self._session.explain_silence()
        elif self._session.is_shut_out:
            faults["plc_taken"] = "The PLC obeys another driver. Stop the other gradingd attach."
        elif self._session.is_ignored:
            faults["plc_ignores"] = (
                "The PLC answers, but takes no commands. Run gradingd attach --check."
            )
        return faults

    def poll(self, undecided: Iterable[FruitKey]) -> News | None:
        """Pass on what is new, and return it."""
        last, news = self._session.status, self._session.poll()
        if news is None:
            return None
        if last:
            self._note_faults(last, news)
        if news.lost_track:
            self._start_anew(undecided, news)
        # Reports go first, since the service places a trigger by them.
        self._report_machine(news)
        for timed in news.events:
            if timed.event.line in self._lines:
                for message in to_messages(timed, news.status, self._config.kind):
                    self._send(message)
        return news

    def obey(self, message: ToMachine) -> None:
        """Take a message from the service."""
        match message:
            case Eject(line, fruit) if (line, fruit) in self._void:
                self._refuse(to_command(message))
            case Eject() | CancelValve():
                self._session.submit(to_command(message))
            case Decided(line, fruit) | Empty(line, fruit):
                self._void.discard((line, fruit))
            case StopFeeding(line):
                self._session.stop_feed(line)

    def flush(self, may_feed: Iterable[int]) -> None:
        """Write to the PLC."""
        self._session.flush(may_feed)
        for command in self._session.take_refused():
            self._refuse(command)

    def _refuse(self, command: Command) -> None:
        self._send(EjectAck(command.line, command.fruit, command.at_count, accepted=False))

    def _note_faults(self, last: Status, news: News) -> None:
        remedy = "Run the fruit in the default lane again."
        if news.status.boot != last.boot:
            text = f"The PLC has restarted, and forgotten its commands. {remedy}"
            self._past_faults["plc_restarted"] = text
        elif news.lost_track:
            self._past_faults["plc_timeout"] = f"The PLC {news.lost_track}. {remedy}"
        elif news.status.session != last.session and last.driver == self._session.driver:
            self._past_faults["plc_timeout"] = (
                "The PLC heard nothing from us for too long, and stopped the feed. "
                "Check the network and this computer's load."
            )
        elif news.status.feeding:
            self._past_faults.clear()

    def _start_anew(self, undecided: Iterable[FruitKey], news: News) -> None:
        self._void, self._reported_ns = set(undecided), None
        for line, fruit in sorted(self._void):
            self._session.submit(to_command(CancelValve(line, fruit)))
        for line in self._lines:
            self._send(Voided(line, news.at_ns))

    def _report_machine(self, news: News) -> None:
        status = news.status
        if self._reported_ns is None or news.at_ns - self._reported_ns >= _REPORT_NS:
            self._reported_ns = news.at_ns
            speed_m_s = ahead(status.counts_per_s, 0, LONG_WRAP) / self._config.encoder.counts_per_m
            speed_m_s = min(max(speed_m_s, 0.0), _MAX_SPEED_M_S)
            for line in self._lines:
                self._send(EncoderReport(line, news.at_ns, status.encoder, speed_m_s))
        if status.full != self._full:
            self._full = status.full
            for line in self._lines:
                self._send(FullOutlets(line, numbers_in(status.full)))
