"""The model files of the browser package in `web/`.

Beside the networks, they hold a hand's way from the network's answer to its bounds. That is written here in torch, so
that it can be exported. Each public method of `Placing`, `Smoothing` and `Finishing` becomes a graph, and stands for
the NumPy code that its docstring names; `tests/test_web.py` holds the two together. An argument is the latest output of
that name, of the pose graph or of these. `linear` and `shift_m` are the parts of a `Posterior.placement`.
"""
