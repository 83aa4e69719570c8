"""The demo, in a real browser: one server, and one page at each of a desktop's and a phone's width."""

import base64
import io
import json
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Barrier

import httpx
import numpy as np
import pytest
from conftest import ROOT
from demo_visit import WAIT_MS, WITHOUT_TORCH, chromium, new_page, served, still_clip, wait_until_drawn
from gradio_client import Client, handle_file
from PIL import Image, ImageOps
from playwright.sync_api import expect

from handkb.demo.messages import logged_warnings
from handkb.demo.requests import Replaced, Request, Visit
from handkb.demo.tabs import answered
from handkb.hand.camera import Camera
from handkb.hand.camera_rig import CameraRig, read_rig, write_rig
from handkb.runtime.manifest import shipped
from handkb.train.rendering.synthetic import turned

expect.set_options(timeout=WAIT_MS)
PRELUDE = f"""{WITHOUT_TORCH}
import pathlib, time
from handkb.runtime import manifest
from handkb.demo import actions
folder = pathlib.Path(%r)
manifest._SHELVES += (folder,)
def held(method):
    def wait(self, request, visit):
        while any((folder / (pathlib.Path(name).name + ".hold")).exists() for name in request.files):
            if method.__name__ == "video":
                visit.advance(request.ticket, 0.25)
            time.sleep(0.05)
        return method(self, request, visit)
    return wait
for name in ("photo", "hide", "video"):
    setattr(actions.Actions, name, held(getattr(actions.Actions, name)))"""
"""One more checkpoint is shipped, and the answer about a file waits for as long as a test wants."""


