"""handkb download"""

from handkb.estimate.estimator import HandEstimator
from handkb.runtime import downloads


def download(resnet50: bool = True) -> None:
    """Fetch and check the pretrained files. For a machine without a network, copy the folder that this names.

    Args:
        resnet50: Also fetch ResNet-50 (102 MB), which the default checkpoint does not need.
    """
    for file in downloads.MEDIAPIPE_FILES:
        print(downloads.mediapipe_file(file))
    HandEstimator(device="cpu")  # Translates the networks, for a cache that will be read-only.
    if resnet50:
        print(downloads.resnet50_file())
    print(f"For another machine, copy {downloads.home()} and set HANDKB_HOME to the copy.")
