"""Render hands to train on: a folder of photos, and beside it a label file with their exact 3D joints."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import tyro

from handkb.cli.reporting import guarded
from handkb.hand.conventions import MANO_MAPS, named_convention
from handkb.hand.rig import OpenRig
from handkb.networks.open_hand import OpenHand
from handkb.support.errors import InputError
from handkb.support.progress import track
from handkb.support.terms import OPEN_HAND, terms_of
from handkb.support.threads import one_blas_thread
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.labels import RENDERED, Labels, Source, write_labels
from handkb.train.data.pose_sets import fit_poses, read_pose_set
from handkb.train.rendering.poses import pinch_pose
from handkb.train.rendering.scene import Renderer

POSES_A_SET = 4000


@one_blas_thread()
def main(
    out: Path,
    /,
    count: int = 1000,
    poses: tuple[Path, ...] = (),
    backgrounds: Path | None = None,
    seed: int = 0,
    pinches: int = 0,
    poses_licence: str | None = None,
    candid: bool = False,
) -> None:
    """Write the photos into OUT, their masks into OUT/masks, and their labels to OUT.jsonl.

    The generated poses are grasps round a solid, signs, fists, pinches and near misses, tucked thumbs, and fingers
    crossed or side by side. Each is shown up to three times, from any direction. All 14 shape values vary, and 3 % of
    the hands lack a finger. The skin has every tone, and sometimes gloves, henna or tattoos. Beside the hand there may
    be sleeves, watches, rings, a held object or a second hand. The renderer is a rasteriser with soft shadows, since
    Blender's Cycles takes over 30 times as long and looks no more like a photo.

    Args:
        out: A new folder.
        count: How many photos. A few show two hands.
        poses: npz files with joints_m (n, 21, 3) of right hands. Write FILE:mano for one in MANO's convention.
            FILE:mediapipe says that they are MediaPipe's world landmarks. A quarter of the poses come from the files.
        backgrounds: A folder of photos without hands. Without it, every background is generated.
        seed: The same seed gives the same hands.
        pinches: This many generated pinches and near misses are added to the poses.
        poses_licence: The licence of those files, for the record in the label file.
        candid: Hands that make no sign: loose or grasping, turned in any way, and often as blurred as a distant one.
    """
    path = out.resolve().with_name(f"{out.resolve().name}.jsonl")
    if count < 1 or seed < 0:
        raise InputError(f"expected a count of 1 or more and a seed of 0 or more, not {count} and {seed}")
    if candid and (poses or pinches):
        raise InputError("--candid generates all its poses, so it takes neither --poses nor --pinches")
    if path.exists() or (out.exists() and (out.is_file() or any(out.iterdir()))):
        raise InputError(f"{out}: it or {path.name} exists; choose a new folder, so that nothing is overwritten")
    sets, scenery = [read_pose_set(file, POSES_A_SET) for file in poses], Backgrounds(backgrounds)
    real = fit_poses(OpenHand(), np.concatenate(sets), 1.0)[0].numpy() if sets else np.empty((0, 15, 3))
    (masks := out / "masks").mkdir(parents=True)
    random, photos = np.random.default_rng(seed), {}
    rig = OpenRig()
    real = np.array([*real, *(pinch_pose(rig, random) for _ in range(pinches))]).reshape(-1, 15, 3)
    rendered = Renderer(real, scenery, candid=candid)(random)
    for number in track(range(count), "Rendering"):
        (image, hands, outlines), name = next(rendered), f"{number:06d}.jpg"
        PIL.Image.fromarray(image).save(out / name, quality=int(random.integers(65, 96)))
        photos[name] = [replace(hand, mask=f"{number:06d}-{n}.png") for n, hand in enumerate(hands)]
        for hand, outline in zip(photos[name], outlines, strict=True):
            PIL.Image.fromarray(outline).save(masks / str(hand.mask))
    terms = scenery.terms.union({OPEN_HAND}, *(terms_of(file, poses_licence) for file in poses))
    if any(named_convention(file)[1] not in (None, "open") for file in poses):
        terms |= {MANO_MAPS}
    write_labels(path, Labels(out, f"{RENDERED}, with seed {seed}", photos, Source("open"), masks, terms))
    print(f"{path}: {sum(map(len, photos.values()))} rendered hands in {count} photos")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