@pytest.fixture(scope="module")
def browser(examples, tmp_path_factory):
    """Its webcam shows a right hand."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    (film := tmp_path_factory.mktemp("webcam") / "hand.mjpeg").write_bytes(examples["spread"].read_bytes() * 2)
    fake = "--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"
    with chromium(*fake, f"--use-file-for-fake-video-capture={film}") as browser:
        yield browser


@pytest.fixture(scope="module")
def files(tmp_path_factory, examples):
    """A left hand, a wall, a small hand in a large photo, and `default` as a checkpoint with other terms."""
    folder = tmp_path_factory.mktemp("files")
    ImageOps.mirror(spread := Image.open(examples["spread"])).save(folder / "left.png")
    Image.new("RGB", (320, 240), "teal").save(folder / "wall.png")
    (large := Image.new("RGB", (1600, 1200), spread.getpixel((0, 0)))).paste(spread.reduce(2), (1100, 920))
    large.save(folder / "small.jpg", quality=95)
    manifest = shutil.copytree(ROOT / "checkpoints/default", folder / "free") / "manifest.json"
    record = json.loads(manifest.read_text())
    record["terms"] = {part: [{"source": "ours", "licence": "MIT"}] for part in record["terms"]}
    manifest.write_text(json.dumps(record))
    return folder


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def address(browser, scratch, files):
    with served(scratch, PRELUDE % str(files)) as demo:
        yield demo.address
        assert list(scratch.rglob("*.glb"))
        demo.process.terminate()
        demo.process.communicate(timeout=30)
        assert not [*scratch.rglob("*.glb"), *scratch.rglob("*.jpg")], "the demo left its files behind"


@pytest.fixture(scope="module", params=[1280, 390])
def opened(browser, address, request):
    """The phone is in dark mode. The test of the first screen must come first."""
    options = {"permissions": ["clipboard-read", "clipboard-write", "camera"]}
    page = new_page(browser, address, request.param, color_scheme="dark" if request.param < 600 else "light", **options)
    page.goto(address)
    wait_until_drawn(page)
    yield page
    page.close()


@pytest.fixture
def page(opened):
    opened.on("pageerror", record := lambda error: errors.append(error))
    errors = []
    press(opened, "Photo", "tab")
    yield opened
    opened.remove_listener("pageerror", record)
    assert not errors and opened.evaluate("document.documentElement.scrollWidth") == opened.viewport_size["width"]


def on_a_phone(page):
    return page.viewport_size["width"] < 600


def upload(page, path, to="#photo"):
    page.locator(f"{to} input[type=file]").first.set_input_files(path)


def answer(page, tab="#photo"):
    """The message, once the last request has been answered."""
    page.locator(f"{tab}:not([data-stale])").wait_for(state="attached")
    return page.locator(f"{tab} .message").inner_text()


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    return started.value.path().read_text("utf-8")


def picture(url):
    return Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))


def view(page):
    """The RGBA pixels of the 3D view, which is clear around the hand."""
    drawn = "async view => { await new Promise(requestAnimationFrame); return view.toDataURL() }"
    return np.asarray(picture(page.locator("#photo canvas").evaluate(drawn)))


def is_at_work(page, tab, words, dimmed):
    expect(page.locator(f"{tab} .working")).to_have_text(words)
    expect(page.locator(f"{tab} progress")).to_be_visible()
    expect(page.locator(f"{tab} .message")).to_be_hidden()
    expect(page.locator(f"{tab} {dimmed}")).to_have_css("opacity", "0.3")


@contextmanager
def slow_upload(page, path):
    routes = []
    page.route("**/upload", lambda route: routes.append(route), times=1)
    with page.expect_request("**/upload"):
        upload(page, path)
    yield
    with page.expect_response("**/upload"):
        routes[0].continue_()


@contextmanager
def slow_answer(files, name):
    (hold := files / f"{name}.hold").touch()
    try:
        yield
    finally:
        hold.unlink()


def test_the_first_screen_has_a_finished_example_one_main_button_and_one_legend(page):
    assert "Found a right hand" in answer(page)
    for part in (".main", ".message", ".examples", ".mesh"):
        expect(page.locator(f"#photo {part}")).to_be_in_viewport(ratio=0.95)
    expect(page.locator("#photo .examples button")).to_have_text(["Spread", "Victory", "Pinch", "Relaxed"])
    expect(page.locator("#photo hand-view")).to_contain_text("Drag to turn it")
    assert page.locator("#checkpoint").bounding_box()["height"] < 45
    key, canvas = (page.locator(f"#photo {part}").bounding_box() for part in (".key", "canvas"))
    assert key["y"] > canvas["y"] + canvas["height"] and key["width"] < 300
    overlay, plain = (
        np.asarray(picture(page.locator(f"#photo .overlay img >> nth={n}").get_attribute("src")), int) for n in (1, 0)
    )
    meshed, in_3d = np.abs(overlay - plain).max(-1) > 40, view(page)
    assert not meshed[:, :100].any() and not meshed[-60:, -150:].any(), "a legend lies on the photo"
    assert np.median(in_3d[in_3d[..., 3] == 255, :3], 0) == pytest.approx(np.median(overlay[meshed], 0), abs=5)


def test_the_tables_explain_their_joints_and_agree_with_the_leading_download(page):
    expect(page.locator("#photo a:visible")).to_have_text(["↓ Mesh (GLB)", "↓ Everything (JSON)"])
    expect(page.locator("#photo table")).to_be_hidden()
    (hand,) = json.loads(download(page, "Everything (JSON)"))["hands"]
    for fold in page.locator("#photo summary").all():
        fold.click()
    assert download(page, "Mesh (OBJ)").count("\nf ") > 1000
    expect(page.get_by_text("MCP is the knuckle, PIP a finger's middle joint")).to_be_visible()
    shown = page.locator("#photo tr", has_text="Ring PIP").locator("td").nth(2).inner_text()
    numbers = [float(word) for word in shown.replace("°", "").split() if word != "to"]
    assert numbers == pytest.approx(list(hand["angles_deg"]["ring_pip_flexion"].values()), abs=0.51)
    assert page.locator("#photo .hands > div").evaluate("part => part.scrollWidth <= part.clientWidth")


def test_the_3d_view_turns_zooms_and_resets_and_lets_the_page_scroll(page):
    front = view(page)
    expect(canvas := page.locator("#photo canvas")).to_have_css("touch-action", "pan-y")
    press(page, "Side")
    assert view(page)[..., 3].mean() < 0.7 * front[..., 3].mean()
    press(page, "Front")
    canvas.drag_to(canvas, source_position={"x": 50, "y": 99}, target_position={"x": 200, "y": 99})
    assert view(page)[..., 3].mean() < 0.7 * front[..., 3].mean()
    press(page, "Front")
    wheel = "(view, ctrlKey) => view.dispatchEvent(new WheelEvent('wheel', {deltaY: -99, ctrlKey, cancelable: true}))"
    assert canvas.evaluate(wheel, False) and np.array_equal(view(page), front)
    assert not canvas.evaluate(wheel, True) and view(page)[..., 3].mean() > 1.3 * front[..., 3].mean()


def test_the_last_request_made_wins_over_a_slow_upload_and_a_slow_answer(page, files):
    with slow_upload(page, files / "left.png"):
        is_at_work(page, "#photo", "Uploading…", ".stage")
        press(page, "Victory")
        assert "right hand" in answer(page)
    with slow_answer(files, "pinch"):
        assert page.locator("#photo .name").inner_text() == "victory.jpg"
        press(page, "Pinch")
        is_at_work(page, "#photo", "Looking for hands…", ".stage")
        press(page, "Relaxed")
        answer(page)
    # The server drops that answer. One that was already on its way is dropped by the page.
    page.evaluate("handkb.tabs.photo.show({ticket: handkb.tabs.photo.ticket - 1, parts: {message: 'late'}})")
    assert "right hand" in answer(page) and page.locator("#photo .name").inner_text() == "relaxed.jpg"


def test_a_checkpoint_chosen_and_a_tab_opened_during_an_upload_wait_for_that_photo(page, files):
    press(page, "Hide a finger", "tab")
    assert "right hand" in answer(page, "#hide")
    press(page, "Photo", "tab")
    with slow_upload(page, files / "left.png"):
        page.select_option("#checkpoint", "free")
        press(page, "Hide a finger", "tab")
        is_at_work(page, "#hide", "Uploading…", ".sheet")
    assert "left hand" in answer(page, "#hide")
    press(page, "Photo", "tab")
    answer(page)
    record = json.loads(download(page, "Everything (JSON)"))
    assert (record["photo"], record["checkpoint"]) == ("left.png", "free")


def test_each_checkpoint_states_its_terms_and_one_that_cannot_run_gives_the_command(page):
    labels = dict(label.split(" · ", 1) for label in page.locator("#checkpoint option").all_inner_texts())
    assert set(labels) == {*shipped(), "free"} and labels["free"] == "commercial use allowed"
    assert labels["resnet50"] == "research only · needs the full install" and "research only" in labels["default"]
    page.select_option("#checkpoint", "resnet50")
    assert "needs torch" in answer(page)
    pip = f"{sys.executable} -m pip"
    expect(page.locator("#photo pre")).to_have_text(f"{pip} uninstall -y handkb-slim && {pip} install .")
    page.select_option("#checkpoint", "default")
    assert "Found" in answer(page)


def test_bad_files_get_plain_words_and_one_hand_is_ticked_for_one_photo_only(page, files, tmp_path, scratch):
    (tmp_path / "<i>notes.jpg").write_text("not a picture")
    upload(page, tmp_path / "<i>notes.jpg")
    assert "notes.jpg: not an image" in answer(page) and str(scratch) not in answer(page)
    assert not page.locator("#photo .message i").count()
    upload(page, files / "wall.png")
    assert "No hand found" in answer(page)
    (cropped := page.get_by_label("The photo is one hand")).check()
    assert "This does not look like a hand" in answer(page) and "Found" not in answer(page)
    bytes_ = (
        f"Uint8Array.from(atob('{base64.b64encode((files / 'left.png').read_bytes()).decode()}'), c => c.charCodeAt())"  # noqa: E501
    )
    blob = f"new Blob([{bytes_}], {{type: 'image/png'}})"
    if on_a_phone(page):
        page.evaluate(f"navigator.clipboard.write([new ClipboardItem({{'image/png': {blob}}})])")
        press(page, "Paste")
    else:
        transfer = f"() => {{ const d = new DataTransfer(); d.items.add(new File([{blob}], 'pasted.png')); return d }}"
        page.locator("#photo .stage").dispatch_event("drop", {"dataTransfer": page.evaluate_handle(transfer)})
    expect(cropped).not_to_be_checked()
    assert "Found a left hand" in answer(page)
    for file in scratch.rglob("pasted.png"):  # As an hour or a restart does.
        file.unlink()
    press(page, "Hide a finger", "tab")
    assert "pasted.png is no longer on the server" in answer(page, "#hide") and not page.locator("#hide svg").count()


def test_a_request_can_name_only_uploads_and_offered_checkpoints(page, examples):
    page.evaluate("path => handkb.tabs.photo.use({name: 'mine', path})", str(examples["spread"]))
    assert "spread.jpg is no longer on the server" in answer(page)
    request = Request(1, str(ROOT / "checkpoints/default"))
    assert "no such checkpoint" in answered(pytest.fail, request, Visit(), ["default"])["parts"]["message"]


def test_the_webcam_closes_has_its_shutter_below_the_picture_and_does_not_swap_the_sides(page):
    press(page, "Webcam")
    expect(video := page.locator("#webcam video")).to_be_in_viewport(ratio=1)
    expect(shutter := page.get_by_role("button", name="Take the photo")).to_be_in_viewport(ratio=1)
    assert shutter.bounding_box()["y"] >= video.bounding_box()["y"] + video.bounding_box()["height"]
    track = video.evaluate_handle("video => video.srcObject.getTracks()[0]")
    press(page, "Close")
    assert track.evaluate("track => track.readyState") == "ended" and not video.is_visible()
    press(page, "Webcam")
    shutter.click()
    expect(page.locator("#photo .name")).to_have_text("webcam.png")
    assert "Found a right hand" in answer(page) and not video.is_visible()


def test_hide_a_finger_zooms_agrees_with_photo_and_marks_the_finger_that_grew(page, files):
    upload(page, files / "small.jpg")
    verdict = answer(page)
    tips = page.locator("#photo tr:has-text('tip') td:nth-child(2)").all_text_contents()
    press(page, "Hide a finger", "tab")
    assert answer(page, "#hide") == verdict
    assert page.locator("#hide td:nth-child(3)").all_text_contents() == tips and len(tips) == 5
    left, top, side, _ = map(float, page.locator("#hide .sheet svg").get_attribute("viewBox").split())
    assert side < 300
    sheet, result = (page.locator(f"#hide {part}").bounding_box() for part in (".sheet svg", ".painted svg"))
    assert sheet["y"] == result["y"] and sheet["x"] + sheet["width"] <= result["x"]
    middle = json.loads(page.get_by_role("button", name="Middle").get_attribute("value"))
    points = (np.subtract(middle, [left, top]) * sheet["width"] / side + [sheet["x"], sheet["y"]]).tolist()
    with slow_answer(files, "small.jpg"):
        if on_a_phone(page):
            for point in points:
                page.touchscreen.tap(*point)
        else:
            page.mouse.move(*points[0])
            page.mouse.down()
            page.mouse.move(*points[-1], steps=3)
            page.mouse.up()
        is_at_work(page, "#hide", "Reading the hand…", ".painted")
    grew = re.search(r"The middle finger's error bar grew ([\d.]+) times", answer(page, "#hide"))
    assert grew and float(grew[1]) > 1.2
    expect(page.locator("#hide .grew")).to_contain_text("Middle")
    for part in (".ring", ".message", "[name=undo]"):
        expect(page.locator(f"#hide {part}")).to_be_in_viewport(ratio=1)
    strokes = page.locator("#hide polyline").count()
    press(page, "Photo", "tab")
    press(page, "Hide a finger", "tab")
    press(page, "Thumb")
    press(page, "Undo")
    expect(page.locator("#hide polyline")).to_have_count(strokes)
    press(page, "Remove all paint")
    assert answer(page, "#hide") == verdict
    if on_a_phone(page):
        page.set_viewport_size({"width": 390, "height": 500})
        touches = page.context.new_cdp_session(page)
        for kind, y in (("Start", 150), ("Move", 110), ("Move", 70), ("Move", 30), ("End", None)):
            at = [{"x": 99, "y": sheet["y"] + y}] if y else []
            touches.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": at})
        page.wait_for_function("scrollY > 0")
        assert not page.locator("#hide polyline").count()
        page.set_viewport_size({"width": 390, "height": 800})


def test_video_says_how_to_film_forgets_a_cleared_clip_and_opens_its_report(page, files, examples, tmp_path):
    press(page, "Video", "tab")
    expect(page.locator("#video")).to_contain_text("Up to 60 seconds")
    expect(page.get_by_role("heading", name="How to film")).to_be_in_viewport()
    with slow_answer(files, "clip.mp4"):
        upload(page, still_clip(examples["spread"], tmp_path / "clip.mp4"), "#video")
        expect(page.locator("#video .working")).to_have_text("Following the hands…")
        expect(page.locator("#video progress")).to_have_attribute("value", "0.25")
        press(page, "Clear")
    assert answer(page, "#video") == ""
    if on_a_phone(page):
        press(page, "Record")
        page.get_by_role("button", name="Start recording").evaluate(
            "shutter => { shutter.click(); setTimeout(() => shutter.click(), 900) }"
        )
        expect(page.locator("#video .source")).to_have_text(name := "webcam.webm")
    else:
        upload(page, still_clip(examples["victory"], tmp_path / (name := "clip.avi")), "#video")
    assert "right hand in" in answer(page, "#video")
    page.wait_for_function("document.querySelector('#video video').played.length")
    page.locator("#video video").evaluate("video => video.pause()")
    for part in ("video", ".report"):
        expect(page.locator(f"#video {part}")).to_be_in_viewport(ratio=0.95)
    with page.expect_popup() as report:
        page.get_by_role("link", name="Open the range-of-motion report").click()
    expect(report.value.locator("dl").first).to_contain_text(name)
    report.value.close()
    expect(page.locator("#video .leading a")).to_have_text(["↓ Overlay (MP4)", "↓ Joints and angles (CSV)"])
    Image.new("RGB", (16, 16)).save(tmp_path / "dot.png")
    long = still_clip(tmp_path / "dot.png", tmp_path / "long.mp4", frames=1900, rate=50)
    upload(page, long, "#video")
    assert "long.mp4: lasts about 38 s, and at its frame rate the demo takes 36 s" in answer(page, "#video")


def example_rig(path):
    """The cameras of the example's views. The second stands 60° round the hand. They state no names."""
    second, centre_m = np.eye(4), np.array([0, 0, 0.7])
    second[:3, :3] = turned(0, 0, np.radians(-60))
    second[:3, 3] = centre_m - second[:3, :3] @ centre_m
    write_rig(path, CameraRig([Camera(1680, 1680, 280, 280, size_px=(560, 560))] * 2, [np.eye(4), second], ["", ""]))
    return path


