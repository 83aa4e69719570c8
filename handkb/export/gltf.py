"""The binary glTF container. trimesh can write one, but takes longer to import than a photo takes to read."""

import json
import struct
from typing import Any

import numpy as np

VERTICES, INDICES = 34962, 34963
_COMPONENTS = {"f": ("<f4", 5126), "i": ("<u4", 5125), "u": ("u1", 5121)}
_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


class Gltf:
    def __init__(self) -> None:
        self.tree: dict[str, Any] = {"asset": {"version": "2.0", "generator": "handkb"}}
        self._binary = bytearray()

    def add(self, kind: str, **fields: Any) -> int:
        """Append to one of the file's lists, and return the index."""
        self.tree.setdefault(kind, []).append(fields)
        return len(self.tree[kind]) - 1

    def view(self, content: bytes, **fields: Any) -> int:
        index = self.add("bufferViews", buffer=0, byteOffset=len(self._binary), byteLength=len(content), **fields)
        self._binary += content + bytes(-len(content) % 4)
        return index

    def accessor(self, rows: np.ndarray, target: int | None = None) -> int:
        """Of scalars, vectors or 4 x 4 matrices. Unsigned numbers are stored as bytes."""
        dtype, component = _COMPONENTS[rows.dtype.kind]
        rows = rows.astype(dtype).reshape(len(rows), -1)
        columns = np.ascontiguousarray(rows.T)
        return self.add(
            "accessors",
            bufferView=self.view(rows.tobytes(), **({"target": target} if target else {})),
            componentType=component,
            count=len(rows),
            type=_TYPES[rows.shape[1]],
            min=columns.min(1).tolist(),
            max=columns.max(1).tolist(),
        )

    def mesh_node(self, name: str, faces: np.ndarray, material: int, **attributes: np.ndarray) -> int:
        primitive = {
            "attributes": {key: self.accessor(rows, VERTICES) for key, rows in attributes.items()},
            "indices": self.accessor(faces.ravel(), INDICES),
            "material": material,
        }
        return self.add("nodes", name=name, mesh=self.add("meshes", name=name, primitives=[primitive]))

    def animate(self, animation: Any, times_s: list[float], tracks: list[tuple[int, str, np.ndarray]]) -> None:
        """Add a channel for each node, property and its values."""
        times, samplers = self.accessor(np.array(times_s, float)), animation["samplers"]
        for node, path, values in tracks:
            animation["channels"].append({"sampler": len(samplers), "target": {"node": node, "path": path}})
            samplers.append({"input": times, "output": self.accessor(values), "interpolation": "LINEAR"})

    def to_bytes(self, nodes: list[int]) -> bytes:
        """With one scene, of these nodes."""
        tree = self.tree | {"scene": 0, "scenes": [{"nodes": nodes}], "buffers": [{"byteLength": len(self._binary)}]}
        text = json.dumps(tree, separators=(",", ":"), allow_nan=False).encode()
        chunks = ((b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", bytes(self._binary)))
        body = b"".join(struct.pack("<I4s", len(content), kind) + content for kind, content in chunks)
        return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body
