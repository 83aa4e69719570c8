"""Left or right, where the classifiers are unsure: the side as which the ensemble explains the picture better.

Read as the wrong side, a hand has to be reversed in depth, which its joints' limits forbid. So the members disagree,
and miss the keypoints. The weights are a logistic regression's, on FreiHAND photos that were not trained on.
"""

import numpy as np

from handkb.imaging.crop import Crop
from handkb.inference.consensus import Consensus
from handkb.inference.sighting import Sighting, log_odds

CLASSIFIER_WEIGHT, DISAGREEMENT_WEIGHT, MISFIT_WEIGHT = 0.13, 2.5, 0.6
CLEAR_MARGIN = 1.0
"""Strains are log odds. Two that differ by less leave the side in doubt."""


def strain(sighting: Sighting, crop: Crop, reading: Consensus) -> float:
    """How badly the hand reads through `crop`, as the side that the crop's mirroring assumes. Lower is better."""
    misfit = np.linalg.norm(reading.keypoints - crop.from_photo(sighting.keypoints_px), axis=-1).mean()
    against = log_odds(sighting.right) * (1 if crop.mirrored else -1)
    disagreement = np.log(reading.epistemic_m + 1e-4)
    return float(
        CLASSIFIER_WEIGHT * against + DISAGREEMENT_WEIGHT * disagreement + MISFIT_WEIGHT * np.log(misfit + 1e-4)
    )
