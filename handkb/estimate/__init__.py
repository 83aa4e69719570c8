"""From detections or keypoints to a `Hand`."""
