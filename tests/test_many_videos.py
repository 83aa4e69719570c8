"""Folders of videos: in shards, in several processes, and on a real Ray cluster. Workers are killed midway."""

import ipaddress
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, run
from manual_pages import blocks, commands, follow

from handkb.cli.inputs import Shard, name_photos
from handkb.export import cluster
from handkb.export.batch import Task, Work, perform, spread
from handkb.export.job import Options
from handkb.imaging.video import read_video, video_writer
from handkb.runtime import downloads

NAMES, FRAMES = ["a.mp4", "day 1/a.mp4", "day 1/left/b.MOV", "day 2/c.mp4"], 10
WORK = Work("default", "cpu", False, 1, Options(exports=("parquet",), only_exports=True), False, False, frozenset())


@pytest.fixture
def videos(tmp_path, clip, monkeypatch):
    """In the working folder, `in` holds four clips and one that is cut short."""
    monkeypatch.chdir(tmp_path)
    with video_writer(whole := Path("whole.mp4")) as write:
        for frame in islice(read_video(clip), FRAMES):
            write(frame)
    for name in NAMES:
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(whole, Path("in", name))
    Path("in/day 1/cut.mp4").write_bytes(whole.read_bytes()[:-300])


def check_results():
    """Every frame of every good clip is there once, and nothing else is."""
    tables = sorted(
        path.as_posix() for path in Path("out").rglob("*") if path.is_file() and ".handkb" not in path.parts
    )
    assert tables == [f"out/{name[:-4]}.parquet" for name in NAMES] and not list(Path("out").rglob("*.partial"))
    rows = pq.read_table("out", columns=["source", "frame"]).to_pylist()
    assert sorted((row["source"], row["frame"]) for row in rows) == [
        (f"in/{n}", f) for n in NAMES for f in range(FRAMES)
    ]


