"""The likelihood of a mask: how far the outline of the projected mesh lies from each point of the true one."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkb.networks.hand_model import HandModel
from handkb.networks.regressor import Estimate

SCALE_M, SMOOTH_M = 0.006, 0.001
"""The scale of a point's Laplace likelihood, and the distance within which its peak is rounded."""
REACH_M, PROBE_M, FACING = 0.011, 0.006, 0.55
"""A point is matched with the outermost vertex within this reach, as a ball of this radius would meet it from outside.
The vertex's normal must have at least this cosine with the point's, which rules out the next finger's near side."""


def outline_nll(
    hand: HandModel, estimate: Estimate, outline: Float[Tensor, "batch points 4"]
) -> Float[Tensor, "members batch"]:
    """`outline` holds points of a right hand in the crop, and their outward normals. NaN is a point not known."""
    (points, normals), scale = outline.nan_to_num().split(2, -1), estimate.scale[..., None]
    # The growth is 1, but the gradient reaches the scale through it. Dividing by the scale itself would bias it.
    linear = scale / scale.detach() * estimate.rotation.mT
    points_m = (points - estimate.shift[:, :, None]) / scale.detach()
    with torch.no_grad():  # All members are matched as their mean is.
        vertices_m = hand.mesh(estimate.pose.mean(0), estimate.shape.mean(0)) @ linear.mean(0)
        matched, found = _matches(vertices_m, hand.faces, points_m.mean(0), normals)
    misses_m = ((hand.picked(estimate.pose, estimate.shape, matched) @ linear[..., :2] - points_m) * normals).sum(-1)
    return (found * ((misses_m.square() + SMOOTH_M**2).sqrt() - SMOOTH_M)).sum(-1) / SCALE_M


def _matches(vertices_m: Tensor, faces: Tensor, points_m: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's vertex, and whether it has one."""
    planes = vertices_m.permute(2, 1, 0).contiguous()
    first, second, third = (planes.index_select(1, corner) for corner in faces.T)
    areas, sums = torch.linalg.cross(second - first, third - first, dim=0), torch.zeros_like(planes)
    for corner in faces.T:
        sums.index_add_(1, corner, areas)
    facing = (sums[:2] / (sums.square().sum(0) + 1e-20).sqrt()).permute(2, 1, 0)
    # Only the vertices that are seen most edge on can be on the outline.
    edges = facing.square().sum(-1).topk(vertices_m.shape[1] // 3, sorted=False).indices
    facing, edges_m = (each.gather(1, edges[..., None].expand(-1, -1, 2)).mT for each in (facing, vertices_m))
    out_m, along_m = (
        torch.baddbmm(-(points_m * axis).sum(-1, keepdim=True), axis, edges_m)
        for axis in (normals, normals.flip(-1) * normals.new_tensor([1, -1]))
    )
    # A vertex that faces another way, or lies too far out, is put out of reach.
    barred = nn.functional.relu(FACING - normals @ facing, True).add_((out_m - REACH_M).relu_(), alpha=1000)
    best_m, best = torch.addcmul(out_m, along_m, along_m, value=-0.5 / PROBE_M).sub_(barred, alpha=10).max(-1)
    return edges.gather(1, best), best_m > -1.5 * REACH_M