def test_views_are_numbered_reordered_each_shown_with_the_hand_and_sized_by_its_length(page):
    press(page, "Views", "tab")
    press(page, "Try an example")
    words = answer(page, "#views").partition("Fused views 1 and 2: the mean error bar is")[2].split()
    assert float(words[0]) < float(words[3])
    expect(page.locator("#views .number")).to_have_text(["1", "2"])
    for figure in page.locator("#views .overlay").all():
        plain, meshed = (np.asarray(picture(each.get_attribute("src")), int) for each in figure.locator("img").all())
        assert (meshed[..., 2] > meshed[..., 0])[plain[..., 0] > plain[..., 2] + 20][:9000].mean() > 0.8
    page.get_by_label("Move earlier").last.click()
    page.get_by_label("Hand length").fill("150")
    page.get_by_label("Hand length").blur()
    answer(page, "#views")
    expect(page.locator("#views figcaption .name")).to_have_text(["1 · side.jpg", "2 · front.jpg"])
    record = json.loads(download(page, "Everything (JSON)"))
    assert (record["checkpoint"], record["views"]) == ("default", ["side.jpg", "front.jpg"])
    joints_m = np.array(record["hands"][0]["joints_m"])
    assert np.linalg.norm(np.diff(joints_m[[0, 9, 10, 11, 12]], axis=0), axis=1).sum() == pytest.approx(0.15, rel=0.03)


