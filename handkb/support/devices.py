"""Where tensors live."""

import ctypes
import re
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING

from handkb.support.errors import InputError, needs_full_install

if TYPE_CHECKING:
    import torch


def is_cpu(name: str) -> bool:
    """Whether `choose_device` gives the CPU. Torch takes seconds to load, so it is asked only if there is a driver."""
    if name == "auto":
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return True
        if not find_spec("torch"):
            return True
    return name == "cpu" or choose_device(name).type == "cpu"


def choose_device(name: str) -> "torch.device":
    """`auto` is CUDA where there is one, and else the CPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"device is {name!r}; expected auto, cpu or cuda, the only kinds that handkb supports")
    with needs_full_install(f"device {name}"):
        import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name} was asked for, but torch finds {torch.cuda.device_count()} CUDA device(s)")
    return device
