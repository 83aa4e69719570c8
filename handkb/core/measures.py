"""How good a posterior's predictions and its uncertainty are. Logarithms are natural."""

import math

import torch
from jaxtyping import Float, Int
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor

Samples = Float[Tensor, "samples examples outputs"]
Scores = Float[Tensor, " examples"]


def predictive_nll(nll: Float[Tensor, "samples examples"]) -> float:
    """That of the samples' mixture."""
    return float((math.log(len(nll)) - (-nll.double()).logsumexp(0)).mean())


def calibration_error(
    probabilities: Float[Tensor, "examples classes"], labels: Int[Tensor, " examples"], bins: int = 15
) -> float:
    """The mean gap between confidence and accuracy, over equally wide bins of confidence."""
    confidence, chosen = probabilities.max(-1)
    which = (confidence * bins).long().clamp(max=bins - 1)
    gaps = confidence.new_zeros(bins).index_add(0, which, confidence - (chosen == labels).to(confidence))
    return float(gaps.abs().sum() / len(labels))


def entropy_parts(probabilities: Samples) -> tuple[Scores, Scores]:
    """The mixture's entropy, as the mutual information (epistemic) and the mean entropy (aleatoric)."""
    probabilities = probabilities.double()
    aleatoric = torch.special.entr(probabilities).sum(-1).mean(0)
    return (torch.special.entr(probabilities.mean(0)).sum(-1) - aleatoric).clamp(min=0), aleatoric


def variance_parts(means: Samples, variances: Samples) -> tuple[Scores, Scores]:
    """The mixture's variance, as that of the means (epistemic) and the mean of the variances (aleatoric)."""
    return means.var(0, correction=0).sum(-1), variances.mean(0).sum(-1)


def auroc(familiar: Scores, unfamiliar: Scores) -> float:
    """The chance that an unfamiliar example scores above a familiar one. A tie counts half."""
    return float(roc_auc_score([0] * len(familiar) + [1] * len(unfamiliar), torch.cat([familiar, unfamiliar])))


def aupr(familiar: Scores, unfamiliar: Scores) -> float:
    """The average precision in finding the unfamiliar examples. Chance gives their share of all examples."""
    return float(
        average_precision_score([0] * len(familiar) + [1] * len(unfamiliar), torch.cat([familiar, unfamiliar]))
    )
