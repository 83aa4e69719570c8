"""Training the error head on a checkpoint's real errors, by a Student's t likelihood of the aligned residual."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from handkb.core.task import Tensors
from handkb.detect.detection import Detection
from handkb.estimate.estimator import HandEstimator, cues_of
from handkb.estimate.finish import TOUCH_M
from handkb.estimate.posterior import NEAR_M, angle_gain
from handkb.hand.conventions import joint_map
from handkb.hand.kinematics import similarities
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import reflection
from handkb.imaging.photo import Photo
from handkb.networks.errors import UNIT_M, Answers, Cues, ErrorHead
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.evaluation.reads import misses_m, true_pinches_m
from handkb.train.evaluation.samples import Sample
from handkb.train.fitting.cover_examples import dressed, spoilt
from handkb.train.fitting.descent import descend
from handkb.train.fitting.examples import Example, collected

MAX_COPIES, JITTER = 6, 0.015
"""A copy is read near where its photo's hand was found: its keypoints are moved by this share of the crop."""
BATCH, RATE, DECAY, TAILS = 96, 5e-3, 0.3, 5.0
WHOLE, EACH_JOINT, EACH_FLEXION = 0.1, 1.0, 0.5
"""The weights of three likelihoods of the one Gaussian. The whole one alone would neglect the radii."""
LEAST_MM, RENDERED_WEIGHT = 0.3, 1 / 3
"""The least deviation of a joint; and the weight of a source of rendered hands beside one of photos."""


def error_examples(estimator: HandEstimator, samples: Sequence[Sample], readings: int, scenery: Backgrounds) -> Tensors:
    """Each photo once as it is, and then in altered copies. The checkpoint must not have learnt its pose from them."""

    @cache
    def clean(number: int) -> tuple[Detection, np.ndarray, np.ndarray]:
        """The hand as it is found, and its true tips' distances and gaps. A label's keypoints may miss its photo."""
        sample = samples[number]
        (found,) = estimator.locate(Photo(sample.load()), True, sample.side)
        gaps_m, tips_m = true_pinches_m(estimator.rig, sample)
        return replace(found, outputs=(), mirror=None), np.nan_to_num(tips_m), gaps_m

    def read(number: int, random: np.random.Generator) -> Iterator[Example]:
        copy, number = divmod(number, len(samples))
        sample, (found, tips_m, gaps_m), image = samples[number], clean(number), samples[number].load()
        if copy:
            image, points_px, _ = spoilt(
                dressed(image, found.keypoints_px, scenery, random), found.keypoints_px, scenery, random
            )
            found = replace(found, keypoints_px=points_px + random.normal(0, JITTER * found.crop.size_px, (21, 2)))
        photo = Photo(image)
        found = estimator.framed(photo, estimator.detector.follow(photo.brightened, found, sample.side), sample.side)
        ((output,), (seen, odds)) = estimator.regress([(photo, found)]), cues_of(found)
        ours_m = joint_map(estimator.rig.name, sample.convention or estimator.rig.name) @ output["joints_m"]
        gain = angle_gain(estimator.rig, PosedSkeleton(*(output[name] for name in PosedSkeleton._fields)))[0]
        example = {name: output[name] for name in Answers._fields} | {
            "seen": seen,
            "odds": odds,
            "misses_m": misses_m(ours_m @ output["rotation"].T, sample.joints_m @ reflection(sample.side)),
            "flexions": (gain[::3].reshape(15, 21, 3) @ output["rotation"].T).reshape(15, 63),
            "tips_m": tips_m,
            "gaps_m": gaps_m,
        }
        yield {name: np.asarray(values, np.float32) for name, values in example.items()}

    weights = estimator.manifest.weights.sha256, estimator.manifest.detector.sha256
    identity = weights, scenery.digest(), [(each.name, each.joints_m.tobytes()) for each in samples]
    examples = collected("Reading the errors", identity, min(readings, MAX_COPIES * len(samples)), read)
    weight = RENDERED_WEIGHT if all(each.rendered for each in samples) else 1.0
    return examples | {"weight": torch.full((count := len(examples["seen"]),), weight / count)}


def train_errors(rig: Rig, sources: Sequence[Tensors], steps: int) -> ErrorHead:
    torch.manual_seed(0)
    head, data = ErrorHead(rig), {name: torch.cat([each[name] for each in sources]) for name in sources[0]}
    with torch.no_grad():
        cues = head.cues(Answers(*(data[name] for name in Answers._fields)), data["seen"], data["odds"])
    columns = torch.tensor(np.array([similarities(each).reshape(63, 7) for each in cues.points_m.numpy()])).float()
    data["similar"] = torch.linalg.qr(columns).Q
    head.adapt(cues)

    def loss() -> Tensor:
        rows = torch.multinomial(data["weight"], BATCH, replacement=True)
        batch, truth = Cues(*(each[rows] for each in cues)), {name: each[rows] for name, each in data.items()}
        return _covariance_loss(head, batch, truth) + _touch_loss(head, batch, truth)

    descend("Training the error head", head, loss, steps, RATE, DECAY)
    return head


def _covariance_loss(head: ErrorHead, cues: Cues, truth: Tensors) -> Tensor:
    """In millimetres. The seven directions that alignment removes get a variance of their own, which costs nothing."""
    members = cues.offsets_m.permute(0, 2, 3, 1) / cues.offsets_m.shape[1] ** 0.5
    root, similar = 1000 * torch.cat([members, head.root(cues)], -1).flatten(1, 2), truth["similar"]
    root, misses = root - similar @ (similar.mT @ root), 1000 * truth["misses_m"].flatten(1)[..., None]
    misses = misses - similar @ (similar.mT @ misses)
    covariance = root @ root.mT + LEAST_MM**2 * torch.eye(63)
    joints = covariance.view(-1, 21, 3, 21, 3).diagonal(0, 1, 3).permute(0, 3, 1, 2)
    flexions = (truth["flexions"] @ root).square().sum(-1)[..., None, None]
    terms = map(
        partial(_student_nll, TAILS),
        (covariance + similar @ similar.mT, joints, flexions),
        (misses, misses.view(-1, 21, 3, 1), (truth["flexions"] @ misses)[..., None]),
    )
    return torch.stack(list(terms)) @ torch.tensor([WHOLE, EACH_JOINT, EACH_FLEXION])


def _student_nll(tails: float, covariance: Tensor, misses: Tensor) -> Tensor:
    """The mean for each dimension."""
    lower, size = torch.linalg.cholesky(covariance), covariance.shape[-1]
    squares = torch.linalg.solve_triangular(lower, misses, upper=False).square().sum((-2, -1))
    return (lower.diagonal(0, -2, -1).log().sum(-1) + (tails + size) / 2 * (squares / tails).log1p()).mean() / size


def _touch_loss(head: ErrorHead, cues: Cues, truth: Tensors) -> Tensor:
    """The tips' distance is learnt for the pairs that nearly touch, since it is used for no others."""
    (odds, tips_m), asked = head.touches(cues), UNIT_M * cues.tips[..., 0] <= NEAR_M
    losses = binary_cross_entropy_with_logits(odds, (truth["gaps_m"] < TOUCH_M).float(), reduction="none")
    losses = losses + (truth["gaps_m"] < 2 * TOUCH_M) * (tips_m - truth["tips_m"]).abs() / UNIT_M
    return (asked * losses).mean()
