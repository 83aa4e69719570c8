"""Other people's weights: fetched from their publishers on first use, verified, and cached."""

import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock
from platformdirs import user_cache_path

from handkb.support.errors import DownloadError
from handkb.support.files import sha256, write_bytes
from handkb.support.progress import progress

MEDIAPIPE_WHEEL = "mediapipe==0.10.21"
RESNET50_REPOSITORY = "timm/resnet50.a1_in1k"
RESNET50_SHA256 = "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"


@dataclass(frozen=True)
class WheelFile:
    member: str
    sha256: str

    @property
    def path(self) -> Path:
        return home() / PurePosixPath(self.member).name


PALM = WheelFile(
    "mediapipe/modules/palm_detection/palm_detection_full.tflite",
    "1b14e9422c6ad006cde6581a46c8b90dd573c07ab7f3934b5589e7cea3f89a54",
)
LANDMARK = WheelFile(
    "mediapipe/modules/hand_landmark/hand_landmark_full.tflite",
    "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
)
LANDMARK_LITE = WheelFile(
    "mediapipe/modules/hand_landmark/hand_landmark_lite.tflite",
    "048edd3645c9bf7397d19a9f6e3a42957d6e414c9bea6598030a2e9b624156e6",
)
MEDIAPIPE_FILES = (PALM, LANDMARK, LANDMARK_LITE)


def home() -> Path:
    """The cache folder: `HANDKB_HOME`, or the platform's."""
    return Path(os.environ.get("HANDKB_HOME") or user_cache_path("handkb")).expanduser()


def mediapipe_file(file: WheelFile) -> Path:
    return _fetched(file.path, file.sha256, _download_mediapipe)


def resnet50_file() -> Path:
    path = home() / "resnet50.a1_in1k.safetensors"
    return _fetched(path, RESNET50_SHA256, lambda: _download_resnet50(path))


def _fetched(path: Path, digest: str, download: Callable[[], None]) -> Path:
    """A damaged file is fetched again. Of several processes, one downloads and the others wait."""
    if not _intact(path, digest):
        with _download_lock():
            try:
                if not _intact(path, digest):
                    download()
            except DownloadError as error:
                if path.exists():
                    raise DownloadError(f"{path}: damaged, and {error}") from error
                raise
    return path


def _intact(path: Path, digest: str) -> bool:
    return path.is_file() and sha256(path) == digest


def _download_lock() -> FileLock:
    try:
        home().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DownloadError(f"{home()}: cannot create the cache ({error.strerror}); set HANDKB_HOME") from error
    return FileLock(home() / "download.lock")


def _download_mediapipe() -> None:
    """Take three files from Google's wheel. Fixed tags give the same wheel on any system, from the user's index."""
    advice = (
        f"Without a network, unzip {', '.join(file.member for file in MEDIAPIPE_FILES)} from the {MEDIAPIPE_WHEEL} "
        f"wheel and put those files directly in {home()}"
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "download", MEDIAPIPE_WHEEL, "--dest", folder, "--no-deps"]
        command += ["--only-binary=:all:", "--platform=manylinux_2_28_x86_64", "--python-version=3.11"]
        command += ["--retries=1", "--no-input", "--disable-pip-version-check", "--progress-bar=raw", "-vv"]
        if failure := _run_pip(command):
            raise DownloadError(f"cannot download MediaPipe's networks ({failure}). {advice}")
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            for file in MEDIAPIPE_FILES:
                extracted = Path(wheel.extract(file.member, folder))
                if not _intact(extracted, file.sha256):
                    raise DownloadError(f"{file.member}: the download has the wrong SHA-256. {advice}")
                write_bytes(file.path, extracted.read_bytes())


def _run_pip(command: list[str]) -> str | None:
    """Run pip behind our own progress bar. If it fails, return its first complaint of the network, or its last line.

    pip ends with "No matching distribution" whatever went wrong, and names the cause only when it is verbose.
    """
    last, cause, percent = "pip failed", None, 0
    with (
        progress("Downloading MediaPipe's networks (36 MB, once)", 100) as advance,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace") as pip,
    ):
        for line in pip.stdout or ():
            match line.split():
                case ["Progress", done, "of", total] if int(total) > 0:
                    advance(100 * int(done) // int(total) - percent)
                    percent = 100 * int(done) // int(total)
                case ["Could", "not", "fetch", "URL", *words]:
                    cause = cause or " ".join(words).removesuffix(" - skipping")
                case ["ERROR:", *words]:
                    last = " ".join(words)
    return (cause or last) if pip.returncode else None


def _download_resnet50(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    advice = f"Without a network, save model.safetensors of huggingface.co/{RESNET50_REPOSITORY} as {path}"
    with tempfile.TemporaryDirectory(dir=home()) as folder:
        try:
            downloaded = Path(hf_hub_download(RESNET50_REPOSITORY, "model.safetensors", local_dir=folder))
        except Exception as error:  # The client raises its HTTP library's errors as well as its own.
            raise DownloadError(f"cannot download ResNet-50 ({type(error).__name__}: {error}). {advice}") from error
        if not _intact(downloaded, RESNET50_SHA256):
            raise DownloadError(f"{RESNET50_REPOSITORY}: the download has the wrong SHA-256. {advice}")
        downloaded.replace(path)
