"""The Virtual Motion Capture protocol, which VTuber programs read: an avatar's bones as OSC messages over UDP."""

import logging
import socket
from collections.abc import Iterator

import numpy as np
from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message_builder import OscMessageBuilder

from handkb.estimate.hand import Hand
from handkb.export.avatars import ARM_BONES, VRM, ArmMotion, arm_rotations, rest_offsets_m
from handkb.hand.rig import Rig
from handkb.hand.skeleton import reflection
from handkb.live.addresses import resolve
from handkb.track.tracker import TrackedFrame

Message = tuple[str, list[str | int | float]]
_THUMB = {"ThumbMetacarpal": "ThumbProximal", "ThumbProximal": "ThumbIntermediate"}
"""Where Unity's names of bones differ from VRM's."""
PACKET_MESSAGES = 12
"""A bundle of this many fits one Ethernet frame."""
_log = logging.getLogger(__name__)


class VmcSender:
    """Sends the arms, hands and fingers of each frame. UDP needs no receiver, so one may come and go."""

    def __init__(self, address: str, rig: Rig) -> None:
        family, self._address = resolve("--vmc", address, socket.SOCK_DGRAM)
        self._socket, self._failed = socket.socket(family, socket.SOCK_DGRAM), False
        self._rig, self._offsets_m = rig, rest_offsets_m(rig, VRM)

    def send(self, frame: TrackedFrame) -> None:
        hands = {hand.side: hand for _, hand in reversed(frame.hands)}  # An avatar has one of a side: the oldest.
        messages: list[Message] = [message for hand in hands.values() for message in self._bones(hand)]
        messages += [("/VMC/Ext/OK", [1]), ("/VMC/Ext/T", [float(frame.time_s)])]
        try:
            for first in range(0, len(messages), PACKET_MESSAGES):
                self._socket.sendto(_bundle(messages[first : first + PACKET_MESSAGES]), self._address)
        except OSError as error:
            if not self._failed:
                _log.warning(f"--vmc: cannot send to {self._address[0]} ({error.strerror}); it keeps trying")
            self._failed = True

    def _bones(self, hand: Hand) -> Iterator[Message]:
        """Each against its parent, in Unity's axes, which are glTF's with x negated."""
        (arm := ArmMotion()).add(0, hand)
        turns = arm_rotations(arm, hand.side, self._rig, VRM)[0] * [1, -1, -1, 1]
        for name, turn in zip(ARM_BONES, turns, strict=True):
            offset_m = reflection(hand.side) @ self._offsets_m[name] * [-1, 1, 1]
            yield (
                "/VMC/Ext/Bone/Pos",
                [hand.side.capitalize() + _THUMB.get(name, name), *np.append(offset_m, turn).tolist()],
            )

    def close(self) -> None:
        self._socket.close()


def _bundle(messages: list[Message]) -> bytes:
    bundle = OscBundleBuilder(IMMEDIATELY)
    for address, values in messages:
        message = OscMessageBuilder(address)
        for value in values:
            message.add_arg(value)
        bundle.add_content(message.build())
    return bundle.build().dgram
