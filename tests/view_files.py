"""Rendered views of a hand whose size and place are known, and the files of their rig."""

from functools import cache

import cv2
import numpy as np

from handkb import Camera
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig
from handkb.imaging.video import Frame, video_writer
from handkb.train.rendering.synthetic import Scene, photograph, stage, turned

LENS, CENTRE_M, SIZE = Camera(640, 640, 159.5, 159.5), np.array([0, 0, 0.65]), 1.3
RIG = OpenRig()


def pose_of_camera(degrees):
    """It has gone around the hand."""
    transform = np.eye(4)
    transform[:3, :3] = turned(0, 0, np.radians(degrees))
    transform[:3, 3] = CENTRE_M - transform[:3, :3] @ CENTRE_M
    return transform


POSES = [pose_of_camera(degrees) for degrees in (0, 55, -40)]


@cache
def shot(name, view):
    """A photo and the true joints of a hand that is larger than the model's."""
    hand = stage(RIG, gesture(name), np.zeros(10), POSES[view][:3, :3] @ turned(0.1, 0.1, -0.2), CENTRE_M / SIZE)
    image = photograph(Scene(hand, LENS, 320), np.random.default_rng(0), np.full((320, 320, 3), 70, np.uint8), 0.3)
    return image, SIZE * hand.joints_m


def anipose(path, poses=POSES[:2], distortion=0.0):
    tables = [
        f'[cam_{n}]\nname = "{"ab"[n]}"\nsize = [320, 320]\nmatrix = {LENS.matrix.tolist()}\n'
        f"distortions = [{distortion}, 0, 0, 0, 0]\nrotation = {cv2.Rodrigues(pose[:3, :3])[0].ravel().tolist()}\n"
        f"translation = {(1000 * pose[:3, 3]).tolist()}\n"
        for n, pose in enumerate(poses)
    ]
    path.write_text("\n".join([*tables, "[metadata]\nerror = 0.3\n"]))
    return path


def write_clip(path, images, times_s):
    with video_writer(path) as write:
        for image, time_s in zip(images, times_s, strict=True):
            write(Frame(image, time_s))
    return path
