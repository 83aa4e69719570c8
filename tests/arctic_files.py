"""A miniature of ARCTIC's layout, rendered from the open hand."""

import json

import cv2
import numpy as np

from handkb.hand.camera import Camera
from handkb.hand.gestures import gesture
from handkb.hand.skeleton import KEYPOINTS
from handkb.networks.hand_model import TorchRig
from handkb.train.rendering.synthetic import Scene, photograph, stage

_PARTS = {"thumb": ("cmc", "mcp", "ip")}
ORDER = [
    KEYPOINTS.index(name)
    for name in ["wrist"]
    + [f"{f}_{p}" for f in ("index", "middle", "little", "ring", "thumb") for p in _PARTS.get(f, ("mcp", "pip", "dip"))]
    + [f"{finger}_tip" for finger in ("thumb", "index", "middle", "ring", "little")]
]
SIZE, FRAMES, OFFSET, VIEW = 500, 3, 2, 3
LENS = Camera(900, 900, (SIZE - 1) / 2, (SIZE - 1) / 2)
SHIFT = np.array([20, 0])
"""Stands in for distortion: the egocentric pixels lie this far from the pinhole's."""


def write_arctic(root, model):
    """Two hands a frame. The left is invalid in frame 1, and both are in frame 2. Return the true joints."""
    random, data = np.random.default_rng(0), root / "arctic_data/data"
    joints = {side: np.zeros((FRAMES, 10, 21, 3)) for side in ("right", "left")}
    names = {"p1": [], "p2": []}
    for frame, name in enumerate(("spread", "relaxed", "victory")):
        hand = stage(TorchRig(model), gesture(name), np.zeros(10), np.eye(3), np.array([0.12, 0, 0.9]))
        image = photograph(Scene(hand, LENS, SIZE), random, np.full((SIZE, SIZE, 3), 90, np.uint8), tone=0.2)
        image[:, : SIZE // 2] = image[:, : SIZE // 2 - 1 : -1]
        joints["right"][frame], joints["left"][frame] = hand.joints_m, hand.joints_m * [-1, 1, 1]
        for protocol, view in (("p1", VIEW), ("p2", 0)):
            tail = f"s05/box_use_01/{view}/{frame + OFFSET:05d}.jpg"
            whole = image if view else np.roll(image, SHIFT[0], 1)
            # The box is centred on (260, 240), and its crop is 450 pixels wide.
            cropped = (
                cv2.resize(whole[15:465, 35:485], (1000, 1000)) if view else cv2.resize(whole, None, fx=0.3, fy=0.3)
            )
            for folder, pixels in (("images", whole), ("cropped_images", cropped)):
                (data / folder / tail).parent.mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(data / folder / tail), pixels[..., ::-1])
            names[protocol].append(f"./arctic_data/data/images/{tail}")
    flat = {side: LENS.project(points) + SHIFT * (np.arange(10) == 9)[:, None, None] for side, points in joints.items()}
    flags = {"is_valid": [1, 1, 0], "right_valid": [1, 1, 1], "left_valid": [1, 0, 1]}
    sequence = {
        "cam_coord": {f"joints.{side}": points[:, :, ORDER].astype("f4") for side, points in joints.items()}
        | {name: np.repeat(values, 9).reshape(FRAMES, 9) for name, values in flags.items()}
        | {f"rot_{side}_cam": random.normal(size=(FRAMES, 9, 3)) for side in "rl"},
        "2d": {f"joints.{side}": points[:, :, ORDER] for side, points in flat.items()},
        "bbox": np.tile([260, 240, 1.5], (FRAMES, 9, 1)),
        "params": {"K_ego": np.tile(LENS.matrix, (FRAMES, 1, 1)), "scalar": np.float32(1)}
        | {
            f"{key}_{side}": random.normal(0, 0.1, (FRAMES, n))
            for key, n in (("pose", 45), ("shape", 10))
            for side in "rl"
        },
    }
    for folder in ("splits", "meta"):
        (data / folder).mkdir()
    for protocol, listed in names.items():
        np.save(data / f"splits/{protocol}_val.npy", {"data_dict": {"s05/box_use_01": sequence}, "imgnames": listed})
    lenses = [(LENS.matrix if view == VIEW else np.eye(3)).tolist() for view in range(1, 9)]
    (data / "meta/misc.json").write_text(json.dumps({"s05": {"intris_mat": lenses, "ioi_offset": OFFSET}}))
    return joints
