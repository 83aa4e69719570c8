"""handkb download"""

from collections.abc import Sequence

import tyro

from handkb.inference.estimator import HandEstimator
from handkb.network import pretrained


def download(resnet50: bool = True) -> None:
    """Fetch and check the pretrained files. For a machine without a network, copy the folder that this names.

    Args:
        resnet50: Also fetch ResNet-50 (102 MB), which the default checkpoint does not need.
    """
    for file in pretrained.MEDIAPIPE_FILES:
        print(pretrained.mediapipe_file(file))
    HandEstimator(device="cpu")  # Translates the networks, so that the first photo need not wait.
    if resnet50:
        print(pretrained.resnet50_file())
    print(f"For another machine, copy {pretrained.home()} and set HANDKB_HOME to the copy.")


def main(arguments: Sequence[str]) -> None:
    tyro.cli(download, prog="handkb download", args=arguments)
