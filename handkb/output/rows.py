"""Hands as rows of a CSV file, and frames as lines of JSON."""

import json

from handkb.hand.skeleton import ANGLES, KEYPOINTS
from handkb.inference.tracking import TrackedFrame
from handkb.output.results import FORMAT, hand_record

COLUMNS = (
    *("frame", "time_s", "identity", "side", "score", "verdict"),
    *(f"{joint}_{part}" for joint in KEYPOINTS for part in ("x_m", "y_m", "z_m", "radius_mm")),
    *(f"{angle}{end}_deg" for angle in ANGLES for end in ("", "_low", "_high")),
    "filled",
)
CSV_HEADER = ",".join(COLUMNS) + "\n"


def csv_rows(frame: TrackedFrame) -> str:
    """One for each hand. No cell needs quotes."""
    rows = []
    for identity, hand in frame.hands:
        cells = [f"{frame.number},{frame.time_s:.6f},{identity},{hand.side},{hand.score:.3f},{hand.verdict}"]
        joints = zip(hand.joints_m.tolist(), hand.joint_radius_mm.tolist(), strict=True)
        cells += ["{:.5f},{:.5f},{:.5f},{:.1f}".format(*place, radius) for place, radius in joints]
        cells += ["{:.2f},{:.2f},{:.2f}".format(*angle) for angle in hand.angles_deg.values()]
        rows.append(",".join(cells) + f",{hand.filled:d}\n")
    return "".join(rows)


def json_line(frame: TrackedFrame, **about: str) -> str:
    hands = [{"identity": identity} | hand_record(hand) for identity, hand in frame.hands]
    record = {"format": FORMAT, **about, "frame": frame.number, "time_s": round(frame.time_s, 6), "hands": hands}
    return json.dumps(record, allow_nan=False) + "\n"
