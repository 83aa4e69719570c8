"""The errors that a user can act on, each one line that names the file and the cause; and limits on inputs."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class HandkbError(Exception):
    """Base of every error that the command line and the demo show without a traceback."""


class InputError(HandkbError, ValueError):
    """A file, an array or an argument cannot be used."""


class CheckpointError(HandkbError):
    """Stored weights are missing, damaged, or made for another model or format."""


class DownloadError(HandkbError):
    """A pretrained file is not in the cache and cannot be fetched."""


class TrainingError(HandkbError):
    """Training cannot go on. The last saved state is intact."""


def unreadable(name: object, error: OSError | MemoryError) -> InputError:
    cause = "not enough memory to read it" if isinstance(error, MemoryError) else error.strerror
    return InputError(f"{name}: {(cause or 'cannot be read').lower()}")


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put a file's name before the message of any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


class DependencyError(HandkbError):
    """What was asked for needs a package that handkb-slim leaves out."""


@contextmanager
def needs_full_install(what: str) -> Iterator[None]:
    """Around imports of torch or Gradio, or of our modules that load them."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) == "handkb":
            raise
        python = f'"{sys.executable}"' if os.name == "nt" else shlex.quote(sys.executable)
        pip = f"{python} -m pip"  # A plain pip may belong to another Python.
        steps = 'install "./slim[demo]"' if package == "gradio" else f"uninstall -y handkb-slim && {pip} install ."
        raise DependencyError(
            f"{what} needs {package}, which is not installed; in handkb's folder: {pip} {steps}"
        ) from error


MAX_PHOTO_PIXELS, MAX_FRAME_PIXELS = 500_000_000, 140_000_000
"""Each limit is checked from a header or a file's size, before memory is spent."""
MAX_SIDE_PX = 65_500
"""JPEG's, which the overlay is written in."""
MAX_FRAMES = 2_000_000
MAX_PHOTO_BYTES, MAX_LABEL_BYTES = 4_000_000_000, 2_000_000_000
MAX_RECORD_BYTES = 16_000_000
"""One photo's labels, a camera, a manifest, or a run's settings."""


def check_bytes(name: object, size: int, most: int) -> None:
    if size > most:
        raise InputError(f"{name}: {size / 1e6:,.0f} MB is over the limit of {most / 1e6:,.0f} MB")


def check_pixels(name: object, width: int, height: int, most: int) -> None:
    if width * height > most or max(width, height) > MAX_SIDE_PX:
        limit = f"{most / 1e6:.0f} megapixels and {MAX_SIDE_PX:,} a side"
        raise InputError(f"{name}: {width} x {height} pixels is over the limit of {limit}")
