"""Writers of MNIST's and CIFAR's layouts. The training and the test part hold the same examples."""

import gzip
import pickle
import struct
from pathlib import Path

import numpy as np
from PIL import Image


def write_mnist(folder, images, labels, gzipped=False):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for part in ("train", "t10k"):
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            array = np.asarray(array, np.uint8)
            content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
            path = Path(folder, f"{part}-{name}-ubyte{'.gz' * gzipped}")
            path.write_bytes(gzip.compress(content) if gzipped else content)


def write_cifar(folder, images, labels, layout):
    folder.mkdir(parents=True, exist_ok=True)
    if layout == "folders":
        for part in ("train", "test"):
            for number, (image, label) in enumerate(zip(images, labels, strict=True)):
                (folder / part / f"class{label}").mkdir(parents=True, exist_ok=True)
                Image.fromarray(image).save(folder / part / f"class{label}/{number:02}.png")
            (folder / part / "class0/.DS_Store").touch()
        return
    rows, pixels = np.arange(len(images)), images.transpose(0, 3, 1, 2).reshape(len(images), -1)
    batches = {f"data_batch_{n}": part for n, part in enumerate(np.array_split(rows, 5), 1)} | {"test_batch": rows}
    for name, part in batches.items():
        if layout == "pickle":
            (folder / name).write_bytes(pickle.dumps({"data": pixels[part], "labels": labels[part].tolist()}, 2))
        else:
            np.column_stack([labels[part], pixels[part]]).astype(np.uint8).tofile(folder / f"{name}.bin")
