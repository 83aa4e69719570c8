"""From a command line's files and folders to inputs with result names of their own, in shards and batches."""

import hashlib
import logging
import os
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from handkb.imaging.photo import SUFFIXES as PHOTO_SUFFIXES
from handkb.imaging.video import SUFFIXES as VIDEO_SUFFIXES
from handkb.support.errors import InputError, unreadable

K = TypeVar("K")
_OWN_OUTPUT = ".overlay.jpg"
_MAX_NAME_BYTES = 255
_log = logging.getLogger(__name__)


def name_photos(inputs: Sequence[Path], report: Callable[[InputError], None], videos: bool = False) -> dict[Path, Path]:
    """Each input's stem, below any folder that was named. Inputs that would share one keep their suffix as well.

    With `videos`, a folder's videos are inputs too. A photo keeps its stem beside one, as in a Live Photo.
    """
    names: dict[Path, Path] = {}
    clips: dict[Path, Path] = {}
    for path in inputs:
        if path.is_dir():
            kinds = PHOTO_SUFFIXES | VIDEO_SUFFIXES if videos else PHOTO_SUFFIXES
            found, passed = _files_below(path, report), []
            for name in found:
                if (suffix := name.suffix.lower()) in kinds:
                    (clips if suffix in VIDEO_SUFFIXES else names)[path / name] = name
                elif path / name not in inputs:
                    passed.append(path / name)
            if passed:
                what = "GIF(s)" if videos else "video(s) or GIF(s)"
                _log.warning(f"{path}: {len(passed)} {what} are passed over; name each, as in {passed[0]}")
            if not any(name.suffix.lower() in kinds for name in found):
                report(InputError(f"{path}: holds no photos{' or videos' * videos}"))
        elif path.exists():
            names[path] = Path(path.name)
        else:
            report(InputError(f"{path}: no such file or directory"))
    stems = distinct_stems(names)
    return stems | distinct_stems({path: name for path, name in clips.items() if path not in stems}, stems.values())


def _files_below(folder: Path, report: Callable[[InputError], None]) -> list[Path]:
    """The photos, videos and GIFs at any depth, in order. What cannot be looked into is said."""
    names, kinds = [], {*PHOTO_SUFFIXES, *VIDEO_SUFFIXES, ".gif"}
    for parent, folders, files in os.walk(folder, onerror=lambda error: report(unreadable(error.filename, error))):
        folders[:] = [name for name in folders if not _is_junk(name)]
        for link in filter(Path.is_symlink, (Path(parent, name) for name in folders)):
            _log.warning(f"{link}: a link to a folder is passed over; name it as an input")
        for path in (Path(parent, name) for name in files if not _is_junk(name)):
            if path.suffix.lower() in kinds and (path.is_file() or not path.exists()):  # A broken link fails later.
                names.append(path.relative_to(folder))
    return sorted(names, key=Path.as_posix)


def distinct_stems(names: Mapping[K, Path], others: Iterable[Path] = ()) -> dict[K, Path]:
    """No two results share a file, on any file system, and none leads out of the folder of results.

    `others` are stems that are taken already.
    """
    names, taken = {source: _inside(name) for source, name in names.items()}, set(map(_key, others))
    counts = Counter(_key(name.with_suffix("")) for name in names.values()) + Counter(taken)
    stems: dict[K, Path] = {}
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
    return name.endswith((_OWN_OUTPUT, ".overlay.mp4")) or name.startswith((".", "@eaDir"))


def named_as_results(paths: Iterable[Path]) -> frozenset[str]:
    """The real paths of those inputs whose names a result could have."""
    media, real = PHOTO_SUFFIXES | VIDEO_SUFFIXES, (Path(os.path.realpath(path)) for path in paths)
    return frozenset(str(path) for path in real if _is_junk(path.name) or path.suffix.lower() not in media)


class Shard(NamedTuple):
    """One of `total` parts of the inputs. Job arrays count from 0 or from 1, so part `total` is part 0."""

    number: int = 0
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard | None":
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
        shard = cls(*map(int, match.groups())) if match else None
        return shard if shard and max(shard.number, 1) <= shard.total else None

    def holds(self, stem: Path) -> bool:
        """By the stem alone, so that a file which is added while the jobs are queued moves no other."""
        digest = hashlib.sha256(_key(stem).replace(os.sep, "/").encode(errors="backslashreplace")).digest()
        return (int.from_bytes(digest) - self.number) % self.total == 0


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
