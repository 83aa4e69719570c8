"""Pictures of the open hand to train on, with exact labels."""
