"""The browser package, packed and installed as users do, and the ready page. Python gives the right answers."""

import base64
import gzip
import io
import json
import re
import shutil
import socket
import subprocess
from dataclasses import replace
from itertools import islice

import numpy as np
import onnx
import PIL.Image
import pytest
from browsers.agreement import distances_mm, figures, hands_of, in_browser, of_frames, of_photos, paired
from browsers.app import WEB, App, chromium, fresh_app, npm, served
from conftest import ROOT, run
from playwright.sync_api import Error, expect

import handkb
from handkb import HandEstimator, Tracker, read_photo
from handkb.imaging.video import read_video
from handkb.runtime.manifest import read_manifest
from handkb.support.terms import Term

CHECKPOINT = "default"
WAIT_MS = 120_000
expect.set_options(timeout=WAIT_MS)
TOLERANCES = {
    **dict.fromkeys(["joints_m", "vertices_m", "wrist_depth_m"], 1e-3),
    **dict.fromkeys(["score", "occlusion", "hidden", "pose", "shape", "bone_rotations", "T_camera_wrist"], 0.01),
    **dict.fromkeys(["landmarks", "scale"], 0.002),
    **dict.fromkeys(["joint_radius_mm", "vertex_radius_mm", "depth_radius_mm", "epistemic_mm", "aleatoric_mm"], 0.15),
    **dict.fromkeys(["keypoints_px", "keypoint_radius_px", "angles_deg", "wrist_deg", "pinch_mm"], 0.5),
    "joint_covariance_mm2": 2.0,
    "faces": 0,
}


