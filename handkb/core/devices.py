"""Where tensors live."""

import ctypes
import sys
from typing import TYPE_CHECKING

from handkb.core.errors import InputError

if TYPE_CHECKING:
    import torch


def is_cpu(name: str) -> bool:
    """Whether `choose_device` gives the CPU. Torch takes seconds to load, so it is asked only if there is a driver."""
    if name == "auto":
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return True
    return name == "cpu" or choose_device(name).type == "cpu"


def choose_device(name: str) -> "torch.device":
    """`auto` is CUDA where there is one, and else the CPU."""
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise InputError(f"device is {name!r}; expected auto, cpu or cuda") from error
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name} was asked for, but torch finds {torch.cuda.device_count()} CUDA device(s)")
    return device
