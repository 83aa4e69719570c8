"""The demo, in a real browser."""

import base64
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest
from conftest import ROOT
from gradio_client import Client, handle_file
from PIL import Image
from playwright.sync_api import expect, sync_playwright

WAIT_MS = 120_000
expect.set_options(timeout=WAIT_MS)
both_widths = pytest.mark.parametrize("page", [1280, 390], indirect=True)
on_a_phone = pytest.mark.parametrize("page", [390], indirect=True)


@pytest.fixture(scope="module")
def browser(examples, tmp_path_factory):
    """Its webcam shows a right hand."""
    (film := tmp_path_factory.mktemp("webcam") / "hand.mjpeg").write_bytes(examples["spread"].read_bytes() * 2)
    webcam = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={film}",
    ]
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader", *webcam])


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def address(browser, scratch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, ROOT / "app.py", "--port", str(port)], env=os.environ | {"TMPDIR": str(scratch)}
    ) as server:
        try:
            deadline = time.monotonic() + 180
            while server.poll() is None and time.monotonic() < deadline:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.3)
            yield f"http://127.0.0.1:{port}"
            assert list(scratch.rglob("*.glb"))
            server.terminate()
            server.wait(30)
            assert not [*scratch.rglob("*.glb"), *scratch.rglob("*.jpg")], "the demo left its files behind"
        finally:
            server.kill()


@pytest.fixture
def page(browser, address, request):
    """Nothing but the demo's own server is reachable."""
    size = {"width": getattr(request, "param", 1280), "height": 800}
    page = browser.new_page(viewport=size, permissions=["clipboard-read", "clipboard-write", "camera", "microphone"])
    page.route(lambda url: not url.startswith((address, "blob:", "data:")), lambda route: route.abort())
    page.set_default_timeout(WAIT_MS)
    page.goto(address)
    yield page
    page.close()


def upload(page, path, to="#photo"):
    page.locator(f"{to} input[type=file]").set_input_files(path)


def says(page, words, where="#message"):
    expect(page.locator(where)).to_contain_text(words)


def press(page, name, role="button"):
    page.get_by_role(role, name=name).locator("visible=true").click()


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).locator("visible=true").first.click()
    return started.value.path().read_text("utf-8")


def hand_share(page, holds, meanwhile=lambda: None, shots=1):
    """Waits until the share of the 3D view that is not its dark grey is as wanted, and alike in that many shots."""
    deadline, shares = time.monotonic() + WAIT_MS / 1000, []
    while True:
        meanwhile()
        picture = Image.open(io.BytesIO(page.locator("#view canvas").screenshot())).convert("L")
        shares.append((np.asarray(picture) > 90).mean())
        if holds(shares[-1]) and shares[-shots:] == shares[-1:] * shots:
            return shares[-1]
        assert time.monotonic() < deadline, f"the 3D view went {shares}"


@both_widths
def test_an_upload_shows_the_photo_the_hand_and_a_sentence_and_folds_the_rest(page, examples):
    upload(page, examples["victory"])
    says(page, "Found a right hand")
    expect(page.locator("#overlay img")).to_be_in_viewport()
    expect(page.locator("#message")).to_be_in_viewport()
    expect(page.locator(".preview img")).to_be_visible()
    expect(page.locator("#tables table")).to_be_hidden()
    press(page, "Downloads")
    press(page, "Joints and angles")
    (hand,) = json.loads(download(page, "Everything (JSON)"))["hands"]
    shown = page.locator("#tables tr", has_text="Ring PIP").locator("td").nth(2).inner_text()
    numbers = [float(word) for word in shown.replace("°", "").split() if word != "to"]
    assert numbers == pytest.approx(list(hand["angles_deg"]["ring_pip_flexion"].values()), abs=0.51)
    for part in ("html", "#tables .hands > div"):
        assert page.locator(part).evaluate("part => part.scrollWidth <= part.clientWidth"), part


