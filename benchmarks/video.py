"""Measure the jitter that the tracker leaves and the motion that it keeps, beside MediaPipe Hands 0.10.21."""

import tempfile
from contextlib import nullcontext
from pathlib import Path

import tyro
from versus import peer, processes, rows
from versus.motion import case_rows, tremor_rows
from versus.rows import Row
from versus.video import video_rows

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.imaging.video import Frame, read_video, video_writer


def main(
    videos: list[Path],
    /,
    cases: Path | None = None,
    mediapipe: bool = True,
    longer: int = 10,
    checkpoint: str = "default",
    mediapipe_python: Path | None = None,
) -> None:
    """Print one table. Its times need an idle machine.

    Args:
        videos: Each shows one hand. A frame of the first is also shaken, at 1 to 8 Hz.
        cases: The folder with the clips of tapping, tremor, a reach and fast hands.
        mediapipe: Compare with MediaPipe, and time both.
        longer: Watch the memory of handkb predict on the first video, repeated this often. 0 leaves that out.
        checkpoint: default, permissive, resnet50, or a folder.
        mediapipe_python: A Python that has MediaPipe. Without it, an environment is made in the cache.
    """
    estimator, sections = HandEstimator(checkpoint, "cpu"), {}
    python = (mediapipe_python or peer.install_mediapipe()) if mediapipe else None
    for video in videos:
        with peer.running_for_all(python, tracking=True) if python else nullcontext() as ask:
            sections[video.name] = list(video_rows(video, estimator, ask))
    if videos:
        sections["A tremor of 4°"] = list(tremor_rows(videos[0], estimator))
    if cases:
        sections |= case_rows(cases, estimator)
    if longer and videos:
        with tempfile.TemporaryDirectory() as folder:
            with video_writer(long := Path(folder) / "long.mp4") as write:
                for number, frame in enumerate(frame for _ in range(longer) for frame in read_video(videos[0])):
                    write(Frame(frame.pixels, number / 25))
            sizes = processes.video_memory_mb(checkpoint, long)
        sections[f"{number + 1:,} frames"] = [
            Row(f"Memory in quarter {n}, MB", mb, style=".0f") for n, mb in enumerate(sizes, 1)
        ]
    print(rows.markdown(sections))


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main)))
