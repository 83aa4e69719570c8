"""Partners: for some views of a batch, another view that must agree with it. That is knowledge, and needs no label."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from handkb.core.task import Tensors
from handkb.train.data.examples import Examples

Rule = Literal["copies", "cameras", "frames", "clip"]
RULES = ("wrist", "copies", "cameras", "frames", "clip")
"""The first is for hands of one instant that have 3D labels. The first three pair views of one moment."""
PAIRED = 6
"""At most one row in this many gets a partner."""


@dataclass(frozen=True)
class Partners:
    rows: np.ndarray
    """Those of the feature cache that are trained on."""
    keys: np.ndarray
    """For each rule and example, a number that its partners share, or -1. Under "frames" theirs is one off."""

    @classmethod
    def of(cls, examples: Examples, rows: np.ndarray, rules: Collection[str]) -> "Partners | None":
        """None if no example can have a partner under these `rules`."""
        unknown = np.full(len(examples), -1)
        instants, frames = (unknown if each is None else each for each in (examples.instants, examples.frames))
        is_flat = unknown < 0 if examples.joints_px is None else np.isnan(examples.joints_px[:, 0, 0])
        photos = np.column_stack([examples.group, np.nan_to_num(examples.keypoints_px).sum(1)])
        clips = np.where(is_flat & (frames >= 0), 2 * examples.album + examples.left, -1)
        keys = {
            "wrist": np.where(is_flat, -1, instants),
            "copies": np.where(is_flat, np.unique(photos, axis=0, return_inverse=True)[1].ravel(), -1),
            "cameras": np.where(is_flat, instants, -1),
            "frames": np.where(clips >= 0, (clips << 32) + frames + 1, -1),
            "clip": clips,
        }
        table = np.array([keys[rule] if rule in rules else unknown for rule in RULES])
        return cls(rows, table) if table.max() >= 0 else None

    def joined(self, rows: np.ndarray, draw: int) -> tuple[np.ndarray, Tensors]:
        """The longer batch; and for each of its rows the place of its partner, or else its own, and their rule."""
        count, added, places, rules = self.keys.shape[1], list[int](), list(range(len(rows))), [0] * len(rows)
        for place in np.flatnonzero(self.keys[:, rows % count].max(0) >= 0)[: len(rows) // PAIRED]:
            random, keys = np.random.default_rng([draw, rows[place]]), self.keys[:, rows[place] % count]
            rule = random.choice(np.flatnonzero(keys >= 0))
            fits = np.abs(self.keys[rule, self.rows % count] - keys[rule]) == (RULES[rule] == "frames")
            if len(others := self.rows[fits & (self.rows != rows[place])]):
                added.append(random.choice(others))
                places[place], rules[place] = len(places), rule
                places.append(place)
                rules.append(rule)
        return np.append(rows, added).astype(int), {"partners": torch.tensor(places), "rules": torch.tensor(rules)}
