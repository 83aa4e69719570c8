"""Start the demo on this machine, and visit it.

python tests/demo_visit.py PHOTO                  prints what the route /predict says of a photo
python tests/demo_visit.py --screenshot FILE.png  saves the first screen, which needs playwright and chromium
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from typing import NamedTuple

WAIT_MS = 120_000
HEED = "import signal; [signal.signal(n, signal.SIG_DFL) for n in (1, 2) if n in signal.valid_signals()]; "
"""A background job would ignore SIGHUP and SIGINT."""
WITHOUT_TORCH = (
    "from importlib.machinery import PathFinder as finder; find = finder.find_spec; "
    "finder.find_spec = lambda name, *rest: None if name == 'torch' else find(name, *rest)"
)
"""As in the install of `make demo`."""


class Demo(NamedTuple):
    process: subprocess.Popen
    address: str
    token: str


@contextmanager
def started(script, temporary):
    """Python, with this folder for its temporary files."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    variables = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen([sys.executable, "-c", script], env=variables, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def served(temporary, prelude=""):
    """`handkb demo` on 127.0.0.1, after the Python statements of `prelude`."""
    with started(f"{HEED}{prelude}\nfrom handkb.cli.main import main; main(['demo'])", temporary) as process:
        said = process.stdout.readline() + process.stdout.readline()
        assert "token=" in said, "the demo did not start"
        yield Demo(process, re.search(r"http://127\.0\.0\.1:\d+", said)[0], re.search(r"token=(\S+)", said)[1])


@contextmanager
def chromium(*arguments):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        arguments = ("--enable-unsafe-swiftshader", *arguments)
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


def new_page(browser, address, width=1280, height=800, **options):
    """It can reach nothing but this address. A narrow one is a phone's, with a touch screen."""
    size, phone = {"width": width, "height": height}, width < 600
    page = browser.new_page(viewport=size, has_touch=phone, is_mobile=phone, **options)
    page.route(re.compile(f"^(?!{re.escape(address)}(/|$)|blob:|data:)"), lambda route: route.abort())
    page.set_default_timeout(WAIT_MS)
    return page


def wait_until_drawn(page):
    page.wait_for_function("window.handkb?.tabs.photo && document.querySelector('canvas')?.getAttribute('width')")


def screenshot(path, width=1280, height=800, scheme="light"):
    """Start the demo, save its first screen as a PNG or JPEG file, and end it. `scheme` is "light" or "dark"."""
    with tempfile.TemporaryDirectory() as temporary, served(temporary) as demo, chromium() as browser:
        (page := new_page(browser, demo.address, width, height, color_scheme=scheme)).goto(demo.address)
        wait_until_drawn(page)
        page.screenshot(path=path)


def still_clip(photo, path, frames=6, rate=25):
    """The photo at half its size, as a clip in the container that `path` names."""
    import av
    from PIL import Image

    picture = Image.open(photo).reduce(2)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("mpeg4", rate, width=picture.width, height=picture.height, bit_rate=2_000_000)
        frame = av.VideoFrame.from_image(picture).reformat(format="yuv420p")
        for number in range(frames):
            frame.pts = number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def ask_route(photo, checkpoint="default"):
    from gradio_client import Client, handle_file

    with tempfile.TemporaryDirectory() as temporary, served(temporary) as demo:
        client = Client(demo.address, verbose=False, download_files=False)
        return client.predict(handle_file(photo), checkpoint, False, api_name="/predict")[0]


if __name__ == "__main__":
    screenshot(sys.argv[2]) if sys.argv[1] == "--screenshot" else print(ask_route(*sys.argv[1:]))