def test_views_show_a_loaded_rig_and_the_command_lines_warnings(page, examples, tmp_path, scratch):
    press(page, "Views", "tab")
    page.locator("#views [name=rigFile]").set_input_files(example_rig(tmp_path / "rig.json"))
    press(page, "Try an example")
    said = answer(page, "#views")
    assert "With a rig of 2 cameras. Fused views 1 and 2" in said and str(scratch) not in said
    expect(page.locator("#views .alert")).to_contain_text("by their order, not by name: front.jpg is camera 1")
    page.get_by_label("Move later").first.click()
    assert "seem to be in the wrong order" in answer(page, "#views")
    press(page, "✓ rig.json · Remove")
    upload(page, [examples["spread"], examples["victory"]], "#views")
    assert "(spread.jpg) and view 2 (victory.jpg) cannot be one pose" in answer(page, "#views")
    expect(page.locator("#views figcaption .name")).to_have_text(["1 · spread.jpg", "2 (left out) · victory.jpg"])
    press(page, "Clear")
    if not on_a_phone(page):  # Clips take long.
        upload(page, [still_clip(examples["spread"], tmp_path / name) for name in ("a.mp4", "b.mp4")], "#views")
        assert "Synchronised" in answer(page, "#views")
        expect(page.locator("#views .alert").first).to_contain_text("view 1 (a.mp4) and view 2 (b.mp4)")
        press(page, "Clear")


