"""A checkpoint's bound networks, made small for a download and quick for WebAssembly."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from handkb.imaging.crop import CROP_SIZE
from handkb.runtime.graphs import bound, encoding, graph_name
from handkb.runtime.manifest import Manifest

HALVED_VALUES = 2000
"""A weight of at least this many values is stored in half precision, as MediaPipe's own are."""
SMALL_MAP = 14
"""Up to this many cells a side, a 5 x 5 filter of each channel is faster as a product of matrices."""


def networks(manifest: Manifest) -> Iterator[tuple[str, onnx.ModelProto]]:
    stages = manifest.architecture.tuned_stages
    models = {name: bound(name, manifest.detector) for name in ("palms", "framer", "heads")}
    models["pose"] = bound(graph_name(manifest.architecture), manifest.weights, manifest.errors, stages=stages)
    for name, content in models.items():
        model = onnx.load_from_string(content)
        if name == "heads":
            _name_ends(model.graph, stages)
        del model.opset_import[1:]
        yield name, _halved(_with_products(model) if name in ("heads", "pose") else model)


def _name_ends(graph: onnx.GraphProto, stages: int) -> None:
    """The landmark network takes one crop, and gives only what a detection needs."""
    for axis, size in zip(graph.input[0].type.tensor_type.shape.dim, (1, 3, CROP_SIZE, CROP_SIZE), strict=True):
        axis.dim_value = size
    given = [each.name for each in graph.output]
    sources = {"keypoints": given[0], "world": given[3], "encoded": given[encoding(np.arange(len(given)), stages)]}  # type: ignore[arg-type]
    del graph.output[:-1]
    for name, source in sources.items():
        graph.node.append(helper.make_node("Identity", [source], [name]))
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))


def _with_products(model: onnx.ModelProto) -> onnx.ModelProto:
    """WebAssembly has no kernel for 5 x 5 depthwise filters. For each output row, five input rows lie side by side, and
    meet a banded matrix of the filter. The matrices are made from the filters when the graph is loaded."""
    known = onnx.shape_inference.infer_shapes(model).graph
    shapes = {each.name: [axis.dim_value for axis in each.type.tensor_type.shape.dim] for each in known.value_info}
    graph, nodes = model.graph, list[onnx.NodeProto]()
    weights = {each.name: list(each.dims) for each in graph.initializer}

    def add(kind: str, *inputs: str | np.ndarray | list[int], **attributes: int) -> str:
        names = [x if isinstance(x, str) else f"band{len(nodes)}.{n}" for n, x in enumerate(inputs)]
        for name, x in zip(names, inputs, strict=True):
            if not isinstance(x, str):
                graph.initializer.append(numpy_helper.from_array(np.asarray(x, np.int64), name))
        nodes.append(helper.make_node(kind, names, [f"band{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return str(nodes[-1].output[0])

    for node in graph.node:
        is_wide = node.op_type == "Conv" and weights[node.input[1]][1:] == [1, 5, 5]
        if not (is_wide and (shape := shapes[node.input[0]]) == shapes[node.output[0]] and shape[-1] <= SMALL_MAP):
            nodes.append(node)
            continue
        (x, weight, bias), (_, channels, _, side) = node.input, shape
        cells, taps = np.arange(side), np.arange(5)
        columns = cells[:, None] - cells + 2
        places = np.where((columns >= 0) & (columns < 5), 5 * taps[:, None, None] + columns, 25).reshape(-1, side)
        bands = add("Gather", add("Pad", add("Reshape", weight, [channels, 25]), [0, 0, 0, 1]), places, axis=1)
        rows = add("Gather", add("Pad", x, [0, 0, 2, 0] * 2), cells[:, None] + taps, axis=2)
        products = add("MatMul", add("Reshape", rows, [1, channels, side, 5 * side]), bands)
        nodes.append(helper.make_node("Add", [products, add("Reshape", bias, [channels, 1, 1])], node.output))
    _set_nodes(graph, nodes)
    return model


def _halved(model: onnx.ModelProto) -> onnx.ModelProto:
    """The arithmetic stays in single precision."""
    casts = []
    for weight in model.graph.initializer:
        values, name = numpy_helper.to_array(weight), weight.name
        if values.dtype == np.float32 and values.size >= HALVED_VALUES and np.abs(values).max() < np.finfo("f2").max:
            weight.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            casts.append(helper.make_node("Cast", [weight.name], [name], to=TensorProto.FLOAT))
    _set_nodes(model.graph, [*casts, *model.graph.node])
    return model


def _set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    held = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(held.node)
