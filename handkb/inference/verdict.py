"""One word on whether to trust a hand, and the reason."""

import numpy as np
from jaxtyping import Float

from handkb.hand.skeleton import FINGERS
from handkb.inference.result import Verdict
from handkb.network.manifest import Calibration

MIN_SCORE, HIDDEN, RELIABLE_MM = 0.5, 0.5, 20.0
_DIGITS = [name if name == "thumb" else f"{name} finger" for name in FINGERS]


def judge(
    score: float,
    epistemic_mm: float,
    joint_radius_mm: Float[np.ndarray, "21"],
    hidden: Float[np.ndarray, "21"],
    side_in_doubt: bool,
    calibration: Calibration,
) -> tuple[Verdict, str]:
    if score < MIN_SCORE:
        return "unlike the training data", "this does not look like a hand"
    if calibration.usual_mm is not None and epistemic_mm > calibration.usual_mm:
        usual = f"{calibration.usual_mm:.1f} mm is usual"
        return "unlike the training data", f"the ensemble disagrees by {epistemic_mm:.1f} mm, where at most {usual}"
    reasons = ["it may be the other side's hand"] if side_in_doubt else []
    if covered := [digit for digit, share in zip(_DIGITS, hidden[4::4], strict=True) if share > HIDDEN]:
        names = f"{', '.join(covered[:-1])} and {covered[-1]} are" if covered[1:] else f"{covered[0]} is"
        reasons.append(f"the {names} hidden")
    mean = f"its joints are within {joint_radius_mm.mean():.0f} mm on average"
    if not calibration.fitted_on:
        reasons.append("the checkpoint has not been calibrated")
    elif joint_radius_mm.mean() > RELIABLE_MM:
        reasons.append(f"{mean}, and the {_DIGITS[joint_radius_mm[4::4].argmax()]} is the least sure")
    return ("uncertain", "; ".join(reasons)) if reasons else ("reliable", mean)
