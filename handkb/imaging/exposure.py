"""Dark and grey photos, in which the networks lose a hand long before a person does."""

import cv2
import numpy as np

from handkb.imaging.crop import Image

WHITE, BRIGHT_SHARE = 128, 0.001
"""A photo is dark if less than this share of it reaches this level."""
MAX_GAIN = 10.0
BLUR_PX = 0.2
"""For each unit of gain, which brings up the noise too."""
GREY_CHROMA, COLOURED_SHARE = 8, 0.002
"""A photo is grey if the channels differ by this much in no more than this share of it."""
_SAMPLES_A_SIDE = 100


def is_grey(image: Image) -> bool:
    """A coarse look settles most photos. The fine one sees a small hand before a grey wall."""
    steps = (max(max(image.shape) // count, 1) for count in (_SAMPLES_A_SIDE // 8, _SAMPLES_A_SIDE))
    samples = (np.ptp(image[::step, ::step], axis=-1) >= GREY_CHROMA for step in steps)
    return all(coloured.sum() <= max(COLOURED_SHARE * coloured.size, 1) for coloured in samples)


def brightened(image: Image) -> Image:
    """Any other photo is returned as it is. The gain starts from 1, so a video's does not jump."""
    step = max(max(image.shape) // _SAMPLES_A_SIDE, 1)
    sample = image[::step, ::step]
    if np.count_nonzero(sample >= WHITE) >= BRIGHT_SHARE * sample.size:
        return image
    gain = min(WHITE / max(float(np.quantile(sample, 1 - BRIGHT_SHARE)), 1), MAX_GAIN)
    return cv2.GaussianBlur(cv2.convertScaleAbs(image, alpha=gain), (0, 0), BLUR_PX * gain)
