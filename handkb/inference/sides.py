"""Left or right, where the classifiers are unsure: the side as which the picture reads better.

Read as the wrong side, a hand looks less like a right hand to the landmark network. It also has to be reversed in
depth, which its joints' limits forbid, so the members disagree. The weights are a logistic regression's, for a
checkpoint of the `robust` preset, on 1,965 doubtful FreiHAND photos that it had not seen, about half of them mirrored.
"""

import numpy as np

from handkb.imaging.crop import Crop
from handkb.inference.consensus import Consensus
from handkb.inference.sighting import Sighting, log_odds

CLASSIFIER_WEIGHT, DISAGREEMENT_WEIGHT = 0.42, 0.96
CLEAR_MARGIN = 1.0
"""Strains are log odds. Two that differ by less leave the side in doubt."""


def strain(sighting: Sighting, crop: Crop, reading: Consensus) -> float:
    """How badly the hand reads through `crop`, as the side that the crop's mirroring assumes. Lower is better."""
    against = log_odds(sighting.right) * (1 if crop.mirrored else -1)
    return float(CLASSIFIER_WEIGHT * against + DISAGREEMENT_WEIGHT * np.log(reading.epistemic_m + 1e-4))
