"""The demo, in a real browser."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from gradio_client import Client, handle_file
from PIL import Image
from playwright.sync_api import expect, sync_playwright

WAIT_MS = 120_000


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
def page(browser, address):
    """Nothing but the demo's own server is reachable."""
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.route(lambda url: not url.startswith((address, "blob:", "data:")), lambda route: route.abort())
    page.set_default_timeout(WAIT_MS)
    page.goto(address)
    yield page
    page.close()


def upload(page, path):
    page.locator("#photo input[type=file]").set_input_files(path)


def bright_share(element):
    """An empty view is all white, or all dark. The legend alone covers a twentieth."""
    return (np.asarray(Image.open(io.BytesIO(element.screenshot(timeout=WAIT_MS))).convert("L")) > 140).mean()


def test_an_upload_gives_overlay_3d_view_table_and_downloads(page, examples):
    upload(page, examples["victory"])
    expect(page.locator("#message")).to_contain_text("Found a right hand", timeout=WAIT_MS)
    expect(page.locator("#overlay img")).to_be_visible()
    deadline = time.monotonic() + WAIT_MS / 1000
    while not 0.08 < bright_share(page.locator("#view canvas")) < 0.6:
        assert time.monotonic() < deadline, "the 3D view stays empty"
    with page.expect_download() as download:
        page.locator("#downloads a[download$='.json']").click()
    (hand,) = json.loads(download.value.path().read_text())["hands"]
    shown = page.locator("#tables tr", has_text="Ring PIP").locator("td").nth(2).inner_text()
    numbers = [float(word) for word in shown.replace("°", "").split() if word != "to"]
    assert numbers == pytest.approx(list(hand["angles_deg"]["ring_pip_flexion"].values()), abs=0.51)


def test_an_example_can_be_clicked(page):
    page.locator("#examples img").first.click()
    expect(page.locator("#message")).to_contain_text("Found a right hand", timeout=WAIT_MS)


@pytest.mark.parametrize(("name", "words"), [("wall.png", "No hand found"), ("notes.jpg", "notes.jpg: not an image")])
def test_no_hand_and_a_bad_file_get_plain_words(page, tmp_path, name, words):
    Image.new("RGB", (320, 240), "teal").save(tmp_path / "wall.png")
    (tmp_path / "notes.jpg").write_text("not a picture")
    upload(page, tmp_path / name)
    expect(page.locator("#message")).to_contain_text(words, timeout=WAIT_MS)


def test_the_webcam_does_not_swap_the_sides(page):
    page.get_by_role("tab", name="Webcam or paste").click()
    page.locator("#camera").get_by_text("Click to Access Webcam").click()
    page.wait_for_function("document.querySelector('#camera video')?.currentTime > 0.3", timeout=WAIT_MS)
    page.locator("#camera").get_by_label("capture photo").click()
    expect(page.locator("#message")).to_contain_text("Found a right hand", timeout=WAIT_MS)


def test_paint_on_a_finger_widens_its_radius_most(page):
    page.get_by_role("tab", name="Hide a finger").click()
    expect(page.locator("#growth")).to_contain_text("Found a right hand", timeout=WAIT_MS)
    expect(page.locator("#editor").get_by_label("Brush Size")).to_be_visible(timeout=WAIT_MS)
    box = page.locator("#editor canvas").first.bounding_box()
    x, y, size = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, min(box["width"], box["height"])
    page.mouse.move(x + 0.03 * size, y - 0.05 * size)
    page.mouse.down()
    page.mouse.move(x + 0.06 * size, y - 0.28 * size, steps=4)
    page.mouse.up()
    expect(page.locator("#growth")).to_contain_text("middle finger is hidden", timeout=WAIT_MS)
    growths = [float(text[:-1]) for text in page.locator("#growth td:last-child").all_inner_texts()]
    assert np.argmax(growths) == 2 and growths[2] > 1.2


def test_a_video_comes_back_and_plays(page, clip):
    page.get_by_role("tab", name="Video").click()
    page.locator("#clip input[type=file]").set_input_files(clip)
    expect(page.locator("#video-message")).to_contain_text("right hand in 30 frames", timeout=WAIT_MS)
    page.wait_for_function("document.querySelector('#tracked video')?.currentTime > 0.2", timeout=WAIT_MS)
    expect(page.locator("#video-downloads a[download$='.bvh']")).to_have_count(1)


def test_a_phone_needs_no_sideways_scrolling(page, examples):
    page.set_viewport_size({"width": 375, "height": 700})
    upload(page, examples["spread"])
    expect(page.locator("#tables table")).to_be_visible(timeout=WAIT_MS)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.get_by_role("heading", name="handkb").bounding_box()["height"] < 60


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
