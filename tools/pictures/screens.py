"""Pages as Chromium shows them: a therapist's report, and the demo."""

import io
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
from playwright.sync_api import Page, sync_playwright

from handkb.hand.gestures import gesture
from handkb.imaging.video import Frame, video_writer
from pictures.samples import DOCS
from pictures.sheets import photo_of, staged

HANDKB, RATE, PAUSE_MS, PAUSES = [sys.executable, "-m", "handkb"], 10, 8_000, 20


@contextmanager
def _page(address: str, width_px: int, height_px: int) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        page = browser.new_page(viewport={"width": width_px, "height": height_px})
        page.set_default_timeout(120_000)
        page.goto(address)
        yield page


def _when_drawn(page: Page) -> PIL.Image.Image:
    """The screen, once it stands still and the middle of a canvas on it is no longer blank."""
    before = None
    for _ in range(PAUSES):
        page.wait_for_timeout(PAUSE_MS)
        screen = PIL.Image.open(io.BytesIO(page.screenshot()))
        boxes = page.locator("canvas").evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")
        corners = [
            (b["x"], b["y"] + b["height"] / 3, b["right"], b["bottom"] - b["height"] / 3) for b in boxes if b["width"]
        ]
        if screen == before and any(np.asarray(screen.crop(box).convert("L")).std() > 20 for box in corners):
            return screen
        before = screen
    raise SystemExit("the demo's 3D view stayed blank, or never stood still")


def report() -> PIL.Image.Image:
    """The top of the report on a rendered hand that opens and makes a fist."""
    with tempfile.TemporaryDirectory() as folder:
        with video_writer(clip := Path(folder, "fist.mp4")) as write:
            for number, share in enumerate(np.linspace(-1, 2, 2 * RATE).clip(0, 1)):
                pose = (1 - share) * gesture("spread") + share * gesture("fist")
                write(Frame(photo_of(staged(pose, 45)), number / RATE))
        subprocess.run(
            [*HANDKB, "measure", clip.name, "--name", "A rendered hand", "--out", "."], cwd=folder, check=True
        )
        with _page(clip.with_suffix(".rom.html").as_uri(), 900, 900) as page:
            return PIL.Image.open(io.BytesIO(page.screenshot()))


def demo() -> PIL.Image.Image:
    """The demo's first screen, with the sample in its first field for a file."""
    with subprocess.Popen([*HANDKB, "demo"], stdout=subprocess.PIPE, text=True) as server:
        try:
            (address, *_) = next(filter(None, (re.findall(r"http://\S+", line) for line in server.stdout or ())))
            with _page(address, 1280, 800) as page:
                page.locator("input[type=file]").first.set_input_files(DOCS / "samples/hand.jpg")
                return _when_drawn(page)
        finally:
            server.terminate()
