"""Measure `handkb predict` on folders of videos: what its files cost, its memory, and two jobs beside one."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import psutil
import pyarrow.parquet as pq
import tyro

from handkb.cli.reporting import guarded
from handkb.imaging.video import count_frames, read_video, video_writer
from handkb.support.errors import InputError

Part = Literal["files", "memory", "speed"]
SHORT_FRAMES = 20
FILES = ("", "--no-overlay", "--only-parquet")


class Run(NamedTuple):
    """Of a command and its workers, with their start."""

    seconds: float
    core_seconds: float
    peak_mb: float
    out: Path


def main(video: Path, /, parts: tuple[Part, ...] = ("files", "memory", "speed"), copies: int = 4) -> None:
    """Print a table for each part. It runs on Linux.

    Args:
        video: A clip with a hand.
        parts: What to measure. The speed needs two idle cores.
        copies: Of the clip, for the speed; and of its start, for the memory, which is also measured on ten times that.
    """
    cores, frames = sorted(os.sched_getaffinity(0)), count_frames(video)
    if "speed" in parts and len(cores) < 2:
        raise InputError("the speed of two jobs needs two cores")
    with tempfile.TemporaryDirectory() as name:
        with video_writer(short := Path(name) / "short.mp4") as write:
            for frame in islice(read_video(video), SHORT_FRAMES):
                write(frame)
        predict(Path(name), short, 1, cores[:1], "--only-parquet")  # Fills the caches.
        if "files" in parts:
            table("Flags", "Core-ms a frame", "Bytes a hand")
            runs = {flags: predict(Path(name), video, 1, cores[:1], *flags.split()) for flags in FILES}
            hands = pq.read_table(runs["--only-parquet"].out).num_rows
            for flags, run in runs.items():
                size = sum(file.stat().st_size for file in run.out.glob("0/[!.]*"))
                print(f"| {flags or 'None'} | {1000 * run.core_seconds / frames:.1f} | {size / hands:,.0f} |")
        if "memory" in parts:
            table("Videos", "Peak of two jobs, MB")
            for count in (copies, 10 * copies):
                run = predict(Path(name), short, count, cores[:2], "--only-parquet", "--jobs", "2")
                print(f"| {count} | {run.peak_mb:.0f} |")
        if "speed" in parts:
            table("Jobs and cores", "Frames a second", "Over one job")
            one = predict(Path(name), video, copies, cores[:1], "--only-parquet")
            two = predict(Path(name), video, copies, cores[:2], "--only-parquet", "--jobs", "2")
            for jobs, run in enumerate((one, two), 1):
                print(f"| {jobs} | {copies * frames / run.seconds:.1f} | {one.seconds / run.seconds:.2f} |")


def table(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")


def predict(below: Path, video: Path, count: int, cores: Sequence[int], *flags: str) -> Run:
    """On copies of the video, each in a folder of its own, with one thread for each of these cores."""
    folder = Path(tempfile.mkdtemp(dir=below))
    for number in range(count):
        (folder / f"in/{number}").mkdir(parents=True)
        shutil.copyfile(video, folder / f"in/{number}/{video.name}")
    command = [sys.executable, "-m", "handkb", "predict", str(folder / "in"), "--out", str(folder / "out"), *flags]
    command = ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]
    env, peak = os.environ | {"OMP_NUM_THREADS": str(len(cores))}, 0
    started, used = time.perf_counter(), _core_seconds()
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=env) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            time.sleep(0.2)
    if process.returncode:
        raise InputError(f"{' '.join(command)}: ended with status {process.returncode}")
    return Run(time.perf_counter() - started, _core_seconds() - used, peak / 1e6, folder / "out")


def _core_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
