import gzip
import hashlib
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import savemat
from small_sets import write_cifar, write_mnist
from torchvision import datasets

from handkb.experiments.cifar import read_cifar10, read_cifar100, read_svhn
from handkb.experiments.mnist import read_mnist, read_omniglot
from handkb.support.errors import DownloadError, InputError

RANDOM = np.random.default_rng(0)
DIGITS, COLOUR = RANDOM.integers(0, 256, (20, 28, 28), np.uint8), RANDOM.integers(0, 256, (20, 32, 32, 3), np.uint8)
LABELS = np.arange(20) // 2


@pytest.mark.parametrize(("place", "gzipped"), [("", False), ("mnist", True), ("MNIST/raw", False)])
def test_mnist_is_read_plain_or_gzipped(tmp_path, place, gzipped):
    write_mnist(tmp_path / place, DIGITS, LABELS, gzipped)
    for train in (True, False):
        images, labels = read_mnist(tmp_path, train)
        assert np.array_equal(images, DIGITS)
        assert np.array_equal(labels, LABELS)


def test_real_mnist_has_its_published_counts_though_it_is_recompressed(data):
    images, labels = read_mnist(data, False)
    assert labels.bincount().tolist() == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
    assert images.numpy().tobytes() == gzip.decompress((data / "mnist/t10k-images-idx3-ubyte.gz").read_bytes())[16:]


def test_omniglot_is_light_on_dark_from_a_zip_file_or_a_folder(data, tmp_path):
    images = read_omniglot(data)
    assert images.shape == (2720, 28, 28)
    assert 5 < images.float().mean() < 40
    with zipfile.ZipFile(next(data.glob("omniglot*.zip"))) as archive:
        archive.extractall(tmp_path / "omniglot", sorted(n for n in archive.namelist() if n.endswith(".png"))[:5])
    assert torch.equal(read_omniglot(tmp_path), images[:5])
    assert read_omniglot(tmp_path / "omniglot") is None


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def publish(monkeypatch, kind, folder):
    """Have torchvision take these small batches for the official ones."""
    (meta := folder / kind.meta["filename"]).write_bytes(pickle.dumps({kind.meta["key"]: []}))
    monkeypatch.setitem(kind.meta, "md5", md5(meta))
    for part in ("train_list", "test_list"):
        monkeypatch.setattr(kind, part, [(name, md5(folder / name)) for name, _ in getattr(kind, part)])


@pytest.mark.parametrize("layout", ["pickle", "binary", "folders"])
def test_cifar_is_read_in_each_layout(tmp_path, layout, monkeypatch):
    write_cifar(tmp_path / "cifar10", COLOUR, LABELS, layout)
    if layout == "pickle":
        publish(monkeypatch, datasets.CIFAR10, tmp_path / "cifar10")
    for train in (True, False):
        images, labels = read_cifar10(tmp_path, train)
        assert np.array_equal(images, COLOUR)
        assert np.array_equal(labels, LABELS)
    assert read_cifar100(tmp_path) is None
    assert read_svhn(tmp_path) is None


def test_the_unfamiliar_colour_sets_are_read(tmp_path, monkeypatch):
    savemat(tmp_path / "test_32x32.mat", {"X": COLOUR.transpose(1, 2, 3, 0), "y": LABELS[:, None]})
    (tmp_path / "cifar-100-python").mkdir()
    batch = {"data": COLOUR.transpose(0, 3, 1, 2).reshape(20, -1), "fine_labels": list(range(80, 100))}
    for name in ("train", "test"):
        (tmp_path / "cifar-100-python" / name).write_bytes(pickle.dumps(batch, 2))
    publish(monkeypatch, datasets.CIFAR100, tmp_path / "cifar-100-python")
    with pytest.raises(InputError, match="SVHN's files"):
        read_svhn.__wrapped__(tmp_path)
    monkeypatch.setitem(datasets.SVHN.split_list, "test", ["", "test_32x32.mat", md5(tmp_path / "test_32x32.mat")])
    assert np.array_equal(read_svhn(tmp_path), COLOUR)
    assert np.array_equal(read_cifar100(tmp_path), COLOUR)


@pytest.mark.parametrize("keep", [0, 0.5])
@pytest.mark.parametrize(
    ("write", "name", "read"),
    [
        (lambda f: write_mnist(f, DIGITS, LABELS, True), "train-images-idx3-ubyte.gz", read_mnist),
        (lambda f: write_mnist(f, DIGITS, LABELS, False), "train-labels-idx1-ubyte", read_mnist),
        (lambda f: write_cifar(f, COLOUR, LABELS, "binary"), "data_batch_3.bin", read_cifar10),
        (lambda f: write_cifar(f, COLOUR, LABELS, "folders"), "train/class4/08.png", read_cifar10),
    ],
)
def test_a_cut_file_is_named(tmp_path, write, name, read, keep):
    write(tmp_path)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(keep * len(content)) - bool(keep)])
    with pytest.raises(InputError, match=f"{name}: not"):
        read(tmp_path, True)


def test_missing_data_and_a_wrong_size_are_named(tmp_path):
    with pytest.raises(InputError, match="holds no train-images-idx3-ubyte"):
        read_mnist(tmp_path, True)
    with pytest.raises(InputError, match="holds neither CIFAR-10's batches"):
        read_cifar10(tmp_path, True)
    write_cifar(tmp_path, COLOUR, LABELS, "folders")
    Image.new("RGB", (64, 48)).save(tmp_path / "train/class0/big.png")
    with pytest.raises(InputError, match="big.png: is 64 x 48"):
        read_cifar10(tmp_path, True)


def test_a_batch_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_cifar(tmp_path, COLOUR, LABELS, "pickle")
    (tmp_path / "test_batch").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError, match="CIFAR10's files.*as published"):
        read_cifar10(tmp_path, False)
    assert not (tmp_path / "ran").exists()


def test_without_a_folder_torchvision_downloads_into_the_cache(tmp_path, monkeypatch):
    def offline(self):
        raise RuntimeError("Error downloading:\nno network")

    monkeypatch.setenv("HANDKB_HOME", str(tmp_path))
    monkeypatch.setattr(datasets.MNIST, "download", offline)
    with pytest.raises(DownloadError, match=r"cannot download MNIST \(no network\).*--data"):
        read_mnist.__wrapped__(None, True)
    monkeypatch.setattr(datasets.MNIST, "download", lambda self: write_mnist(self.raw_folder, DIGITS, LABELS, False))
    assert np.array_equal(read_mnist.__wrapped__(None, True).images, DIGITS)
