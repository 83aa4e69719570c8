"""`handkb occlude`."""

import numpy as np

from handkb.cli.main import main
from handkb.train.data.occlusion import Occlusion
from handkb.train.evaluation.samples import read_samples


def test_a_set_on_disk_is_the_set_made_on_the_fly(freihand, tmp_path):
    assert main(["occlude", str(freihand), "--out", str(tmp_path), "--occlusions", "erase-2", "truncate-1"]) == 0
    for name in ("erase-2", "truncate-1"):
        for sample, written in zip(read_samples(freihand), read_samples(tmp_path / name), strict=True):
            pixels, keypoints_px, _ = sample.under(Occlusion.parse(name))
            assert np.array_equal(written.load(), pixels) and np.array_equal(written.keypoints_px, keypoints_px)
            assert np.array_equal(written.vertices_m, sample.vertices_m)
