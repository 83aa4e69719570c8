"""What the demo keeps on disk, what it serves, and to whom. Every server here listens on 127.0.0.1 alone."""

import json
import re
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
from demo_visit import HEED, WITHOUT_TORCH, chromium, new_page, served, started, still_clip
from gradio_client import Client, handle_file
from playwright.sync_api import expect

from handkb.demo.access import is_loopback
from handkb.demo.tables import hand_tables

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
PAGES = {
    "a.html": "<script>document.title = 'ran'</script>",
    "a.svg": "<svg xmlns='http://www.w3.org/2000/svg'><script>document.title = 'ran'</script></svg>",
    "a.xhtml": "<html xmlns='http://www.w3.org/1999/xhtml'><script>document.title = 'ran'</script></html>",
    "a.rom.html": "<script>document.title = 'ran'</script>",
}
HOLDER = f"""{HEED}import sys
from handkb.demo.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "photo.jpg").touch()
    print(folder, flush=True)
    sys.stdin.read()"""
LATE_WRITER = f"""import atexit
atexit.register(lambda: (folder / "uploads/late").mkdir(parents=True))
{HOLDER}"""
"""It writes after all other exit handlers, as a thread of the server can."""


@pytest.fixture(scope="module")
def temporary(tmp_path_factory):
    return tmp_path_factory.mktemp("public")


@pytest.fixture(scope="module")
def public(temporary):
    pretence = "import handkb.demo.access as access; access.is_loopback = lambda host: False"
    with served(temporary, f"{WITHOUT_TORCH}; {pretence}") as demo:
        yield demo


@pytest.fixture
def page(public):
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    with chromium() as browser:
        yield new_page(browser, public.address)


def uploaded(demo, name, content):
    """The address at which the demo serves it."""
    key = {"Authorization": f"Bearer {demo.token}"}
    (path,) = httpx.post(f"{demo.address}/gradio_api/upload", files={"files": (name, content)}, headers=key).json()
    return f"{demo.address}/gradio_api/file={path}"


@posix_only
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGQUIT"])
def test_every_other_ending_deletes_the_folder_too(tmp_path, ending):
    with started(HOLDER.replace("(1, 2)", "(1, 2, 3)"), tmp_path) as process:
        assert Path(process.stdout.readline().strip()).stat().st_mode & 0o077 == 0
        process.send_signal(getattr(signal, ending))
        process.wait(60)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_nothing_outlasts_a_demo_that_is_killed_or_writes_until_its_last_moment(tmp_path, ending):
    with started(LATE_WRITER, tmp_path) as process:
        assert Path(process.stdout.readline().strip(), "photo.jpg").exists()
        getattr(process, ending)()
        process.communicate(timeout=60)  # Its output ends with its last process.
    assert not list(tmp_path.iterdir())


def test_a_start_deletes_what_a_power_cut_left_and_nothing_else(tmp_path):
    (notes := tmp_path / "handkb-demo-notes").mkdir()
    with started(HOLDER, tmp_path) as running:
        in_use, left = Path(running.stdout.readline().strip()), tmp_path / f"handkb-demo-{32 * 'a'}"
        shutil.copytree(in_use, left)
        left.with_suffix(".lock").touch()
        with started(HOLDER, tmp_path) as later:
            later.communicate()
        assert set(tmp_path.iterdir()) == {notes, in_use, in_use.with_suffix(".lock")}
        assert (in_use / "photo.jpg").exists()


def test_only_names_of_this_machine_alone_are_loopback():
    assert all(map(is_loopback, ["127.0.0.1", "127.0.0.2", "::1", "[::1]", "localhost", "LOCALHOST"]))
    assert not any(
        map(is_loopback, ["0.0.0.0", "::", "[::]", "", "0", "192.0.2.1", "localhost.test", "127.0.0.1.test"])
    )


def test_without_the_token_every_route_refuses(public, examples):
    key, photo = {"Authorization": f"Bearer {public.token}"}, uploaded(public, "a.jpg", examples["spread"].read_bytes())
    assert httpx.get(photo, headers=key).content == examples["spread"].read_bytes()
    routes = httpx.get(f"{public.address}/openapi.json", headers=key).json()["paths"]
    assert {"/config", "/gradio_api/upload", "/gradio_api/queue/join", "/gradio_api/startup-events"} <= set(routes)
    calls = [(method, re.sub("{.*?}", "a", path)) for path in routes for method in routes[path]] + [("get", photo)]
    wrong = {"params": {"token": "é"}, "headers": {"Authorization": "Bearer a"}}
    with httpx.Client(base_url=public.address) as client:
        assert {client.request(*call, **more).status_code for call in calls for more in ({}, wrong)} == {401}


def test_a_client_with_the_token_gets_its_result(public, examples, tmp_path):
    key = {"Authorization": f"Bearer {public.token}"}
    client = Client(public.address, verbose=False, headers=key, download_files=tmp_path)
    *_, (_, _, record) = client.predict(handle_file(examples["spread"]), "default", False, api_name="/predict")
    assert json.loads(Path(record).read_text())["hands"][0]["side"] == "right"


def test_the_printed_link_lets_a_browser_in_which_shows_our_report_but_no_uploaded_page(
    public, page, examples, tmp_path
):
    assert page.goto(public.address).status == 401 and "needs its token" in page.content()
    page.goto(f"{public.address}/?token={public.token}")
    assert public.token not in page.url + page.evaluate("document.cookie")
    page.get_by_role("tab", name="Video").click()
    page.locator("#video input[type=file]").set_input_files(still_clip(examples["spread"], tmp_path / "clip.mp4"))
    page.goto(page.locator("#video a.report").evaluate("link => link.href"))
    expect(page.locator("body")).to_contain_text("clip.mp4")
    for name, content in PAGES.items():
        with page.expect_download():
            page.evaluate("address => { location = address }", uploaded(public, name, content.encode()))
        assert page.title() != "ran"


def test_the_tables_promise_90_percent_only_of_a_calibrated_hand(estimator, examples):
    (hand,) = estimator.predict(examples["spread"])
    assert "90 %" in hand_tables([replace(hand, calibrated=True)])
    text = hand_tables([replace(hand, calibrated=False)])
    assert "uncalibrated" in text and not re.search("90 ?%|nine times", text)


@posix_only
def test_closing_the_terminal_deletes_uploads_and_results(public, temporary, examples):
    """It ends the server, so it comes last."""
    key = {"Authorization": f"Bearer {public.token}"}
    client = Client(public.address, verbose=False, headers=key, download_files=False)
    client.predict(handle_file(examples["pinch"]), "default", False, api_name="/predict")
    assert list(temporary.rglob("uploads/*/pinch.jpg")) and list(temporary.rglob("pinch.glb"))
    for _ in range(8):  # It is busy when it ends.
        client.submit(handle_file(examples["victory"]), "default", False, api_name="/predict")
    for _ in range(2):  # One from the shell, and one from the system.
        public.process.send_signal(signal.SIGHUP)
    public.process.communicate(timeout=60)  # Its output ends with its last process.
    client.close()
    assert not list(temporary.iterdir())
