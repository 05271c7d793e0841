"""Stands in for a roller machine's chain and cups while `gradingd feed` plays its recording."""

from collections.abc import Iterator
from dataclasses import replace

from gradingd.config.machine import Encoder
from gradingd.fruit import NS_PER_MS, NS_PER_S
from gradingd.protocol.machine import (
    CancelValve,
    Eject,
    EjectAck,
    EncoderReport,
    Fired,
    LineMessage,
    ToMachine,
    Trigger,
    Voided,
    Weight,
)
from gradingd.streams.stream_format import Signal

_REPORT_NS = 25 * NS_PER_MS


class ReplayedChain:
    """Fires each command when the recorded encoder passes its count."""

    def __init__(self, encoder: Encoder) -> None:
        self.takes_fruit = True
        self._wrap = encoder.wrap
        self._counts: dict[int, int] = {}
        self._commands: dict[tuple[int, int], Eject] = {}
        self._withheld: set[tuple[int, int]] = set()

    def play(self, signal: Signal) -> Iterator[LineMessage]:
        """Yield what the machine says at this point of its recording."""
        if isinstance(signal, Trigger) and not self.takes_fruit:
            self._withheld.add((signal.line, signal.fruit))
        if isinstance(signal, Trigger | Weight) and (signal.line, signal.fruit) in self._withheld:
            return
        yield signal
        if isinstance(signal, EncoderReport):
            self._counts[signal.line] = signal.count
            for each in [each for each in self._commands.values() if self._has_passed(each)]:
                del self._commands[each.line, each.fruit]
                yield Fired(each.line, each.fruit, each.lane, each.count)
        elif isinstance(signal, Voided):
            self._counts.pop(signal.line, None)
            self._commands = {k: v for k, v in self._commands.items() if v.line != signal.line}

    def answer(self, message: ToMachine) -> Iterator[LineMessage]:
        """Take a message of the grader's."""
        if isinstance(message, Eject | CancelValve):
            self._commands.pop((message.line, message.fruit), None)
        if isinstance(message, Eject):
            if accepted := not self._has_passed(message):
                self._commands[message.line, message.fruit] = message
            yield EjectAck(message.line, message.fruit, message.count, accepted)

    def _has_passed(self, command: Eject) -> bool:
        count = self._counts.get(command.line)
        return count is not None and (count - command.count) % self._wrap < self._wrap / 2


def run_out(
    last: list[EncoderReport], encoder: Encoder, restart_m_s: float
) -> Iterator[EncoderReport]:
    """Run the chain on for ever from each line's last report, so that its fruit can arrive."""
    after_ns = 0
    while last:
        after_ns += _REPORT_NS
        for report in last:
            speed_m_s = report.speed_m_s or restart_m_s
            counts = round(speed_m_s * after_ns / NS_PER_S * encoder.counts_per_m)
            count = (report.count + counts) % encoder.wrap
            yield replace(report, at_ns=report.at_ns + after_ns, count=count, speed_m_s=speed_m_s)
