"""Video files as cameras and programs write them: cut short, turned or mirrored, and with odd metadata."""

import io
import json
import struct

import av
import cv2
import numpy as np
import pytest
from conftest import CLIP_GAP, CLIP_TIMES_S, run
from PIL import Image

from handkb import InputError, read_video
from handkb.export.exports import EXPORTS

FRAMES, ONE = 30, 1 << 16
KINDS = {
    "index first.mp4": ("libx264", {"movflags": "+faststart"}),
    "fragments.mp4": ("libx264", {"movflags": "frag_keyframe+empty_moov"}),
    "index last.mp4": ("libx264", {}),
    "index last.mov": ("mpeg4", {}),
    "a.mkv": ("libx264", {}),
    "a.webm": ("libvpx", {}),
    "as a browser records.webm": ("libvpx", {"live": "1"}),
    "a.avi": ("mpeg4", {}),
    "a.ts": ("libx264", {}),
    "a.m2ts": ("libx264", {}),
    "a.mpg": ("mpeg2video", {}),
    "a.wmv": ("wmv2", {}),
    "a.flv": ("flv", {}),
}


def written(path, codec="libx264", options=None, frames=FRAMES, title="a clip"):
    """A second of noise, so that every frame takes room."""
    with av.open(path, "w", options=options or {}) as file:
        file.metadata["title"] = title
        stream = file.add_stream(codec, 30, width=96, height=64, gop_size=10)
        for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(frames, 64, 96, 3), dtype="u1")):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path.read_bytes()


def frames_before_the_error(path):
    frames = []
    with pytest.raises(InputError, match=f"{path.name}: the video is cut short"):
        frames.extend(read_video(path))
    return len(frames)


@pytest.mark.parametrize("name", KINDS)
def test_a_cut_file_gives_what_it_holds_and_then_says_that_it_is_cut(tmp_path, name):
    whole = written(path := tmp_path / name, *KINDS[name])
    assert len(list(read_video(path))) == FRAMES
    with av.open(path) as file:
        starts = [packet.pos or 0 for packet in file.demux() if packet.size]
    starts = np.maximum.accumulate(starts)  # Some containers put several frames into one packet.
    for share in (0.31, 0.47, 0.63, 0.79, 0.9):
        kept = int(share * len(whole))
        if name == "fragments.mp4":  # FFmpeg opens none of a file that ends within a fragment's index.
            kept = starts[starts < kept].max() + 100
        path.write_bytes(whole[:kept])
        begun = 0 if "index last" in name else (starts < kept).sum()
        assert begun - (4 if name in ("a.mpg", "a.wmv") else 1) <= frames_before_the_error(path) <= begun


def test_a_transport_stream_that_is_cut_between_two_packets_ends_in_half_a_frame(tmp_path):
    whole = written(path := tmp_path / "a.ts")
    with av.open(path) as file:
        start = list(file.demux())[20].pos
    path.write_bytes(whole[: start + 5 * 188])
    assert frames_before_the_error(path) == 21


def test_a_recording_that_was_never_finished_is_cut(tmp_path):
    whole = written(path := tmp_path / "a.mp4")
    pictures, index = whole.index(b"mdat"), whole.rindex(b"moov") - 4
    path.write_bytes(whole[: pictures - 4] + bytes(4) + whole[pictures:index])
    assert frames_before_the_error(path) == 0


@pytest.mark.parametrize("name", ["index last.mp4", "a.mkv", "a.avi", "a.wmv"])
def test_what_a_camera_appends_is_no_cut(tmp_path, name):
    (path := tmp_path / name).write_bytes(written(path, *KINDS[name]) + b"the maker's own trailer" * 9)
    assert len(list(read_video(path))) == FRAMES


def test_a_real_cut_clip_is_noticed(data):
    assert frames_before_the_error(data / "cases/cut_measure/longcut.mp4") > 90


@pytest.mark.parametrize(
    "matrix", [(a, 0, 0, d) for a in (1, -1) for d in (1, -1)] + [(0, b, c, 0) for b in (1, -1) for c in (1, -1)]
)
def test_all_eight_display_matrices_are_obeyed(tmp_path, matrix):
    """By MP4's standard, the stored pixel (x, y) is shown at (a x + c y, b x + d y)."""
    content, (a, b, c, d) = bytearray(written(path := tmp_path / "a.mp4", frames=2)), matrix
    stored = list(read_video(path))[-1].pixels
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, a * ONE, b * ONE, 0, c * ONE, d * ONE)
    path.write_bytes(content)
    y, x = np.indices(stored.shape[:2])
    columns, rows = a * x + c * y, b * x + d * y
    shown, flipped = (list(read_video(path, mirrored))[-1].pixels for mirrored in (False, True))
    np.testing.assert_array_equal(shown[rows - rows.min(), columns - columns.min()], stored)
    np.testing.assert_array_equal(flipped, shown[:, ::-1])


def test_a_real_clip_that_its_matrix_mirrors_gives_the_plain_ones_hand(data, tmp_path):
    assert run("predict", data / "cases/codecs/mirror_matrix.mp4", "--mirrored", "--out", tmp_path) == 0
    assert run("predict", data / "cases/codecs/plain.mp4", "--out", tmp_path) == 0
    mirrored, plain = (
        json.loads((tmp_path / f"{name}.jsonl").read_text().splitlines()[-1])["hands"][0]
        for name in ("mirror_matrix", "plain")
    )
    assert mirrored["side"] == "right"
    np.testing.assert_allclose(mirrored["keypoints_px"], plain["keypoints_px"], atol=0.1)


def test_a_title_that_is_not_utf_8_is_no_obstacle(tmp_path):
    (path := tmp_path / "a.avi").write_bytes(written(path, "mpeg4", title="cafe").replace(b"cafe", b"caf\xe9"))
    assert len(list(read_video(path))) == FRAMES


def test_a_still_cameras_motion_jpeg_with_exif_in_each_frame_is_read(tmp_path):
    (exif := Image.Exif())[0x010F] = "a maker"
    Image.new("RGB", (96, 64), "teal").save(jpeg := io.BytesIO(), "JPEG", exif=exif)
    with av.open(path := tmp_path / "a.avi", "w") as file:
        stream = file.add_stream("mjpeg", 30, width=96, height=64, pix_fmt="yuvj420p")
        file.start_encoding()
        for number in range(3):
            packet = av.Packet(jpeg.getvalue())
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, stream.time_base, number, number
            file.mux(packet)
    assert [np.abs(pixels - [0, 128, 128]).max() < 5 for pixels, _ in read_video(path)] == [True] * 3


@pytest.mark.parametrize("name", ["plain.mp4", "latin1_title.avi"])
def test_real_clips_give_as_many_frames_as_opencv_reads(data, name):
    count = cv2.VideoCapture(str(path := data / "cases/codecs" / name)).get(cv2.CAP_PROP_FRAME_COUNT)
    assert len(list(read_video(path))) == count > 0


def test_a_clip_comes_out_with_every_export_and_an_overlay_at_its_own_times(clip, tmp_path):
    assert run("predict", clip, "--out", tmp_path, "--export", *EXPORTS) == 0
    lines = [json.loads(line) for line in (tmp_path / "clip.jsonl").read_text().splitlines()]
    assert [line["frame"] for line in lines if not line["hands"]] == list(CLIP_GAP)
    overlay = list(read_video(tmp_path / "clip.overlay.mp4"))
    np.testing.assert_allclose([frame.time_s for frame in overlay], CLIP_TIMES_S, atol=1e-4)
