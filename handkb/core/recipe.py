"""Everything that decides a training run's result."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from handkb.core.likelihood import Schedule
from handkb.core.stage1 import Stage1
from handkb.support.errors import InputError

Method = Literal[
    "gaussian-prior",
    "laplacian-prior",
    "logistic-prior",
    "banana",
    "prior-only",
    "fixed-penalty",
    "fixed-penalty-stage1",
    "likelihood-only",
    "full",
]


class Parts(NamedTuple):
    """What a method is made of."""

    stage1: Literal["laplace", "low-rank"] | None
    """Stage 2 starts from its weights."""
    prior: Literal["stage1", "gaussian", "laplacian", "logistic"]
    stage2: Literal["data", "fixed", "adaptive"] | None
    """data: no knowledge term. fixed: beta/2 * phi^2, never adapted. adaptive: Algorithm 1."""


METHODS: dict[Method, Parts] = {
    "gaussian-prior": Parts(None, "gaussian", "data"),
    "laplacian-prior": Parts(None, "laplacian", "data"),
    "logistic-prior": Parts(None, "logistic", "data"),
    "banana": Parts("low-rank", "stage1", "data"),
    "prior-only": Parts("laplace", "stage1", None),
    "fixed-penalty": Parts(None, "gaussian", "fixed"),
    "fixed-penalty-stage1": Parts("laplace", "gaussian", "fixed"),
    "likelihood-only": Parts(None, "gaussian", "adaptive"),
    "full": Parts("laplace", "stage1", "adaptive"),
}


def require_positive(settings: object, *names: str) -> None:
    for name in names:
        if not getattr(settings, name) > 0:
            raise InputError(f"{name} must be positive, not {getattr(settings, name)}")


@dataclass(frozen=True)
class Sampling:
    """For every posterior but the ensemble."""

    temperature: float = 1.0
    """1 is the Bayesian posterior. Less narrows it."""
    draws: int = 8
    """variational and laplace: draws of each member that a prediction averages."""
    first_spread: float = 0.01
    """variational: each weight's standard deviation at the start."""

    def __post_init__(self) -> None:
        require_positive(self, "temperature", "draws", "first_spread")


@dataclass(frozen=True)
class LowRank:
    """For the method banana, which trains its prior for Stage 1's epochs."""

    rank: int = 5
    noise: float = 1.0
    """phi counts as observed to be zero, with this standard deviation."""
    variance_share: float = 0.05
    """The variance outside the low-rank directions, as a share of the isotropic prior's."""

    def __post_init__(self) -> None:
        require_positive(self, "rank", "noise", "variance_share")


@dataclass(frozen=True)
class Recipe:
    """How the model is trained."""

    method: Method = "full"
    """full is both stages. The others are its baselines, which docs/method.md describes."""
    seed: int = 0
    batch_size: int = 64
    """Over all processes together."""
    learning_rate: float = 1e-3
    anneal: bool = True
    """Warm the rate up, then lower it along a cosine, in each stage and round. Otherwise it is constant."""
    weight_decay: float = 1e-5
    """Weight of the squared norm beside one example's loss. It keeps every prior proper, so it must be positive."""
    max_gradient_norm: float | None = None
    epochs: float = 20
    """Length of the first round of Stage 2."""
    later_epochs: float = 2
    """Length of each later round."""
    later_rate: float = 1.0
    """Learning rate of later rounds, as a share of the first's."""
    max_rounds: int = 5
    kc_examples: int = 4096
    """KC is measured after each round on at most this many training examples, always the same."""
    stage1: Stage1 = Stage1()
    schedule: Schedule = Schedule()
    continuous: bool = False
    """Run all the rounds, under one annealing and one Adam. Otherwise each starts afresh, and they may stop early."""
    posterior: Literal["ensemble", "sgld", "variational", "laplace"] = "ensemble"
    sampling: Sampling = Sampling()
    banana: LowRank = LowRank()

    def __post_init__(self) -> None:
        require_positive(self, "batch_size", "learning_rate", "weight_decay", "epochs", "later_epochs", "max_rounds")
        require_positive(self, "later_rate", "kc_examples")
        if self.method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        if self.seed < 0:
            raise InputError(f"seed must not be negative, not {self.seed}")


@dataclass(frozen=True)
class Machine:
    """How a run uses the hardware. These may change when it is resumed."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    mixed_precision: Literal["no", "bf16", "fp16"] | None = None
    """By default that of `accelerate launch`, or else no."""
    workers: int = 0
    """Loader processes beside each training process."""
    save_every: int = 500
    """Steps between saved states."""
