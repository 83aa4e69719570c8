"""Everything that decides a training run's result."""

from dataclasses import dataclass
from typing import Literal

from handkb.core.errors import InputError
from handkb.core.likelihood import Schedule
from handkb.core.stage1 import Stage1

Method = Literal["gaussian-prior", "fixed-penalty", "likelihood-only", "full"]


@dataclass(frozen=True)
class Recipe:
    """How the model is trained."""

    method: Method = "full"
    """gaussian-prior: no knowledge. fixed-penalty: beta/2 * phi², never adapted. likelihood-only: no Stage 1."""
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

    def __post_init__(self) -> None:
        positive = ("batch_size", "learning_rate", "weight_decay", "epochs", "later_epochs", "max_rounds")
        for name in (*positive, "later_rate", "kc_examples"):
            if not getattr(self, name) > 0:
                raise InputError(f"{name} must be positive, not {getattr(self, name)}")
        if self.seed < 0:
            raise InputError(f"seed must not be negative, not {self.seed}")


@dataclass(frozen=True)
class Machine:
    """How a run uses the hardware. These may change when it is resumed."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    mixed_precision: Literal["no", "bf16", "fp16"] = "no"
    workers: int = 0
    """Loader processes beside each training process."""
    save_every: int = 500
    """Steps between saved states."""
