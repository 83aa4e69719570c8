"""From a command line's files and folders to photos with result names of their own, and batches of those."""

import logging
import os
import unicodedata
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from handkb.imaging.album import Album
from handkb.imaging.video import SUFFIXES as VIDEO_SUFFIXES
from handkb.support.errors import InputError

K = TypeVar("K")
_OWN_OUTPUT = ".overlay.jpg"
_MAX_NAME_BYTES = 255
_log = logging.getLogger(__name__)


def name_photos(inputs: Sequence[Path], report: Callable[[InputError], None]) -> dict[Path, Path]:
    """Each photo's stem, below any folder that was named. Photos that would share one keep their suffix as well."""
    names: dict[Path, Path] = {}
    for path in inputs:
        if path.is_dir():
            found = [name for name in Album(path).names() if not _is_junk(name)]
            names |= {path / name: Path(name) for name in found}
            clips = sorted(file for file in path.rglob("*") if file.suffix.lower() in {*VIDEO_SUFFIXES, ".gif"})
            if clips := [clip for clip in clips if clip not in inputs and not _is_junk(str(clip.relative_to(path)))]:
                _log.warning(f"{path}: {len(clips)} video(s) or GIF(s) are passed over; name each, as in {clips[0]}")
            if not found:
                report(InputError(f"{path}: holds no photos"))
        elif path.exists():
            names[path] = Path(path.name)
        else:
            report(InputError(f"{path}: no such file or directory"))
    return distinct_stems(names)


def distinct_stems(names: Mapping[K, Path]) -> dict[K, Path]:
    """No two results share a file, on any file system, and none leads out of the folder of results."""
    names = {source: _inside(name) for source, name in names.items()}
    counts = Counter(_key(name.with_suffix("")) for name in names.values())
    stems: dict[K, Path] = {}
    taken: set[str] = set()
    tries: Counter[str] = Counter()
    for source, name in names.items():
        plain = _key(name.with_suffix(""))
        clashes = counts[plain] > 1 or (plain.endswith((".rig", ".mixamo")) and plain.rpartition(".")[0] in counts)
        stem = first = name if clashes else name.with_suffix("")
        while _key(stem) in taken:
            tries[_key(first)] += 1
            stem = first.with_name(f"{first.name}-{tries[_key(first)] + 1}")
        taken.add(_key(stem))
        stems[source] = stem
    return stems


def _inside(name: Path) -> Path:
    """Below the folder of results, and short enough to take their suffixes."""
    name = Path(*(part for part in name.parts if part not in ("..", name.anchor)))
    if len(stem := os.fsencode(name.stem)) + len(_OWN_OUTPUT) > _MAX_NAME_BYTES:
        return name.with_stem(stem[:200].decode(errors="ignore"))
    return name if name.name else Path("unnamed")


def _key(stem: Path) -> str:
    """Some file systems ignore case, and how an accent is encoded."""
    return unicodedata.normalize("NFC", str(stem)).casefold()


def _is_junk(name: str) -> bool:
    """Our own overlays, and what desktops and servers keep in hidden folders, such as thumbnails."""
    return name.endswith((_OWN_OUTPUT, ".overlay.mp4")) or any(
        part.startswith((".", "@eaDir")) for part in Path(name).parts
    )


T = TypeVar("T")
BATCH_PHOTOS, BATCH_BYTES = 8, 500_000
"""A batch is decoded all at once, so it ends at either limit. A large photo is a batch of its own."""


def batches(paths: Iterable[Path]) -> Iterator[list[Path]]:
    batch: list[Path] = []
    size = 0
    for path in paths:
        batch.append(path)
        with suppress(OSError):  # Reading it will say what is wrong.
            size += path.stat().st_size
        if len(batch) == BATCH_PHOTOS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def in_batches(work: Callable[[list[Path]], list[T]], paths: Iterable[Path], threads: int) -> Iterator[T]:
    """What `work` returns for each photo. After an error or an interruption, no further batch starts."""
    pending: deque[Future[list[T]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches(paths):
            if len(pending) == threads:
                yield from pending.popleft().result()
            pending.append(pool.submit(work, batch))
        while pending:
            yield from pending.popleft().result()
