"""One hand as a skeleton with a skin, and its poses over time: what the rigged exports are made from."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from handkb.hand.kinematics import BONE_PARENTS
from handkb.hand.posing import PosedHand, reflection
from handkb.inference.result import Hand
from handkb.network.runtime import Runtime
from handkb.output.glb import TO_VIEWER


@dataclass
class Motion:
    """In a viewer's axes, with y up. At rest the hand is straight, and its fingers point up."""

    name: str
    rest: PosedHand
    skinning: Float[np.ndarray, "vertices 16"]
    colours_mm: Float[np.ndarray, " vertices"]
    """The radii of the first pose."""
    times_s: list[float] = field(default_factory=list)
    wrists_m: list[Float[np.ndarray, "3"]] = field(default_factory=list)
    rotations: list[Float[np.ndarray, "16 3 3"]] = field(default_factory=list)
    """Of each joint against its parent; the wrist's is against the world."""

    @classmethod
    def of(cls, identity: int, hand: Hand, runtime: Runtime) -> "Motion":
        straight, to_viewer = runtime.posture(np.zeros((15, 3)), hand.shape), np.diag([*hand.scale * TO_VIEWER, 1])
        rest = PosedHand(straight.joints_m, straight.vertices_m, runtime.rig.faces).placed(to_viewer, hand.side)
        return cls(f"hand_{identity}_{hand.side}", rest, runtime.rig.skinning, hand.vertex_radius_mm)

    def add(self, time_s: float, hand: Hand) -> None:
        mirror, view = reflection(hand.side), np.diag(TO_VIEWER)
        world = view @ hand.T_camera_wrist[:3, :3] @ mirror @ hand.bone_rotations @ mirror @ view
        self.times_s.append(time_s)
        self.wrists_m.append(TO_VIEWER * hand.joints_m[0])
        self.rotations.append(np.concatenate([world[:1], world[BONE_PARENTS].swapaxes(1, 2) @ world[1:]], dtype="f4"))
