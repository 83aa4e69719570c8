"""Fit the maps between joint conventions, on photos whose 3D labels follow MANO's.

Regressing the labels on a checkpoint's answers would build that checkpoint's errors into the map. So the open hand is
posed anew in each photo, together with the map: its mapped joints must meet the label, and its own joints are only
drawn, in 2D, to where the checkpoint sees them. Seen from every side, that fixes how the two skeletons sit in a hand.
"""

from pathlib import Path

import numpy as np
import roma
import torch
import tyro
from torch import Tensor
from versus import peer

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.hand.alignment import align
from handkb.hand.conventions import ASSET, MEDIAPIPE_WORLD
from handkb.imaging.album import Album
from handkb.networks.open_hand import OpenHand
from handkb.support.errors import InputError
from handkb.support.files import atomic
from handkb.support.progress import track
from handkb.train.data.labels import read_labels
from handkb.train.evaluation.metrics import aligned_errors_mm

STEPS = 500
LABEL_MM, KEYPOINT_MM = 1.5, 5.0
"""How far a mapped joint may miss its label, and one of the open hand's the checkpoint's keypoint."""
RIDGE = 3.0
"""Draws each map towards the identity, against one hand's squared errors in units of the deviations above."""
LOST_MM = 20.0
"""A reading that is off by more than this, on average, says nothing about conventions."""
_DIGIT = np.arange(-1, 20) // 4
_PALM = np.isin(np.arange(21), [0, 1, 5, 9, 13, 17])
NEIGHBOURS = (_DIGIT[:, None] == _DIGIT) | _PALM
"""A joint is mapped from those of its own digit and of the palm, so no finger moves another."""
Arrays = dict[str, np.ndarray]


