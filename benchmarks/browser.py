"""Compare the browser package, packed and installed in a fresh Vite app, with Python and with @mediapipe/hands."""

import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

import tyro
from browsers import agreement, speed
from browsers.app import App, chromium, fresh_app, served

from handkb import HandEstimator, read_photo
from handkb.cli.export import WEB_CHECKPOINT, export
from handkb.cli.reporting import guarded
from handkb.imaging.video import read_video


def main(
    compare: tuple[Path, ...] = (),
    time: Path | None = None,
    frames: int = 120,
    webgpu: Path | None = None,
    checkpoint: str = WEB_CHECKPOINT,
) -> None:
    """Print the models' size, and a table for each flag. Run `npm ci` in web/ first. The times need an idle machine.

    Args:
        compare: Folders of photos, and videos, to give both to the browser and to Python.
        time: A video of one hand, to track in turns with MediaPipe.
        frames: How many are read of each video.
        webgpu: A photo to compare on WebGPU's software adapter, which takes minutes.
        checkpoint: A shipped checkpoint's name, or a folder.
    """
    with tempfile.TemporaryDirectory() as folder:
        site = fresh_app(Path(folder))
        export(checkpoint, web=site / "models", page=False)
        print(f"The models take {sum(path.stat().st_size for path in site.glob('models/*.*')) / 1e6:.1f} MB")
        if compare:
            print(_table(compared(site, HandEstimator(checkpoint), compare, frames)))
        if webgpu:
            with chromium() as browser, served(site) as address:
                app, photos = App(browser, site, address, backend="webgpu"), [read_photo(webgpu).pixels]
                print(
                    _table({"WebGPU": agreement.figures(agreement.of_photos(app, HandEstimator(checkpoint), photos))})
                )
        if time:
            print(_table(timed(site, time, frames)))


def compared(site: Path, estimator: HandEstimator, paths: tuple[Path, ...], frames: int) -> dict[str, dict[str, float]]:
    with chromium() as browser, served(site) as address:
        app, columns = App(browser, site, address, backend="wasm"), {}
        for path in paths:
            if path.is_dir():
                app.reset()
                both = agreement.of_photos(app, estimator, (read_photo(x).pixels for x in sorted(path.iterdir())))
            else:
                both = agreement.of_frames(app, estimator, islice(read_video(path), frames))
            columns["/".join(path.parts[-2:])] = agreement.figures(both)
    return columns


def timed(site: Path, video: Path, frames: int) -> dict[str, dict[str, float]]:
    shown, columns = list(islice(read_video(video), frames)), {}
    with chromium() as browser:
        for isolated, max_hands in (True, 2), (False, 2), (True, 1):
            with served(site, isolated) as address, closing((app := App(browser, site, address, backend="wasm")).page):
                title = f"Up to {max_hands}, {'isolated' if isolated else 'not isolated'}"
                columns[title] = speed.figures(app, shown, max_hands)
    return columns


def _table(columns: dict[str, dict[str, float]]) -> str:
    rows = [[name, *(str(each[name]) for each in columns.values())] for name in next(iter(columns.values()))]
    return "".join(f"\n| {' | '.join(row)} |" for row in [["", *columns], ["---"] * (len(columns) + 1), *rows])


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
