"""Runs in MediaPipe's own environment, which has no handkb.

Given a photo, it prints the landmarks. Given none, it answers each line of its input, the path of a saved RGB array,
with a line of JSON. With --tracking, those arrays are the frames of one video.
"""

import json
import sys
import time

import cv2
import mediapipe
import numpy as np

if __name__ == "__main__":
    photos = [] if (tracking := sys.argv[1:] == ["--tracking"]) else sys.argv[1:]
    with mediapipe.solutions.hands.Hands(static_image_mode=not tracking) as network:
        for path in photos:
            print(network.process(cv2.cvtColor(np.asarray(cv2.imread(path)), cv2.COLOR_BGR2RGB)).multi_hand_landmarks)
        for line in () if photos else sys.stdin:
            pixels = np.load(json.loads(line))
            started = time.perf_counter()
            result = network.process(pixels)
            seconds, hands = time.perf_counter() - started, []
            for n, seen in enumerate(result.multi_hand_landmarks or ()):
                flat, world = seen.landmark, result.multi_hand_world_landmarks[n].landmark
                hand = {
                    # It takes every photo for a mirrored one.
                    "side": "right" if result.multi_handedness[n].classification[0].label == "Left" else "left",
                    "keypoints_px": [[p.x * pixels.shape[1] - 0.5, p.y * pixels.shape[0] - 0.5] for p in flat],
                    "joints_m": [[p.x, p.y, p.z] for p in world],
                }
                hands.append(hand)
            print(json.dumps({"seconds": seconds, "hands": hands}), flush=True)
