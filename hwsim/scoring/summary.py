"""The score of a run, for people or as JSON."""

import json
from dataclasses import asdict
from typing import Any

from gradingd.text_table import text_table
from hwsim.rig import FLOOR
from hwsim.scoring.score import Counts, Score


def summary_fields(score: Score) -> dict[str, Any]:
    """Return the score as its JSON has it."""
    lanes = [*range(1, score.rig.config.default_lane + 1)]
    own: dict[str, float] = {"missed": score.missed, "imagined": score.imagined}
    if not score.rig.cameras:
        lanes.append(FLOOR)
        own = {"hardest_impact_m_s": round(score.hardest_impact_m_s, 2)}
    return {
        "seed": score.rig.seed,
        **asdict(score.total),
        "lanes": {
            grade: {str(lane or "overshot"): counts[lane] for lane in lanes}
            for grade, counts in score.lanes.items()
        },
        "faults": [
            {"kind": fault.kind, "start_s": fault.start_s, **asdict(counts)}
            for fault, counts in zip(score.rig.scenario.faults, score.by_fault, strict=True)
        ],
        "without_fault": asdict(score.faultless),
        "feed_stops": {str(line): reason for line, reason in score.feed_stops.items()},
        **own,
        "frames_behind": score.frames_behind,
    }


def print_summary(score: Score, as_json: bool) -> None:
    """Write the score in one piece, since the service may share our standard output."""
    fields = summary_fields(score)
    text = json.dumps({"event": "landings", **fields}) if as_json else _as_text(score, fields)
    print(text + "\n", end="", flush=True)


def _as_text(score: Score, fields: dict[str, Any]) -> str:
    total = score.total
    heads = [f"lane {lane}" for lane in range(1, score.rig.config.default_lane + 1)]
    own = f"Taken for empty: {score.missed}. Empty carriers graded: {score.imagined}."
    if not score.rig.cameras:
        heads.append("overshot")
        own = f"Hardest landing: {score.hardest_impact_m_s:.2f} m/s."
    landings = [[grade, *counts.values()] for grade, counts in fields["lanes"].items()]
    share = f" ({total.right / total.fruit:.1%})" if total.fruit else ""
    lines = [
        f"\nWhere the simulated fruit landed (seed {score.rig.seed})",
        text_table([["true grade", *heads], *landings]),
        f"Right lane: {total.right} of {total.fruit}{share}. Too high: {total.too_high}. "
        f"Too low: {total.too_low}. Late: {total.late}.",
        f"In the commanded lane: {total.as_commanded}. Not graded: {total.ungraded}. {own}",
    ]
    if faults := score.rig.scenario.faults:
        names = [f"{fault.kind} from {fault.start_s:g} s" for fault in faults]
        rows = map(
            _fault_row, [*names, "no fault"], [*score.by_fault, score.faultless], strict=True
        )
        lines += [
            "",
            text_table([["during", "fruit", "right", "too high", "late", "not graded"], *rows]),
        ]
    lines += [f"The grader stopped line {line}: {why}" for line, why in score.feed_stops.items()]
    if score.frames_behind:
        lines.append(
            f"The simulator itself fell behind on {score.frames_behind} frames, "
            "which is not the grader's fault. Feed less fruit, or free a core."
        )
    return "\n".join(lines)


def _fault_row(name: str, counts: Counts) -> list[Any]:
    return [name, counts.fruit, counts.right, counts.too_high, counts.late, counts.ungraded]
