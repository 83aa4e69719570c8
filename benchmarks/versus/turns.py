"""Both read each photo in turn, so that a machine whose speed drifts slows both alike."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from handkb.detect.detector import HandDetector
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.imaging.photo import read_photo
from handkb.support.progress import track
from versus.peer import Peer, PeerHand

STAGES = {
    "palm detector": (HandDetector, "palms"),
    "framer": (HandDetector, "straightened"),
    "landmark network": (HandDetector, "look"),
    "pose and errors": (HandEstimator, "regress"),
}
WARM_UP = 3


class Turn(NamedTuple):
    ours: Hand | None
    theirs: PeerHand | None
    our_seconds: float
    their_seconds: float
    stages: dict[str, float]


def take_turns(estimator: HandEstimator, peer: Peer, paths: Sequence[Path], title: str) -> list[Turn]:
    """From the decoded photo, with no hint."""
    turns = []
    with _timed_stages() as spent:
        for path in track([*[paths[0]] * WARM_UP, *paths], title):
            photo = read_photo(path)
            theirs, their_seconds = peer(photo.pixels)
            spent.clear()
            started = time.perf_counter()
            hands = estimator.predict(photo)
            seconds = time.perf_counter() - started
            stages = {name: float(spent[name]) for name in STAGES} | {"the rest": seconds - spent.total()}
            turns.append(Turn(hands[0] if hands else None, theirs, seconds, their_seconds, stages))
    return turns[WARM_UP:]


def times_ms(turns: Sequence[Turn]) -> dict[str, Any]:
    """Medians."""
    ours, theirs = (1000 * np.median([(turn.our_seconds, turn.their_seconds) for turn in turns], 0)).tolist()
    stages = {name: 1000 * float(np.median([turn.stages[name] for turn in turns])) for name in turns[0].stages}
    return {"ours": ours, "theirs": theirs, "stages": stages}


@contextmanager
def _timed_stages() -> Iterator[Counter[str]]:
    spent: Any = Counter()

    def timed(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            started = time.perf_counter()
            result = method(*arguments, **options)
            spent[name] += time.perf_counter() - started
            return result

        return call

    with ExitStack() as stack:
        for name, (kind, method) in STAGES.items():
            stack.enter_context(patch.object(kind, method, timed(name, getattr(kind, method))))
        yield spent
