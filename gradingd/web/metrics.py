"""The service's status as Prometheus metrics."""

from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gradingd.fruit import Reason, ValveOutcome
from gradingd.protocol.events import UNKNOWN_LANE, DropCause, Health, Status


class _Snapshot(Collector):
    def __init__(self, status: Status | None, stale: bool) -> None:
        self._status = status
        self._stale = stale

    def collect(self) -> Iterator[Metric]:
        healthy = bool(self._status and self._status.healthy and not self._stale)
        yield GaugeMetricFamily(
            "gradingd_healthy", "1 while fruit is sorted as the recipe says.", healthy
        )
        if self._status:
            yield from _totals(self._status)
            # Old rates and slacks would look like a line that runs well.
            if not self._stale:
                yield from _health(self._status)
                yield from _lines(self._status)


def as_metrics(status: Status | None, stale: bool) -> bytes:
    """Return the text of /metrics."""
    return generate_latest(_Snapshot(status, stale))


def _counter(name: str, text: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"gradingd_{name}", text, labels=[label])
    for key, count in counts.items():
        family.add_metric([key], count)
    return family


def _gauge(
    name: str, text: str, labels: str, samples: Iterable[tuple[Iterable[object], float | None]]
) -> Metric:
    family = GaugeMetricFamily(f"gradingd_{name}", text, labels=labels.split())
    for keys, value in samples:
        if value is not None:
            family.add_metric(["" if key is None else str(key) for key in keys], value)
    return family


def _from_zero(kinds: Iterable[object], counts: Mapping[str, int]) -> dict[str, int]:
    """Give every kind a count, since a counter that first appears as 1 shows no increase."""
    return {**dict.fromkeys(map(str, kinds), 0), **counts}


def _totals(status: Status) -> Iterator[Metric]:
    totals = status.totals
    grades = _from_zero((grade for line in status.lines for grade in line.grades), totals.grades)
    lanes = _from_zero((*range(1, len(status.lane_names) + 1), UNKNOWN_LANE), totals.lanes)
    reasons = _from_zero(Reason, totals.reasons)
    valves = _from_zero(ValveOutcome, totals.valves)
    shed = _from_zero(get_args(DropCause), totals.shed)
    restarts = {stage.name: stage.restarts for stage in status.stages}
    yield CounterMetricFamily("gradingd_fruit", "Fruit decided.", totals.fruit)
    yield _counter("grade_fruit", "Inspected fruit, by grade.", "grade", grades)
    yield _counter("lane_fruit", "Fruit, by the lane that it went to.", "lane", lanes)
    yield _counter("reason_fruit", "Fruit, by the reason for its grade.", "reason", reasons)
    yield _counter("valve_fruit", "Fruit, by what became of its pulse.", "outcome", valves)
    yield _counter("shed_messages", "Messages dropped, by cause.", "cause", shed)
    yield _counter("stage_restarts", "Restarts of each process.", "stage", restarts)


def _health(status: Status) -> Iterator[Metric]:
    yield GaugeMetricFamily("gradingd_uptime_seconds", "Time since the start.", status.uptime_s)
    stages = (([stage.name], stage.up) for stage in status.stages)
    yield _gauge("stage_up", "1 while the process answers.", "stage", stages)
    alarms = (([alarm.name, alarm.line], 1) for alarm in status.alarms)
    yield _gauge("alarm", "1 for each alarm that stands.", "name line", alarms)


def _lines(status: Status) -> Iterator[Metric]:
    rules = (([line.line, line.lot, line.model_hash, line.recipe_hash], 1) for line in status.lines)
    yield _gauge("line_info", "What each line is grading by.", "line lot model recipe", rules)
    states = (
        ([line.line, health], status.health_of(line) is health)
        for line in status.lines
        for health in Health
    )
    yield _gauge("line_health", "1 for the state that the line is in.", "line state", states)
    for name, field, per_unit, text in (
        ("connected", "connected", 1, "1 while a machine or a feed has the line."),
        ("fruit_per_second", "fruit_per_s", 1, "Rate over the last five seconds."),
        ("fruit_in_flight", "in_flight", 1, "Fruit that awaits its decision."),
        ("least_slack_seconds", "least_slack_ms", 1000, "Least slack in the last five seconds."),
        ("mean_slack_seconds", "mean_slack_ms", 1000, "Mean slack in the last five seconds."),
        ("belt_meters_per_second", "belt_m_s", 1, "The speed of the belt."),
    ):
        values = ((line.line, getattr(line, field)) for line in status.lines)
        samples = (([line], value and value / per_unit) for line, value in values)
        yield _gauge(f"line_{name}", text, "line", samples)
