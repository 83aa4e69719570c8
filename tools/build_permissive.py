"""Rebuild the `permissive` checkpoint, from sources that allow commercial use alone. The same command resumes.

The backgrounds come from one npm package:

    npm pack @pmndrs/assets && tar xzf pmndrs-assets-*.tgz
"""

import base64
import io
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import av
import numpy as np
import PIL.Image
import tyro
from build_default import FURTHER, LICENCES, TOOLS, python
from build_finding_sets import FACES, copy, part_of

from handkb.cli.reporting import guarded
from handkb.support.errors import InputError
from handkb.support.terms import Term, state_terms

PANORAMAS = Term("Poly Haven's panoramas, from @pmndrs/assets", "CC0-1.0")
FAIRFACE = Term("FairFace (Kärkkäinen and Joo)", "CC-BY-4.0")
GLOVES = Term("Gloved and bare hands, from Hina-Hanan/submission", "CC-BY-4.0")
FACE_COUNT, FACE_BACKGROUNDS, GREYS = 4000, 36, (1.5, 4.0, 10.0)
"""How many faces teach the detector, and how many stand behind hands; each panorama's exposures."""
RENDERED = {10: 3000, 11: 17_000, 12: 2500}
"""Photos, by seed. The first set alone teaches the first detector. The last teaches the error head, not the pose."""
CANDID = {13: 16_000, 14: 16_000, 15: 1500}
"""The same for hands that make no sign, which the last phase adds."""
ALBUMS = ("digits", "asl", "subhi", "bisindo", "ti1k")
CLIPS = {
    "finger_spelling": ("finger_spelling.mp4", "Apache-2.0"),
    "stereo": ("stereo/*.mp4", "MIT"),
    "four_cameras": ("four_cameras/*.mp4", "BSD-2-Clause"),
}
"""The last is triangulated, and only calibrates."""
WEIGHTS = {
    **{"rendered-10": 2, "rendered-11": 2, "masked/digits": 1.5, "asl": 2, "subhi": 2, "bisindo": 2, "ti1k": 2},
    **{"images": 2, "finger_spelling/finger_spelling": 2, "stereo/cam0": 2, "stereo/cam1": 2},
}
"""Augmented views of each hand, by label file. "images" are the gloved and bare hands."""
RECIPE = "--preset supervised --half --loss.agreement copies cameras frames clip --recipe.epochs 3"
RECIPE += " --recipe.schedule.epsilon 5e-3 --tuning.epochs 3"
LAST_WEIGHTS = WEIGHTS | dict.fromkeys([f"rendered-{seed}" for seed in (10, 11, 13, 14)], 1)
LAST_RECIPE = FURTHER + " --half --recipe.seed 1 --recipe.schedule.alpha 90 --recipe.schedule.epsilon 5e-3"
TRAIN = ("-m", "handkb", "train", "--permissive")


def collect(panoramas: Path, faces: Path, gloves: Path, out: Path) -> None:
    """Writes the folders backgrounds, faces and gloves, each with its terms."""
    if not (files := sorted(panoramas.glob("*.exr.js"))):
        raise InputError(f"{panoramas}: holds no panoramas; unpack the package that --help names")
    portraits = [faces / f"{number}.jpg" for number in FACES["train"][:FACE_COUNT]]
    copy(portraits, out / "faces")
    copy(portraits[:FACE_BACKGROUNDS], out / "backgrounds")
    for file in files:
        with av.open(io.BytesIO(base64.b64decode(file.read_text().split("base64,")[1])), "r") as picture:
            light = next(picture.decode(video=0)).to_ndarray(format="gbrpf32le").clip(0)
        for number, grey in enumerate(GREYS):
            tones = 255 * np.sqrt(light / (light + grey * np.median(light)))
            PIL.Image.fromarray(tones.astype(np.uint8)).save(out / f"backgrounds/{file.name[:-7]}-{number}.png")
    for path in sorted(gloves.glob("train/*/*")):
        if part_of(path.name.split(".rf.")[0], 15, 0) == "train":
            copy([path], out / "gloves" / path.parent.name)
    for name, terms in (("backgrounds", [PANORAMAS, FAIRFACE]), ("faces", [FAIRFACE]), ("gloves", [GLOVES])):
        state_terms(out / name, terms)


def render(backgrounds: Path, labels: Path) -> None:
    for seed, count in (RENDERED | CANDID).items():
        if not (labels / f"rendered-{seed}.jsonl").exists():
            shutil.rmtree(folder := labels / f"rendered-{seed}", ignore_errors=True)  # What a killed run left.
            scenes = ["--count", count, "--seed", seed, "--backgrounds", backgrounds]
            poses = ["--candid"] if seed in CANDID else ["--pinches", 200 * (seed == max(RENDERED))]
            python(TOOLS / "render_hands.py", folder, *scenes, *poses)


