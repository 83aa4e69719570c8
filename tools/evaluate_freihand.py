"""Score a checkpoint on FreiHAND, and write the official pred.json."""

from pathlib import Path
from typing import Literal

import tyro

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.experiments.freihand import predict_split, score_lines, score_split, write_submission
from handkb.support.errors import InputError
from handkb.support.files import write_json
from handkb.support.ownership import Claim
from handkb.train.data.freihand import evaluation_split, holds_out_instants, validation_split


def main(
    data: Path,
    checkpoint: str,
    out: Path = Path("out/freihand"),
    split: Literal["evaluation", "validation"] = "evaluation",
    labels: Path | None = None,
    mano: Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> None:
    """Score a checkpoint on FreiHAND. Writes scores.json and the official pred.json.

    Args:
        data: The unpacked FreiHAND_pub_v2 folder.
        checkpoint: default, resnet50, or the folder of a checkpoint or a run.
        out: The folder for the two files.
        split: The official evaluation images, or the training samples that the checkpoint's run held out.
        labels: The unpacked archive of evaluation labels, if they are not in the data folder.
        mano: The MANO file of a checkpoint that was trained with one, if it has moved.
        device: auto, cpu or cuda.
        overwrite: Replace files that are not this tool's unchanged result of the same weights and photos.
    """
    estimator = HandEstimator(checkpoint, device, mano=mano)
    if split == "evaluation":
        samples = evaluation_split(data, labels)
    elif share := estimator.training.get("validation_share"):
        samples = validation_split(data, share, holds_out_instants(estimator.training))
    else:
        raise InputError(f"{checkpoint}: its training held out no FreiHAND samples, so it has no validation split")
    claim = Claim(
        [out / "scores.json", out / "pred.json"], [estimator.weights_sha256, *samples.photos], overwrite=overwrite
    )
    predictions = predict_split(estimator, samples)
    scores = score_split(predictions, samples, estimator.model.limits)
    with claim.writing() as folder:
        write_submission(folder / "pred.json", predictions)
        write_json(folder / "scores.json", scores)
    print(f"{len(samples.photos)} {split} samples -> {out / 'pred.json'}\n{score_lines(scores)}")
    if samples.joints_m is None:
        print(f"No errors were measured: {data} lacks evaluation_xyz.json. Name the labels' folder with --labels.")
    elif "E_V_mm" not in scores["official"]:
        print("E_V was not measured: it needs true vertices of the checkpoint's own hand model.")
        if "F@5" in scores["official"]:
            print("The F-scores are not eval.py's: the mesh is aligned by its joints, with a scale that eval.py omits.")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main)))
