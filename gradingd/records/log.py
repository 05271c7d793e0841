"""Log lines, for people or as JSON, and the decision record in both forms."""

import json
import re
import sys
import time
from collections.abc import Callable, MutableMapping
from datetime import datetime
from typing import Any

from gradingd.fruit import NS_PER_MS, Decision, Mark, ValveOutcome

_PLAIN = re.compile(r'[^\s"=\\]+')
_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode

EventDict = MutableMapping[str, Any]


class _Lines:
    """The last step of structlog's chain: every level goes to the same writer."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self.debug = self.info = self.warning = self.error = self.critical = write


def _print(line: str) -> None:
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def set_up_logging(as_json: bool, write: Callable[[str], None] = _print) -> None:
    """Send structlog's events to `write`, a line each. An event may give its `time` in Unix s."""
    import structlog  # here, since it is a tenth of the time that grading one photo takes

    lines = _Lines(write)
    structlog.configure(
        processors=[structlog.processors.format_exc_info, _as_json if as_json else _as_text],
        logger_factory=lambda *_: lines,
    )


def log_decision(decision: Decision, time_s: float | None = None) -> None:
    """Log the one record that a fruit ends in."""
    import structlog

    structlog.get_logger().info("decision", time=time_s, decision=decision)


def decision_line(decision: Decision, as_json: bool, time_s: float | None = None) -> str:
    """Return the line that the log would have for a decision."""
    event = {"event": "decision", "time": time_s, "decision": decision}
    return (_as_json if as_json else _as_text)(None, "", event)


def decision_fields(decision: Decision) -> dict[str, Any]:
    """Return a decision as its JSON has it, without `event` and `time`."""
    verdict, measured = decision.verdict, decision.measurements

    def on_fruit(nominal_mm2: float | None) -> float | None:
        if nominal_mm2 is None or measured.area_scale is None:
            return None
        return round(nominal_mm2 * measured.area_scale, 1)

    return {
        **_headline(decision),
        "source": decision.source,
        "marks": [_mark_fields(mark) for mark in measured.marks],
        "size": verdict.size,
        "limit": verdict.limit,
        "valve": decision.valve.value,
        "complete": measured.complete,
        "light_mm2": on_fruit(measured.light_mm2),
        "severe_mm2": on_fruit(measured.severe_mm2),
        "decay_mm2": on_fruit(measured.decay_mm2),
        "nominal_light_mm2": _rounded(measured.light_mm2, 1),
        "nominal_severe_mm2": _rounded(measured.severe_mm2, 1),
        "nominal_decay_mm2": _rounded(measured.decay_mm2, 1),
        "green_pct": _rounded(measured.green_pct, 1),
        "brightness": _rounded(measured.brightness, 3),
        "axis_ratio": _rounded(measured.axis_ratio, 3),
        "score": _rounded(measured.score, 4),
        "defect_count": measured.defect_count,
        "colour_index": _rounded(measured.colour_index, 2),
        "novelty": _rounded(measured.novelty, 3),
        "coverage_pct": _rounded(measured.coverage_pct, 1),
        "weighed": measured.weighed,
        "box": decision.box and list(decision.box),
        "frames": list(decision.frames),
        "connection": decision.fruit.connection,
        "lap": decision.fruit.lap,
        "model": decision.model_hash,
        "recipe": decision.recipe_hash,
    }


def _mark_fields(mark: Mark) -> dict[str, Any]:
    return {
        "kind": mark.kind,
        "view": mark.view,
        "x": round(mark.x, 1),
        "y": round(mark.y, 1),
        "radius_px": round(mark.radius_px, 1),
        "class": mark.defect_class,
        "area_mm2": _rounded(mark.area_mm2, 1),
        "outline": [[x, y] for x, y in zip(mark.outline[::2], mark.outline[1::2], strict=True)],
    }


def _headline(decision: Decision) -> dict[str, Any]:
    verdict, measured = decision.verdict, decision.measurements
    return {
        "lot": decision.lot,
        "line": decision.fruit.line,
        "fruit": decision.fruit.number,
        "lane": verdict.lane,
        "grade": verdict.grade,
        "reason": verdict.reason.value,
        "diameter_mm": _rounded(measured.diameter_mm, 1),
        "mass_g": _rounded(measured.mass_g, None),
        "defect_pct": _rounded(measured.defect_pct, 1),
        "slack_ms": None if decision.slack_ns is None else round(decision.slack_ns / NS_PER_MS),
    }


def _rounded(value: float | None, digits: int | None) -> float | None:
    return None if value is None else round(value, digits)


def _moment(event: EventDict) -> datetime:
    return datetime.fromtimestamp(event.pop("time", None) or time.time())


def _as_json(_logger: object, _level: str, event: EventDict) -> str:
    stamp = _moment(event).astimezone().isoformat(timespec="milliseconds")
    if decision := event.pop("decision", None):
        event.update(decision_fields(decision))
    return json.dumps({"event": event.pop("event"), "time": stamp, **event}, default=str)


def _as_text(_logger: object, _level: str, event: EventDict) -> str:
    stamp = _moment(event).time().isoformat(timespec="milliseconds")
    name = event.pop("event")
    if decision := event.pop("decision", None):
        event.update(_headline(decision))
        # Without these two, the line would hide which photo it means, or a jet that failed.
        if decision.source is not None:
            event["source"] = decision.source
        if decision.box:
            event["box"] = ",".join(map(str, decision.box))
        if decision.valve not in (ValveOutcome.NONE, ValveOutcome.CONFIRMED):
            event["valve"] = decision.valve
    return " ".join([stamp, name, *[f"{key}={word(value)}" for key, value in event.items()]])


def word(value: object) -> str:
    """Write a value so that no text of a user's can pass for another field or another line."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, dict):
        value = ",".join(f"{key}:{count}" for key, count in value.items())
    text = str(value)
    if not text.isprintable():
        return json.dumps(text)
    return text if _PLAIN.fullmatch(text) and text != "null" else _to_json(text)
