"""The demo, in a real browser."""

import io
import json
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import ROOT
from PIL import Image
from playwright.sync_api import expect, sync_playwright

WAIT_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])


@pytest.fixture(scope="module")
def address(browser):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, ROOT / "app.py", "--port", str(port)]) as server:
        try:
            deadline = time.monotonic() + 180
            while server.poll() is None and time.monotonic() < deadline:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.3)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture
def page(browser, address):
    """Nothing but the demo's own server is reachable."""
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.route(lambda url: not url.startswith((address, "blob:", "data:")), lambda route: route.abort())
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
