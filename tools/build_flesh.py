"""Build the open hand's last four shape values: three girths, and its proportions.

The first ten come from Anny's bones, and leave the skin as lean as Anny's. Anny's hand hardly changes with its age or
its weight, so these four are drawn by rule. Their sizes are round assumptions, and are fitted to no data.
"""

from pathlib import Path

import numpy as np
import trimesh
import tyro

from handkb.hand.rig import FLESH, OPEN_HAND

GIRTHS_M = {"palm": (0.002, 0.0012), "digits": (0.0015, 0.0008), "ball of the thumb": (0.0025, 0.0015)}
"""How far the mean hand's skin lies outside the lean one's, and the deviation of that among people."""
DIGITS = (1.4, 1.0, 1.0, 1.0, 1.2)
"""Anny's thumb and little finger are the thinnest for their place."""
WIDENING, KNUCKLES_M = 0.04, 0.002
"""One deviation towards a child's or a heavy adult's hand: it is this much wider and thicker, and its palm is this
much longer and its fingers as much shorter. Its length stays."""
BALL_M = 0.0286
"""How far the ball reaches from the middle of the thumb's metacarpal."""
HEEL_M, HEEL_REACH_M, HEEL, WRIST = (-0.032, -0.025, -0.01), 0.022, 1.5, 0.7
"""Anny's palm narrows into the wrist with no heel. So there, and at the wrist, its flesh is this share thicker."""


def main(out: Path = FLESH) -> None:
    with np.load(OPEN_HAND) as asset:
        vertices, joints, weights, frames = (asset[name] for name in ("template", "keypoints", "weights", "frames"))
        faces = asset["faces"][asset["faces"][:, 2] != len(vertices) - 1]  # Without the cap on the wrist.
    mesh = trimesh.Trimesh(vertices[:-1], faces, process=False)
    normals, neighbours = mesh.vertex_normals, trimesh.smoothing.laplacian_calculation(mesh)
    for _ in range(3):  # Or the skin would fold over itself at the nails and in the webs.
        normals = trimesh.util.unitize(normals + neighbours @ normals)
    normals = np.vstack([normals, np.zeros(3)])
    # A digit grows across its bones alone, so that its tip stays on the skin.
    digits = sum(
        DIGITS[(bone - 1) // 3] * weights[:, bone, None] * (normals - np.outer(normals @ along, along))
        for bone, along in zip(range(2, 16), frames[1:, :, 2], strict=True)
    )
    palm = weights[:, :2].sum(1, keepdims=True) * normals
    ball = np.exp(-((np.linalg.norm(vertices - joints[1:3].mean(0), axis=-1, keepdims=True) / BALL_M) ** 4))
    heel, wrist = (np.exp(-np.square(x).sum(1) / HEEL_REACH_M**2) for x in (vertices - HEEL_M, vertices[:, 1:2]))
    fullness = (1 + HEEL * heel + WRIST * wrist)[:, None]
    means_m, sigmas_m = np.array(list(GIRTHS_M.values())).T

    def stockier(points: np.ndarray) -> np.ndarray:
        longer = np.interp(points[:, 1], joints[[12, 9, 0], 1], [0, -KNUCKLES_M, 0])
        return np.asarray(WIDENING * points * [1, 0, 1] + np.outer(longer, [0, 1, 0]))

    girths = sigmas_m[:, None, None] * np.stack([fullness * (1 - ball) * palm, digits, ball * palm])
    arrays = {
        "vertex_shapes": np.vstack([girths, stockier(vertices)[None]]),
        "keypoint_shapes": np.vstack([np.zeros((3, 21, 3)), stockier(joints)[None]]),
        "mean": np.append(means_m / sigmas_m, 0),
    }
    np.savez_compressed(out, allow_pickle=False, **{name: x.astype(np.float32) for name, x in arrays.items()})
    print(f"{out}: {len(arrays['mean'])} shape values")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
