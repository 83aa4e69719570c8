from handkb import HandEstimator

estimator = HandEstimator()  # checkpoint="default", device="auto"
for hand in estimator.predict("photo.jpg"):  # A path, a PIL image or an RGB array. Best first.
    print(hand.side, hand.joints_m[8], hand.joint_radius_mm[8], hand.angles_deg["index_pip_flexion"])
    mesh = estimator.rebuild(hand.pose, hand.shape, hand.T_camera_wrist, hand.side, hand.scale)

hand = estimator.from_keypoints(hand.keypoints_px, "right", size_px=(640, 480))  # Or camera=...
