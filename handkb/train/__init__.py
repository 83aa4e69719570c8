"""Training and calibrating hand checkpoints."""