@pytest.fixture(scope="module")
def python():
    return HandEstimator(CHECKPOINT)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A fresh app, with an export in its folder `models`. That has the ready page too."""
    if not (shutil.which("chromium") and (WEB / "node_modules").is_dir()):
        pytest.skip("needs chromium on PATH, and `make web`")
    npm(WEB, "run", "build")
    site = fresh_app(tmp_path_factory.mktemp("app"))
    assert run("export", CHECKPOINT, "--web", site / "models") == 0
    return site


@pytest.fixture(scope="module")
def address(site):
    with served(site) as address:
        yield address


@pytest.fixture(scope="module")
def browser(site, data, tmp_path_factory):
    """Its webcam shows a clip of a right hand."""
    with (film := tmp_path_factory.mktemp("webcam") / "hand.mjpeg").open("wb") as file:
        for frame in islice(read_video(data / "media/one_hand.mp4"), 30):
            PIL.Image.fromarray(frame.pixels).resize((853, 480)).crop((106, 0, 746, 480)).save(file, "JPEG")
    with chromium("--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={film}") as browser:
        yield browser


@pytest.fixture(scope="module")
def loaded(browser, site, address):
    return App(browser, site, address, threads=2)


@pytest.fixture
def app(loaded):
    loaded.reset()
    return loaded


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(WAIT_MS)
        yield context.new_page()


def assert_alike(pictures, least):
    """A threshold that only one of the two passes can set a hand far apart. So the mean leaves out the worst hand, and
    each field is judged by the median one."""
    found, pairs = figures(pictures), paired(pictures)
    assert len(pairs) >= least and np.sort(distances_mm(pairs))[:-1].mean() < 1, found
    assert found["Pictures with other hands or identities"] == found["Hands with another side"] == 0, found
    assert sum(theirs.reason != ours.reason for theirs, ours in pairs) <= len(pairs) / 5
    assert found["Hands with another verdict"] <= len(pairs) / 10
    for name, tolerance in TOLERANCES.items():
        values = [(getattr(a, name.replace("T_camera", "camera_from")), getattr(b, name)) for a, b in pairs]
        apart = [np.abs(_flat(a) - _flat(b)).max() if (a is None) == (b is None) else np.inf for a, b in values]
        assert np.median(apart) <= tolerance, name


def _flat(value):
    if isinstance(value, dict):
        return np.concatenate(list(map(_flat, value.values())))
    return np.ravel(0 if value is None else value)


def test_photos_give_pythons_hands(app, python, data):
    paths = sorted((data / "eval/freihand_validation/images").iterdir())[::21]
    hard = ["glove_1.jpg", "edge_side_1.jpg", "foot.jpg", "finding/hands6.jpg", "finding/piano_2.jpg"]
    paths += [data / "media/two_hands.jpg", *(data / "cases" / name for name in hard)]
    assert app.page.evaluate("[hands.backend, hands.threads]") == ["wasm", 2]
    assert_alike(of_photos(app, python, (read_photo(path).pixels for path in paths)), 17)


def test_the_options_do_what_pythons_do(app, python, examples):
    photos = [read_photo(path).pixels[::2, ::2] for path in examples.values()]
    camera = {"fx": 500, "fy": 510, "cx": photos[0].shape[1] / 2 + 9, "cy": photos[0].shape[0] / 2 - 7}
    app.reset(side="left", camera=camera, handLengthM=0.15, mirrored=True)
    options = {"side": "left", "camera": list(camera.values()), "hand_length_m": 0.15, "mirrored": True}
    assert_alike([(in_browser(app, x), list(enumerate(python.predict(x, **options), 1))) for x in photos], len(photos))


def test_a_dark_photo_and_a_turned_file_are_read(app, python, data):
    (ours,) = python.predict(path := data / "media/phone_v.jpg")
    shutil.copy(path, app.site / "turned.jpg")
    shown = "async () => { const x = new Image(); x.src = 'turned.jpg'; return asText(await hands.predict(x)) }"
    ((_, turned),) = hands_of(app.page.evaluate(shown))
    assert turned.side == "right" and np.abs(turned.keypoints_px - ours.keypoints_px.ravel()).mean() < 30
    assert distances_mm(paired(of_photos(app, python, [read_photo(path).pixels[::8, ::8] // 12]))).item() < 5


def test_clips_give_pythons_tracks(app, python, data):
    """A left hand taps, and two hands cross."""
    clips = [
        islice(read_video(data / "cases/motion" / name), n)
        for name, n in [("tapping_30fps.mp4", 24), ("arms_cross.mp4", 8)]
    ]
    tapping, crossing = (of_frames(app, python, frames) for frames in clips)
    assert_alike(tapping + crossing, 34)
    theirs, ours = np.transpose([(a.pinch_mm["index"]["value"], b.pinch_mm["index"].value) for a, b in paired(tapping)])
    assert theirs.min() < 4 and theirs.max() > 50 and np.abs(theirs - ours).mean() < 1


def test_a_hand_that_comes_back_keeps_its_identity(app, clip):
    frames = [in_browser(app, *frame) for frame in islice(read_video(clip), 9, 21)]
    assert [[(n, hand.side) for n, hand in hands] for hands in frames] == [
        *[[(1, "right")]] * 5,
        *[[]] * 4,
        *[[(1, "right")]] * 3,
    ]


def test_a_webcams_frames_give_pythons_tracks(app, python):
    app.page.context.grant_permissions(["camera"])
    frames = app.page.evaluate("""async () => {
        const video = document.createElement("video"), canvas = document.createElement("canvas"), frames = [];
        video.srcObject = await navigator.mediaDevices.getUserMedia({ video: true });
        await video.play();
        while (frames.length < 8) {
            await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
            Object.assign(canvas, { width: video.videoWidth, height: video.videoHeight });
            canvas.getContext("2d").drawImage(video, 0, 0);
            frames.push([asText(await hands.track(canvas, { timeS: frames.length / 10 })), canvas.toDataURL()]);
        }
        video.srcObject.getTracks()[0].stop();
        return frames;
    }""")
    tracker, pictures = Tracker(python), [PIL.Image.open(io.BytesIO(base64.b64decode(x[22:]))) for _, x in frames]
    assert len({picture.tobytes() for picture in pictures}) > 4
    assert_alike([(hands_of(frames[n][0]), tracker.update(x, n / 10)) for n, x in enumerate(pictures)], 8)


def test_no_graph_holds_a_double_which_the_runtime_for_webgpu_lacks(site):
    """A software adapter takes minutes for one photo, so running there is left to `benchmarks/browser.py`."""
    paths, types = list(site.glob("models/*.graph")), onnx.TensorProto
    for path in paths:
        graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(gzip.decompress(path.read_bytes()))).graph
        held = {x.data_type for x in graph.initializer} | {x.type.tensor_type.elem_type for x in graph.value_info}
        assert held <= {types.FLOAT, types.FLOAT16, types.INT64, types.BOOL}, path.name
    assert len(paths) == 10


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("handkb.Hands.load('nowhere')", "nowhere/handkb.json: the server answers 404. .handkb export --web"),
        ("handkb.Hands.load('models', { backend: 'cuda' })", 'expected "webgpu" or "wasm"'),
        ("hands.predict(new Blob(['no picture']))", "Cannot read the picture"),
        ("hands.track(document.createElement('video'))", "a video with no frame yet"),
        ("hands.reset({ side: 'Left' })", 'expected "left" or "right"'),
        ("hands.reset({ handLengthM: 180 })", "check its unit"),
        ("hands.reset({ camera: { fx: 500, cx: 1, cy: 1 } })", "needs finite fx, fy"),
        (
            "hands.reset({ camera: { fx: 1, fy: 1, cx: 0.5, cy: 0.5 } }); await hands.predict(blank)",
            "not in the pixels",
        ),
        ("hands.track(blank, { timeS: 1 }); await hands.track(blank, { timeS: 1 })", "timeS must grow"),
        ("Promise.all([0, 33, 66].map((timeS) => hands.track(blank, { timeS })))", "timeS is in seconds"),
    ],
)
def test_a_wrong_call_gets_clear_words_and_ends_nothing(app, call, words):
    with pytest.raises(Error, match=words):
        app.page.evaluate(f"async () => {{ self.blank = new ImageData(64, 64); await {call} }}")
    app.reset()
    assert app.page.evaluate("Promise.all([hands.track(blank), hands.track(blank)])") == [[], []]


def test_the_manuals_program_has_sound_types_and_runs_in_vites_dev_server(site, page):
    (program,) = re.findall(r"```ts\n(.*?)```", (ROOT / "docs/web.md").read_text("utf-8"), re.DOTALL)
    (site.parent / "main.ts").write_text(program)
    (site.parent / "index.html").write_text('<script type="module" src="main.ts"></script>')
    shutil.copytree(site / "models", site.parent / "public/models", ignore=shutil.ignore_patterns("assets"))
    checker = ["node", WEB / "node_modules/typescript/bin/tsc", "--noEmit", "--strict", "main.ts"]
    subprocess.run(checker, cwd=site.parent, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    vite = ["node", "node_modules/vite/bin/vite.js", "--host", "127.0.0.1", "--port", str(port), "--strictPort"]
    with subprocess.Popen(vite, cwd=site.parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("ready" in line for line in server.stdout)
            page.context.grant_permissions(["camera"])
            with page.expect_console_message(lambda message: message.text.startswith("1 right")):
                page.goto(f"http://127.0.0.1:{port}")
        finally:
            server.terminate()


def test_the_page_tracks_the_webcam_on_a_phone_and_sends_nothing(page, site):
    requests, problems = [], []
    page.context.grant_permissions(["camera"])
    page.context.on("request", lambda request: requests.append((request.method, request.url)))
    page.on("pageerror", lambda error: problems.append(error))
    page.set_viewport_size({"width": 390, "height": 800})
    with served(site / "models", isolated=False) as address:
        page.goto(address)
        expect(page.locator("#hands")).to_contain_text("Hand 1, right")
        expect(page.locator("#status")).to_contain_text("on WebAssembly, 1 thread")
    assert page.evaluate("document.documentElement.scrollWidth") == 390 and not problems
    assert {method for method, _ in requests} == {"GET"} and any(url.endswith(".graph") for _, url in requests)
    assert all((site / "models" / url.removeprefix(address)).exists() for _, url in requests)


def test_the_page_says_that_the_camera_was_refused_and_draws_a_photos_mesh(page, address, python, examples, tmp_path):
    page.goto(f"{address}models/")
    expect(page.get_by_role("alert")).to_contain_text("The camera was refused")
    (wrong := tmp_path / "<b>notes.jpg").write_text("no photo")
    page.set_input_files("#file", wrong)
    expect(page.get_by_role("alert")).to_contain_text("<b>notes.jpg is not a photo or a video")
    page.set_input_files("#file", examples["victory"])
    expect(page.locator("#hands")).to_contain_text("Hand 1, right")
    page.evaluate("document.getElementById('frame').style.opacity = 0")
    shot = np.array(PIL.Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("RGB"), int)
    drawn = np.argwhere(np.abs(shot - shot[10, 10]).max(-1)[8:-8, 8:-8] > 20)[:, ::-1] + 8
    (hand,), size_px = (
        python.predict(examples["victory"]),
        np.array(read_photo(examples["victory"]).pixels.shape[1::-1]),
    )
    stage_px = np.array(shot.shape[1::-1])
    wanted = (hand.camera.project(hand.vertices_m) - size_px / 2) * (stage_px / size_px).min() + stage_px / 2
    wanted = wanted.clip(8, stage_px - 8)
    np.testing.assert_allclose([drawn.min(0), drawn.max(0)], [wanted.min(0), wanted.max(0)], atol=3)


@pytest.mark.parametrize(("answer", "words"), [({"status": 404}, "answers 404"), ({"body": "<html>"}, "is damaged")])
def test_the_page_names_a_missing_model(page, address, answer, words):
    page.context.route("**/pose-*.graph", lambda route: route.fulfill(**answer))
    page.goto(f"{address}models/")
    expect(page.get_by_role("alert")).to_contain_text(re.compile(rf"model file .*pose-\w+\.graph: .*{words}"))


def test_the_models_are_small_and_come_with_their_card(site):
    graphs = json.loads((site / "models/handkb.json").read_text())["graphs"].values()
    assert sum((site / "models" / name).stat().st_size for name in [*graphs, "handkb.json"]) < 15e6
    card = (ROOT / "checkpoints" / CHECKPOINT / "README.md").read_text("utf-8")
    assert (site / "models/model-card.md").read_text("utf-8").startswith(card)


@pytest.mark.parametrize(
    ("named", "licence", "exported"), [([], "MIT", "permissive"), (["default"], "research only", "default")]
)
def test_a_page_gets_permissive_unless_another_is_named_whose_terms_get_a_warning(
    tmp_path, monkeypatch, capsys, named, licence, exported
):
    asked, manifest = [], replace(read_manifest(CHECKPOINT), terms={"pose": frozenset({Term("photos", licence)})})
    monkeypatch.setattr("handkb.cli.export.read_manifest", lambda name, _: asked.append(name) or manifest)
    monkeypatch.setattr("handkb.web.files.write_models", lambda *_: None)
    assert run("export", *named, "--web", tmp_path, "--no-page") == 0 and asked == [exported]
    assert ("for a public page, export permissive" in capsys.readouterr().err) == bool(named)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("resnet50 --web site", "a browser runs only"),
        ("default --web site --out hand.onnx", "give one of them"),
        ("default --web mine/handkb.json", "is a file"),
        ("default --web mine", "choose another --web"),
    ],
)
def test_an_export_is_refused_before_it_writes(tmp_path, monkeypatch, capsys, arguments, words):
    monkeypatch.chdir(tmp_path)
    (mine := tmp_path / "mine").mkdir()
    (mine / "handkb.json").write_text("mine")
    assert run("export", *arguments.split()) == 1 and words in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*")] == ["mine", "handkb.json"]
    assert (mine / "handkb.json").read_text() == "mine"


def test_the_package_has_handkbs_version_and_its_lock_names_no_registry():
    lock = json.loads((WEB / "package-lock.json").read_text())
    assert lock["version"] == json.loads((WEB / "package.json").read_text())["version"] == handkb.__version__
    assert not [name for name, package in lock["packages"].items() if "resolved" in package]
