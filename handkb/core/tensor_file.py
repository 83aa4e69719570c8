"""Named tensors with a JSON note, in one safetensors file that is replaced atomically. Nothing is pickled."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from handkb.core.task import Tensors
from handkb.support.errors import CheckpointError
from handkb.support.files import write_bytes


def save_tensors(path: Path, tensors: Tensors, note: dict[str, Any] | None = None) -> None:
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, save(stored, {"note": json.dumps(note or {})}))


def load_tensors(path: Path) -> tuple[Tensors, dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
            return tensors, json.loads((file.metadata() or {}).get("note", "{}"))
    except FileNotFoundError as error:
        raise CheckpointError(f"{path}: no such file") from error
    except (OSError, SafetensorError, ValueError) as error:
        raise CheckpointError(f"{path}: not a readable safetensors file ({error})") from error


def restore(model: nn.Module, tensors: Tensors, source: Path) -> None:
    """Load weights, refusing any that were made for another model."""
    expected = model.state_dict()
    for name in sorted(expected.keys() | tensors.keys()):
        wanted, found = (tuple(side[name].shape) if name in side else "absent" for side in (expected, tensors))
        if wanted != found:
            raise CheckpointError(f"{source}: made for another model ({name} is {found}, but should be {wanted})")
    model.load_state_dict(tensors)
