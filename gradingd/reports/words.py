"""The grader's codes in the words of a grower or an operator."""

from math import inf

from gradingd.control.recipe import Limit
from gradingd.fruit import NOMINAL_DIAMETER_MM, Mark, Measurements
from gradingd.protocol.events import Alarm

NOMINAL_AREAS = (
    f"Areas are as on a fruit of {NOMINAL_DIAMETER_MM:g} mm: a larger fruit may have more."
)

_REASONS = {
    "sound": "Within every limit",
    "defect_area": "Scars and light marks",
    "severe_defect": "Deep or dark marks",
    "defect_count": "Too many marks",
    "decay": "Rot or mould",
    "colour": "Green or dull colour",
    "shape": "Misshapen",
    "size": "Too small or too large",
    "score": "Looks like a lower grade",
    "no_fruit": "No fruit in the picture",
    "double": "Two fruit together",
    "clipped": "Partly out of the picture",
    "dark": "Picture too dark",
    "washed_out": "Picture too bright",
    "bad_frame": "Picture damaged",
    "low_coverage": "Did not turn enough",
    "wrong_weight": "Weight does not fit the picture",
    "stale": "Camera frozen",
    "blurred": "Picture blurred",
    "wrong_size": "Not the size of a citrus",
    "wrong_colour": "Not the colour of a citrus",
    "swapped_channels": "Red and blue swapped",
    "fixed_mark": "Dirt on a mirror or the lens",
    "unfamiliar": "Unlike the fruit that was taught",
    "no_frame": "No picture came",
    "late": "Not graded in time",
    "overload": "Grader overloaded",
    "stage_fault": "Part of the grader failed",
    "stopping": "Grader stopping",
    "restart": "Grader restarting",
    "untracked": "Place on the belt not sure",
    "same_number": "Two fruit with one number",
}
_VALVES = {
    "unconfirmed": "The valve did not answer",
    "late": "Too late for its lane",
    "crowded": "Too close to another fruit",
    "cancelled": "Command cancelled",
    "fault": "Valve fault",
    "no_outlet": "No free outlet",
    "stuck": "Its cup did not tip",
}
_DEFECTS = {"light": "Light mark", "severe": "Deep or dark mark", "decay": "Rot or mould"}
# Each measurement's name and unit, in the order in which they are shown.
_MEASURES = {
    "diameter_mm": ("Diameter", " mm"),
    "mass_g": ("Mass", " g"),
    "light_mm2": ("Light marks", " mm²"),
    "severe_mm2": ("Deep or dark marks", " mm²"),
    "decay_mm2": ("Rot or mould", " mm²"),
    "defect_pct": ("Marked peel", "%"),
    "defect_count": ("Number of marks", ""),
    "green_pct": ("Green peel", "%"),
    "colour_index": ("Colour index", ""),
    "brightness": ("Brightness", ""),
    "axis_ratio": ("Length to width", ""),
    "coverage_pct": ("Peel seen", "%"),
    "score": ("Quality score", ""),
    "novelty": ("Unlikeness to taught fruit", ""),
}


def reason(code: str) -> str:
    """Return why a fruit has its grade, or has none."""
    return _REASONS.get(code) or plain(code)


def valve(code: str) -> str:
    """Return what went wrong with a fruit's jet or cup."""
    return _VALVES.get(code) or plain(code)


def mark(found: Mark) -> str:
    """Return what a mark is, with its area where that is on record."""
    name = "Stem" if found.kind == "stem" else _DEFECTS.get(found.defect_class or "", "Mark")
    return name if found.area_mm2 is None else f"{name}, {found.area_mm2:,.0f} mm²"


def measure(field: str) -> str:
    """Return the name of a field of Measurements."""
    return _MEASURES[field][0] if field in _MEASURES else plain(field)


def amount(field: str, value: float) -> str:
    """Return a measurement with its unit."""
    digits = f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"
    return digits + _unit(field)


def measured(measurements: Measurements) -> dict[str, str]:
    """Return the name and the amount of all that was measured."""
    values = {field: getattr(measurements, field) for field in _MEASURES}
    names = {"mass_g": "Weighed mass" if measurements.weighed else "Estimated mass"}
    return {
        names.get(field) or measure(field): amount(field, value)
        for field, value in values.items()
        if value is not None
    }


def limit(text: str) -> str:
    """Return a verdict's limit, such as "nominal_light_mm2 131 > 100", as a phrase."""
    label, *rest = text.split()
    field = label.removeprefix("nominal_")
    match rest:
        case [value, ">", "0"]:
            return f"{measure(field)}: {amount(field, float(value))}, where none is allowed"
        case [value, sign, edge]:
            # All the digits stay only where fewer would make the two look alike.
            if amount(field, float(value)) != amount(field, float(edge)):
                value = amount(field, float(value)).removesuffix(_unit(field))
            side, unit = {">": "over", "<": "under"}.get(sign, "within"), _unit(field)
            return f"{measure(field)}: {value}{unit}, {side} the limit of {edge}{unit}"
    return f"{measure(field)} {' '.join(rest)}"


def bound(allowed: Limit) -> str:
    """Return what a limit allows, such as "Light marks at most 100 mm²"."""
    name, unit = measure(allowed.field), _unit(allowed.field)
    if allowed.high == inf:
        return f"{name} at least {allowed.low:.4g}{unit}"
    if allowed.high == 0 and allowed.grows:
        return f"{name}: none"
    return f"{name} at most {allowed.high:g}{unit}"


def band(unit: str, low: float, high: float) -> str:
    """Return a band of diameters or masses."""
    if high == inf:
        return f"{low:g} {unit} and over"
    return f"{low:g}–{high:g} {unit}" if low else f"under {high:g} {unit}"


def named(name: str | None, its_hash: str) -> str:
    """Return a model's or a recipe's name, with its hash."""
    return f"{name} ({its_hash})" if name else its_hash


def fault(text: str) -> str:
    """Return an alarm's first sentence, which says what is wrong."""
    return Alarm("", None, text, 0).fault


def duration(seconds: float) -> str:
    """Return a length of time in its two largest units."""
    minutes, rest_s = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "min")] if hours else [(minutes, "min"), (rest_s, "s")]
    return " ".join(f"{count} {unit}" for count, unit in parts if count) or "0 s"


def plain(code: str) -> str:
    """Return a code that has no words of its own."""
    return code.replace("_", " ").capitalize()


def _unit(field: str) -> str:
    return _MEASURES[field][1] if field in _MEASURES else ""
