"""Choosing a hand model."""

from pathlib import Path

from handkb.hand.model import HandModel
from handkb.hand.open_hand import OpenHand


def load_hand(mano: Path | None = None) -> HandModel:
    """The user's MANO file if there is one, else the open hand."""
    if mano is None:
        return OpenHand()
    from handkb.hand.mano import Mano  # smplx has a non-commercial licence, so only MANO's users import it.

    return Mano(mano)
