import json

import numpy as np

from handkb import Tracker
from handkb.imaging.video import read_video  # read_camera(0) gives a webcam's frames.

TIPS = {"thumb_tip": 4, "index_tip": 8, "middle_tip": 12, "ring_tip": 16}
R_robot_wrist = np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]])  # The robot: x out of its palm, z along its fingers.
ROBOT_LENGTH_M, MAX_RADIUS_MM = 0.25, 40

tracker, targets = Tracker(side="right", most=1), {}
for pixels, time_s in read_video("clip.mp4"):
    for _, hand in tracker.update(pixels, time_s):
        points = hand.wrist_frame_m @ R_robot_wrist.T * ROBOT_LENGTH_M / hand.length_m
        for name, n in TIPS.items():
            if hand.joint_radius_mm[n] < MAX_RADIUS_MM:
                targets[name] = points[n].tolist()
    print(json.dumps(targets))
