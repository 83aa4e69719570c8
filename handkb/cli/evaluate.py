"""handkb evaluate"""

from pathlib import Path
from typing import Any

from handkb.estimate.estimator import HandEstimator
from handkb.hand.conventions import named_convention
from handkb.runtime.manifest import MANIFEST, find_checkpoint
from handkb.support.errors import InputError
from handkb.support.files import write_json
from handkb.support.ownership import Claim
from handkb.train.data.foreign_labels import Annotations, read_annotations
from handkb.train.data.keypoint_order import check_order
from handkb.train.evaluation.scoring import lift_set, predict_set, score, score_flat, score_placement
from handkb.train.evaluation.truth import TruthSet, read_truth


def evaluate(
    folders: list[Path],
    /,
    checkpoint: str = "default",
    out: Path | None = None,
    device: str = "auto",
    mano: Path | None = None,
    keypoints: bool = False,
    overwrite: bool = False,
) -> None:
    """Measure a checkpoint on photos with 3D truth: with no hint, and told that each is one hand of a known side.

    Args:
        folders: Each holds photos and truth.npz, and perhaps mediapipe.npz to compare with. FOLDER:mano says that
            its joints follow MANO's convention, as FreiHAND's do. Or 2D labels, which are
            scored with no hint: a file from `handkb label`, a COCO-keypoints file, or a YOLO-pose folder.
        checkpoint: default, permissive, resnet50, or a folder.
        out: Also write the figures to this JSON file.
        device: auto, cpu or cuda.
        mano: The MANO file of a checkpoint that was trained with one.
        keypoints: Also score hands that are made from a folder's true 2D keypoints alone.
        overwrite: Replace a file that does not hold handkb's figures of the same weights on the same sets.
    """
    sets = {folder: _read(folder) for folder in folders}
    estimator = HandEstimator(checkpoint, device, mano=mano)
    claim, radius = None, "90 %" if estimator.calibration.fitted_on else "uncalibrated"
    if out is not None:
        inputs = [file for path, truth in sets.items() for file in _inputs(path, truth)]
        uses = [find_checkpoint(checkpoint) / MANIFEST, mano]
        claim = Claim([out], [estimator.weights_sha256, *inputs], uses, overwrite=overwrite)
    results: dict[str, dict[str, Any]] = {}
    for folder, truth in sets.items():
        if isinstance(truth, Annotations):
            scores = score_flat(estimator, truth)
            results[str(folder)] = {"no hint": scores}
            print(f"{folder} (2D labels)", *_lines(scores, radius), sep="\n  ")
            continue
        for mode, hinted in (("no hint", False), ("cropped, side given", True)):
            scores = score(predict_set(estimator, truth, hinted), truth, estimator.model.limits)
            results.setdefault(str(truth.folder), {})[mode] = scores
            print(f"{truth.folder} ({mode})", *_lines(scores, radius), sep="\n  ")
        if truth.intrinsics is not None:
            scores = results[str(truth.folder)]["camera and length given"] = score_placement(estimator, truth)
            print(f"{truth.folder} (camera and length given)", *_lines(scores, radius), sep="\n  ")
        if keypoints and truth.keypoints_px is not None:
            scores = results[str(truth.folder)]["from keypoints"] = score(
                lift_set(estimator, truth), truth, estimator.model.limits
            )
            print(f"{truth.folder} (from its true keypoints alone)", *_lines(scores, radius), sep="\n  ")
    if claim:
        with claim.writing() as staging:
            write_json(staging / claim.files[0].name, {"format": 1, "checkpoint": checkpoint, "sets": results})


def _inputs(path: Path, truth: TruthSet | Annotations) -> list[Path | str]:
    """A set's labels and photos."""
    if isinstance(truth, TruthSet):
        return [truth.folder / "truth.npz", *truth.photos]
    points = [hand.keypoints_px.tolist() for hands in truth.photos.values() for hand in hands]
    return [str(points), *filter(Path.is_file, [path, truth.album, *(truth.album / name for name in truth.photos)])]


def _read(path: Path) -> TruthSet | Annotations:
    if (named_convention(path)[0] / "truth.npz").exists():
        return read_truth(path)
    try:
        labels = read_annotations(path)
        check_order(path, ((name, hand.keypoints_px) for name, hands in labels.photos.items() for hand in hands))
        return labels
    except InputError as error:
        if path.is_file():
            raise
        raise InputError(f"{path / 'truth.npz'}: no such file; and {error}") from error


def _lines(scores: dict[str, Any], radius: str) -> list[str]:
    templates = {
        "found": "found {found} of {photos}",
        "hands_found": "found {hands_found} of {hands} labelled hands in {photos} photos",
        "right_side": "side correct: {right_side:.1%}",
        "joint_error_mm": "aligned joint error: {joint_error_mm:.2f} mm "
        "(95 %: {joint_error_interval_mm[0]:.1f} to {joint_error_interval_mm[1]:.1f})",
        "convention": "that is in the convention {convention}; joints_m itself: {unmapped_error_mm:.2f} mm",
        "unrotated_error_mm": "without aligning the rotation: {unrotated_error_mm:.2f} mm",
        "bend_error_deg": "error of the angles: {bend_error_deg:.1f} degrees at the outer joints, "
        "{knuckle_error_deg:.1f} at the knuckles",
        "curled_pip_bias_deg": "PIP joints bent over 80 degrees read {curled_pip_bias_deg:+.1f}",
        "keypoint_error_px": "2D error: {keypoint_error_px:.2f} px",
        "depth_error": "wrist depth: median error {depth_error:.1%}; inside its interval: {depth_coverage:.1%}",
        "pck": "keypoints within a tenth of the hand's extent: {pck:.1%}",
        "keypoint_coverage": "keypoints inside their {radius} radius: {keypoint_coverage:.1%}",
        "joint_coverage": "joints inside their {radius} radius: {joint_coverage:.1%}",
        "kc": "hands over a limit by more than 5 degrees: {violation_rate:.1%}; KC {kc:.2g}",
        "ratio": "MediaPipe found {mediapipe_found}; on the {both_found} that both found, "
        "{both_error_mm:.2f} mm against its {mediapipe_error_mm:.2f} ({ratio:.3f} x)",
        "mediapipe_mapped_error_mm": "MediaPipe with a map of its own: {mediapipe_mapped_error_mm:.2f} mm",
    }
    return [template.format(**scores, radius=radius) for name, template in templates.items() if name in scores]
