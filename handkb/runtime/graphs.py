"""The networks in ONNX Runtime, on the CPU and without torch: MediaPipe's, and ours bound to a checkpoint's weights."""

import hashlib
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from jaxtyping import Float

from handkb.hand.rig import OpenRig, Rig
from handkb.hand.skeleton import BONE_VALUES, SHAPE_VALUES
from handkb.imaging.crop import Image
from handkb.runtime import downloads
from handkb.runtime.architecture import OFFSET_UNIT_M, Architecture
from handkb.runtime.manifest import Manifest, Part
from handkb.support.errors import CheckpointError
from handkb.support.files import write_bytes
from handkb.support.threads import cores

Arrays = dict[str, np.ndarray]
GRAPHS = Path(__file__).with_name("assets")
"""`tools/export_graphs.py` writes them from the torch modules."""
KEPT, MAX_THREADS = 24, 4
"""The cache drops the oldest graphs beyond this many. These networks are too small to keep more threads busy."""
LANDMARK_FEATURES = 1152
LANDMARK_MAPS = ((40, 28, 28), (112, 14, 14))
"""The landmark network's last layers of these sizes. With n tuned stages, a checkpoint reads the nth from the end."""


def cached(identity: object, build: Callable[[], bytes]) -> bytes:
    """What `build` gave for this identity and this code. Anything missing or damaged is built again."""
    name = hashlib.sha256(_code_digest() + repr((identity, onnxruntime.__version__)).encode()).hexdigest()[:24]
    path = downloads.home() / "compiled" / f"{name}.graph"
    with suppress(OSError), path.open("rb", buffering=0) as file:
        if file.read(4) == _checksum(kept := file.read()):
            return kept
    model = build()
    with suppress(OSError):  # A cache that is full or read-only costs only time.
        write_bytes(path, _checksum(model) + model)
        for old in sorted(path.parent.glob("[!.]*"), key=lambda file: -file.stat().st_mtime)[KEPT:]:
            old.unlink(missing_ok=True)
    return model


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


@cache
def _code_digest() -> bytes:
    files = sorted([*Path(__file__).parent.glob("*.py"), *GRAPHS.glob("*.onnx")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


def translated(file: downloads.WheelFile) -> bytes:
    """One of MediaPipe's networks as ONNX."""

    def translate() -> bytes:
        from handkb.runtime.translation import translate  # It loads onnx, which later runs do without.

        return translate(file)

    return cached(file.sha256, translate)


def bound(name: str, *parts: Part | None, stages: int = 0) -> bytes:
    """One of our graphs, with the weights of these files of a checkpoint, and MediaPipe's, in it."""

    def bind() -> bytes:
        from handkb.runtime.binding import bind

        published = translated(
            {"palms": downloads.PALM, "framer": downloads.LANDMARK_LITE}.get(name, downloads.LANDMARK)
        )
        return bind(GRAPHS / f"{name}.onnx", [part.path for part in parts if part], published, stages)

    return cached((name, [part and part.checked() and part.sha256 for part in parts]), bind)


def graph_name(architecture: Architecture) -> str:
    """Of the graph that runs a checkpoint's pose and error head. Only some architectures have one."""
    return f"{architecture.encoder}-{architecture.tuned_stages}-{architecture.neck}-{architecture.iterations}"


class Session:
    """Several threads may call it at once."""

    def __init__(self, model: bytes, threads: int | None = None, fixed: Mapping[str, int] | None = None) -> None:
        """`fixed` gives sizes to named axes. ONNX Runtime fuses more of a graph whose shapes it knows."""
        options = onnxruntime.SessionOptions()
        for axis, size in (fixed or {}).items():
            options.add_free_dimension_override_by_name(axis, size)
        options.intra_op_num_threads, options.log_severity_level = threads or min(cores(), MAX_THREADS), 3
        # Networks take turns on the same cores; an idle one must not spin.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.dynamic_block_base", "4")  # Shares out small layers more evenly.
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.outputs = [each.name for each in self._session.get_outputs()]

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Each input and each output is a batch of one, without that axis."""
        batches = {name: each[None] for name, each in zip(self._inputs, inputs, strict=True)}
        return [output[0] for output in self._session.run(self.outputs, batches)]


def as_planes(image: Image) -> Float[np.ndarray, "3 height width"]:
    planes = image.transpose(2, 0, 1).astype(np.float32, order="C")
    planes *= np.float32(1 / 255)
    return planes


class ImageNetwork:
    """One square RGB picture in, a list of arrays out.

    A landmark network gives its 21 points in pixels, its probabilities of a hand and of a right hand, and its world
    landmarks; the full one then `LANDMARK_MAPS`; and both their features. With our heads, their log odds come last.
    """

    def __init__(self, model: bytes | downloads.WheelFile, threads: int | None = None) -> None:
        content = model if isinstance(model, bytes) else translated(model)
        self._session = cache(lambda side: Session(content, threads, {"batch": 1, "side": side}))

    def __call__(self, image: Image) -> list[np.ndarray]:
        return self._session(len(image))(as_planes(image))


def encoding(outputs: Sequence[np.ndarray], tuned_stages: int) -> np.ndarray:
    """What a checkpoint reads of the full landmark network: its features, or the map before the tuned stages."""
    return outputs[6 - tuned_stages]


class OnnxRuntime:
    """A checkpoint with the landmark encoder and the open hand. `TorchRuntime` does the same for any."""

    def __init__(self, manifest: Manifest, landmarks: ImageNetwork, threads: int | None = None) -> None:
        self.rig: Rig = (rig := OpenRig())
        if rig.fingerprint != manifest.hand_fingerprint:
            raise CheckpointError(f"{manifest.folder}: trained with another hand model than the open hand")
        self._landmarks, self._stages = landmarks, manifest.architecture.tuned_stages
        model = bound(graph_name(manifest.architecture), manifest.weights, manifest.errors, stages=self._stages)
        self._shape_values = BONE_VALUES if manifest.architecture.flesh == "lean" else SHAPE_VALUES
        rig.label_offsets_m = OFFSET_UNIT_M * manifest.label_offsets()
        self._session = Session(model, threads if self._stages else 1)

    @staticmethod
    def runs(manifest: Manifest) -> bool:
        return manifest.hand == "open" and (GRAPHS / f"{graph_name(manifest.architecture)}.onnx").exists()

    def encode(self, crops: Sequence[Image]) -> np.ndarray:
        """The encoder's features: a row for each crop, which only this kind of runtime can read."""
        return np.stack([encoding(self._landmarks(crop), self._stages) for crop in crops])

    def regress(self, encoded: np.ndarray, seen: np.ndarray, odds: np.ndarray) -> list[Arrays]:
        """For each row, the outputs of `handkb.networks.runtime.PosteriorNetwork` by name."""
        rows = (self._session(*row) for row in zip(encoded, seen, odds, strict=True))
        named = [{name: x.astype(float) for name, x in zip(self._session.outputs, row, strict=True)} for row in rows]
        return [each | {"shape": each["shape"][: self._shape_values]} for each in named]
