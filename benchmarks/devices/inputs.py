"""What the device check works on. All of it is generated from fixed seeds."""

import struct
from pathlib import Path

import numpy as np
import torch
from torchvision.models import resnet50

from handkb.core.tensor_file import save_tensors
from handkb.hand.rig import OpenRig
from handkb.networks.checkpoint import save_network
from handkb.networks.errors import ErrorHead
from handkb.networks.open_hand import OpenHand
from handkb.runtime.architecture import Architecture
from handkb.runtime.calibration import Calibration
from handkb.runtime.manifest import DETECTOR, ERRORS, read_manifest, save_fitted
from handkb.support.files import write_bytes
from handkb.train.data.examples import Examples, from_label_files
from handkb.train.data.freihand import training_labels
from handkb.train.rendering.synthetic_freihand import write_synthetic
from handkb.train.task import HandTask


def rendered_hands(folder: Path, count: int) -> Examples:
    """Pictures of `count` different hands, with their 3D labels."""
    write_synthetic(folder, count, 0)
    hands = from_label_files([folder], training_labels)
    return hands.take(np.arange(count) % len(hands))


def random_trunk(path: Path) -> Path:
    """Weights of a ResNet-50. Its residual branches are weak, as a trained one's are, or rounding errors would grow."""
    torch.manual_seed(0)
    weights = resnet50().state_dict()
    save_tensors(path, {name: 0.2 * value if name.endswith("bn3.weight") else value for name, value in weights.items()})
    return path


def random_checkpoint(folder: Path, architecture: Architecture, trunk: Path) -> Path:
    """A checkpoint whose pose and error head are untrained, and none of whose layers is zero."""
    torch.manual_seed(0)
    network, errors = HandTask(architecture, OpenHand(), imagenet=trunk).build_model(), ErrorHead(OpenRig())
    for layer in (errors.last, errors.touch):
        layer.reset_parameters()
    save_network(folder, network, {}, trunk)
    save_tensors(folder / ERRORS, errors.state_dict())
    write_bytes(folder / DETECTOR, read_manifest("default").detector.checked().read_bytes())
    save_fitted(folder, Calibration())
    return folder


def small_pictures(folder: Path, count: int) -> Path:
    """A noisy pattern for each of ten classes, in the files of MNIST and of CIFAR-10. Every part holds the same."""
    random, labels = np.random.default_rng(0), np.arange(count, dtype=np.uint8) % 10
    pixels = (random.integers(192, size=(10, 3072))[labels] + random.integers(64, size=(count, 3072))).astype(np.uint8)
    for part in ("train", "t10k"):
        for name, array in (("images-idx3", pixels[:, :784].reshape(-1, 28, 28)), ("labels-idx1", labels)):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            write_bytes(folder / f"{part}-{name}-ubyte", header + array.tobytes())
    records = np.column_stack([labels, pixels])
    for number, rows in enumerate(np.array_split(records, 5), 1):
        write_bytes(folder / f"data_batch_{number}.bin", rows.tobytes())
    write_bytes(folder / "test_batch.bin", records.tobytes())
    return folder
