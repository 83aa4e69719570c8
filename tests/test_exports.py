"""Each export is read back by another library, for a right hand and a left one."""

import csv

import bvhio
import numpy as np
import plyfile
import pygltflib
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from handkb import Tracker, track_video
from handkb.export.exports import Exports, export_hands
from handkb.hand.skeleton import JOINT_KEYPOINTS, KEYPOINTS
from handkb.imaging.photo import read_photo

UP = np.array([1, -1, -1])


@pytest.fixture(scope="module")
def still(estimator, examples, tmp_path_factory):
    pixels, folder = read_photo(examples["victory"]).pixels, tmp_path_factory.mktemp("exports")
    hands = estimator.predict(np.hstack([pixels, pixels[:, ::-1]]), hand_length_m=0.21)
    assert {hand.side for hand in hands} == {"left", "right"}
    export_hands(folder / "a", hands, estimator)
    return folder, hands


@pytest.fixture(scope="module")
def moving(estimator, clip, tmp_path_factory):
    folder, exports = tmp_path_factory.mktemp("moving"), Exports(["rig", "bvh", "npz"], estimator, still=False)
    frames = [frame for frame in track_video(clip, Tracker(estimator)) if frame.hands]
    for frame in frames:
        exports.add(frame)
    exports.write(folder / "a")
    return folder, frames


def skinned(path, number, key=None):
    """By the glTF specification: the vertices and faces of one skinned node, at one key of the animation."""
    file = pygltflib.GLTF2().load_binary(path)

    def rows(index):
        accessor = file.accessors[index]
        width, view = (
            {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}[accessor.type],
            file.bufferViews[accessor.bufferView],
        )
        dtype = {5126: "<f4", 5125: "<u4", 5121: "u1"}[accessor.componentType]
        return (
            np.frombuffer(file.binary_blob(), dtype, accessor.count * width, view.byteOffset).reshape(-1, width).copy()
        )

    for channel in file.animations[0].channels if key is not None else ():
        setattr(
            file.nodes[channel.target.node],
            channel.target.path,
            rows(file.animations[0].samplers[channel.sampler].output)[key].tolist(),
        )
    parents = {child: index for index, node in enumerate(file.nodes) for child in node.children}

    def world(index):
        matrix, node = np.eye(4), file.nodes[index]
        matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(node.rotation or [0, 0, 0, 1]).as_matrix(), node.translation
        return world(parents[index]) @ matrix if index in parents else matrix

    node = [node for node in file.nodes if node.skin is not None][number]
    skin, (primitive,) = file.skins[node.skin], file.meshes[node.mesh].primitives
    bones = np.stack(list(map(world, skin.joints))) @ rows(skin.inverseBindMatrices).reshape(-1, 4, 4).swapaxes(1, 2)
    blend = (rows(primitive.attributes.WEIGHTS_0)[..., None, None] * bones[rows(primitive.attributes.JOINTS_0)]).sum(1)
    vertices = np.einsum("vab,vb->va", blend[:, :3, :3], rows(primitive.attributes.POSITION)) + blend[:, :3, 3]
    return vertices, rows(primitive.indices).reshape(-1, 3)


def bvh_joints_m(path, frame):
    root = bvhio.readAsHierarchy(str(path)).loadPose(frame)
    places = {joint.Name: np.array(joint.PositionWorld) / 100 for joint, *_ in root.layout()}
    return np.array([places[KEYPOINTS[n]] for n in JOINT_KEYPOINTS])


def test_the_rigged_glb_skins_to_the_mesh(still):
    folder, hands = still
    for number, hand in enumerate(hands):
        vertices, faces = skinned(folder / "a.rig.glb", number)
        misses = np.linalg.norm(vertices - hand.vertices_m * UP, axis=-1)
        assert misses.max() < 1e-3 and np.median(misses) < 1e-5
        assert trimesh.Trimesh(vertices, faces, process=False).is_volume


def test_bvh_gives_the_joints(still):
    folder, hands = still
    for number, hand in enumerate(hands, 1):
        joints_m = bvh_joints_m(folder / f"a.hand_{number}_{hand.side}.bvh", 0)
        np.testing.assert_allclose(joints_m, hand.joints_m[list(JOINT_KEYPOINTS)] * UP, atol=2e-5)


def test_obj_and_ply_give_the_meshes_right_side_out(still):
    folder, hands = still
    expected, content = np.concatenate([hand.vertices_m for hand in hands]) * UP, plyfile.PlyData.read(folder / "a.ply")
    from_ply = trimesh.Trimesh(
        content["vertex"].data[["x", "y", "z"]].tolist(), np.stack(content["face"]["vertex_indices"]), process=False
    )
    for mesh in (trimesh.load_mesh(folder / "a.obj", process=False), from_ply):
        np.testing.assert_allclose(mesh.vertices, expected, atol=1e-6)
        assert mesh.volume == pytest.approx(
            sum(abs(trimesh.Trimesh(h.vertices_m, h.faces).volume) for h in hands), rel=1e-3
        )
    np.testing.assert_allclose(content["vertex"]["radius_mm"][-9:], hands[1].vertex_radius_mm[-9:], rtol=1e-6)


def test_npz_and_csv_hold_the_numbers_and_rebuild_the_hand(still, estimator):
    folder, hands = still
    arrays, rows = np.load(folder / "a.npz"), list(csv.DictReader((folder / "a.csv").read_text().splitlines()))
    for n, hand in enumerate(hands):
        rebuilt = estimator.rebuild(*(arrays[name][n] for name in ("pose", "shape", "T_camera_wrist", "side", "scale")))
        np.testing.assert_allclose(rebuilt.vertices_m, hand.vertices_m, atol=1e-6)
        angle = [float(rows[n][f"ring_pip_flexion{end}_deg"]) for end in ("", "_low", "_high")]
        assert (rows[n]["side"], angle) == (hand.side, pytest.approx(hand.angles_deg["ring_pip_flexion"], abs=0.01))
        wrist, thumb, knuckle, curled = arrays["wrist_frame_m"][n][[0, 2, 9, 16]]
        assert (
            np.allclose(wrist, 0) and knuckle[1] < -0.05 and curled[2] < 0 and (thumb[0] > 0) == (hand.side == "right")
        )


def test_a_videos_exports_move_as_its_hands(moving):
    folder, frames = moving
    for key in (0, 9, len(frames) - 1):
        vertices, _ = skinned(folder / "a.rig.glb", 0, key)
        assert np.abs(vertices - frames[key].hands[0].hand.vertices_m * UP).max() < 1e-3
    motion = bvhio.readAsBvh(str(path := folder / "a.hand_1_right.bvh"))
    assert (motion.FrameCount - 1) * motion.FrameTime == pytest.approx(frames[-1].time_s, abs=0.03)
    # The file's third row, at 0.08 s, lies between the frames at 0.04 and 0.09 s.
    expected = np.average([frames[n].hands[0].hand.joints_m for n in (1, 2)], 0, weights=(1, 4)) * UP
    np.testing.assert_allclose(bvh_joints_m(path, 2), expected[list(JOINT_KEYPOINTS)], atol=1e-4)
    assert np.load(folder / "a.npz")["frame"].tolist() == [frame.number for frame in frames]


def test_exporting_no_hand_deletes_nothing(still, estimator, tmp_path):
    written = export_hands(tmp_path / "a[1]", still[1], estimator)
    assert export_hands(tmp_path / "a[1]", [], estimator) == []
    assert set(tmp_path.iterdir()) == set(written) != set()
