"""Results as files: a photo's JSON, overlay and GLB; rows of CSV; and frames as lines of JSON."""

import csv
import io
import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handkb.estimate.hand import Hand, Interval, Radii, View
from handkb.export.glb import glb
from handkb.export.overlay import overlay
from handkb.hand.camera import Camera
from handkb.hand.skeleton import ANGLES, FINGERS, KEYPOINTS
from handkb.hand.wrist import WRIST_ANGLES
from handkb.imaging.crop import Image
from handkb.support.files import write_bytes, write_json
from handkb.track.tracker import TrackedFrame

if TYPE_CHECKING:
    from handkb.export.mano import ManoParameters

FORMAT = 1
PHOTO_SUFFIXES = ("json", "overlay.jpg", "glb")
_ARRAYS = ("keypoints_px", "joints_m", "joint_radius_mm", "keypoint_radius_px", "pose", "shape", "T_camera_wrist")


def beside(stem: Path, suffix: str) -> Path:
    """A stem may hold dots of its own, which `with_suffix` would drop."""
    return stem.with_name(f"{stem.name}.{suffix}")


def photo_files(stem: Path) -> list[Path]:
    """Those that `write_results` may write, with the record first."""
    return [beside(stem, suffix) for suffix in PHOTO_SUFFIXES]


def hand_record(hand: Hand) -> dict[str, Any]:
    """Everything but the mesh, which `pose`, `shape`, `scale` and `T_camera_wrist` rebuild."""
    return {
        "side": hand.side,
        "score": round(hand.score, 4),
        "verdict": hand.verdict,
        "reason": hand.reason,
        "calibrated": hand.calibrated,
        "occlusion": round(hand.occlusion, 3),
        "filled": hand.filled,
        "aleatoric_mm": round(hand.aleatoric_mm, 3),
        "epistemic_mm": round(hand.epistemic_mm, 3),
        **{name: getattr(hand, name).round(7).tolist() for name in _ARRAYS},
        **{
            name: getattr(hand, name).round(3).tolist()
            for name in ("depth_radius_mm", "hidden", "joint_covariance_mm2")
        },
        **{name: _part(getattr(hand, name)) for name in ("epistemic", "aleatoric")},
        **{name: joints_m.round(6).tolist() for name, joints_m in mapped_joints(hand).items()},
        "scale": round(hand.scale, 7),
        "wrist_frame_m": hand.wrist_frame_m.round(6).tolist(),
        "wrist_depth_m": hand.wrist_depth_m and {k: round(v, 5) for k, v in hand.wrist_depth_m._asdict().items()},
        "camera": _camera(hand.camera),
        "angles_deg": _intervals(hand.angles_deg, 2),
        "wrist_deg": hand.wrist_deg and _intervals(hand.wrist_deg, 2),
        "pinch_mm": _intervals(hand.pinch_mm, 1),
        **({"views": list(map(_view, hand.views))} if hand.views else {}),
    }


def _intervals(named: dict[str, Interval], digits: int) -> dict[str, dict[str, float]]:
    return {name: {k: round(v, digits) for k, v in each._asdict().items()} for name, each in named.items()}


def _camera(camera: Camera) -> dict[str, Any]:
    """Without the fields that a plain pinhole leaves empty."""
    return {name: value for name, value in asdict(camera).items() if value or name in ("cx", "cy")}


def _view(view: View | None) -> dict[str, Any] | None:
    return view and {"camera": _camera(view.camera), "T_view_camera": view.T_view_camera.round(7).tolist()}


def mapped_joints(hand: Hand) -> dict[str, np.ndarray]:
    """The map to MANO's joints was fitted to FreiHAND, so the results of a permissive checkpoint go without it."""
    mano = {} if hand.permissive else {"joints_mano_m": hand.joints_as("mano")}
    return mano | {"joints_mediapipe_m": hand.joints_as("mediapipe")}


def _part(radii: Radii) -> dict[str, Any]:
    return {name: values.round(2).tolist() for name, values in radii._asdict().items() if name != "vertex_mm"}


def write_overlay(path: Path, image: Image, hands: Sequence[Hand]) -> None:
    overlay(image, hands).save(jpeg := io.BytesIO(), "JPEG", quality=92)
    write_bytes(path, jpeg.getvalue())


def write_results(
    stem: Path,
    image: Image,
    hands: Sequence[Hand],
    about: dict[str, Any],
    mano: "Sequence[ManoParameters]" = (),
    suffixes: Collection[str] = PHOTO_SUFFIXES,
) -> dict[str, Path]:
    """Write `<stem>.overlay.jpg`, `<stem>.glb` if there is a hand, and last `<stem>.json`. Return them by suffix."""
    paths = {suffix: beside(stem, suffix) for suffix in ("overlay.jpg", "glb", "json") if suffix in suffixes}
    if not hands:
        paths.pop("glb", None)
    if "overlay.jpg" in paths:
        write_overlay(paths["overlay.jpg"], image, hands)
    if "glb" in paths:
        write_bytes(paths["glb"], glb(hands))
    if "json" not in paths:
        return paths
    records = [hand_record(hand) for hand in hands]
    for record, parameters in zip(records, mano, strict=False):
        record["mano"] = {name: np.round(value, 7).tolist() for name, value in asdict(parameters).items()}
    size = {"width": image.shape[1], "height": image.shape[0]}
    write_json(paths["json"], {"format": FORMAT, **about, **size, "hands": records}, None)
    return paths


COLUMNS = (
    *("frame", "time_s", "identity", "side", "score", "verdict"),
    *(f"{joint}_{part}" for joint in KEYPOINTS for part in ("x_m", "y_m", "z_m", "radius_mm")),
    *(f"{angle}{end}_deg" for angle in ANGLES for end in ("", "_low", "_high")),
    "filled",
    *(f"{finger}_pinch{end}_mm" for finger in FINGERS[1:] for end in ("", "_low", "_high")),
    *(f"wrist_{angle}{end}_deg" for angle in WRIST_ANGLES for end in ("", "_low", "_high")),
)


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def csv_rows(frame: TrackedFrame) -> list[list[object]]:
    """One for each hand, under `COLUMNS`."""
    rows = []
    for identity, hand in frame.hands:
        cells = [frame.number, f"{frame.time_s:.6f}", identity, hand.side, f"{hand.score:.3f}", hand.verdict]
        for place_m, radius_mm in zip(hand.joints_m.tolist(), hand.joint_radius_mm.tolist(), strict=True):
            cells += [*(f"{value:.5f}" for value in place_m), f"{radius_mm:.1f}"]
        cells += [*(f"{value:.2f}" for angle in hand.angles_deg.values() for value in angle), int(hand.filled)]
        for gap in map(hand.pinch_mm.get, FINGERS[1:]):
            cells += [f"{value:.1f}" for value in gap] if gap else [""] * 3
        cells += [f"{value:.2f}" for angle in (hand.wrist_deg or {}).values() for value in angle] or [""] * 6
        rows.append(cells)
    return rows


def json_line(frame: TrackedFrame, about: dict[str, Any] | None = None, with_rotations: bool = False) -> str:
    hands = [{"identity": identity} | hand_record(hand) for identity, hand in frame.hands]
    for record, (_, hand) in zip(hands, frame.hands, strict=True):
        record |= {"bone_rotations": hand.bone_rotations.round(6).tolist()} if with_rotations else {}
    record = {
        "format": FORMAT,
        **(about or {}),
        "frame": frame.number,
        "time_s": round(frame.time_s, 6),
        "hands": hands,
    }
    return json.dumps(record, allow_nan=False) + "\n"
