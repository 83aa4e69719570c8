"""Commands beside a user's files, over their own earlier results, and resumed."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from conftest import ROOT, run

from handkb import InputError, read_photo
from handkb.export.exports import Exports
from handkb.imaging.video import Frame, video_writer
from handkb.runtime.manifest import find_checkpoint
from handkb.track.tracker import TrackedFrame, TrackedHand

STORED = ROOT / "tests/stored/format-1-8f6ad1d"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in ("victory.jpg", "spread.jpg", "clip.mp4"):
        shutil.copy(STORED / name, tmp_path)
    PIL.Image.new("RGB", (64, 64), "teal").save(tmp_path / "wall.png")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def held(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def test_predict_leaves_a_users_files_and_does_the_other_inputs(folder, capsys):
    mine = ["wall.glb", "victory.obj", "clip.csv"]
    for name in mine:
        (folder / name).write_text("mine")
    before = held(folder)
    call = ("predict", "wall.png", "victory.jpg", "spread.jpg", "clip.mp4", "--out", ".", "--export", "obj")
    assert run(*call) == 1
    for line, name in zip(capsys.readouterr().err.splitlines(), mine, strict=True):
        assert f"{name}: exists" in line and "--overwrite" in line
    assert before.items() < held(folder).items()
    assert {name.split(".")[0] for name in held(folder).keys() - before.keys()} == {"spread"}
    assert run("predict", "victory.jpg", "--out", ".", "--export", "obj", "--overwrite") == 0
    assert (folder / "victory.obj").read_text() != "mine"


@pytest.mark.parametrize("name", ["victory.json", "victory.overlay.jpg"])
def test_even_overwrite_spares_what_the_call_reads(folder, capsys, name):
    (folder / "victory.json").write_text('{"fx": 300, "fy": 300, "cx": 100, "cy": 100}')
    shutil.copy("spread.jpg", "victory.overlay.jpg")
    before, given = held(folder)[name], ("--intrinsics", name) if name.endswith("json") else (name,)
    assert run("predict", "victory.jpg", *given, "--out", ".", "--overwrite") == 1
    assert f"{name}: is read by this command" in capsys.readouterr().err and held(folder)[name] == before


def test_resume_sees_exports_a_lens_file_and_the_calibration(folder, capsys):
    manifest = shutil.copytree(find_checkpoint("default"), folder / "mine") / "manifest.json"
    (folder / "lens.txt").write_text("300 300 100 100")

    def kept(*more):
        assert run("predict", "victory.jpg", "--resume", "--checkpoint", "mine", "--intrinsics", "lens.txt", *more) == 0
        return "done before" in capsys.readouterr().out

    assert [kept(), kept(), kept("--export", "bvh"), kept("--export", "bvh")] == [False, True, False, True]
    (folder / "out/victory.hand_1_right.bvh").unlink()
    assert not kept("--export", "bvh") and "victory.hand_1_right.bvh" in held(folder / "out")
    (folder / "lens.txt").write_text("400 400 100 100")
    assert not kept() and "victory.hand_1_right.bvh" not in held(folder / "out")
    fields = json.loads(manifest.read_text())
    fields["fitted"]["calibration"]["wrist"] *= 2
    manifest.write_text(json.dumps(fields))
    assert not kept()


def test_views_resume_and_refuse_another_second_view(folder, capsys):
    shutil.copy("victory.jpg", "side.jpg")
    call = ("predict", "--views", "victory.jpg", "side.jpg", "--resume")
    assert run(*call) == run(*call) == 0
    assert ["done before" in line for line in capsys.readouterr().out.splitlines()] == [False, True]
    before = held(folder / "out")
    shutil.copy("spread.jpg", "side.jpg")
    assert run(*call) == 1 and "result of another input" in capsys.readouterr().err
    assert held(folder / "out") == before and "victory.views.2.overlay.jpg" in before


def test_results_without_a_receipt_are_replaced_only_if_they_prove_ours(folder, capsys):
    def over_stored(source, change=lambda out: None):
        shutil.rmtree(out := folder / "out", ignore_errors=True)
        shutil.copytree(STORED / "results", out, copy_function=shutil.copyfile)
        change(out)
        before, status = held(out), run("predict", source, "--side", "right")
        assert (held(out) == before) == bool(status)
        return status

    assert over_stored("victory.jpg") == over_stored("clip.mp4") == 0
    assert over_stored("clip.mp4", lambda out: (out / "clip.csv").write_text("frame,note")) == 1
    assert over_stored("victory.jpg", lambda out: os.utime(out / "victory.overlay.jpg", (4e9, 4e9))) == 1
    shutil.copy("spread.jpg", "victory.jpg")
    assert over_stored("victory.jpg") == 1


def test_a_cut_clip_leaves_no_file(folder, clip, capsys):
    from test_faults import remuxed

    content = remuxed(clip, folder / "cut.mkv").read_bytes()
    (folder / "cut.mkv").write_bytes(content[: len(content) * 6 // 10])
    assert run("predict", "cut.mkv", "--export", "npz") == 1
    assert "cut short" in capsys.readouterr().err and not held(folder / "out")


def test_no_smooth_gives_the_trackers_plain_readings(folder, estimator):
    from handkb import Tracker, read_video

    pixels = read_photo("victory.jpg").pixels
    with video_writer(folder / "noisy.mp4") as write:
        for number, noise in enumerate(np.random.default_rng(0).normal(0, 12, (8, *pixels.shape))):
            write(Frame((pixels + noise).clip(0, 255).astype(np.uint8), number / 30))
    plain = [frame.hands[0].hand.joints_m for frame in Tracker(estimator, smooth=False).run(read_video("noisy.mp4"))]
    for flag in ("--smooth", "--no-smooth"):
        assert run("predict", "noisy.mp4", flag, "--resume") == 0
        lines = (folder / "out/noisy.jsonl").read_text().splitlines()
        joints_m = [json.loads(line)["hands"][0]["joints_m"] for line in lines]
        assert np.allclose(joints_m, plain, 0, 1e-6) == (flag == "--no-smooth")


@pytest.mark.parametrize("kind", ["pose", "bvh"])
@pytest.mark.parametrize("times_s", [(0, 0.03, 0.06, 36_000), (0, 1e-4, 2e-4, 3e-4, 200)])
def test_uneven_times_are_not_resampled_into_a_huge_file(folder, estimator, kind, times_s):
    exports, (hand,) = Exports([kind], estimator, still=False), estimator.predict("victory.jpg")
    with pytest.raises(InputError, match="over the limit"):
        for number, time_s in enumerate(times_s):
            exports.add(TrackedFrame(number, time_s, [TrackedHand(1, hand)]))
        exports.write(folder / "a")


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (("label", "set", "--out", "."), "set.jsonl"),
        (("label", "made/set.jsonl", "--convert", "--out", "."), "set.jsonl.jsonl"),
        (("evaluate", "set", "--out", "scores.json"), "scores.json"),
        (("occlude", "set", "--out", ".", "--occlusions", "blur-1"), "blur-1/victory.png"),
    ],
)
def test_other_commands_refuse_a_users_file_and_run_again_over_their_own(folder, estimator, capsys, call, name):
    (folder / "set").mkdir()
    shutil.copy("victory.jpg", "set")
    np.savez(
        "set/truth.npz", names=["victory.jpg"], joints_m=[estimator.predict("victory.jpg")[0].joints_m], side="right"
    )
    if "--convert" in call:
        assert run("label", "set", "--out", "made") == 0
    (mine := folder / name).parent.mkdir(exist_ok=True)
    mine.write_text('{"format": 1, "photos": "set", "labeller": "me"}\n')
    before = mine.read_bytes()
    assert run(*call) == 1 and "--overwrite" in capsys.readouterr().err and mine.read_bytes() == before
    assert run(*call, "--overwrite") == run(*call) == 0 and mine.read_bytes() != before
    if call[0] == "label":
        assert json.loads(mine.read_text().splitlines()[0])["photos"] == "set"
    else:
        shutil.copy("spread.jpg", "set/victory.jpg")
        assert run(*call) == 1 and "another input" in capsys.readouterr().err


def test_an_uncalibrated_hand_never_claims_90_percent(folder, estimator, monkeypatch, capsys):
    from handkb.export import colours, glb, overlay
    from handkb.export.results import write_results

    def drawn(calibrated):
        glb._legend_png.cache_clear(), overlay._legend.cache_clear()
        texts, text = [], colours.PIL.ImageDraw.ImageDraw.text
        with monkeypatch.context() as patch:
            patch.setattr("PIL.ImageDraw.ImageDraw.text", lambda *a, **k: (texts.append(a[2]), text(*a, **k)))
            files = write_results(folder / "a", pixels, [replace(hand, calibrated=calibrated)], {})
        assert json.loads(files["json"].read_text())["hands"][0]["calibrated"] is calibrated
        return [sum(words in text for text in texts) for words in ("90 %", "uncalibrated")]

    (hand,) = estimator.predict(pixels := read_photo("victory.jpg").pixels)
    assert (drawn(True), drawn(False)) == ([2, 0], [0, 2])

    manifest = shutil.copytree(find_checkpoint("default"), folder / "mine") / "manifest.json"
    fields = json.loads(manifest.read_text())
    fields["fitted"]["weights_sha256"] = "of other weights"
    manifest.write_text(json.dumps(fields))
    np.savez("truth.npz", names=["victory.jpg"], joints_m=[hand.joints_m], side="right")
    assert run("evaluate", ".", "--checkpoint", "mine") == 0
    printed = capsys.readouterr().out
    assert "uncalibrated radius" in printed and "90 %" not in printed


@pytest.mark.skipif(os.name == "nt", reason="needs a terminal, and a name that Windows forbids")
def test_no_code_in_a_name_reaches_a_terminal(folder):
    import pty
    import subprocess
    import sys

    script = """
import logging, time
from handkb.cli.reporting import guarded
from handkb.support.progress import progress
def command(name="[/b]\\x1b]0;title\\x07\\x9b2J"):
    print("before", name)
    logging.getLogger("handkb").info("logged %s", name)
    with progress("bar" + name, 1):
        print("during", name)
        time.sleep(0.2)
guarded(command)
"""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200", "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", script], stdout=theirs, stderr=theirs, env=environment, check=True)
    os.write(theirs, b"the end")
    shown = b""
    while not shown.endswith(b"the end"):
        shown += os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    for place in ("before ", "logged ", "bar", "during "):
        assert rf"{place}[/b]\x1b]0;title\x07\x9b2J" in shown.decode()
    assert b"\x1b]" not in shown and b"\x07" not in shown
