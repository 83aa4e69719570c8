"""The graphs that smooth a live hand."""

import numpy as np
import torch
from torch import Tensor, nn

from handkb.estimate import finish, posterior
from handkb.track import smoothing
from handkb.web.algebra import Named, bone_length_m, length, orthogonal, tensor, unaligned


class Smoothing(nn.Module):
    def smooth(
        self,
        window: Tensor,
        frames: Tensor,
        pose: Tensor,
        joints_m: Tensor,
        linear: Tensor,
        shift_m: Tensor,
        forearm: Tensor,
        angle_sigmas: Tensor,
        forearm_sigma: Tensor,
        share: Tensor,
    ) -> Named:
        """`reading_of`, `Smoother.add` for evenly spaced frames, and the mean of `with_values`.

        `window` holds the last readings, the newest last. With this one, `frames` of them count.
        """
        knuckle_m = (linear * joints_m[posterior.KNUCKLE]).sum(1) + shift_m
        values = torch.cat(
            [pose.flatten(), linear.flatten(), knuckle_m[:2] / knuckle_m[2], knuckle_m[2:].log(), forearm]
        )
        ray = share * bone_length_m(joints_m) / knuckle_m[2]
        sigmas = [angle_sigmas.flatten(), 2 * share.expand(9), ray.expand(2), 2 * share, forearm_sigma.expand(3)]
        window = torch.cat([window[1:], torch.stack([values, finish.TWO_SIDED * torch.cat(sigmas)])[None]])
        vibrations, tapered, neighbours, bands, mean = (tensor(x).index_select(0, frames.long())[0] for x in _bases())
        readings = window[:, 0] - values
        floor, amplitudes = (bands @ (tapered @ readings).square()).amin(0), vibrations @ readings
        noise = torch.minimum(smoothing.MARGIN * floor, (smoothing.MAX_NOISE * mean @ window[:, 1]).square())
        powers = ((neighbours @ amplitudes.square()) * tensor(np.tri(len(neighbours))[..., None])).amax(1)
        values = values - (vibrations[:, -1:] * amplitudes * (noise / powers.clamp(min=1e-18)).clamp(max=1)).sum(0)
        linear, forearm = orthogonal(values[45:54].reshape(3, 3), 3), values[57:]
        knuckle_m = torch.cat([values[54:56], torch.ones(1)]) * values[56].exp()
        return {
            "window": window,
            "pose": values[:45].reshape(15, 3),
            "linear": linear,
            "shift_m": knuckle_m - (linear * joints_m[posterior.KNUCKLE]).sum(1),
            "forearm": forearm / length(forearm),
        }

    def widen(
        self,
        pose: Tensor,
        joints_m: Tensor,
        linear: Tensor,
        shift_m: Tensor,
        forearm: Tensor,
        shown_pose: Tensor,
        shown_joints_m: Tensor,
        shown_shift_m: Tensor,
        shown_forearm: Tensor,
        covariance: Tensor,
        angle_sigmas: Tensor,
        forearm_sigma: Tensor,
    ) -> Named:
        """The rest of `with_values`: the deviations gain the move from what the frame has shown."""
        move_m = unaligned(((joints_m - shown_joints_m) @ linear.T).reshape(63, 1), joints_m @ linear.T)
        return {
            "covariance": covariance + move_m * move_m.T,
            "angle_sigmas": (angle_sigmas.square() + (pose - shown_pose).square()).sqrt(),
            "forearm_sigma": (forearm_sigma.square() + (forearm - shown_forearm).square().sum(0)).sqrt(),
            "depth_move": (shift_m[2:] / shown_shift_m[2:]).abs().log().abs(),
        }


def _bases() -> list[np.ndarray]:
    """The smoother's matrices, and the weights of a mean, for each number of frames. Too few frames get zeros."""
    size = smoothing.WINDOW
    vibrations, tapered, neighbours = (np.zeros((size + 1, size - 1, width)) for width in (size, size, size - 1))
    bands, means = np.zeros((size + 1, 3, size - 1)), np.zeros((size + 1, 1, size))
    for count in range(smoothing.MIN_WINDOW, size + 1):
        basis, modes = smoothing._basis((1.0,) * (count - 1)), slice(count - 1)
        vibrations[count, modes, -count:], tapered[count, modes, -count:] = basis.vibrations, basis.tapered
        neighbours[count, modes, modes], bands[count, :, modes] = basis.neighbours, basis.bands
        means[count, :, -count:] = 1 / count
    return [vibrations, tapered, neighbours, bands, means]
