"""The demo's Live tab: the webcam with the meshes on it. No frame is written to a file."""

import time
from dataclasses import dataclass

from handkb.demo.pictures import Parts, html
from handkb.demo.tables import verdicts
from handkb.estimate.estimator import HandEstimator
from handkb.export.overlay import preview
from handkb.imaging.photo import decode_photo
from handkb.track.tracker import Tracker

NO_HAND = "<p>No hand in sight.</p>"


@dataclass
class LiveView:
    """One visitor's tracker."""

    estimator: HandEstimator | None = None
    tracker: Tracker | None = None

    def shown(self, jpeg: bytes, estimator: HandEstimator) -> Parts:
        """The frame comes as the webcam sees it, and is shown as in a mirror."""
        if self.tracker is None or estimator is not self.estimator:
            self.estimator, self.tracker = estimator, Tracker(estimator)
        pixels = decode_photo(jpeg, "the webcam's frame").pixels
        tracked = self.tracker.update(pixels, time.perf_counter())
        hands = [hand for _, hand in tracked]
        return {
            "message": verdicts(hands) if hands else NO_HAND,
            "frame": html("results.frame", picture=preview(pixels, tracked, mirror=True, key=False)),
            "legend": html("results.legend", calibrated=bool(estimator.calibration.factors)),
        }
