"""`handkb stream` with real servers and receivers, all on loopback."""

import io
import json
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
import PIL.Image
import pytest
from conftest import CLIP_TIMES_S, run
from pythonosc.osc_packet import OscPacket
from scipy.spatial.transform import Rotation
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from handkb import InputError, read_photo, read_video
from handkb.imaging.video import Frame, video_writer
from handkb.live import sources
from handkb.live.vmc import VmcSender
from handkb.live.websocket import WebSocketSender
from handkb.track.tracker import TrackedFrame, TrackedHand


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(content_type, parts, status=200):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            with suppress(OSError):
                for part in parts:
                    self.wfile.write(part)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://me:secret@127.0.0.1:{server.server_port}/video"
        server.shutdown()


def test_a_slow_consumer_gets_the_newest_frame_and_then_the_sources_error():
    first_taken, all_read = threading.Event(), threading.Event()

    def frames():
        yield Frame(None, 0)
        assert first_taken.wait(30)
        yield from (Frame(None, n) for n in range(1, 9))
        all_read.set()
        raise InputError("cut short")

    arrivals = sources.newest(frames())
    assert next(arrivals).number == 0
    first_taken.set()
    assert all_read.wait(30) and next(arrivals).number == 8
    with pytest.raises(InputError, match="cut short"):
        next(arrivals)


def test_a_phones_motion_jpeg_is_tracked_and_its_end_is_said_without_its_password(clip, capsys):
    PIL.Image.fromarray(next(read_video(clip)).pixels).save(jpeg := io.BytesIO(), "JPEG")
    part = b"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (jpeg.tell(), jpeg.getvalue())
    with serving("multipart/x-mixed-replace; boundary=cut", [part] * 20) as address:
        assert run("stream", address) == 0
    out, said = capsys.readouterr()
    last = json.loads(out.splitlines()[-1])
    assert (last["frame"], last["hands"][0]["side"]) == (19, "right")
    assert "stopped sending frames" in said and "of 20 frames; a median of" in said and "secret" not in said


def test_a_video_on_a_server_keeps_its_times(clip):
    with serving("video/mp4", [clip.read_bytes()]) as address:
        assert [frame.time_s for frame in sources.read_address(address)] == pytest.approx(CLIP_TIMES_S, abs=1e-3)


@pytest.mark.parametrize("kind", ["page", "missing", "playlist"])
def test_an_address_without_video_is_named(kind, clip, capsys):
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{clip.as_uri()}\n#EXT-X-ENDLIST\n".encode()
    content = ("application/x-mpegurl", [playlist]) if kind == "playlist" else ("text/html", [b"<p>Camera</p>"])
    with serving(*content, 404 if kind == "missing" else 200) as address:
        assert run("stream", address) == 1
    out, said = capsys.readouterr()
    assert not out and "/video: cannot be read as video" in said and "secret" not in said


@pytest.mark.parametrize("flag", ["--vmc", "--websocket"])
@pytest.mark.parametrize("address", ["127.0.0.1", "70000", ""])
def test_an_output_without_a_port_is_refused(flag, address, clip, capsys):
    assert run("stream", clip, flag, address) == 1 and "expected PORT or HOST:PORT" in capsys.readouterr().err


def test_a_port_in_use_and_another_scheme_are_refused(clip, capsys):
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert run("stream", clip, "--websocket", other.getsockname()[1]) == run("stream", clip.as_uri()) == 1
    assert all(map(capsys.readouterr().err.__contains__, ("cannot listen there", "starts with http")))


def received(receiver):
    """The messages of one frame, which ends with its time."""
    messages = []
    while not messages or messages[-1].address != "/VMC/Ext/T":
        assert len(packet := receiver.recv(65536)) < 1400
        messages += [each.message for each in OscPacket(packet).messages]
    return messages


@pytest.fixture
def receiver():
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(30)
        yield udp


@pytest.mark.parametrize("side", ["left", "right"])
def test_unitys_skeleton_under_the_vmc_bones_points_each_digit_as_the_hand_does(estimator, examples, receiver, side):
    (hand,) = estimator.predict(read_photo(examples["victory"]).pixels[:, :: 1 if side == "right" else -1])
    with closing(VmcSender(str(receiver.getsockname()[1]), estimator.rig)) as sender:
        sender.send(TrackedFrame(0, 1.5, [TrackedHand(1, hand), TrackedHand(2, replace(hand, bone_rotations=None))]))
    *messages, ok, time_s = received(receiver)
    assert (ok.address, ok.params, time_s.params, len(messages)) == ("/VMC/Ext/OK", [1], [1.5], 18)
    bones = {name.removeprefix(side.capitalize()): np.array(rest) for name, *rest in (m.params for m in messages)}
    assert bones["Hand"][0] == pytest.approx(0.27 if side == "right" else -0.27)  # In Unity, its right is +x.
    for number, digit in enumerate(("Thumb", "Index", "Middle", "Ring", "Little")):
        turn, places_m = Rotation.identity(), []
        for name in ("UpperArm", "LowerArm", "Hand", digit + "Proximal", digit + "Intermediate", digit + "Distal"):
            places_m.append(turn.apply(bones[name][:3]))
            turn *= Rotation.from_quat(bones[name][3:])
        # The avatar faces +z, at the camera. So the camera's right is its left, and the camera's down is its -y.
        true_m = -np.diff(hand.joints_m[1 + 4 * number : 4 + 4 * number], axis=0)
        cosines = (true_m * places_m[4:]).sum(1) / np.prod(np.linalg.norm([true_m, places_m[4:]], axis=-1), 0)
        assert cosines.min() > np.cos(np.radians(3))