def train_first(out: Path) -> None:
    """A checkpoint from rendered hands alone. Its detector finds the hands of the real photos, and is then tuned."""
    pose = ["--draws", 1, "--share", 0.2, "--recipe.epochs", 1, "--recipe.max-rounds", 1, "--no-hold-out"]
    python(
        *TRAIN, "--labels", out / "labels/rendered-10.jsonl", *pose, *detector(out, 1500, 700), "--out", out / "first"
    )


def detector(out: Path, photos: int, steps: int) -> list[object]:
    backgrounds = out / "backgrounds"
    return [
        *("--detector.train", "palms", "framer", "finding", "cover", "--detector.photos", photos),
        *("--detector.steps", steps, "--backgrounds", backgrounds),
        *("--detector.no-hands", out / "faces", out / "faces", backgrounds),
    ]


def label(data: Path, out: Path) -> None:
    labels, first = out / "labels", ["--checkpoint", out / "first"]
    for name in ALBUMS:
        python(
            "-m", "handkb", "label", data / f"train/{name}.tar", "--licence", LICENCES[name], *first, "--out", labels
        )
    python("-m", "handkb", "label", out / "gloves/images", "--licence", GLOVES.licence, *first, "--out", labels)
    python(TOOLS / "mask_hands.py", labels / "digits.jsonl", "pale", "--out", labels / "masked")
    for name, (pattern, licence) in CLIPS.items():
        rig = ["--rig", data / "media/four_cameras/camera_array.toml"] * (name == "four_cameras")
        if not (labels / name).exists():
            clips = sorted((data / "media").glob(pattern))
            python(TOOLS / "label_clips.py", *clips, "--out", labels / name, "--licence", licence, *first, *rig)


def sources(labels: Path, weights: Mapping[str, float], held_out: Sequence[int], readings: int) -> list[object]:
    """The flags for all that is learnt from. The rendered sets with the seeds `held_out` teach the error head."""
    return [
        *("--labels", *(labels / f"{name}.jsonl" for name in weights), "--weights", *weights.values()),
        *("--held-out", *(labels / f"rendered-{seed}.jsonl" for seed in held_out), "--readings", readings),
        *("--truth", labels / "four_cameras"),
        *("--no-promise", "keypoints"),  # What these few clips promise of such hands fails on other photos.
    ]


def train(out: Path, bf16: bool) -> None:
    """The detector, and a pose from hands that mostly sign to the camera."""
    finding = [*detector(out, 4000, 1200), "--detector.start", out / "first", "--detector.further"]
    finding += ["--detector.boxed", out / "gloves", *["--detector.bf16", "--mixed-precision", "bf16"] * bf16]
    python(*TRAIN, *sources(out / "labels", WEIGHTS, [12], 5000), *finding, *RECIPE.split(), "--out", out / "run")


def train_last(out: Path, epochs: float, bf16: bool) -> None:
    """The pose goes on with candid hands added. The detector stays: more steps on these make it worse in scenes."""
    data = [*sources(out / "labels", LAST_WEIGHTS, [12, 15], 3000), "--backgrounds", out / "backgrounds"]
    recipe = [*LAST_RECIPE.split(), "--recipe.epochs", epochs, *["--mixed-precision", "bf16"] * bf16]
    python(*TRAIN, "--from", out / "run", *data, *recipe, "--out", out / "last")


def main(
    data: Path,
    panoramas: Path,
    faces: Path,
    gloves: Path,
    /,
    out: Path = Path("runs/permissive"),
    epochs: float = 4.5,
    bf16: bool = False,
) -> None:
    """The checkpoint ends in OUT/last/checkpoint.

    Args:
        data: The folder with train/ and media/ that the model card describes.
        panoramas: package/hdri/ of the unpacked package.
        faces: fair_face/train/ of sumanvithaeadala/EthnicityDetection.
        gloves: Part_1_Glove_Detection/dataset/ of Hina-Hanan/submission. Only its train/ is read.
        out: The folder for labels, rendered hands and the runs.
        epochs: Those of the last phase.
        bf16: Train in bfloat16, which is faster on a CPU that has it, and far slower on others.
    """
    collect(panoramas, faces, gloves, out)
    render(out / "backgrounds", out / "labels")
    train_first(out)
    label(data, out)
    train(out, bf16)
    train_last(out, epochs, bf16)


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
