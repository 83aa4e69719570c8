"""The method: knowledge priors and adaptive knowledge likelihoods for any task."""