def test_the_3d_view_lets_the_page_scroll_and_forgets_its_zoom(page, examples):
    upload(page, examples["spread"])
    whole = hand_share(page, lambda share: 0.05 < share < 0.2, shots=5)  # The camera glides to its place.
    assert page.locator("#view canvas").evaluate("view => getComputedStyle(view).touchAction") == "pan-y"
    page.locator("#view canvas").hover()
    page.mouse.wheel(0, 60)
    page.wait_for_function("scrollY > 0")

    def zoom():
        page.locator("#view canvas").hover()
        page.keyboard.down("Control")
        page.mouse.wheel(0, -300)
        page.keyboard.up("Control")

    for undo in (lambda: press(page, "Reset the view"), page.locator("#examples img").first.click):
        hand_share(page, lambda share: share > 1.3 * whole, zoom)
        undo()
        hand_share(page, lambda share: abs(share / whole - 1) < 0.1)


def test_bad_files_get_plain_words_and_each_drop_or_paste_replaces_the_last(page, examples, tmp_path, scratch):
    Image.new("RGB", (320, 240), "teal").save(tmp_path / "wall.png")
    (tmp_path / "<i>notes.jpg").write_text("not a picture")
    upload(page, tmp_path / "<i>notes.jpg")
    says(page, "notes.jpg: not an image")
    assert (
        str(scratch) not in page.locator("#message").inner_text() and not page.locator("#message i, .preview i").count()
    )
    upload(page, tmp_path / "wall.png")
    says(page, "No hand found")
    page.get_by_label("The photo is one hand").locator("visible=true").check()
    says(page, "This does not look like a hand")
    assert "Found" not in page.locator("#message").inner_text()
    Image.open(examples["spread"]).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(left := io.BytesIO(), "PNG")
    blob = f"new Blob([Uint8Array.from(atob('{base64.b64encode(left.getvalue()).decode()}'), c => c.charCodeAt())], {{type: 'image/png'}})"  # noqa: E501
    page.evaluate(f"navigator.clipboard.write([new ClipboardItem({{'image/png': {blob}}})])")
    press(page, "Paste")
    says(page, "Found a left hand")
    for file in scratch.rglob("pasted.png"):
        file.unlink()
    page.get_by_label("The photo is one hand").locator("visible=true").uncheck()
    says(page, "pasted.png: uploads are deleted after an hour")
    dropped = page.evaluate_handle(
        f"() => {{ const d = new DataTransfer(); d.items.add(new File([{blob}], 'b.png')); return d }}"
    )
    box = page.locator(".preview").first.bounding_box()
    target = page.evaluate_handle("([x, y]) => document.elementFromPoint(x, y)", [box["x"] + 99, box["y"] + 60])
    target.as_element().dispatch_event("drop", {"dataTransfer": dropped})
    says(page, "Found a left hand")


def test_the_webcam_does_not_swap_the_sides(page):
    press(page, "Webcam")
    page.locator("#camera").get_by_text("Click to Access Webcam").click()
    page.wait_for_function("document.querySelector('#camera video')?.currentTime > 0.3")
    page.locator("#camera").get_by_label("capture photo").click()
    says(page, "Found a right hand")


@on_a_phone
def test_paint_widens_a_fingers_radius_outlives_other_tabs_and_is_all_that_undo_removes(page):
    press(page, "Hide a finger", "tab")
    says(page, "Found a right hand", "#growth")
    box = page.locator("#editor image").bounding_box()
    page.mouse.move(box["x"] + 0.53 * box["width"], box["y"] + 0.45 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.56 * box["width"], box["y"] + 0.2 * box["height"], steps=4)
    page.mouse.up()
    says(page, "middle finger is hidden", "#growth")
    growths = [float(text[:-1]) for text in page.locator("#growth td:last-child").all_inner_texts()]
    assert np.argmax(growths) == 2 and growths[2] > 1.2
    press(page, "Photo", "tab")
    press(page, "Hide a finger", "tab")
    expect(page.locator("#editor polyline")).to_have_count(1)
    press(page, "Undo")
    press(page, "Undo")
    expect(page.locator("#growth td:last-child")).to_have_text(["1.0×"] * 5)
    expect(page.locator("#editor image")).to_be_visible()


