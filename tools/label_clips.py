"""Turn clips into photos with model-made labels, which say which hands are of one clip and of one instant."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import tyro

from handkb.cli.reporting import guarded
from handkb.detect.detector import HandDetector
from handkb.hand.camera import Camera
from handkb.hand.camera_rig import CameraRig, read_rig
from handkb.hand.skeleton import SIDES
from handkb.imaging.crop import Image
from handkb.imaging.video import read_video
from handkb.runtime.manifest import read_manifest
from handkb.support.errors import InputError
from handkb.support.terms import Term, state_terms
from handkb.train.data.labels import LabelledHand, Labels, write_labels
from handkb.train.labelling import LABELLER, label_photo

LEAST_CAMERAS, MAX_MISS_M = 3, 0.006
"""A hand is triangulated if this many cameras see each joint, and their rays pass it this closely on average."""
PHOTO_PX, MARGIN = 256, 2.0
"""A triangulated hand is cut out at this size, in a square this much wider than itself."""
Instant = list[tuple[Image, list[LabelledHand]]]


def main(clips: list[Path], /, out: Path, licence: str, checkpoint: str = "default", rig: Path | None = None) -> None:
    """Write each clip's frames into OUT/STEM, and their labels to OUT/STEM.jsonl. It follows one hand of each side.

    Args:
        clips: One clip, or several that were filmed together, frame for frame.
        out: A new folder.
        licence: That of the clips.
        checkpoint: Its detector finds the hands.
        rig: The calibration of three or more cameras. OUT then gets triangulated hands and truth.npz, to calibrate on.
    """
    if out.exists():
        raise InputError(f"{out}: exists; choose a new folder, so that nothing is overwritten")
    manifest, cameras = read_manifest(checkpoint), rig and read_rig(rig).for_views(clips)
    terms, detector = manifest.terms["detector"] | {Term(out.name, licence)}, HandDetector(manifest.detector)
    instants = (
        [(frame.pixels, label_photo(detector, frame.pixels, None, False)) for frame in frames]
        for frames in zip(*map(read_video, clips), strict=False)
    )
    out.mkdir(parents=True)
    if cameras:
        write_truth(instants, cameras, out)
        state_terms(out, terms)
        return
    files = [Labels(out / clip.stem, LABELLER, {}, terms=terms) for clip in clips]
    first = zlib.crc32(out.name.encode()) << 24
    for number, instant in enumerate(instants):
        for labels, (image, hands) in zip(files, instant, strict=True):
            labels.album.mkdir(exist_ok=True)
            PIL.Image.fromarray(image).save(labels.album / (name := f"{number:06d}.jpg"), quality=92)
            labels.photos[name] = [
                replace(hand, frame=number, instant=first + 2 * number + SIDES.index(hand.side) if clips[1:] else None)
                for hand in hands
                if [other.side for other in hands].count(hand.side) == 1
            ]
    for labels in files:
        write_labels(path := out / f"{labels.album.name}.jsonl", labels)
        print(f"{path}: {sum(map(len, labels.photos.values()))} model-labelled hands in {len(labels.photos)} frames")


def write_truth(instants: Iterator[Instant], rig: CameraRig, out: Path) -> None:
    rows = []
    for number, instant in enumerate(instants):
        for side in SIDES:
            seen = [[hand.keypoints_px for hand in hands if hand.side == side] for _, hands in instant]
            if (joints_m := triangulated(seen, rig)) is None:
                continue
            for view in (view for view, hands in enumerate(seen) if len(hands) == 1):
                transform, name = rig.T_camera_world[view], f"{number:06d}-{side}-{view}.jpg"
                own_m = joints_m @ transform[:3, :3].T + transform[:3, 3]
                photo, own_m, camera = facing(instant[view][0], own_m, rig.cameras[view])
                PIL.Image.fromarray(photo).save(out / name, quality=95)
                lens = camera.fx, camera.fy, camera.cx, camera.cy
                rows.append((name, side, own_m, camera.project(own_m), lens, 2 * number + SIDES.index(side)))
    if not rows:
        raise InputError(f"{out}: no hand was seen by {LEAST_CAMERAS} cameras whose rays meet; check the rig")
    names = ("names", "side", "joints_m", "keypoints_px", "intrinsics", "instant")
    arrays = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    np.savez(out / "truth.npz", allow_pickle=False, convention="mediapipe", **arrays)
    print(f"{out}: {len(rows)} photos of {len(set(arrays['instant']))} triangulated hands, model-labelled")


def triangulated(seen: Sequence[Sequence[np.ndarray]], rig: CameraRig) -> np.ndarray | None:
    """The points nearest to the rays of the cameras that see one such hand."""
    cameras = zip(seen, rig.cameras, rig.T_camera_world, strict=True)
    views = [(hands[0], lens, pose) for hands, lens, pose in cameras if len(hands) == 1]
    if len(views) < LEAST_CAMERAS:
        return None
    known = np.array([np.isfinite(points_px[:, 0]) for points_px, *_ in views])
    if known.sum(0).min() < LEAST_CAMERAS:
        return None
    rays = np.array([np.insert(lens.normalise(np.nan_to_num(px)), 2, 1, 1) @ pose[:3, :3] for px, lens, pose in views])
    centres_m = np.array([-pose[:3, 3] @ pose[:3, :3] for *_, pose in views])[:, None, :, None]
    across = np.eye(3) - rays[..., :, None] * rays[..., None, :] / np.square(rays).sum(-1)[..., None, None]
    across *= known[..., None, None]
    joints_m = np.linalg.solve(across.sum(0), (across @ centres_m).sum(0))
    misses_m = np.linalg.norm((across @ (joints_m - centres_m))[..., 0], axis=-1)[known]
    return joints_m[..., 0] if misses_m.mean() < MAX_MISS_M else None


def facing(image: Image, joints_m: np.ndarray, lens: Camera) -> tuple[Image, np.ndarray, Camera]:
    """The photo that a camera without distortion would take if it turned to the hand, with its joints and itself."""
    turn = lens.facing(lens.project(joints_m.mean(0)))
    joints_m = joints_m @ turn
    focal, middle = PHOTO_PX / (MARGIN * np.ptp(joints_m[:, :2] / joints_m[:, 2:], axis=0).max()), (PHOTO_PX - 1) / 2
    rays = np.insert((np.indices((PHOTO_PX,) * 2).T - middle) / focal, 2, 1, -1)
    places_px = lens.project(rays @ turn.T).astype(np.float32)
    photo = cv2.remap(image, places_px, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return photo, joints_m, Camera(focal, focal, middle, middle)


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