def start(*flags, env=os.environ):
    command = [sys.executable, "-m", "handkb", "predict", "in", "--only-parquet", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen(command, env={**env, "PYTHONPATH": str(ROOT)}, **pipes)


def soon(condition):
    deadline = time.monotonic() + 30
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return met


def busy_worker(command, parent):
    """A process below `parent` that is in the middle of a good clip. It is suspended there."""
    while command.poll() is None:
        for process in parent.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if _is_midway(process):
                    process.suspend()
                    assert soon(lambda: process.status() == psutil.STATUS_STOPPED)  # noqa: B023
                    if _is_midway(process):
                        return process
                    process.resume()
        time.sleep(0.02)
    pytest.fail(f"it ended first: {command.communicate()}")


def _is_midway(process):
    paths = [file.path for file in process.open_files()]
    return any(path.endswith(".lock") for path in paths) and any(path.endswith(tuple(NAMES)) for path in paths)


def check_a_killed_worker_costs_nothing(command, parent):
    """The kill comes once the other worker has finished a clip. That one's file is not written again."""
    victim, first = busy_worker(command, parent), command.stdout.readline()
    finished = {
        path: path.stat().st_mtime_ns for path in Path("out").glob("**/*.parquet") if ".handkb" not in path.parts
    }
    victim.kill()
    said, complaints = first + command.stdout.read(), command.stderr.read()
    assert command.wait() == 1 and complaints.count("the worker died") == 1 and "Traceback" not in complaints
    assert sorted(re.findall("^in/(.*): right hand", said, re.MULTILINE)) == NAMES and "\\x1b" not in said
    assert said.endswith("4 done, 1 failed\nfailed: in/day 1/cut.mp4\n") and "cut.mp4: the video is cut" in complaints
    assert finished and finished == {path: path.stat().st_mtime_ns for path in finished}
    check_results()


def test_shards_share_a_nested_folder_and_a_bad_clip_stops_no_other(videos, capsys):
    assert sorted(run("predict", "in", "--only-parquet", "--shard", f"{n}/3") for n in range(3)) == [0, 0, 1]
    said = capsys.readouterr()
    assert said.out.count(f"right hand in {FRAMES} frames") == len(NAMES) and said.err.count("cut.mp4") == 1
    check_results()


def test_the_manuals_run_is_read_back_and_its_job_array_keeps_it(videos, capsys):
    Path("in/day 2").rename("recordings")
    follow(*commands("docs/many_videos.md"))
    ((*_, wrapped),) = commands("docs/many_videos.md", "sbatch")
    number = next(n for n in range(100) if Shard(n, 100).holds(Path("c")))
    follow(wrapped.replace("$SLURM_ARRAY_TASK_ID", str(number)).split())
    assert capsys.readouterr().out.count("done before") == 1
    exec(*blocks("docs/many_videos.md", "python"), {})
    assert capsys.readouterr().out.startswith("recordings/c.mp4 right ")


def test_shards_count_from_0_or_1_and_are_about_even():
    stems = [Path(f"day {n % 7}/clip {n}") for n in range(1000)]
    for first in (0, 1):
        parts = [list(filter(Shard.parse(f"{first + n}/4").holds, stems)) for n in range(4)]
        assert sorted(sum(parts, [])) == sorted(stems) and all(200 < len(part) < 300 for part in parts)


def test_a_folders_videos_leave_its_photos_their_names_and_results_are_no_inputs(tmp_path, caplog):
    for name in ("a.heic", "a.mov", "b.mp4", "b.overlay.mp4", "._b.mp4", ".handkb/x.mp4", "c.mp4", "c.mkv", "b.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.mp4").symlink_to("nowhere")
    stems = name_photos([tmp_path], pytest.fail, videos=True)
    assert list(map(str, stems.values())) == ["a", "a.mov", "b", "c.mkv", "c.mp4", "gone"]
    assert "loop: a link to a folder is passed over" in caplog.text


@pytest.mark.parametrize(
    "flags", ["--shard 4/3", "--shard 0/0", "--shard 2", "--jobs 0", "--jobs 2 --views", "--ray local"]
)
def test_a_wrong_division_is_a_wrong_call(flags, capsys):
    assert run("predict", "a.mp4", *flags.split()) == 2 and flags.split()[0] in capsys.readouterr().err


class Dying:
    """Workers that die after they have done a task once, and always on `poison.jpg`."""

    def has_room(self):
        return False

    def start(self, task):
        self.task = task

    def wait(self):
        if self.task.attempt > 1 and Path("poison.jpg") in self.task.stems:
            return self.task, "signal 11"
        answer = perform(WORK, self.task)
        return self.task, answer if self.task.attempt > 1 else "signal 9"


def test_what_a_dead_worker_had_finished_is_kept_and_a_deadly_input_fails_alone(desk):
    shutil.copy("photo.jpg", "poison.jpg")
    stems = {Path(f"{name}.jpg"): Path("out", name) for name in ("photo", "poison")}
    assert {path.name: str(outcome) for path, outcome in spread([Task(stems, is_video=False)], Dying())} == {
        "photo.jpg": "photo.jpg: done before -> out/photo.parquet",
        "poison.jpg": "poison.jpg: 3 workers died on it (signal 11)",
    }


def test_two_jobs_outlive_a_killed_worker(videos):
    with start("--jobs", "2") as command:
        check_a_killed_worker_costs_nothing(command, command)


def test_an_interrupted_command_ends_its_workers_and_leaves_no_part_of_a_result(videos):
    with start("--jobs", "1") as command:
        worker, finished = busy_worker(command, command), set(Path("out").rglob("*.parquet"))
        command.send_signal(signal.SIGTERM)
        passed_on = soon(lambda: "ShdPnd:\t0000000000004000" in Path(f"/proc/{worker.pid}/status").read_text())
        worker.resume()
        assert command.communicate()[1].endswith("handkb: interrupted\n") and command.wait() == 130
    assert passed_on and not worker.is_running() and set(Path("out").rglob("*.par*")) == finished


def test_an_error_that_every_input_would_meet_ends_the_jobs_at_once(videos, capsys):
    assert run("predict", "in", "--jobs", 1, "--checkpoint", "absent") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "absent" in line


_HEAD = """
import sys, ray
sizes = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 80_000_000}
print(ray.init("local", include_dashboard=False, _temp_dir=sys.argv[1], **sizes).address_info["address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""


@pytest.fixture
def head():
    """A Ray cluster on loopback that reports nothing. Without a cluster's file, Ray would ask which cloud it is in."""
    with tempfile.TemporaryDirectory() as home:  # Its sockets need a short path.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        env = os.environ | {"HOME": home, "HANDKB_HOME": str(downloads.home()), "PYTHONPATH": str(ROOT)}
        env |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with psutil.Popen([sys.executable, "-c", _HEAD, home], env=env, cwd=home, **pipes) as process:
            yield process, process.stdout.readline().strip(), env


def test_a_ray_cluster_outlives_a_killed_worker(videos, head):
    process, address, env = head
    ends = [each.laddr for child in process.children(recursive=True) for each in child.net_connections("tcp")]
    assert ends and all(ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)
    with start("--ray", address, env=env) as command:
        check_a_killed_worker_costs_nothing(command, process)


def test_a_node_that_does_not_share_the_results_folder_does_no_work(desk):
    answer = cluster._perform(WORK, Task({Path("clip.mp4"): Path("out/clip")}, True), desk, Path("out/.ray-marker"))
    assert "does not see this folder" in str(answer.error) and not (desk / "out").exists()
