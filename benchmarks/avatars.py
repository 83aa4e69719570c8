"""Drive a real Mixamo character with the Mixamo export, and compare its fingers' bends with the hand's own."""

import tempfile
from pathlib import Path

import numpy as np
import pygltflib
import tyro
from scipy.spatial.transform import Rotation

from handkb import HandEstimator, export_hands
from handkb.cli.reporting import guarded
from handkb.export.glb import TO_VIEWER
from handkb.hand.alignment import nearest_rotation
from handkb.hand.gestures import gesture
from handkb.hand.skeleton import SIDES, Side, reflection
from handkb.support.errors import InputError
from handkb.train.evaluation.metrics import bends_deg

GESTURES, DIGITS = ("flat", "pinch", "victory", "fist"), ("Thumb", "Index", "Middle", "Ring", "Pinky")
Turns = dict[str, np.ndarray]
"""Rotation matrices, by a bone's name."""


def first_key(motion: pygltflib.GLTF2) -> Turns:
    turns = {}
    for animation in motion.animations:
        for channel in animation.channels:
            view = motion.bufferViews[motion.accessors[animation.samplers[channel.sampler].output].bufferView]
            quaternion = np.frombuffer(motion.binary_blob(), "<f4", 4, view.byteOffset).astype(float)
            turns[motion.nodes[channel.target.node].name] = Rotation.from_quat(quaternion).as_matrix()
    return turns


def played(character: pygltflib.GLTF2, turns: Turns) -> dict[str, np.ndarray]:
    """Each node's transform in the world. A turn replaces the node's own, as it does in a player."""
    transforms = {}

    def visit(node: pygltflib.Node, parent: np.ndarray) -> None:
        own, rotation = np.eye(4), turns.get(node.name, Rotation.from_quat(node.rotation or [0, 0, 0, 1]).as_matrix())
        own[:3, :3], own[:3, 3] = rotation * (node.scale or 1), node.translation or 0
        transforms[node.name] = parent @ own
        for child in node.children:
            visit(character.nodes[child], parent @ own)

    for root in character.scenes[0].nodes:
        visit(character.nodes[root], np.eye(4))
    return transforms


def in_own_axes(character: pygltflib.GLTF2, turns: Turns) -> Turns:
    """From the world's axes into each bone's own, as the loop in docs/exports.md does."""
    rest = {name: nearest_rotation(transform[:3, :3]) for name, transform in played(character, {}).items()}
    parents = {character.nodes[child].name: node.name for node in character.nodes for child in node.children}
    return {name: rest[parents[name]].T @ turn @ rest[name] for name, turn in turns.items()}


def bone_names(side: Side) -> list[str]:
    """In the order of our joints."""
    hand = f"mixamorig:{side.capitalize()}Hand"
    return [hand, *(f"{hand}{digit}{number}" for digit in DIGITS for number in (1, 2, 3, 4))]


def directions(joints: np.ndarray) -> np.ndarray:
    """Of the digits' bones. A bend has no sign, so these tell a fist from fingers that curl backwards."""
    bones = np.diff(joints[:, 1:].reshape(-1, 5, 4, 3), axis=2)
    return np.asarray(bones / np.linalg.norm(bones, axis=-1, keepdims=True))


def main(character: Path, /) -> None:
    """Print the greatest differences, over both sides.

    Args:
        character: A .glb with Mixamo's bones in a T-pose, such as Xbot.
    """
    body, estimator = pygltflib.GLTF2().load_binary(character), HandEstimator()
    if missing := {name for side in SIDES for name in bone_names(side)} - {node.name for node in body.nodes}:
        raise InputError(f"{character}: has no bone {min(missing)}")
    print("| Gesture | The thumb's bends, ° | The fingers' | Any bone's direction |\n| --- | --- | --- | --- |")
    for name in GESTURES:
        joints_m = estimator.rig.within_limits(gesture(name)).joints_m
        hands = [estimator.from_joints(joints_m @ reflection(side), side, "open") for side in SIDES]
        with tempfile.TemporaryDirectory() as folder:
            export_hands(Path(folder) / name, hands, estimator, ["mixamo"])
            turns = first_key(pygltflib.GLTF2().load_binary(Path(folder) / f"{name}.mixamo.glb"))
        nodes = played(body, in_own_axes(body, turns))
        theirs = np.array([[nodes[bone][:3, 3] for bone in bone_names(side)] for side in SIDES])
        ours = np.array([hand.joints_m for hand in hands]) * TO_VIEWER
        misses_deg = np.abs(bends_deg(theirs) - bends_deg(ours)).max(0)
        turn_deg = np.degrees(np.arccos((directions(theirs) * directions(ours)).sum(-1).min().clip(max=1)))
        print(f"| {name} | {misses_deg[:2].max():.1f} | {misses_deg[2:].max():.1f} | {turn_deg:.1f} |")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
