"""Rebuild the `default` checkpoint: label and render its data, and train. The same command resumes.

The backgrounds come from three Debian 12 packages:

    apt-get download ukui-wallpapers lomiri-wallpapers-20.04 plasma-workspace-wallpapers
    for file in *.deb; do dpkg -x $file unpacked; done
"""

import shutil
import subprocess
import sys
from pathlib import Path

import PIL.Image
import tyro

from handkb.cli.reporting import guarded
from handkb.support.errors import InputError, TrainingError
from handkb.support.files import atomic

WEIGHTS = {
    **{"freihand-official": 3, "freihand-carried": 2, "freihand-triangulated": 1.7},
    **{"rendered-0": 1.3, "rendered-1": 1.3},
    **{"hagrid": 0.8, "digits": 1, "asl": 1, "subhi": 1, "bisindo": 1, "ti1k": 1},
}
"""Augmented views of each hand, by label file."""
RENDERED = {0: 9000, 1: 9000, 2: 3000, 3: 2500}
"""Hands, by seed. The last two sets are kept from the pose's training, to teach the error head. The last is pinches."""
WALLPAPERS = ("usr/share/backgrounds/*.jpg", "usr/share/wallpapers/*/contents/images/*.jpg")
TOOLS = Path(__file__).parent


def python(*arguments: object) -> None:
    command = list(map(str, arguments))
    print("python", *command, flush=True)
    if subprocess.run([sys.executable, *command]).returncode:
        raise TrainingError("that step failed; once its cause is mended, the same command goes on from there")


def collect_backgrounds(unpacked: Path, out: Path) -> None:
    if not (files := sorted(file for pattern in WALLPAPERS for file in unpacked.glob(pattern))):
        raise InputError(f"{unpacked}: holds no wallpapers; unpack the packages that --help names")
    for number, file in enumerate(files):
        with PIL.Image.open(file) as wallpaper, atomic(out / f"{number:02d}.jpg") as temporary:
            wallpaper.draft("RGB", (1280, 800))
            picture = wallpaper.convert("RGB")
            picture.thumbnail((1280, 1280))
            picture.save(temporary, quality=92)


def main(data: Path, freihand: Path, unpacked: Path, /, out: Path = Path("runs/default"), processes: int = 2) -> None:
    """The checkpoint ends in OUT/run/checkpoint.

    Args:
        data: The folder with train/, poses/ and eval/ that the model card describes.
        freihand: The folder of FreiHAND's 32,560 green-screen photos.
        unpacked: The unpacked wallpapers.
        out: The folder for labels, rendered hands and the run.
        processes: Training processes. On a CPU, give one for each core.
    """
    labels, backgrounds, run = out / "labels", out / "backgrounds", out / "run"
    collect_backgrounds(unpacked, backgrounds)
    table = data / "train/freihand_labels.npz"
    python(TOOLS / "import_freihand_labels.py", table, freihand, "--out", labels)
    python(TOOLS / "import_freihand_labels.py", table, freihand, "--out", labels, "--untrusted")
    python(TOOLS / "import_freihand_labels.py", table, freihand, "--out", labels, "--validation")
    albums = [data / f"train/{name}.tar" for name in WEIGHTS if not name.startswith(("freihand", "rendered"))]
    python("-m", "handkb", "label", *albums, "--out", labels)
    poses = ["--poses", data / "poses/sig18.npz", data / "poses/dexycb.npz:mano"]
    for seed, count in RENDERED.items():
        scenes = [*(["--pinches", 400] if seed == 3 else poses), "--backgrounds", backgrounds]
        if not (labels / f"rendered-{seed}.jsonl").exists():
            shutil.rmtree(labels / f"rendered-{seed}", ignore_errors=True)  # What a killed run left.
            python(TOOLS / "render_hands.py", labels / f"rendered-{seed}", "--count", count, "--seed", seed, *scenes)
    launcher = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={processes}",
    ]
    sources = ["--labels", *(labels / f"{name}.jsonl" for name in WEIGHTS), "--weights", *WEIGHTS.values()]
    unseen = ["--held-out", *(labels / f"{name}.jsonl" for name in ("freihand-untrusted", "rendered-2", "rendered-3"))]
    unseen += ["--truth", data / "eval/freihand_validation:mano", "--halves", data / "eval/realworld"]
    unseen += ["--instants", labels / "freihand-validation.jsonl"]
    others = ["--preset", "supervised", "--detector.train", "cover", "--backgrounds", backgrounds, "--out", run]
    python(*launcher, "-m", "handkb", "train", *sources, *unseen, *others)


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
