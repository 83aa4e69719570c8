"""A robot's commands as rows of CSV and as lines of JSON. With `in_rig`, the wrist is in the cameras' rig's frame."""

import json
from collections.abc import Sequence

from handkb.export.motion import quaternions
from handkb.robot.retargeter import Command
from handkb.support.files import spreadsheet_text

FORMAT = 1
_WRIST = ("x_m", "y_m", "z_m", "qx", "qy", "qz", "qw")


def csv_header(joint_names: Sequence[str]) -> list[str]:
    return ["time_s", "status", "held", *(f"wrist_{part}" for part in _WRIST), *map(spreadsheet_text, joint_names)]


def csv_row(command: Command, in_rig: bool = False) -> list[object]:
    wrist: Sequence[object] = _wrist(command, in_rig) or [""] * len(_WRIST)
    return [f"{command.time_s:.6f}", command.status, " ".join(command.held), *wrist, *command.positions.values()]


def json_line(command: Command, in_rig: bool = False) -> str:
    pose = _wrist(command, in_rig)
    record = {"format": FORMAT, "time_s": round(command.time_s, 6), "status": command.status, "held": command.held}
    wrist = pose and {"position_m": pose[:3], "quaternion_xyzw": pose[3:], "frame": "rig" if in_rig else "camera"}
    return json.dumps(record | {"wrist": wrist, "positions": command.positions}, allow_nan=False) + "\n"


def _wrist(command: Command, in_rig: bool) -> list[float] | None:
    if (transform := command.T_rig_wrist if in_rig else command.T_camera_wrist) is None:
        return None
    return [round(float(value), 6) for value in (*transform[:3, 3], *quaternions(transform[None, :3, :3])[0])]
