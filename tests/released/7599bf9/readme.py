from handkb import HandEstimator

for hand in HandEstimator().predict("photo.jpg"):
    print(hand.side, hand.verdict, hand.joints_m, hand.joint_radius_mm, hand.angles_deg["index_pip_flexion"])