def test_the_live_tab_draws_a_right_hand_on_mirrored_frames_keeps_none_and_stops_when_left(page, examples, scratch):
    before = set(scratch.rglob("*"))
    press(page, "Live", "tab")
    press(page, "Start the webcam")
    expect(page.locator("#live .message")).to_contain_text("Found a right hand")
    shown, ticket = picture(page.locator("#live img").get_attribute("src")), page.evaluate("handkb.tabs.live.ticket")
    page.wait_for_function("ticket => handkb.tabs.live.ticket > ticket + 2", arg=ticket)
    track = page.evaluate_handle("handkb.tabs.live.video.srcObject.getTracks()[0]")
    press(page, "Stop the webcam") if on_a_phone(page) else press(page, "Photo", "tab")
    page.wait_for_function("track => track.readyState === 'ended'", arg=track)
    drawn, own = (np.asarray(each.resize((100, 100)), int)[:70] for each in (shown, Image.open(examples["spread"])))
    changed, skin = np.abs(drawn - own[:, ::-1]).max(-1) > 40, (own[..., 0] > own[..., 2])[:, ::-1]
    assert changed[skin].mean() > 0.7 and changed[~skin].sum() < 0.2 * skin.sum()
    assert set(scratch.rglob("*")) == before


def test_a_later_request_stops_the_work_on_an_earlier_one():
    def action(request, visit):
        visit.advance(request.ticket, 0.5)
        assert visit.share == 0.5
        visit.hear(2)
        visit.advance(request.ticket, 0.6)
        pytest.fail("the work went on")

    with pytest.raises(Replaced):
        answered(action, Request(1, "default"), Visit(), ["default"])


