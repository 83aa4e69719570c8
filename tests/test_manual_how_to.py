"""The how-to pages on predicting, measuring and exporting, on tiny inputs.

Those on the webcam, the web, two phones, robots and many videos run beside the other tests of their subjects.
"""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from mano_files import TIPS
from manual_pages import blocks, commands, follow, installed_apart, text_of
from measures.set_poses import SET_POSES, SHAKE, TAP, Person
from view_files import anipose, shot, write_clip

from handkb import read_photo, read_rig

INDEX_TIP_IN_BLENDER = """
import json
from bpy_extras.object_utils import world_to_camera_view

bpy.ops.wm.open_mainfile(filepath="hands.blend")
scene, tips_px = bpy.context.scene, []
(armature,) = (each for each in scene.objects if each.type == "ARMATURE")
(tip,) = (bone for bone in armature.pose.bones if bone.name.endswith("index_tip"))
for frame in (scene.frame_start, scene.frame_end):
    scene.frame_set(frame)
    x, y, _ = world_to_camera_view(scene, scene.camera, armature.matrix_world @ tip.head)
    tips_px.append([x * scene.render.resolution_x - 0.5, (1 - y) * scene.render.resolution_y - 0.5])
skinned = [len(each.data.vertices) for each in scene.objects if each.find_armature() == armature]
with open("read.json", "w") as file:
    json.dump({"tips_px": tips_px, "bones": len(armature.pose.bones), "skinned": skinned}, file)
"""


def read(path):
    return json.loads(Path(path).read_text())


def lines_of(path):
    return list(map(json.loads, Path(path).read_text().splitlines()))


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def test_a_camera_and_a_length_narrow_the_distance(desk):
    widths_m = []
    for call in commands("docs/predicting.md"):
        follow(call)
        depth_m = read("out/photo.json")["hands"][0]["wrist_depth_m"]
        widths_m.append(depth_m["high"] - depth_m["low"])
    assert widths_m[1] < widths_m[0] / 2
    assert {path.name for path in desk.glob("out/clip.*")} == {"clip.jsonl", "clip.overlay.mp4", "clip.csv"}


def test_the_python_examples_find_the_right_hand(desk, capsys):
    names = {}
    shutil.copy("photo.jpg", "side.jpg")
    for code in blocks("docs/python.md", "python"):
        exec(code, names)
    assert capsys.readouterr().out.startswith("right ") and names["hand"].side == "right"


def test_views_are_fused_with_a_rig_and_without(desk):
    for view, (photo, clip) in enumerate([("photo.jpg", "a.mp4"), ("side.jpg", "b.mp4")]):
        PIL.Image.fromarray(image := shot("victory", view)[0]).save(photo)
        write_clip(desk / clip, [image] * 3, [0, 0.1, 0.2])
    anipose(desk / "calibration.toml")
    follow(*commands("docs/measuring.md"))
    for (hand,) in (read("out/photo.views.json")["hands"], lines_of("out/a.views.jsonl")[-1]["hands"]):
        assert len(hand["views"]) == 2 and all(hand["views"])
    assert np.abs(hand["joints_m"] - shot("victory", 0)[1]).mean() < 0.01


def test_the_references_rig_is_read(tmp_path):
    (rig,) = (block for block in blocks("docs/reference/files.md", "json") if "T_camera_world" in block)
    (tmp_path / "rig.json").write_text(rig)
    assert read_rig(tmp_path / "rig.json").names == ["left", "right"]


def test_a_therapist_gets_each_report(desk):
    """The fingers tap at 2.5 Hz, and the hand shakes at 5 Hz."""
    person, poses = Person(4, "right"), {"fist": "fist", "wrist": "wrist bend", "turn": "forearm turn"}
    clips = {name: person.performs(SET_POSES[pose], 5) for name, pose in poses.items()}
    for name, pose, rate, hertz in (("tap", TAP, 15, 2.5), ("rest", SHAKE, 25, 5)):
        times_s = np.arange(2.2 * rate) / rate
        clips[name] = person.moves(pose, (1 + np.cos(2 * np.pi * hertz * times_s)) / 2, times_s)
    for name, clip in clips.items():
        write_clip(desk / f"{name}.mp4", *zip(*clip.frames, strict=True))
    follow(*commands("docs/clinic.md"))
    assert "No. 17" in (desk / "june/fist.rom.html").read_text("utf-8")
    assert {"Index PIP", "Wrist", "Forearm"} <= {
        row["joint"] for row in rows_of("june/fist.rom.csv") if row["value_deg"]
    }
    assert {row["exceeds_error"] for row in rows_of("july/fist.rom.csv") if row["joint"] == "Index PIP"} == {"no"}
    values = {row["measure"]: row["value"] for row in rows_of("out/tap.tapping.csv") + rows_of("out/rest.tremor.csv")}
    assert [float(values[name]) for name in ("rate", "frequency")] == pytest.approx([2.5, 5], abs=0.2)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="Blender 5.0's module needs Python 3.11")
def test_in_blender_the_hand_moves_over_the_footage(desk):
    follow(*commands("docs/blender.md"))
    environment = os.environ | {"PYTHONPATH": str(installed_apart("bpy==5.0.1", "numpy<2"))}
    (script,) = blocks("docs/blender.md", "python")
    subprocess.run([sys.executable, "-c", script + INDEX_TIP_IN_BLENDER], check=True, env=environment)
    scene, (first, *_, last) = read("read.json"), lines_of("out/clip.jsonl")
    ours_px = [frame["hands"][0]["keypoints_px"][8] for frame in (first, last)]
    assert ours_px[1][0] - ours_px[0][0] > 20
    np.testing.assert_allclose(scene["tips_px"], ours_px, atol=1)
    assert (scene["bones"], scene["skinned"]) == (21, [1610])


def test_the_avatars_files_are_written(desk):
    follow(*commands("docs/exports.md", "handkb predict clip.mp4 --export"))
    assert [(desk / f"out/clip.{kind}").read_bytes()[:4] for kind in ("vrma", "mixamo.glb")] == [b"glTF"] * 2


def test_the_replay_in_smplx_lies_on_the_hand(desk, mano_file):
    shutil.copy(mano_file, desk)
    follow(*commands("docs/exports.md", "handkb predict photo.jpg --mano"))
    exec(*blocks("docs/exports.md", "python"), names := {})
    tips_m = np.array(read("out/photo.json")["hands"][0]["joints_m"])[4::4]
    assert np.linalg.norm(names["vertices_m"].detach().numpy()[TIPS] - tips_m, axis=-1).max() < 0.008


def test_the_recipe_for_an_exported_graphs_crops_cuts_them(estimator, examples):
    page, photo = text_of("docs/reference/files.md"), read_photo(examples["spread"])
    cut, locate = (re.search(rf"`([\w.]*\.{call}\(photo.*?)`", page)[1] for call in ("cut", "locate"))
    (found,) = eval(locate, names := {"estimator": estimator, "photo": photo})
    crop = eval(cut, names | {cut.partition(".")[0]: found})
    assert (crop.shape, crop.dtype) == ((224, 224, 3), np.uint8)
    wrist, knuckle = estimator.predict(crop)[0].keypoints_px[[0, 9]]
    assert wrist[1] - knuckle[1] > 3 * abs(wrist[0] - knuckle[0])  # The hand in it is upright.
