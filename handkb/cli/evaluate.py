"""handkb evaluate"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tyro

from handkb.core.files import write_json
from handkb.evaluation.scoring import predict_set, score
from handkb.evaluation.truth import read_truth
from handkb.inference.estimator import HandEstimator


def evaluate(
    folders: list[Path],
    /,
    checkpoint: str = "default",
    out: Path | None = None,
    device: str = "auto",
    mano: Path | None = None,
) -> None:
    """Measure a checkpoint on photos with 3D truth: with no hint, and told that each is one hand of a known side.

    Args:
        folders: Each holds photos and truth.npz, and perhaps mediapipe.npz to compare with.
        checkpoint: default, resnet50, or a folder.
        out: Also write the figures to this JSON file.
        device: auto, cpu or cuda.
        mano: The MANO file of a checkpoint that was trained with one.
    """
    sets = [read_truth(folder) for folder in folders]
    estimator = HandEstimator(checkpoint, device, mano=mano)
    results: dict[str, dict[str, Any]] = {}
    for truth in sets:
        for mode, hinted in (("no hint", False), ("cropped, side given", True)):
            scores = score(predict_set(estimator, truth, hinted), truth, estimator.model.limits)
            results.setdefault(str(truth.folder), {})[mode] = scores
            print(f"{truth.folder} ({mode})", *_lines(scores), sep="\n  ")
    if out is not None:
        write_json(out, {"format": 1, "checkpoint": checkpoint, "sets": results})


def _lines(scores: dict[str, Any]) -> list[str]:
    templates = {
        "found": "found {found} of {photos}",
        "right_side": "side correct: {right_side:.1%}",
        "joint_error_mm": "aligned joint error: {joint_error_mm:.2f} mm "
        "(95 %: {joint_error_interval_mm[0]:.1f} to {joint_error_interval_mm[1]:.1f})",
        "keypoint_error_px": "2D error: {keypoint_error_px:.2f} px",
        "joint_coverage": "joints inside their 90 % radius: {joint_coverage:.1%}",
        "kc": "hands over a limit by more than 5 degrees: {violation_rate:.1%}; KC {kc:.2g}",
        "ratio": "MediaPipe found {mediapipe_found}; on the {both_found} that both found, "
        "{both_error_mm:.2f} mm against its {mediapipe_error_mm:.2f} ({ratio:.3f} x)",
    }
    return [template.format(**scores) for name, template in templates.items() if name in scores]


def main(arguments: Sequence[str]) -> None:
    tyro.cli(evaluate, prog="handkb evaluate", args=arguments)
