"""Tasks other than hands, and the paper's experiments."""
