import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import smplx
import torch
from mano_files import TIPS, left_arrays, mano_arrays, write_official_pickle
from PIL import Image, ImageOps
from scipy.spatial.transform import Rotation
from smplx.utils import Struct

from handkb import InputError
from handkb.cli.main import main
from handkb.export.mano import fit_mano
from handkb.hand.skeleton import ANGLES, BENDING_JOINTS
from handkb.networks.mano import KNOWN_HAND, Mano
from handkb.networks.mano_file import SHAPES, read_mano

ORDER = [0, 13, 14, 15, 16, 1, 2, 3, 17, 4, 5, 6, 18, 10, 11, 12, 19, 7, 8, 9, 20]


@pytest.fixture(scope="module")
def mano(mano_file):
    return Mano(mano_file)


def replay(arrays, flat=True, **parameters):
    """FreiHAND's keypoints and the vertices, from smplx's own MANO class."""
    model = smplx.MANO("", data_struct=Struct(**arrays), use_pca=False, flat_hand_mean=flat)
    tensors = {
        name: torch.tensor(np.array(value), dtype=torch.float32).view(1, -1) for name, value in parameters.items()
    }
    vertices = model(**tensors).vertices[0].detach().numpy()
    return np.vstack([arrays["J_regressor"] @ vertices, vertices[TIPS]])[ORDER], vertices


@pytest.mark.parametrize("kind", ["protocol 2", "protocol 1", "python 3", "npz"])
def test_every_form_of_the_file_gives_the_same_arrays(tmp_path, kind):
    path = tmp_path / "MANO_RIGHT.npz"
    if kind == "npz":
        np.savez(path, **mano_arrays())
    elif kind == "python 3":
        path.write_bytes(pickle.dumps(mano_arrays(), 4))
    else:
        write_official_pickle(path, mano_arrays(), int(kind[-1]))
        assert b"chumpy.reordering\nSelect" in path.read_bytes()
    arrays = read_mano(path)
    for name in SHAPES:
        np.testing.assert_array_equal(arrays[name], mano_arrays()[name])


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (path := tmp_path / "trap.pkl").write_bytes(pickle.dumps({"v_template": Trap()}, 2))
    with pytest.raises(InputError, match="trap.pkl.*mkdir"):
        read_mano(path)
    assert not (tmp_path / "ran").exists()


def test_wrong_files_are_named_with_their_cause(tmp_path, mano_file):
    (tmp_path / "cut.pkl").write_bytes(mano_file.read_bytes()[:100_000])
    (tmp_path / "text.pkl").write_text("<html>Please sign in</html>")
    write_official_pickle(tmp_path / "left.pkl", left_arrays())
    np.savez(tmp_path / "body.npz", **mano_arrays() | {"v_template": np.zeros((6890, 3))})
    causes = {"cut.pkl": "not a MANO", "text.pkl": "not a MANO", "left.pkl": "left hand", "body.npz": "6890"}
    for name, cause in (causes | {"absent.pkl": "no such file"}).items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_mano(tmp_path / name)


def test_the_hand_is_smplxs_under_known_hands_convention(mano):
    random = np.random.default_rng(0)
    pose, shape, rotations = random.normal(0, 0.4, (15, 3)), random.normal(size=10), []
    for joint, (_, _, (x, y, z)) in KNOWN_HAND.items():
        flexion, abduction, twist = pose[BENDING_JOINTS.index(joint)]
        yxz = [-flexion, twist, abduction] if joint.startswith("thumb") else [abduction, twist, flexion]
        frame = Rotation.from_euler("YXZ", [y, x, z], degrees=True)
        rotations.append((frame.inv() * Rotation.from_euler("YXZ", yxz) * frame).as_rotvec())
    keypoints, vertices = replay(mano_arrays(), hand_pose=rotations, betas=shape)
    pose, shape = torch.tensor(pose).float(), torch.tensor(shape).float()
    np.testing.assert_allclose(mano.skeleton(pose, shape)[0], (keypoints - keypoints[0])[:, [2, 0, 1]], atol=1e-6)
    np.testing.assert_allclose(mano.mesh(pose, shape), (vertices - keypoints[0])[:, [2, 0, 1]], atol=1e-6)


def test_flexion_closes_each_digit_as_on_the_open_hand(mano, open_hand):
    pose, zero = torch.zeros(15, 3), torch.zeros(10)
    pose[1::3, 0] = 1.0
    ours, theirs = ((h.skeleton(pose, zero)[0] - h.skeleton(0 * pose, zero)[0])[4::4] for h in (open_hand, mano))
    assert torch.cosine_similarity(ours, theirs).min() > 0.6


def test_known_hands_limits(mano):
    low, high = (
        dict(zip(ANGLES, t.rad2deg().round().flatten().tolist(), strict=True))
        for t in mano.limits.bounds(torch.zeros(15, 3))
    )
    assert sum(high[name] > low[name] for name in ANGLES) == 20
    assert (low["thumb_cmc_flexion"], high["thumb_cmc_flexion"]) == (-20, 90)
    assert (low["index_mcp_abduction"], high["index_mcp_abduction"]) == (-40, 5)
    closed = mano.limits.bounds(torch.tensor([70.0, 0, 0]).deg2rad().expand(15, 3))
    assert max(bound[:, 1].abs().max() for bound in closed) < 1e-6


@pytest.mark.parametrize("side", ["right", "left"])
def test_predict_saves_parameters_that_replay_in_smplx(tmp_path, examples, mano_file, side):
    photo = Image.open(examples["victory"])
    (ImageOps.mirror(photo) if side == "left" else photo).save(tmp_path / "hand.png")
    assert main(["predict", str(tmp_path / "hand.png"), "--out", str(tmp_path), "--mano", str(mano_file)]) == 0
    (hand,) = json.loads((tmp_path / "hand.json").read_text())["hands"]
    assert hand["side"] == side
    saved, arrays = hand["mano"], left_arrays() if side == "left" else mano_arrays()
    common = {name: saved[name] for name in ("global_orient", "betas", "transl")}
    for flat, pose in ((True, "hand_pose"), (False, "hand_pose_minus_mean")):
        keypoints, _ = replay(arrays, flat, hand_pose=saved[pose], **common)
        error_mm = 1000 * np.linalg.norm(keypoints - hand["joints_m"], axis=1).mean()
        assert error_mm == pytest.approx(saved["fit_error_mm"], abs=0.01)
        assert error_mm < 4


def test_the_fit_finds_a_mano_hand_that_smplx_posed(mano, estimator):
    random = np.random.default_rng(0)
    pose = mano.limits.clamp(torch.tensor(random.uniform(0, 0.9, (15, 3)) * [1, 0.1, 0]).float())
    turns = Rotation.from_matrix(mano.local_rotations(pose)[mano.mano_order].numpy()).as_rotvec()
    truth = {"hand_pose": turns, "betas": random.normal(size=10), "global_orient": [1, -2, 0.5], "transl": [0, 0, 0.6]}
    joints_m, vertices_m = replay(mano_arrays(), **truth)
    fit = fit_mano(mano, replace(estimator.from_joints(joints_m, "right"), joints_m=joints_m))
    _, fitted_m = replay(mano_arrays(), **{name: getattr(fit, name) for name in truth})
    assert fit.fit_error_mm < 0.5 and np.linalg.norm(fitted_m - vertices_m, axis=1).mean() < 0.002


def test_importing_is_light_and_smplx_loads_only_for_mano():
    code = (
        "import sys, handkb; assert not {'torch', 'gradio'} & set(sys.modules); "
        "handkb.HandEstimator(); import handkb.export.results; assert not {'smplx', 'gradio'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
