"""The parts of the occlusion benchmark."""
