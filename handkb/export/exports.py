"""The files that are written only when asked for, of one photo or one video."""

import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.export.avatars import MIXAMO, VRM, ArmMotion, humanoid_glb
from handkb.export.holistic import HolisticFile
from handkb.export.meshes import obj, ply
from handkb.export.motion import Motion, bvh
from handkb.export.parquet import ParquetTable
from handkb.export.pose_format import PoseFile
from handkb.export.results import COLUMNS, beside, csv_rows, csv_text, mapped_joints
from handkb.export.rigged import rigged_glb
from handkb.hand.skeleton import SIDES, Side
from handkb.support.errors import InputError
from handkb.support.files import write_bytes
from handkb.track.tracker import TrackedFrame, TrackedHand

Export = Literal["rig", "bvh", "obj", "ply", "npz", "csv", "vrma", "mixamo", "pose", "parquet"]
EXPORTS: tuple[Export, ...] = tuple(kind for kind in get_args(Export) if kind != "parquet")
"""Those that every install can write."""
MAX_PAUSE_S = 300
"""Between two frames, for the formats that have one frame rate and would have to fill it."""
_ARRAYS = ("side", "keypoints_px", "joints_m", "wrist_frame_m", "joint_radius_mm", "pose", "shape", "scale")
_MESH = ("vertices_m", "faces", "vertex_radius_mm")


class Exports:
    """Takes frames one by one. Meshes and CSV are for a `still` alone: a video has too many, and a CSV of its own.

    With `holistic`, the export "pose" is that file of MediaPipe Holistic, with our hands in it.
    `about` names the source and the checkpoint, as a result's record does.
    """

    def __init__(
        self,
        kinds: Collection[Export],
        estimator: HandEstimator,
        still: bool,
        holistic: Path | None = None,
        about: Mapping[str, Any] | None = None,
    ) -> None:
        if unknown := set(kinds) - set(known := get_args(Export)):
            raise InputError(f"{', '.join(sorted(unknown))}: no such export; expected some of {', '.join(known)}")
        self._table = ParquetTable(about or {}) if "parquet" in kinds else None
        self._kinds = [kind for kind in kinds if still or kind not in ("obj", "ply", "csv")]
        self._estimator, self._still = estimator, still
        self._motions: dict[int, Motion] = {}
        self._arms: dict[Side, ArmMotion] = {}
        self._pose = HolisticFile(holistic) if holistic else PoseFile()
        self._columns: dict[str, list[Any]] = {}
        self._last = TrackedFrame(0, 0.0, [])
        self._frames, self._time_s = 0, 0.0

    def files(self, stem: Path) -> list[Path]:
        """Those that `write` may write. BVH has a file for each hand, and only the first two hands' are named."""
        hands = [f"hand_{identity}_{side}.bvh" for identity in (1, 2) for side in SIDES]
        return [beside(stem, end) for kind in self._kinds for end in (hands if kind == "bvh" else [_suffix(kind)])]

    def add(self, frame: TrackedFrame) -> None:
        if (pause_s := frame.time_s - self._time_s) > MAX_PAUSE_S and {"pose", "bvh"} & set(self._kinds):
            raise InputError(
                f"a pause of {pause_s:,.0f} s after {self._time_s:.1f} s is over the limit of {MAX_PAUSE_S} s for pose "
                "and bvh, which have one frame rate; cut the clip there, or export rig or npz"
            )
        self._frames, self._time_s = self._frames + 1, frame.time_s
        self._last = frame if frame.hands else self._last
        if self._table:
            self._table.add(frame)
        if "pose" in self._kinds:
            self._pose.add(frame)
        for identity, hand in frame.hands:
            if {"vrma", "mixamo"} & set(self._kinds):
                self._arms.setdefault(hand.side, ArmMotion()).add(frame.time_s, hand)
            if {"rig", "bvh"} & set(self._kinds):
                if identity not in self._motions:
                    self._motions[identity] = Motion.of(identity, hand, self._estimator.rig)
                self._motions[identity].add(frame.time_s, hand)
            if "npz" in self._kinds:
                row = {"frame": frame.number, "time_s": frame.time_s, "identity": identity}
                row |= {
                    name: getattr(hand, name) for name in (*_ARRAYS, "T_camera_wrist", *(_MESH if self._still else ()))
                }
                row |= {"angles_deg": np.array(list(hand.angles_deg.values())), "camera": hand.camera.matrix}  # type: ignore[dict-item]
                wrist = list(hand.wrist_deg.values()) if hand.wrist_deg else np.full((2, 3), np.nan)
                for name, value in (row | {"wrist_deg": np.array(wrist)} | mapped_joints(hand)).items():
                    self._columns.setdefault(name, []).append(value)

    def write(self, stem: Path) -> list[Path]:
        """Without a hand there is nothing to write, except a Holistic file as it was, and an empty table."""
        paths = []
        if self._table:
            paths.append(beside(stem, "parquet"))
            self._table.write(paths[-1])
        for suffix, content in self._contents():
            paths.append(beside(stem, suffix))
            write_bytes(paths[-1], content)
        return paths

    def _contents(self) -> Iterator[tuple[str, bytes]]:
        hands, motions = [hand for _, hand in self._last.hands], list(self._motions.values())
        for kind in dict.fromkeys(self._kinds) if hands else ["pose"] * isinstance(self._pose, HolisticFile):
            match kind:
                case "rig":
                    yield "rig.glb", rigged_glb(motions, hands[0].camera)
                case "vrma" | "mixamo":
                    yield (
                        _suffix(kind),
                        humanoid_glb(self._arms, self._estimator.rig, VRM if kind == "vrma" else MIXAMO),
                    )
                case "pose":
                    yield kind, self._pose.to_bytes()
                case "bvh":
                    yield from ((f"{motion.name}.bvh", bvh(motion, self._frames)) for motion in motions)
                case "obj" | "ply":
                    yield kind, (obj if kind == "obj" else ply)(hands)
                case "csv":
                    yield kind, csv_text([COLUMNS, *csv_rows(self._last)]).encode()
                case "npz":
                    np.savez_compressed(content := io.BytesIO(), **self._columns)  # type: ignore[arg-type]
                    yield kind, content.getvalue()


