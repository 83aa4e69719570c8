"""MediaPipe's landmark networks have channels that nothing reads: over half of those in the last stage.

Leaving them out changes no output beyond rounding, and saves their time.
"""

import numpy as np
import onnx
from jaxtyping import Bool, Int
from onnx import numpy_helper

BLOCK = 16
"""ONNX Runtime's fast layout holds channels in blocks of this many."""
NEGLIGIBLE = 1e-4
"""Weight decay has left the weights that read such a channel below this. The channel's own filter is zero."""


def kept_channels(used: Bool[np.ndarray, " channels"]) -> Int[np.ndarray, " kept"]:
    """The used channels, and as many others as fill the last block."""
    return np.sort(np.argsort(~used, kind="stable")[: -(-used.sum() // BLOCK) * BLOCK])


def without_unread_channels(content: bytes) -> bytes:
    """For a chain of inverted residual blocks, each of which expands, filters each channel, and projects."""
    model = onnx.load_from_string(content)
    constants = {constant.name: constant for constant in model.graph.initializer}
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    for expand, depthwise, project in zip(convolutions, convolutions[1:], convolutions[2:], strict=False):
        groups = next(attribute for attribute in depthwise.attribute if attribute.name == "group")
        if groups.i > 1:
            kept = kept_channels(np.abs(numpy_helper.to_array(constants[project.input[1]])).max((0, 2, 3)) > NEGLIGIBLE)
            axes = dict.fromkeys([*expand.input[1:], *depthwise.input[1:]], 0) | {project.input[1]: 1}
            for name, axis in axes.items():
                values = numpy_helper.to_array(constants[name]).take(kept, axis)
                constants[name].CopyFrom(numpy_helper.from_array(values, name))
            groups.i = len(kept)
    return bytes(model.SerializeToString())