def observe(labels: Path, checkpoint: str, python: Path, hands: int) -> Arrays:
    """What the checkpoint and MediaPipe make of evenly spaced photos. Keypoints are given as rays."""
    file, estimator, rows = read_labels(labels), HandEstimator(checkpoint, "cpu"), []
    usable = [(name, found[0]) for name, found in file.photos.items() if len(found) == 1 and found[0].side == "right"]
    if file.source.convention != "mano" or not usable or estimator.hand_model != "open":
        raise InputError(f"{labels}: expected right hands in the convention mano, and a checkpoint of the open hand")
    album = Album(file.album)
    with peer.running(python) as mediapipe:
        for name, label in track(usable[:: max(len(usable) // hands, 1)], "Reading photos"):
            if label.joints_m is None or label.camera is None:
                raise InputError(f"{labels}: {name} lacks joints_m or intrinsics")
            photo, normalise = album.read(name), label.camera.normalise
            (ours,) = estimator.predict(photo, cropped=True, side="right", camera=label.camera)
            if theirs := mediapipe(photo.pixels)[0]:
                seen = (normalise(ours.keypoints_px), normalise(theirs.keypoints_px), theirs.joints_m)
                rows.append((label.joints_m, ours.pose, ours.T_camera_wrist[:3, :3], *seen))
    names = ("truth_m", "pose", "rotation", "our_rays", "their_rays", "their_world_m")
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def across_mm(joints_m: Tensor, rays: Tensor) -> Tensor:
    """How far each joint lies beside its ray."""
    return 1000 * (joints_m[..., :2] - rays * joints_m[..., 2:])


def as_map(free: Tensor) -> Tensor:
    """Rows that sum to one, and are zero outside `NEIGHBOURS`."""
    weights = free * torch.from_numpy(NEIGHBOURS & ~np.eye(21, dtype=bool))
    return weights + torch.diag(1 - weights.sum(1))


def robust(misses: Tensor) -> Tensor:
    """Of one hand: squared near zero, and linear beyond one deviation."""
    return 2 * (1 + misses.square().sum(-1)).sqrt().sum(-1).mean()


def fit_open_hand(seen: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """The open hand's joints in each photo, and the map from them to the labels."""
    model, truth_m, count = OpenHand(), seen["truth_m"], len(seen["truth_m"])
    pose, free = seen["pose"].clone(), torch.zeros(21, 21)
    shape, turn, shift, size = (torch.zeros(count, *axes) for axes in ((10,), (3,), (1, 3), (1, 1)))
    adam = torch.optim.Adam([value.requires_grad_() for value in (pose, free, shape, turn, shift, size)], 0.02)
    annealing = torch.optim.lr_scheduler.CosineAnnealingLR(adam, STEPS)
    for _ in track(range(STEPS), "Fitting the open hand"):
        joints_m = model.skeleton(pose, 5 * shape).keypoints_m @ (roma.rotvec_to_rotmat(turn) @ seen["rotation"]).mT
        joints_m = size.exp() * (joints_m - joints_m.mean(1, keepdim=True)) + truth_m.mean(1, keepdim=True) + shift / 10
        loss = robust(1000 * (as_map(free) @ joints_m - truth_m) / LABEL_MM)
        loss = loss + robust(across_mm(joints_m, seen["our_rays"]) / KEYPOINT_MM)
        loss = loss + (5 * shape).square().sum(-1).mean() + 30 * model.limits.violation(pose).mean()
        adam.zero_grad()
        (loss + RIDGE * (as_map(free) - torch.eye(21)).square().sum()).backward()
        adam.step()
        annealing.step()
    return joints_m.detach(), as_map(free.detach())


def regress(joints_m: Tensor, target: Tensor) -> Tensor:
    """The map that brings these joints nearest to 3D joints, or to rays."""
    free = torch.zeros(21, 21, dtype=torch.float64, requires_grad=True)
    search = torch.optim.LBFGS([free], max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        mapped_m = as_map(free) @ joints_m.double()
        misses_mm = across_mm(mapped_m, target) if target.shape[-1] == 2 else 1000 * (mapped_m - target)
        value = robust(misses_mm / LABEL_MM) + RIDGE * (as_map(free) - torch.eye(21)).square().sum()
        search.zero_grad()
        value.backward()
        return value

    search.step(loss)
    return as_map(free.detach())


def main(
    labels: Path,
    /,
    readings: Path,
    checkpoint: str = "default",
    hands: int = 1300,
    mediapipe_python: Path | None = None,
    out: Path = ASSET,
) -> None:
    """Write the maps, and print how near they come.

    Args:
        labels: A label file with joints_m and intrinsics. Never one of evaluation photos.
        readings: An npz file that keeps what was read from the photos, for the next run.
        checkpoint: It says where the open hand's joints lie in a photo.
        hands: About how many photos to read.
        mediapipe_python: A Python that has MediaPipe. Without it, an environment is made in the cache.
        out: The maps' file.
    """
    if not readings.exists():
        arrays = observe(labels, checkpoint, mediapipe_python or peer.install_mediapipe(), hands)
        with atomic(readings) as temporary:
            np.savez(temporary, allow_pickle=False, **arrays)
    arrays = dict(np.load(readings))
    arrays["their_world_m"] = align(arrays["their_world_m"], arrays["truth_m"])
    seen = {name: torch.tensor(values, dtype=torch.float32) for name, values in arrays.items()}
    misses = [across_mm(seen["truth_m"], seen[name]).norm(dim=-1).mean(1) for name in ("our_rays", "their_rays")]
    seen = {name: values[torch.maximum(*misses) < LOST_MM] for name, values in seen.items()}
    truth_m, (open_m, open_to_mano) = seen["truth_m"], fit_open_hand(seen)
    their_m = torch.cat([seen["their_rays"] * truth_m[..., 2:], truth_m[..., 2:]], -1)
    maps = {
        "open_to_mano": open_to_mano,
        "mano_to_open": regress(truth_m, open_m),
        "mano_to_mediapipe": regress(truth_m, seen["their_rays"]),
        "mediapipe_to_mano": regress(their_m, truth_m),
        f"{MEDIAPIPE_WORLD}_to_mano": regress(seen["their_world_m"], truth_m),
    }
    with atomic(out) as temporary:
        np.savez(temporary, allow_pickle=False, **{name: matrix.double().numpy() for name, matrix in maps.items()})
    before, after = (aligned_errors_mm(j.numpy(), truth_m.numpy()).mean() for j in (open_m, open_to_mano @ open_m))
    print(f"{out}: on {len(truth_m)} hands the open hand misses MANO's joints by {before:.1f} mm, mapped {after:.1f}")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
