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
    **{"freihand-official": 4, "freihand-carried": 2.6, "freihand-triangulated": 1.7},
    **{"hagrid": 0.8, "digits": 1.5, "rps": 2, "outlines": 4, "asl": 1, "subhi": 1, "bisindo": 1, "ti1k": 1},
    **{"rendered-0": 1.5, "rendered-1": 1.5},
}
"""Augmented views of each hand, by label file."""
LICENCES = {
    **{"hagrid": "HaGRID's: attribution, share-alike", "digits": "Apache-2.0", "rps": "CC-BY-SA-4.0"},
    **{"asl": "public-domain", "subhi": "Apache-2.0", "bisindo": "MIT", "ti1k": "MIT"},
}
"""Of the albums that `handkb label` labels."""
BACKDROPS = {"digits": "pale", "rps": "green"}
"""Of the albums that get masks by colour."""
RENDERED = {0: 12_000, 1: 12_000, 2: 3000, 3: 2000}
"""Photos, by seed. Even seeds also draw real poses. The last two sets teach the error head, and not the pose."""
FURTHER = "--architecture.flesh learnt --draws 1 --loss.palm-weight 0.15 --loss.curled-weight 0"
FURTHER += " --recipe.learning-rate 5e-4"
FURTHER += " --recipe.weight-decay 1e-2 --recipe.later-epochs 0.02 --recipe.later-rate 0.03 --recipe.max-rounds 5"
FURTHER += " --recipe.kc-examples 1024 --recipe.schedule.alpha 60 --recipe.schedule.beta 300"
FURTHER += " --recipe.schedule.epsilon 1e-3 --detector.further"
"""The settings of the preset's last phase, for a run that starts from a checkpoint."""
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


def label(data: Path, freihand: Path, labels: Path) -> None:
    table = data / "train/freihand_labels.npz"
    for flags in (["--masks"], ["--untrusted"], ["--validation", "--masks"]):
        python(TOOLS / "import_freihand_labels.py", table, freihand, "--out", labels, *flags)
    for name, licence in LICENCES.items():
        folder = labels / "unmasked" if name in BACKDROPS else labels
        python("-m", "handkb", "label", data / f"train/{name}.tar", "--licence", licence, "--out", folder)
    python(TOOLS / "mask_hands.py", data / "train/outlines.tar", "pale", "--out", labels)
    for name, backdrop in BACKDROPS.items():
        python(TOOLS / "mask_hands.py", labels / f"unmasked/{name}.jsonl", backdrop, "--out", labels)


def render(data: Path, backgrounds: Path, labels: Path) -> None:
    real = ["--poses", data / "poses/sig18.npz", data / "poses/dexycb.npz:mano", "--poses-licence", "CC-BY-NC-4.0"]
    for seed, count in RENDERED.items():
        poses = [real, [], real, ["--pinches", 400]][seed]
        if not (labels / f"rendered-{seed}.jsonl").exists():
            shutil.rmtree(folder := labels / f"rendered-{seed}", ignore_errors=True)  # What a killed run left.
            scenes = ["--count", count, "--seed", seed, "--backgrounds", backgrounds, *poses]
            python(TOOLS / "render_hands.py", folder, *scenes)


def main(
    data: Path,
    freihand: Path,
    unpacked: Path,
    finding: Path,
    /,
    out: Path = Path("runs/default"),
    processes: int = 2,
    epochs: float = 8,
    start: str | None = None,
) -> None:
    """The checkpoint ends in OUT/run/checkpoint.

    Args:
        data: The folder with train/, poses/ and eval/ that the model card describes.
        freihand: The folder of FreiHAND's 32,560 green-screen photos.
        unpacked: The unpacked wallpapers.
        finding: The folder that tools/build_finding_sets.py wrote.
        out: The folder for labels, rendered hands and the run.
        processes: Training processes. On a CPU, give one for each core.
        epochs: For how long the encoder's last stage is tuned.
        start: A checkpoint to go on from, such as default, in place of MediaPipe's weights.
    """
    labels, backgrounds, scenes = out / "labels", out / "backgrounds", finding / "train"
    collect_backgrounds(unpacked, backgrounds)
    label(data, freihand, labels)
    render(data, backgrounds, labels)
    launcher = f"-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node={processes}".split()
    sources = ["--labels", *(labels / f"{name}.jsonl" for name in WEIGHTS), "--weights", *WEIGHTS.values()]
    unseen = ["--held-out", *(labels / f"{name}.jsonl" for name in ("freihand-untrusted", "rendered-2", "rendered-3"))]
    unseen += ["--truth", data / "eval/freihand_validation:mano", "--halves", data / "eval/realworld"]
    unseen += ["--instants", labels / "freihand-validation.jsonl"]
    detector = ["--detector.train", "palms", "framer", "finding", "cover", "--detector.feet", scenes / "feet"]
    detector += ["--detector.no-hands", *(scenes / name for name in ("faces", "things", "cut-outs", "cut-outs"))]
    detector += [backgrounds]
    detector += ["--detector.boxed", *(scenes / name for name in ("egohands", "piano", "gloves"))]
    recipe = ["--preset", "supervised", "--tuning.epochs", epochs]
    if start:
        recipe = ["--from", start, *FURTHER.split(), "--recipe.epochs", epochs]
    others = ["--backgrounds", backgrounds, "--out", out / "run"]
    python(*launcher, "-m", "handkb", "train", *sources, *unseen, *detector, *recipe, *others)


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
