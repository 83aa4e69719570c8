"""Damaged and oversized inputs, interruptions and a full disk: one clear line, and nothing half-written."""

import json
import pickle
import shutil
import signal
import subprocess
import sys

import av
import numpy as np
import pytest
import trimesh
from conftest import run
from photo_files import encoded, png_that_claims
from PIL import Image

from handkb import HandkbError, InputError
from handkb.hand.intrinsics import read_intrinsics
from handkb.imaging import video
from handkb.imaging.photo import read_photo
from handkb.runtime.manifest import find_checkpoint, read_manifest
from handkb.train.data.labels import read_labels


def command(*arguments, limit=None):
    """`handkb` in a process of its own, under a limit of the operating system's."""
    if limit and sys.platform != "linux":
        pytest.skip("needs Linux's limits on a process")
    limited = "import resource; resource.setrlimit(resource.RLIMIT_{0}, ({1}, {1})); ".format(*limit) if limit else ""
    script = f"{limited}from handkb.cli.main import main; raise SystemExit(main())"
    return [sys.executable, "-u", "-c", script, *map(str, arguments)]


def errors_of(*arguments, limit):
    result = subprocess.run(command(*arguments, limit=limit), capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    return result.stderr.splitlines()


def assert_whole(folder):
    assert not list(folder.rglob("*.partial*"))
    for path in folder.glob("[!.]*"):
        {".json": lambda p: json.loads(p.read_text()), ".glb": trimesh.load, ".jpg": read_photo}[path.suffix](path)


@pytest.fixture
def album(tmp_path, examples):
    (folder := tmp_path / "photos").mkdir()
    for number in range(6):
        shutil.copy(examples["spread"], folder / f"{number}.jpg")
    return folder


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF", "AVIF"])
def test_an_empty_cut_or_corrupt_photo_gets_one_line_and_the_batch_goes_on(album, capfd, kind):
    whole = encoded(read_photo(album / "0.jpg").pixels[::4, ::4], kind)
    damaged = {"1.jpg": b"", "2.jpg": whole[: len(whole) // 2], "3.jpg": whole[:14] + b"\xee" * 600}
    for name, content in damaged.items():
        (album / name).write_bytes(content)
    assert run("predict", album, "--out", album / "out") == 1
    for line, name in zip(capfd.readouterr().err.splitlines(), damaged, strict=True):
        assert line.startswith(f"handkb: {album / name}: ")
    assert sorted(path.stem for path in (album / "out").glob("*.json")) == ["0", "4", "5"]


def remuxed(clip, path, sound_s=0):
    with av.open(clip) as source, av.open(path, "w", options={"movflags": "+faststart"}) as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        sound = target.add_stream("aac", 8000, layout="mono") if sound_s else None
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_s), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            target.mux([*sound.encode(silence), *sound.encode()])
    return path


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_cut_video_is_named_but_one_whose_sound_goes_on_is_whole(clip, tmp_path, suffix):
    assert len(list(video.read_video(remuxed(clip, tmp_path / f"sound.{suffix}", sound_s=5)))) == 30
    content = remuxed(clip, path := tmp_path / f"cut.{suffix}").read_bytes()
    path.write_bytes(content[: len(content) * 6 // 10])
    with pytest.raises(InputError, match=f"cut.{suffix}: the video is cut short"):
        list(video.read_video(path))


@pytest.mark.parametrize("limit", ["MAX_FRAMES", "MAX_FRAME_PIXELS"])
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_video_over_a_limit_is_refused_even_if_its_header_has_no_count(clip, tmp_path, monkeypatch, limit, suffix):
    monkeypatch.setattr(video, limit, 20)
    with pytest.raises(InputError, match=f"a.{suffix}: .* is over the limit"):
        list(video.read_video(remuxed(clip, tmp_path / f"a.{suffix}")))


def test_oversized_inputs_are_refused_under_a_memory_cap(album, tmp_path, estimator):
    (album / "1.jpg").write_bytes(png_that_claims(60_000, 60_000))
    (album / "2.jpg").write_bytes(png_that_claims(22_000, 22_000))
    for path in (album / "3.jpg", tmp_path / "a.jsonl", tmp_path / "a.json"):
        with path.open("wb") as file:
            file.truncate(5_000_000_000)  # A hole, which takes no room on the disk.
    cap = ("DATA", 1_500_000_000)
    pixels, memory, size = errors_of("predict", album, "--out", tmp_path / "out", limit=cap)
    assert "1.jpg: 60000 x 60000 pixels is over the limit of 500 megapixels" in pixels
    assert "2.jpg: not enough memory" in memory and "3.jpg: 5,000 MB is over the limit" in size
    assert len(list((tmp_path / "out").glob("*.json"))) == 3
    for name in ("a.jsonl", "a.json"):
        assert errors_of("fit", tmp_path / name, limit=cap) == [
            f"handkb: {tmp_path / name}: 5,000 MB is over the limit of 2,000 MB"
        ]


@pytest.mark.parametrize("read", [read_labels, lambda p: read_intrinsics(str(p)), lambda p: read_manifest(p.parent)])
def test_small_files_have_a_smaller_limit(tmp_path, read):
    (path := tmp_path / "manifest.json").write_text("1" * 17_000_000)
    with pytest.raises(HandkbError, match="manifest.json.*over the limit of 16 MB"):
        read(path)


def test_a_200_megapixel_photo_passes_in_4_gb(examples, estimator, tmp_path):
    small = Image.open(examples["victory"]).crop((0, 0, 747, 560))
    small.resize((16_320, 12_240), Image.Resampling.NEAREST).save(tmp_path / "a.jpg")
    call = command("predict", tmp_path / "a.jpg", "--out", tmp_path, limit=("DATA", 4_000_000_000))
    assert subprocess.run(call, capture_output=True, check=True).stderr == b""
    (hand,), (expected,) = json.loads((tmp_path / "a.json").read_text())["hands"], estimator.predict(small)
    assert np.abs(np.divide(hand["keypoints_px"], 12_240 / 560) - expected.keypoints_px).mean() < 4


@pytest.mark.parametrize("name", ["manifest.json", "weights.safetensors", "detector.safetensors"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-300], lambda b: b[:90] + b"\xff\0" + b[92:]])
def test_a_damaged_checkpoint_gets_one_line(album, tmp_path, capsys, name, damage):
    path = shutil.copytree(find_checkpoint("default"), tmp_path / "mine") / name
    path.write_bytes(damage(path.read_bytes()))
    assert run("predict", album, "--checkpoint", path.parent, "--out", tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"handkb: {path}: ")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_batch_leaves_whole_files_and_resumes(album, tmp_path, estimator, capsys, stop):
    for number in range(6, 48):
        shutil.copy(album / "0.jpg", album / f"{number}.jpg")
    call, pipe = ("predict", album, "--out", out := tmp_path / "out"), subprocess.PIPE
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "  # A background job ignores it.
    arguments = command(*call)
    arguments[3] = heed + arguments[3]
    with subprocess.Popen(arguments, stdout=pipe, stderr=pipe, text=True) as process:
        process.stdout.readline()
        process.send_signal(stop)
        assert (process.communicate()[1], process.returncode) == ("handkb: interrupted\n", 130)
    assert_whole(out)
    assert 0 < (done := len(list(out.glob("*.json")))) < 48
    assert run(*call, "--resume") == 0
    assert capsys.readouterr().out.count("done before") == done and len(list(out.glob("[!.]*"))) == 3 * 48


def test_resuming_redoes_what_has_changed(album, clip, examples, tmp_path, capsys):
    call = ("predict", album, clip, "--out", out := tmp_path / "out", "--resume")
    assert run(*call) == 0
    capsys.readouterr()
    shutil.copy(examples["victory"], album / "1.jpg")
    (out / "2.json").write_text('{"format": 1, "pho')
    (out / "3.overlay.jpg").unlink()
    assert run(*call, "--overwrite") == 0
    kept = ["done before" in line for line in capsys.readouterr().out.splitlines()]
    assert kept == [True, False, False, False, True, True, True]
    assert run("predict", album / "0.jpg", "--out", out, "--resume", "--side", "left") == 0
    assert json.loads((out / "0.json").read_text())["hands"][0]["side"] == "left"


def test_a_users_own_json_beside_a_photo_is_not_overwritten(album, capsys):
    (album / "1.json").write_text('{"shapes": []}')
    assert run("predict", album, "--out", album) == 1
    assert "1.json: exists, and is not known as handkb's result" in capsys.readouterr().err
    assert (album / "1.json").read_text() == '{"shapes": []}' and len(list(album.glob("*.glb"))) == 5


def test_a_full_disk_stops_with_one_line_and_keeps_what_was_there(album, clip, tmp_path, estimator):
    """A limit on the size of files fails a write halfway, as a full disk does."""
    assert run("predict", album / "0.jpg", "--out", out := tmp_path / "out") == 0
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file() and path.suffix != ".lock"}
    for source, name in ((album, "0.overlay.jpg"), (clip, "clip.")):
        (line,) = errors_of("predict", source, "--out", out, limit=("FSIZE", 9000))
        assert line.startswith(f"handkb: {out / name}") and "partial" not in line
        assert {
            path: path.read_bytes() for path in out.rglob("*") if path.is_file() and path.suffix != ".lock"
        } == before
    (line,) = errors_of("label", album, "--out", tmp_path, limit=("FSIZE", 3500))
    assert "photos.jsonl: " in line and 0 < len(read_labels(tmp_path / "photos.jsonl").photos) < 6


def test_no_input_file_runs_code_or_opens_another(album, clip, tmp_path, capsys):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    np.savez(album / "truth.npz", names=np.array([Payload()]), joints_m=np.zeros((1, 21, 3)), side="left")
    checkpoint = shutil.copytree(find_checkpoint("default"), tmp_path / "mine")
    (checkpoint / "weights.safetensors").write_bytes(pickle.dumps(Payload()))
    (tmp_path / "k.yaml").write_text(f"!!python/object/apply:builtins.open ['{tmp_path / 'ran'}', 'w']")
    (tmp_path / "program.jpg").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\nshowpage\n")
    shutil.copy(clip, tmp_path)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile clip.mp4\n")
    calls = {
        "plain arrays": ("evaluate", album),
        "weights.safetensors: damaged": ("predict", album, "--checkpoint", checkpoint),
        "k.yaml: ": ("predict", album, "--intrinsics", tmp_path / "k.yaml"),
        "program.jpg: not an image": ("predict", tmp_path / "program.jpg"),
        "list.mp4: not a readable": ("predict", tmp_path / "list.mp4"),
    }
    for words, call in calls.items():
        assert run(*call, "--out", tmp_path / "out") == 1 and words in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_a_file_name_stays_out_of_csv_cells(examples, tmp_path):
    shutil.copy(examples["spread"], path := tmp_path / "=SUM(1,2).jpg")
    assert run("predict", path, "--out", tmp_path, "--export", "csv") == 0
    header, row = path.with_suffix(".csv").read_text().splitlines()
    assert header.count(",") == row.count(",") and "=" not in header + row
