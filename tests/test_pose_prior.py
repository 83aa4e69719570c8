"""Fitting the mixture of Gaussians over poses."""

import torch

from handkb.train import pose_prior


def test_the_distance_from_one_gaussian_is_mahalanobis(monkeypatch):
    monkeypatch.setattr(pose_prior, "COMPONENTS", 1)
    random = torch.Generator().manual_seed(0)
    angles = (torch.randn(500, 45, generator=random) @ torch.randn(45, 45, generator=random) / 20).double()
    covariance = angles.T.cov(correction=0) + 0.06**2 * torch.eye(45)
    offsets = angles - angles.mean(0)
    expected = (offsets @ covariance.inverse() * offsets).sum(1).sqrt()
    torch.testing.assert_close(
        pose_prior.fit_pose_prior(angles.view(-1, 15, 3)).distance(angles.view(-1, 15, 3)), expected
    )


def test_a_pose_between_two_clusters_is_unusual_and_half_of_the_real_ones_are_not():
    poses = 0.05 * torch.randn(400, 15, 3, generator=torch.Generator().manual_seed(0))
    poses[::2] += 1
    prior = pose_prior.fit_pose_prior(poses)
    assert abs((prior.excess(poses) > 0).sum() - 200) <= 1
    assert prior.excess(torch.full((15, 3), 0.5)) > 10
