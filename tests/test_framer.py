import numpy as np

from handkb.imaging.crop import Crop
from handkb.imaging.photo import read_photo
from handkb.runtime.architecture import FRAMER_SIZE, FRAMER_ZOOM
from handkb.runtime.graphs import ImageNetwork, bound
from handkb.train.evaluation.truth import read_truth


def test_it_straightens_a_turned_crop_and_tells_the_side(data, estimator):
    truth, turns, sides = read_truth(data / "eval/freihand_validation"), [], []
    network = ImageNetwork(bound("framer", estimator.manifest.detector))
    for number, (path, true_px) in enumerate(zip(truth.photos[::4], truth.keypoints_px[::4], strict=True)):
        exact = Crop.around(true_px, mirrored := bool(number % 2))
        rough = exact.moved(0.4, 1.15, (0.1, -0.1)).moved(zoom=FRAMER_ZOOM)
        keypoints, right_odds = network(rough.cut(read_photo(path).pixels, FRAMER_SIZE))
        turns.append(np.angle(np.exp(1j * (Crop.around(rough.to_photo(keypoints)).angle_rad - exact.angle_rad))))
        sides.append((right_odds < 0) == mirrored)
    assert np.median(np.abs(turns)) < 0.15 and np.mean(sides) > 0.8
