"""A fixed linear map from a frozen encoder's channels to their principal components. It needs no labels."""

from collections.abc import Iterable

import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkb.core.errors import InputError


class Projection(nn.Module):
    mean: Tensor
    matrix: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        if outputs > inputs:
            raise InputError(f"channels is {outputs}, but the encoder has only {inputs}")
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("matrix", torch.eye(inputs, outputs))

    def fit(
        self,
        samples: Iterable[Float[Tensor, "rows inputs"]],
        readout: Float[Tensor, "inputs n"] | None = None,
        kept: int = 0,
    ) -> None:
        """The last `kept` outputs are the components of what `readout` reads, which a cut would otherwise blur."""
        rows = torch.cat(list(samples)).cpu()
        mean, deviation = rows.mean(0), rows.std(0, correction=0)
        deviation = deviation + 0.3 * deviation.mean() + 1e-6
        self.mean.copy_(mean)
        self.matrix.copy_(_components((rows - mean) / deviation, self.matrix.shape[1]) / deviation[:, None])
        if readout is not None and kept:
            self.matrix[:, -kept:] = readout @ _components((rows - mean) @ readout, kept).float()

    def forward(self, features: Float[Tensor, "*n inputs"]) -> Float[Tensor, "*n outputs"]:
        return (features - self.mean) @ self.matrix


def _components(rows: Float[Tensor, "rows inputs"], count: int) -> Float[Tensor, "inputs count"]:
    """Principal axes, whitened halfway: full whitening would lift noise to the level of signal."""
    variances, axes = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
    variances, axes = variances.flip(0)[:count], axes.flip(1)[:, :count]
    gains = variances.clamp_min(1e-4 * variances[0] + 1e-12) ** -0.25
    gains /= (variances * gains**2).mean().clamp_min(1e-12).sqrt()
    return axes * gains
