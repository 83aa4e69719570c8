"""The thresholds, tables and names that the TypeScript reads, so that it follows a change to any of them."""

from itertools import combinations
from typing import Any

from handkb.detect import detection, detector, proposals
from handkb.estimate import finish, posterior, solve
from handkb.export import colours
from handkb.hand import camera, skeleton, wrist
from handkb.imaging import crop, photo
from handkb.runtime import architecture
from handkb.track import clock, following, parameters, smoothing

_NAMES = {
    photo: "WHITE BRIGHT_SHARE MAX_GAIN BLUR_PX _SAMPLES_A_SIDE",
    crop: "CROP_SIZE SKIN_RGB FINGER_WIDTH",
    architecture: "STRIDES OFFSET_CELLS SIZE_CELLS MULTIPLE FRAMER_SIZE FRAMER_ZOOM",
    proposals: "SPARE_AREA MAX_ASPECT SAME_HAND",
    detection: "MAX_TURN_RAD MAX_ZOOM MAX_SHIFT CROWDED CLEAR_ODDS TRUSTED_ODDS _CELLS",
    detector: "MAX_HANDS SIZES QUICK_SIZE SMALL_PX SIGN_OF_SMALL LARGE_PX MIN_PALM SURE_PALM MAX_DOUBTFUL PALM_WEIGHT "
    "EVIDENCE MIN_PRESENCE MAYBE_CROWDED OVERLAP SURE_SIDE REFRAMED_QUALITY",
    following: "MEMORY SETTLING_ODDS MAX_OPEN_FRAMES DETECT_EVERY_S SEARCH_EVERY_S BRIEF_S REMEMBERED_S MAX_LEAP "
    "SHAPE_FRAMES",
    clock: "SLOW_S",
    smoothing: "WINDOW MAX_GAP_S",
    parameters: "NEAR_M GAPS_M SLACK_M",
    posterior: "GUESSED_MIN_DISTANCE_M",
    solve: "OVERLAP_M TOUCHING_STEPS SEPARATING_STEPS",
    finish: "MIN_SCORE HIDDEN SIDE_IN_DOUBT DIGITS LENGTHS_M FOCAL_SIGMAS _PALM",
    camera: "MIN_FOCAL MAX_OFF_CENTRE",
    skeleton: "ANGLES FINGERS",
    wrist: "VAGUE_RAD WRIST_ANGLES",
    colours: "STOPS_MM",
}
_UNNAMED = {
    "CROP_RISE": 0.1,
    "CROP_PALMS": 2,
    "CROP_REACHES": 2.1,
    "MIN_CROP_PX": 4,
    "CROP_END": 0.6,
    "SAME_KEYPOINTS": 0.15,
    "MIDDLE": 0.5,
    "WRONG_SIDE_QUALITY": 0.2,
    "LEAST_PROBABILITY": 1e-3,
    "MIN_CHECKED": 0.05,
    "BEHIND": 0.5,
}
"""These stand without a name in `Crop.around`, `Detection`, `log_odds`, `HandDetector._read` and `Follower._detect`."""


def constants() -> dict[str, Any]:
    named = {name.lstrip("_"): getattr(module, name) for module, names in _NAMES.items() for name in names.split()}
    strokes = [*combinations(crop._PALM, 2), *(bone for bone in skeleton.BONES if bone[0])]
    tables = {"PALM_AND_FIRST_JOINTS": crop._PALM_AND_FIRST_JOINTS(range(21)), "COLOURS": colours._COLOURS.tolist()}
    return named | _UNNAMED | tables | {"STROKES": strokes}
