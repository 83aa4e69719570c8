"""What `handkb train NAME` needs: a task of the core, with its data, its recipe and its measures."""

import inspect
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self

from jaxtyping import Float
from torch import Tensor

from handkb.core import measures
from handkb.core.constraints import Violation, distance
from handkb.core.measures import Samples, Scores
from handkb.core.members import MemberLinear, Network, Outputs
from handkb.core.recipe import Recipe, require_positive
from handkb.core.task import Data, Tensors
from handkb.support.errors import InputError

RECIPE = Recipe(epochs=1, later_epochs=1, max_rounds=20, continuous=True)
"""Twenty epochs, with the multipliers updated after each."""


@dataclass(frozen=True)
class Splits:
    """A task's data. Each set is a `Table`, or anything with `__len__` and `batch(indices, draw)`."""

    train: Data
    """The training set."""
    test: Data
    """The test set."""
    more_tests: dict[str, Data] = field(default_factory=dict)
    """Further test sets, by name."""
    unfamiliar: dict[str, Data] = field(default_factory=dict)
    """Sets without labels, which epistemic uncertainty should tell from the test set."""


@dataclass(frozen=True, kw_only=True)
class Plugin(ABC):
    """A subclass is a frozen dataclass too. Its fields become flags, and are saved with each run."""

    members: int = 5
    """The size of the ensemble."""
    share: float = 1.0
    """Train on this share of the training examples."""
    stage1_on: Literal["same", "rest"] = "same"
    """The inputs that Stage 1 reads: those of that share, or those left out of it."""
    score_rounds: bool = False
    """Measure the test set after every round too. Training does not use these scores."""
    recipe: Recipe = RECIPE
    """How it is trained."""

    def __post_init__(self) -> None:
        for kind in type(self).__mro__:  # Python would pass over such a default in silence.
            declared = inspect.get_annotations(kind) if "__dataclass_fields__" in vars(kind) else {}
            if ignored := [f.name for f in fields(self) if f.name in vars(kind) and f.name not in declared]:
                raise InputError(f"{kind.__name__}.{ignored[0]} needs a type, and its class @dataclass(frozen=True)")
        require_positive(self, "members", "share")
        if self.share > 1:
            raise InputError(f"share must be at most 1, not {self.share}")
        if self.stage1_on == "rest" and self.share == 1:
            raise InputError("stage1_on rest needs a share below 1, so that some examples are left")

    def presets(self) -> dict[str, Self]:
        return {"default": self}

    @abstractmethod
    def load(self, folder: Path | None) -> Splits:
        """Read or make the task's data.

        Args:
            folder: The user's `--data`, if any.

        Returns:
            The training and test sets.
        """

    @abstractmethod
    def build_model(self) -> Network:
        """Make the model.

        Returns:
            One model that holds all `members`.
        """

    @abstractmethod
    def violation(self, model: Network, inputs: Tensors, prediction: Any) -> Violation:
        """State the rule.

        Args:
            model: The model, for a rule that needs further predictions.
            inputs: A batch's inputs.
            prediction: What `predict` gave for them.

        Returns:
            A tensor of members x examples that is zero where the rule holds, or several by name, which are summed.
        """

    @abstractmethod
    def nll(self, model: Network, prediction: Any, labels: Tensors) -> Float[Tensor, "members batch"]:
        """State the likelihood.

        Args:
            model: The model.
            prediction: What `predict` gave for a batch.
            labels: The batch's labels.

        Returns:
            The negative log-likelihood, as members x examples.
        """

    @abstractmethod
    def uncertainty(self, outputs: Samples) -> tuple[Scores, Scores]:
        """Split each example's uncertainty.

        Args:
            outputs: The outputs of each draw from the posterior, as samples x examples x outputs.

        Returns:
            The epistemic and the aleatoric part.
        """

    @abstractmethod
    def scores(self, outputs: Samples, labels: Tensors) -> dict[str, float]:
        """Take the task's own measures.

        Args:
            outputs: The outputs of each draw from the posterior, as samples x examples x outputs.
            labels: The set's labels.

        Returns:
            Scores by name. With a `sample_error` between 0 and 1, a run can give the PAC-Bayes bound.
        """

    def predict(self, model: Network, inputs: Tensors) -> Any:
        """Run the model, by default on the input `x`.

        Args:
            model: The model.
            inputs: A batch's inputs.

        Returns:
            Each member's `outputs`, and the `embedding` that Stage 1 aligns them with.
        """
        return model(inputs["x"])

    def last_layer(self, model: Network) -> MemberLinear:
        return model.last

    def output_range(self, model: Network) -> Float[Tensor, " outputs"] | None:
        """Say how widely each output may vary, which keeps a regression from collapsing in Stage 1.

        Args:
            model: The model.

        Returns:
            The width of each output's valid range, or None if there is none.
        """
        return None


@dataclass(frozen=True, kw_only=True)
class Classifier(Plugin):
    """The outputs are logits, and the label `y` is a class's number."""

    def nll(self, model: Network, prediction: Outputs, labels: Tensors) -> Float[Tensor, "members batch"]:
        logs = prediction.outputs.float().log_softmax(-1)
        return -logs.gather(-1, labels["y"].expand(len(logs), -1)[..., None])[..., 0]

    def uncertainty(self, outputs: Samples) -> tuple[Scores, Scores]:
        return measures.entropy_parts(outputs.double().softmax(-1))

    def scores(self, outputs: Samples, labels: Tensors) -> dict[str, float]:
        mixture = outputs.softmax(-1).mean(0)
        return {
            "accuracy": float((mixture.argmax(-1) == labels["y"]).double().mean()),
            "calibration_error": measures.calibration_error(mixture, labels["y"]),
            "sample_error": float((outputs.argmax(-1) != labels["y"]).double().mean()),
        }


@dataclass(frozen=True, kw_only=True)
class InvariantClassifier(Classifier):
    """Each input `x` has a `twin`, which should get the same probabilities (Eq. 60)."""

    def violation(self, model: Network, inputs: Tensors, prediction: Outputs) -> Violation:
        return distance(prediction.outputs.softmax(-1), model(inputs["twin"]).outputs.softmax(-1))


@dataclass(frozen=True, kw_only=True)
class Regressor(Plugin):
    """The outputs are the mean of a Gaussian on the label `y`."""

    noise: float = 1.0
    """The labels' standard deviation about that mean."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "noise")

    def nll(self, model: Network, prediction: Outputs, labels: Tensors) -> Float[Tensor, "members batch"]:
        errors = (prediction.outputs - _targets(labels)) / self.noise
        return (errors.square() / 2 + math.log(self.noise * math.sqrt(2 * math.pi))).sum(-1)

    def uncertainty(self, outputs: Samples) -> tuple[Scores, Scores]:
        return measures.variance_parts(outputs, outputs.new_full(outputs.shape, self.noise**2))

    def scores(self, outputs: Samples, labels: Tensors) -> dict[str, float]:
        return {"rms_error": float((outputs.mean(0) - _targets(labels)).square().mean().sqrt())}


def _targets(labels: Tensors) -> Float[Tensor, "batch outputs"]:
    return labels["y"].reshape(len(labels["y"]), -1)