@on_a_phone
def test_an_avi_comes_back_with_its_report_and_a_cleared_clip_leaves_nothing(page, clip, tmp_path):
    with av.open(str(tmp_path / "clip.avi"), "w") as file:
        stream = file.add_stream("mpeg4", 25, width=280, height=280, bit_rate=2_000_000)
        for picture in av.open(str(clip)).decode():
            file.mux(stream.encode(av.VideoFrame.from_image(picture.to_image())))
        file.mux(stream.encode())
    press(page, "Video", "tab")
    upload(page, clip, "#clip")
    says(page, "Following", "#video-message")
    press(page, "Clear")
    says(page, "Upload or record", "#video-message")
    upload(page, tmp_path / "clip.avi", "#clip")
    says(page, "right hand in 26 of 30 frames", "#video-message")
    page.wait_for_function("document.querySelector('#tracked video')?.currentTime > 0.2")
    expect(page.locator("#tracked video")).to_be_in_viewport()
    assert "From<dd>clip.avi" in download(page, "Range-of-motion report")
    press(page, "Downloads")
    first = json.loads(download(page, "JSON Lines").splitlines()[0])
    assert (first["source"], first["checkpoint"]) == ("clip.avi", "default")


def test_views_are_fused_and_another_checkpoint_replaces_every_result(page, examples):
    press(page, "Views", "tab")
    upload(page, [examples["spread"], examples["victory"]], "#views")
    says(page, "(spread.jpg) and view 2 (victory.jpg) cannot be one pose", "#views-message")
    press(page, "Downloads")
    link = page.locator("#views-downloads a").first
    old_link = link.get_attribute("href")
    press(page, "Hide a finger", "tab")
    says(page, "Found a right hand", "#growth")
    old_picture = page.locator("#painted img").get_attribute("src")
    page.get_by_label("resnet50").check()
    expect(page.locator("#painted img")).not_to_have_attribute("src", old_picture)
    press(page, "Views", "tab")
    expect(link).not_to_have_attribute("href", old_link)
    record = json.loads(download(page, "Everything (JSON)"))
    assert (record["checkpoint"], record["views"]) == ("resnet50", ["spread.jpg", "victory.jpg"])


def test_users_at_once_each_get_their_own_result_from_the_route(address, examples, tmp_path):
    for side in ("right", "left"):
        (tmp_path / side).mkdir()
        Image.fromarray(np.asarray(Image.open(examples["spread"]))[:, :: 1 if side == "right" else -1]).save(
            tmp_path / side / "a.png"
        )
    jobs = {
        side: Client(address, verbose=False, download_files=tmp_path).submit(
            handle_file(tmp_path / side / "a.png"), "default", False, api_name="/predict"
        )
        for side in ("right", "left")
    }
    for side, job in jobs.items():
        message, _, _, _, (_, _, record) = job.result(60)
        assert f"a {side} hand" in message and json.loads(Path(record).read_text())["hands"][0]["side"] == side


@on_a_phone
def test_the_live_tab_draws_a_right_hand_on_mirrored_frames_keeps_none_and_stops_when_left(page, examples, scratch):
    before = set(scratch.rglob("*"))
    press(page, "Live", "tab")
    for words in ("Access Webcam", "Record"):
        page.locator("#live-camera").get_by_text(words).click()
    says(page, "Found a right hand", "#live-message")
    shown = Image.open(io.BytesIO(base64.b64decode(page.locator("#live img").get_attribute("src").split(",")[1])))
    drawn, own = (np.asarray(each.resize((100, 100)), int)[:70] for each in (shown, Image.open(examples["spread"])))
    changed, skin = np.abs(drawn - own[:, ::-1]).max(-1) > 40, (own[..., 0] > own[..., 2])[:, ::-1]
    assert changed[skin].mean() > 0.7 and changed[~skin].sum() < 0.2 * skin.sum()
    assert set(scratch.rglob("*")) == before
    press(page, "Photo", "tab")
    expect(page.locator("#live-camera")).to_contain_text("Record")
