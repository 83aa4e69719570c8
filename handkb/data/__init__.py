"""Training data: keypoint labels, FreiHAND, synthetic hands and augmentation."""