def _suffix(kind: Export) -> str:
    return f"{kind}.glb" if kind in ("rig", "mixamo") else kind


def export_hands(
    stem: Path,
    hands: Sequence[Hand],
    estimator: HandEstimator,
    kinds: Collection[Export] = EXPORTS,
    about: Mapping[str, Any] | None = None,
) -> list[Path]:
    """Write the hands of one photo as `<stem>.rig.glb`, `<stem>.obj` and so on.

    Unlike the commands, it replaces any file of those names. It deletes none.

    Args:
        stem: The files' path, without a suffix.
        hands: What `predict` returned.
        estimator: The one that found them.
        kinds: Some of "rig", "bvh", "obj", "ply", "npz", "csv", "vrma", "mixamo", "pose" and "parquet". By default all
            but the last.
        about: Metadata for the Parquet file, such as `{"photo": "a.jpg"}`.

    Returns:
        The files that were written. Without a hand there are none, except for an empty Parquet table.

    Examples:
        >>> from pathlib import Path
        >>> from handkb import export_hands
        >>> hands = estimator.predict("photo.jpg")
        >>> [file.name for file in export_hands(Path("hand"), hands, estimator, ["rig", "obj"])]
        ['hand.rig.glb', 'hand.obj']
    """
    exports = Exports(kinds, estimator, still=True, about=about or {"source": Path(stem).name})
    exports.add(TrackedFrame(0, 0.0, [TrackedHand(*pair) for pair in enumerate(hands, 1)]))
    return exports.write(Path(stem)) if kinds else []
