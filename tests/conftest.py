"""Fixtures import torch only when they are used, since `.ci/newest` runs some tests without it."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from handkb import HandEstimator
from handkb.cli.main import main

ROOT = Path(__file__).parents[1]
CLIP_GAP = range(14, 18)
CLIP_TIMES_S = np.cumsum([0] + [0.25 if n in CLIP_GAP else (0.04, 0.04, 0.05)[n % 3] for n in range(1, 30)])


def run(*arguments):
    """`handkb`, in this process."""
    return main(list(map(str, arguments)))


def pytest_configure(config):
    """Workers that each took every core would mostly wait for each other."""
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("HANDKB_TEST_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("HANDKB_TEST_DATA", ROOT.parent / "shared/data"))
    if not (folder / "eval").is_dir():
        pytest.skip("needs the real photos: set HANDKB_TEST_DATA (see docs/development.md)")
    return folder


@pytest.fixture(scope="session")
def estimator():
    return HandEstimator()


@pytest.fixture(scope="session")
def open_hand():
    from handkb.networks.open_hand import OpenHand

    return OpenHand()


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    """Synthetic right hands, by gesture."""
    from handkb.demo.examples import write_examples

    return {path.stem: path for path in write_examples(tmp_path_factory.mktemp("examples"))}


@pytest.fixture(scope="session")
def clip(tmp_path_factory, examples):
    """A right hand drifts to the right, leaves for a second, and comes back. Frames come at uneven times."""
    from handkb.imaging.photo import read_photo
    from handkb.imaging.video import Frame, video_writer

    path, pixels = tmp_path_factory.mktemp("video") / "clip.mp4", read_photo(examples["victory"]).pixels[::2, ::2]
    with video_writer(path) as write:
        for number, time_s in enumerate(CLIP_TIMES_S):
            frame = np.full_like(pixels, pixels[0, 0]) if number in CLIP_GAP else np.roll(pixels, number - 15, 1)
            write(Frame(frame, time_s))
    return path


@pytest.fixture
def desk(tmp_path, monkeypatch, examples, clip):
    """A working folder with the files that the examples name."""
    shutil.copy(examples["spread"], tmp_path / "photo.jpg")
    shutil.copy(clip, tmp_path / "clip.mp4")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def mano_file(tmp_path_factory):
    from mano_files import mano_arrays, write_official_pickle

    return write_official_pickle(tmp_path_factory.mktemp("mano") / "MANO_RIGHT.pkl", mano_arrays())


@pytest.fixture(scope="session")
def freihand(tmp_path_factory):
    """Twelve training samples in four versions, and four for evaluation."""
    from handkb.train.rendering.synthetic_freihand import write_synthetic

    root = tmp_path_factory.mktemp("synthetic") / "FreiHAND"
    write_synthetic(root, training=12, evaluation=4)
    return root


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """A cache for features that starts empty, but holds the pretrained files and their translations."""
    from handkb.runtime import downloads

    files = [downloads.mediapipe_file(file) for file in downloads.MEDIAPIPE_FILES]
    home = tmp_path / "home"
    home.mkdir()
    (compiled := downloads.home() / "compiled").mkdir(exist_ok=True)
    for file in [*files, downloads.resnet50_file(), compiled]:
        (home / file.name).symlink_to(file)
    monkeypatch.setenv("HANDKB_HOME", str(home))
    return home