def test_a_visitor_gets_no_warning_of_anothers(tmp_path):
    rig, both = read_rig(example_rig(tmp_path / "rig.json")), Barrier(2, timeout=30)

    def visit(name):
        with logged_warnings() as warnings:
            both.wait()
            rig.for_views([Path(f"{name}.jpg"), Path("other.jpg")])
            both.wait()
        return warnings

    with ThreadPoolExecutor(2) as pool:
        (first,), (second,) = pool.map(visit, ("first", "second"))
    assert "first.jpg" in first and "second.jpg" in second


def test_a_foreign_name_for_this_machine_needs_the_token(address):
    assert [httpx.get(address, headers={"Host": host}).status_code for host in ("localhost", "demo.test")] == [200, 401]


def test_users_at_once_each_get_their_own_result_from_the_route(address, examples, files, tmp_path):
    jobs = {}
    for side, photo in {"right": examples["spread"], "left": files / "left.png"}.items():
        (tmp_path / side).mkdir()
        Image.open(photo).save(path := tmp_path / side / "a.png")
        client = Client(address, verbose=False, download_files=tmp_path)
        jobs[side] = client.submit(handle_file(path), "default", False, api_name="/predict")
    for side, job in jobs.items():
        message, _, _, _, (_, _, record) = job.result(60)
        assert f"a {side} hand" in message and json.loads(Path(record).read_text())["hands"][0]["side"] == side
