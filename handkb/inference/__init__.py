"""From a photo to its hands."""
