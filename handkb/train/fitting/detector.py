"""Training the parts of a checkpoint's detector: its palm network, its framer, and its finding and cover heads."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from handkb.core.task import Tensors
from handkb.core.tensor_file import save_tensors
from handkb.detect.detector import HandDetector
from handkb.networks.detector import QUESTIONS, CoverHead, Detector, FindingHead, Framer, Samples
from handkb.networks.palms import PalmNetwork
from handkb.runtime.manifest import Part, read_manifest
from handkb.support.errors import InputError
from handkb.support.files import sha256
from handkb.support.terms import MEDIAPIPE, Terms, terms_of
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.labels import Labels
from handkb.train.fitting.boxed import read_boxed
from handkb.train.fitting.cover_examples import CoverExamples
from handkb.train.fitting.descent import descend
from handkb.train.fitting.examples import LabelledPhotos, cache_folder, collected
from handkb.train.fitting.finding_examples import FindingExamples
from handkb.train.fitting.framer import FramerExamples, train_framer
from handkb.train.fitting.palms import tune_palms
from handkb.train.fitting.scenes import Scenes

DetectorPart = Literal["palms", "framer", "finding", "cover"]
HELD_OUT, BATCH, FURTHER_PACE = 0.05, 128, 0.3
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DetectorRecipe:
    """The detector. It is that of the starting checkpoint, or of `default`, but for the parts that are trained anew."""

    train: tuple[DetectorPart, ...] = ()
    """palms: where hands are. framer: a hand's exact crop. finding: is it a hand, which side, occluded, overlapped.
    cover: hidden joints."""
    photos: int = 20_000
    """How many labelled photos are drawn for each part."""
    steps: int = 6000
    bf16: bool = False
    """Tune the palm network in bfloat16, which is faster on a CPU that has it, and far slower on others."""
    start: str | None = None
    """A checkpoint whose detector takes the place of this one's, before any part is trained."""
    further: bool = False
    """Go on from the parts as they are, at a lower rate. That needs far fewer photos and steps."""
    no_hands: tuple[Path, ...] = ()
    """For palms and finding: folders or tar files of pictures without hands, such as faces."""
    boxed: tuple[Path, ...] = ()
    """For palms and finding: folders with images/ and YOLO's labels/. Class 0 is a bare hand, and any other a glove."""
    feet: Path | None = None
    """For palms and finding: a folder of photos of bare feet."""

    def __post_init__(self) -> None:
        for part in ("palms", "finding"):
            if part in self.train and not self.no_hands:
                raise InputError(f"{part} is also learnt from pictures without hands; give --detector.no-hands")

    def terms(self, own: Terms, labels: Sequence[Labels], scenery: Backgrounds) -> Terms:
        """Those that a detector with the terms `own` has afterwards. It loses them only if nothing of it is left."""
        own = read_manifest(self.start).terms["detector"] if self.start else own
        if not self.train:
            return own
        is_new = len(set(self.train)) == len(get_args(DetectorPart)) and not (self.further or self.boxed)
        folders = filter(None, [*self.no_hands, *self.boxed, self.feet])
        learnt_from = [*map(terms_of, folders), *(each.all_terms for each in labels)]
        return scenery.terms.union({MEDIAPIPE} if is_new else own, *learnt_from)


def train_detector(
    detector: Detector, recipe: DetectorRecipe, photos: LabelledPhotos, scenery: Backgrounds, file: Path
) -> None:
    """Train the recipe's parts, each on what those before it give, and save the detector to `file`."""

    def saved() -> Part:
        save_tensors(file, {name: values.half() for name, values in detector.state_dict().items()})
        return Part(file, sha256(file))

    torch.manual_seed(0)
    identity, pace = (photos.identity, scenery.digest()), FURTHER_PACE if recipe.further else 1.0
    others = recipe.no_hands, recipe.feet
    wanted = recipe.boxed if {"palms", "finding"} & {*recipe.train} else ()
    boxed = [read_boxed(folder, saved()) for folder in wanted]
    if "palms" in recipe.train:
        kept = cache_folder("Palms", (identity, recipe, recipe.further and saved().sha256)) / "palms.safetensors"
        detector.palms = detector.palms if recipe.further else PalmNetwork()
        scenes = Scenes(photos, recipe.photos, scenery, boxed, *others)
        tune_palms(detector.palms, scenes, recipe.steps, pace, kept, recipe.bf16)
    if "framer" in recipe.train:
        hands = collected("Reading hands to frame", identity, recipe.photos, FramerExamples(photos))
        detector.framer = detector.framer if recipe.further else Framer()
        train_framer(detector.framer, hands, scenery, recipe.steps, pace)
    if "finding" in recipe.train:
        read = FindingExamples(HandDetector(part := saved(), 1), photos, scenery, boxed, *others)
        sources = identity, others, recipe.boxed, part.sha256
        examples = collected("Reading hands and other things", sources, recipe.photos, read)
        detector.finding = detector.finding if recipe.further else FindingHead()
        for question, pair in zip(QUESTIONS, _fit(detector.finding, examples, recipe).permute(2, 0, 1), strict=True):
            _report(question, *pair)
    if "cover" in recipe.train:
        examples = collected("Reading covered hands", identity, recipe.photos, CoverExamples(photos, scenery))
        detector.cover = detector.cover if recipe.further else CoverHead()
        _report("a covered fingertip", *_fit(detector.cover, examples, recipe)[..., 4::4])
    saved()


def _fit(head: FindingHead | CoverHead, examples: Tensors, recipe: DetectorRecipe) -> Tensor:
    """Return the log odds and the truth of the examples that were held out. A truth that is NaN is not known."""
    count = max(round((1 - HELD_OUT) * len(examples["truth"])), 1)

    def samples(rows: Tensor | slice) -> Samples:
        return Samples(*(examples[name][rows].float() for name in Samples._fields))

    def loss() -> Tensor:
        truth = examples["truth"][rows := torch.randint(count, (BATCH,))]
        losses = binary_cross_entropy_with_logits(head(samples(rows)), truth.nan_to_num(), reduction="none")
        return ((losses * truth.isfinite()).sum(0) / truth.isfinite().sum(0).clamp_min(1)).sum()

    if not recipe.further:
        head.adapt(samples(slice(2000)))
    descend(
        "Training a head of the detector", head, loss, recipe.steps, 3e-3 * (FURTHER_PACE if recipe.further else 1), 0.3
    )
    with torch.no_grad():
        return torch.stack([head(samples(slice(count, None))), examples["truth"][count:]])


def _report(question: str, odds: Tensor, truth: Tensor) -> None:
    if (truth == 1).any() and (truth == 0).any():
        yes, no = (100 * (odds[truth == value] > 0).float().mean() for value in (1, 0))
        _log.info(f"{question}, held out: yes to {yes:.1f} % of the true and {no:.1f} % of the false")
