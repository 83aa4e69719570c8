from handkb import Tracker, track_video

for frame in track_video("clip.mp4"):  # Smoothed by earlier and later frames.
    for identity, hand in frame.hands:
        print(frame.time_s, identity, hand.side, hand.joints_m[0])

tracker = Tracker()  # Live: tracker.update(pixels, time_s) gives a frame's hands at once.
