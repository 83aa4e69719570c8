"""Writing the folder that a browser loads."""

import gzip
import hashlib
from pathlib import Path

from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import BONE_VALUES, SHAPE_VALUES
from handkb.runtime.graphs import OnnxRuntime
from handkb.runtime.manifest import Manifest
from handkb.support.errors import CheckpointError
from handkb.support.files import write_bytes, write_json
from handkb.web.constants import constants

FORMAT, INDEX, CARD = 1, "handkb.json", "model-card.md"
_CREDITS = b"""
## Also in these files

Google's MediaPipe palm and landmark networks, changed by training; and a hand made from NAVER Corp.'s Anny.
Both are under the Apache License 2.0: https://www.apache.org/licenses/LICENSE-2.0
"""
_PAGE = Path("web/dist/handkb-page")


def built_page() -> Path | None:
    """What `npm run build` has made, in the checkout that this code lies in or that is the working folder."""
    folders = (root / _PAGE for root in (Path(__file__).parents[2], Path.cwd()))
    return next((folder for folder in folders if (folder / "index.html").is_file()), None)


def check_runs_in_browser(manifest: Manifest) -> None:
    if not OnnxRuntime.runs(manifest) or manifest.architecture.zoom != 1:
        raise CheckpointError(
            f"{manifest.folder}: a browser runs only a checkpoint with the landmark encoder, a zoom of 1, three "
            "iterations and the open hand"
        )
    if manifest.hand_fingerprint != OpenRig().fingerprint:
        raise CheckpointError(f"{manifest.folder}: trained with another hand model than the open hand")


def write_models(manifest: Manifest, folder: Path) -> None:
    """Each graph is ONNX in gzip. Its name holds its hash, so that no browser's cache can mix two exports."""
    from handkb.web.geometry import geometry  # These load torch and onnx, which a refusal need not wait for.
    from handkb.web.networks import networks

    architecture, calibration, files = manifest.architecture, manifest.calibration, {}
    graphs, shape_values = dict(networks(manifest)), BONE_VALUES if architecture.flesh == "lean" else SHAPE_VALUES
    graphs.update(geometry(graphs["pose"], shape_values, calibration))
    for name, graph in graphs.items():
        content = graph.SerializeToString()
        files[name] = f"{name}-{hashlib.sha256(content).hexdigest()[:8]}.graph"
        write_bytes(folder / files[name], gzip.compress(content, 6, mtime=0))
    factors = calibration.factors.get("photo")
    about = {
        "format": FORMAT,
        "weights_sha256": manifest.weights.sha256,
        "graphs": files,
        "refine": architecture.refine,
        "shape_values": shape_values,
        "calibrated": factors is not None,
        "reliable_mm": factors and factors.reliable_mm,
        "usual_mm": calibration.usual_mm,
        "constants": constants(),
        "faces": OpenRig().faces.ravel().tolist(),
    }
    write_json(folder / INDEX, about, None)
    card = manifest.folder / "README.md"
    write_bytes(folder / CARD, (card.read_bytes() if card.is_file() else b"# A handkb checkpoint\n") + _CREDITS)
