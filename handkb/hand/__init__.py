"""Hand models: skeleton, anatomy, skinning and cameras."""
