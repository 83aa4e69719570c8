"""FreiHAND-O, ARCTIC-O and their like: accuracy and uncertainty as a hand is hidden."""
