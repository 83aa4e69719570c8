"""Named experiments on hands."""

from dataclasses import dataclass, replace

import msgspec

from handkb.core.likelihood import Schedule
from handkb.core.recipe import Method, Recipe, require_positive
from handkb.core.stage1 import Stage1
from handkb.runtime.architecture import Architecture
from handkb.runtime.manifest import Manifest
from handkb.support.errors import InputError
from handkb.train.task import HandLoss

WITHOUT_STAGE1: dict[Method, Method] = {
    "full": "likelihood-only",
    "fixed-penalty-stage1": "fixed-penalty",
    "banana": "gaussian-prior",
}


@dataclass(frozen=True)
class Tuning:
    """A network with tuned stages is first trained by the recipe with them frozen. Stage 2 then goes on like this."""

    epochs: float = 3.5
    learning_rate: float = 5e-4
    batch_size: int = 64
    later_epochs: float = 0.02
    later_rate: float = 0.03

    def __post_init__(self) -> None:
        require_positive(self, *vars(self))

    def after(self, recipe: Recipe) -> Recipe:
        """Stage 1 is not repeated: it would undo what the heads have learnt."""
        return replace(recipe, method=WITHOUT_STAGE1.get(recipe.method, recipe.method), **vars(self))


@dataclass(frozen=True)
class Experiment:
    architecture: Architecture = Architecture(flesh="mean")
    recipe: Recipe = Recipe()
    loss: HandLoss = HandLoss()
    draws: int = 3
    """Augmented views of each hand whose features a frozen trunk caches. An epoch passes over all of them."""
    share: float = 1.0
    """Train on this share of the photos."""
    occluded: float = 0.0
    """Share of upright views in which the hand is partly hidden, cut off, blurred or dark."""
    tuning: Tuning = Tuning()

    def __post_init__(self) -> None:
        if self.draws < 1 or not 0 < self.share <= 1:
            raise InputError(f"draws must be at least 1 and share within (0, 1], not {self.draws} and {self.share}")
        if not 0 <= self.occluded <= 1:
            raise InputError(f"occluded must be from 0 to 1, not {self.occluded}")


_FROZEN = Recipe(
    batch_size=128,
    learning_rate=2e-3,
    max_gradient_norm=100.0,
    weight_decay=1e-2,
    epochs=40,
    later_epochs=1,
    later_rate=0.15,
    max_rounds=12,
    stage1=Stage1(epochs=0.5, laplace_batches=40),
    schedule=Schedule(alpha=40.0, beta=200.0, epsilon=1e-5, rule="published"),
)
_PAPER = Experiment(
    Architecture("resnet50", "separate", framing="whole", hidden=1024, label_offsets=False, flesh="mean"),
    Recipe(
        learning_rate=1e-5, anneal=False, epochs=30, later_epochs=10, schedule=Schedule(epsilon=0.3, rule="published")
    ),
)

PRESETS = {
    "default": Experiment(Architecture(flesh="learnt"), _FROZEN),
    "robust": Experiment(
        Architecture(depth_sigma=True, landmark_channels=63, refine=True, flesh="learnt"),
        replace(_FROZEN, epochs=24, later_epochs=0.5, max_rounds=4, schedule=replace(_FROZEN.schedule, epsilon=1e-4)),
        HandLoss(tails=4.0, depth_weight=1.0, coupling=True, contact=True),
        occluded=0.45,
    ),
    "supervised": Experiment(
        Architecture(
            neck="spatial",
            channels=512,
            depth_sigma=True,
            landmark_channels=63,
            refine=True,
            tuned_stages=1,
            flesh="learnt",
        ),
        replace(
            _FROZEN,
            epochs=4,
            later_epochs=0.1,
            max_rounds=2,
            stage1=Stage1(epochs=0.1, laplace_batches=20),
            kc_examples=1024,
            schedule=replace(_FROZEN.schedule, alpha=60.0, beta=300.0, epsilon=1e-3),
        ),
        HandLoss(tails=4.0, contact=True, joint_weight=2.0, palm_weight=0.15, curled_weight=0.0),
        draws=1,
        occluded=0.25,
    ),
    "resnet50": Experiment(
        Architecture("resnet50", neck="spatial", zoom=0.9, channels=256, flesh="mean"),
        replace(
            _FROZEN,
            batch_size=64,
            epochs=11,
            later_epochs=0.15,
            later_rate=0.1,
            max_rounds=6,
            kc_examples=1024,
            stage1=Stage1(epochs=0.15, laplace_batches=20),
        ),
        draws=1,
    ),
    "paper": _PAPER,
    "shared-trunk": replace(_PAPER, architecture=replace(_PAPER.architecture, trunk="shared")),
}


def fine_tuning(start: Manifest) -> Experiment:
    """Stage 2 alone, in small steps. Stage 1 would undo what the checkpoint knows, and so would a strong decay."""
    rate = 1e-4 if start.architecture.trunk == "frozen" else 1e-5
    recipe = replace(
        _FROZEN, method="likelihood-only", batch_size=64, learning_rate=rate, weight_decay=1e-5, epochs=10, max_rounds=3
    )
    loss, occluded = msgspec.convert(start.training.get("loss", {}), HandLoss), start.training.get("occluded", 0.0)
    return Experiment(start.architecture, recipe, loss, draws=6, occluded=occluded)
