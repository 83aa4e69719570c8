"""A fresh Vite app that has installed the packed package, a server for it, and Chromium."""

import json
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import PIL.Image
from playwright.sync_api import Browser, Page, sync_playwright

from handkb.imaging.crop import Image

WEB = Path(__file__).parents[2] / "web"
ISOLATION = {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp"}
SOFTWARE_GPU = ["--enable-unsafe-swiftshader", "--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_INDEX = """<!doctype html><link rel="icon" href="data:,">
<script type="module">
import * as handkb from "handkb";
self.handkb = handkb;
self.asText = (found) => JSON.stringify(found, (_, value) => (ArrayBuffer.isView(value) ? Array.from(value) : value));
</script>"""
_LOAD = """async (options) => {
    const late = new Promise((_, reject) => setTimeout(reject, 120_000, new Error("The models do not load")));
    self.hands = await Promise.race([handkb.Hands.load("models", options), late]);
}"""


def npm(folder: Path, *arguments: str) -> str:
    done = subprocess.run([shutil.which("npm") or "npm", *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"npm {' '.join(arguments)} in {folder}:\n{done.stdout}{done.stderr}")
    return done.stdout


def fresh_app(folder: Path) -> Path:
    """Returns the built site. Its page has the package as the global `handkb`."""
    folder.mkdir(parents=True, exist_ok=True)
    packed = npm(WEB, "pack", "--silent", "--pack-destination", str(folder)).split()[-1]
    locked = json.loads((WEB / "package-lock.json").read_text())["packages"]
    vite, runtime = ({name: locked[f"node_modules/{name}"]["version"]} for name in ("vite", "onnxruntime-web"))
    about = {"type": "module", "dependencies": {"handkb": f"file:{packed}", **vite}, "overrides": runtime}
    (folder / "package.json").write_text(json.dumps(about))
    (folder / "index.html").write_text(_INDEX)
    npm(folder, "install", "--prefer-offline", "--no-audit", "--no-fund", "--ignore-scripts")
    npm(folder, "exec", "--no", "--", "vite", "build", "--logLevel=warn")
    return folder / "dist"


@contextmanager
def served(folder: Path, isolated: bool = True) -> Iterator[str]:
    """Yields its address on this machine."""

    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self) -> None:
            for name, value in ISOLATION.items() if isolated else ():
                self.send_header(name, value)
            super().end_headers()

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), lambda *given: Handler(*given, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextmanager
def chromium(*flags: str) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        arguments = [*OFFLINE, *SOFTWARE_GPU, *flags]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


class App:
    """The fresh app in a page, with the models of the site's folder `models` loaded as the global `hands`."""

    def __init__(self, browser: Browser, site: Path, address: str, **options: Any) -> None:
        self.site, self._pictures = site, 0
        self.page: Page = browser.new_page()
        self.page.goto(address)
        self.page.evaluate(_LOAD, options)

    def reset(self, **options: Any) -> None:
        self.page.evaluate("(options) => hands.reset(options)", options)

    def put(self, pixels: Image, name: str = "picture") -> str:
        """Returns the address from which the page can fetch exactly these pixels."""
        PIL.Image.fromarray(pixels).save(self.site / f"{name}.bmp")
        self._pictures += 1
        return f"{name}.bmp?{self._pictures}"
