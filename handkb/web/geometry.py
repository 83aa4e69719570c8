"""Tracing `Placing`, `Smoothing` and `Finishing` into graphs."""

import inspect
from collections.abc import Iterator

import onnx
import torch
from torch import Tensor, nn

from handkb.networks.export import trace
from handkb.runtime.calibration import Calibration
from handkb.track.smoothing import WINDOW
from handkb.web.finishing import Finishing
from handkb.web.placing import Placing
from handkb.web.smoothing import Smoothing

_GIVEN = {"hidden": [21], "crop": [7], "camera": [4], "size_px": [2], "window": [WINDOW, 2, 60]}
_GIVEN |= {name: [1] for name in ("frames", "occlusion", "length_m", "focal_sigma")}
"""The shapes of the inputs that come from no graph."""


class _Method(nn.Module):
    def __init__(self, owner: nn.Module, name: str) -> None:
        super().__init__()
        self.owner, self.name = owner, name

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(getattr(self.owner, self.name)(*inputs).values())


def geometry(
    pose: onnx.ModelProto, shape_values: int, calibration: Calibration
) -> Iterator[tuple[str, onnx.ModelProto]]:
    """Each graph with its name. An output's name ends in an underscore, since an input may have the same."""
    shapes = {x.name: [axis.dim_value for axis in x.type.tensor_type.shape.dim[1:]] for x in pose.graph.output}
    shapes |= _GIVEN | {"shape": [shape_values]}
    owners = Placing(calibration), Smoothing(), Finishing(calibration)
    for owner, name in ((each, name) for each in owners for name in vars(type(each)) if not name.startswith("_")):
        method = getattr(owner, name)
        inputs = {key: torch.zeros(shapes[key.removeprefix("shown_")]) for key in inspect.signature(method).parameters}
        outputs = method(**inputs)
        shapes |= {key: list(output.shape) for key, output in outputs.items()}
        yield name, trace(_Method(owner, name), inputs, [f"{key}_" for key in outputs], None)
