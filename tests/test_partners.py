"""Views that must agree: who is paired with whom, and what each rule charges."""

import numpy as np
import pytest
import torch

from handkb.networks.regressor import Projection
from handkb.runtime.architecture import Architecture
from handkb.train.data.examples import Examples
from handkb.train.data.features import FeatureCache
from handkb.train.data.partners import RULES, Partners
from handkb.train.task import HandLoss, HandTask

CAMERA, FRAME = np.divmod(np.arange(24) // 2, 6)
"""Two cameras film six frames, and each hand has two views."""


def batch(folder, rule, solid=False):
    torch.manual_seed(0)
    torch.randn(24, 8).half().numpy().tofile(folder / "features.f16")
    numbers, points_px = np.arange(24), np.zeros((24, 21, 2))
    joints_px = np.zeros((24, 21, 3)) if solid else None
    examples = Examples(
        [], CAMERA, numbers, points_px, numbers < 0, numbers // 2, None, joints_px, instants=FRAME, frames=FRAME
    )
    partners, rows = Partners.of(examples, numbers, {rule}), torch.arange(24)
    cache = FeatureCache(folder, Projection(8, 8), numbers, rows, rows, (8,), partners=partners)
    inputs, labels = cache.batch(np.random.default_rng(0).permutation(24).tolist(), 1)
    return inputs, labels["keypoints"]


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ("copies", lambda a, b: a // 2 == b // 2),
        ("cameras", lambda a, b: FRAME[a] == FRAME[b]),
        ("frames", lambda a, b: CAMERA[a] == CAMERA[b] and abs(FRAME[a] - FRAME[b]) == 1),
        ("clip", lambda a, b: CAMERA[a] == CAMERA[b]),
    ],
)
def test_each_rule_pairs_its_own_views_and_charges_those_alone(tmp_path, open_hand, rule, holds):
    inputs, rows = batch(tmp_path, rule)
    paired = rows != rows[inputs["partners"]]
    assert len(rows) == 28 and paired.sum() == 8
    assert all(map(holds, rows[paired].tolist(), rows[inputs["partners"]][paired].tolist()))
    task = HandTask(Architecture(channels=8, hidden=16, members=2), open_hand, HandLoss(agreement=RULES[1:]))
    torch.nn.init.normal_((model := task.build_model()).regressor.last.weight)
    phi = task.violation(model, inputs, task.predict(model, inputs))
    assert torch.equal(phi[rule].sum(0) > 0, paired)
    assert not any(phi[other].any() for other in RULES[1:] if other != rule)
    alike = inputs | {"features": inputs["features"][:1].expand(28, -1)}
    assert not task.violation(model.eval(), alike, task.predict(model, alike))[rule].any()


def test_hands_with_3d_labels_need_no_agreement_but_on_the_wrist(tmp_path, open_hand):
    assert "partners" not in batch(tmp_path, "cameras", solid=True)[0]
    inputs, rows = batch(tmp_path, "wrist", solid=True)
    assert (FRAME[rows] == FRAME[rows[inputs["partners"]]]).all()
    task = HandTask(Architecture(channels=8, hidden=16, members=2, flesh="learnt"), open_hand)
    model = task.build_model()
    assert not task.violation(model, inputs, task.predict(model, inputs))["views"].any()
    torch.nn.init.normal_(model.flesh.last.weight)
    phi = task.violation(model, inputs, task.predict(model, inputs))["views"]
    assert len(rows) == 28 and torch.equal(phi.sum(0) > 0, rows != rows[inputs["partners"]])
