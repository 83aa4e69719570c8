"""Labels, data sets and augmentation."""
