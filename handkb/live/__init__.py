"""Live input and output: the newest frame of a camera, and its hands for a window, an avatar or a web page."""
