"""From a photo to detections."""
