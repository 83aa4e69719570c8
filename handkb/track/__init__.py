"""From frames to identities and smooth motion."""