def test_a_stream_feeds_both_receivers_and_outlasts_one_that_leaves(tmp_path, clip, receiver, capsys):
    port, first, pixels = free_port(), [], next(read_video(clip)).pixels
    with video_writer(still := tmp_path / "still.mp4") as write:
        for number in range(40):
            write(Frame(pixels, number / 10))

    def listen():
        received(receiver)
        receiver.close()
        with connect(f"ws://127.0.0.1:{port}", proxy=None) as page:
            first.append(json.loads(page.recv(30)))

    (thread := threading.Thread(target=listen)).start()
    assert run("stream", still, "--websocket", port, "--vmc", f"127.0.0.1:{receiver.getsockname()[1]}") == 0
    thread.join()
    (hand,), (out, said) = first[0]["hands"], capsys.readouterr()
    assert (hand["side"], np.shape(hand["bone_rotations"])) == ("right", (16, 3, 3))
    assert not out and "of 40 frames" in said


def test_the_websocket_is_for_this_machine_and_named_sites_alone():
    address = f"ws://127.0.0.1:{(port := free_port())}"
    with closing(WebSocketSender(str(port), ["https://mine.example/"])) as sender:
        assert sender._server.socket.getsockname()[0] == "127.0.0.1"
        sender.send("hands")
        for origin in ("http://localhost:5173", "https://mine.example"):
            with connect(address, origin=origin, proxy=None) as page:
                assert page.recv(30) == "hands"
        for origin in ("https://other.example", "http://localhost.other.example", "null"):
            with pytest.raises(InvalidStatus, match="403"), connect(address, origin=origin, proxy=None):
                pass


def test_a_receiver_that_reads_nothing_holds_up_neither_the_others_nor_the_end():
    address = f"ws://127.0.0.1:{(port := free_port())}"
    sender = WebSocketSender(str(port))
    with connect(address, max_queue=1, close_timeout=0, proxy=None), connect(address, proxy=None) as quick:
        for number in range(100):
            sender.send(text := f"{number:200000}")
            assert quick.recv(30) == text
        (ending := threading.Thread(target=sender.close, daemon=True)).start()
        ending.join(30)
        assert not ending.is_alive()


def test_the_window_shows_the_mesh_and_escape_ends_it(tmp_path, clip):
    if not all(map(shutil.which, ("xvfb-run", "xdotool"))):
        pytest.skip("needs xvfb-run and xdotool")
    pixels = next(read_video(clip)).pixels
    with video_writer(long := tmp_path / "long.mp4") as write:
        for number in range(300):
            write(Frame(pixels, number / 2))
    watch = """if True:
        import subprocess, sys, time
        import numpy, PIL.ImageGrab
        stream = subprocess.Popen([sys.executable, "-m", "handkb", "stream", sys.argv[1], "--show"])
        while (numpy.diff(numpy.array(PIL.ImageGrab.grab(), int)[..., ::2]) > 25).sum() < 1500:  # A sure mesh is blue.
            assert stream.poll() is None
            time.sleep(0.2)
        subprocess.run("xdotool mousemove 50 50 key Escape".split(), check=True)
        sys.exit(stream.wait())"""
    done = subprocess.run(["xvfb-run", "-a", sys.executable, "-c", watch, long], capture_output=True, text=True)
    assert done.returncode == 0 and "tracked" in done.stderr and "of 300 frames" not in done.stderr, done.stderr


def test_without_a_screen_show_says_so(clip, monkeypatch, capsys):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert run("stream", clip, "--show") == 1 and "--show needs a screen" in capsys.readouterr().err


def test_a_phones_rotation_is_undone_for_an_address_as_for_a_file(clip, tmp_path):
    with av.open(path := tmp_path / "phone.mp4", "w", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", 30, {"bf": "0"}, width=280, height=200)
        stream.set_display_rotation(90)
        picture = av.VideoFrame.from_ndarray(next(read_video(clip)).pixels[:200])
        container.mux([packet for each in [*[picture] * 8, None] for packet in stream.encode(each)])
    with serving("video/mp4", [path.read_bytes()]) as address:
        (pixels, _), *_ = sources.read_address(address)
    assert pixels.shape == (280, 200, 3) and np.array_equal(pixels, next(read_video(path)).pixels)
