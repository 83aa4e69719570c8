"""A stand-in for MANO: the open hand, thinned to 778 vertices and stored with the real file's structure."""

import pickle
import struct
from functools import cache

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csc_matrix

from handkb.networks.open_hand import OpenHand

MANO_KEYPOINTS = [0, 5, 6, 7, 9, 10, 11, 17, 18, 19, 13, 14, 15, 1, 2, 3]
MANO_BONES = [0, 4, 5, 6, 7, 8, 9, 13, 14, 15, 10, 11, 12, 1, 2, 3]
TIPS = [744, 320, 443, 555, 672]


@cache
def mano_arrays():
    hand, random = OpenHand(), np.random.default_rng(0)
    template, keypoints = hand.template.double().numpy(), hand.keypoints.double().numpy()
    kept = random.permutation(len(template))[:778]
    kept[TIPS] = [np.linalg.norm(template - tip, axis=1).argmin() for tip in keypoints[4::4]]
    vertices, regressor = template[kept], np.zeros((16, 778))
    for row, joint in zip(regressor, keypoints[MANO_KEYPOINTS], strict=True):
        near = np.linalg.norm(vertices - joint, axis=1).argsort()[:30]
        row[near] = nnls(np.vstack([vertices[near].T, np.ones(30), 1e-4 * np.eye(30)]), [*joint, 1, *[0] * 30])[0]
    axes = [1, 2, 0]  # Fingers along -x, the palm towards -y, the thumb at +z.
    return {
        "v_template": vertices[:, axes] + [0.096, 0.006, 0.006],
        "shapedirs": hand.vertex_shapes[:10].double().numpy()[:, kept][..., axes].transpose(1, 2, 0),
        "posedirs": random.normal(0, 1e-4, (778, 3, 135)),
        "weights": hand.weights.double().numpy()[kept][:, MANO_BONES],
        "J_regressor": regressor / regressor.sum(1, keepdims=True),
        "J": keypoints[MANO_KEYPOINTS][:, axes],
        "f": np.stack([np.linalg.norm(vertices - v, axis=1).argsort()[:3] for v in vertices] * 2)[:1538].astype("u4"),
        "kintree_table": np.array([[4294967295, 0, 1, 2, 0, 4, 5, 0, 7, 8, 0, 10, 11, 0, 13, 14], range(16)]),
        "hands_components": np.linalg.qr(random.normal(size=(45, 45)))[0],
        "hands_mean": random.normal(0, 0.2, 45),
        "hands_coeffs": random.normal(size=(1554, 45)),
    }


def left_arrays():
    """The mirror image. The published left model differs from it in the sign of `shapedirs`' x part."""
    right, x = mano_arrays(), np.array([-1, 1, 1])
    return right | {
        "v_template": right["v_template"] * x,
        "shapedirs": right["shapedirs"] * x[:, None],
        "posedirs": right["posedirs"] * x[:, None] * np.tile(np.outer(x, x).ravel(), 15),
        "hands_mean": right["hands_mean"] * np.tile(-x, 15),
    }


class Ch:
    def __init__(self, **state):
        self.__dict__ |= state | {"_dirty_vars": set(), "_itr": None, "_depends_on_deps": {}}


class Select(Ch):
    pass


class Python2Pickler(pickle._Pickler):
    """Writes byte strings and module names as Python 2 did."""

    MODULES = {
        "Ch": "chumpy.ch",
        "Select": "chumpy.reordering",
        "csc_matrix": "scipy.sparse.csc",
        "_reconstruct": "numpy.core.multiarray",
        "ndarray": "numpy",
        "dtype": "numpy",
        "set": "__builtin__",
        "object": "__builtin__",
        "_reconstructor": "copy_reg",
    }

    def save(self, value, save_persistent_id=True):
        if isinstance(value, str | bytes):
            content = value.encode() if isinstance(value, str) else value
            self.write(pickle.BINSTRING + struct.pack("<i", len(content)) + content)
        elif callable(value):
            self.save_global(value)
        else:
            super().save(value)

    def save_global(self, value, name=None):
        self.write(pickle.GLOBAL + f"{self.MODULES[value.__name__]}\n{value.__name__}\n".encode())


def write_official_pickle(path, arrays, protocol=2):
    twenty = np.concatenate([arrays["shapedirs"], np.ones((778, 3, 10))], 2)
    indices = np.arange(twenty.size).reshape(twenty.shape)[..., :10].ravel()
    stored = arrays | {
        "shapedirs": Select(a=Ch(x=twenty), idxs=indices, preferred_shape=(778, 3, 10)),
        "J_regressor": csc_matrix(arrays["J_regressor"]),
        "weights": np.asfortranarray(arrays["weights"]),
        "bs_style": "lbs",
        "bs_type": "lrotmin",
    }
    with path.open("wb") as file:
        Python2Pickler(file, protocol).dump(stored)
    return path
