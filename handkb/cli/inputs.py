"""From the files and folders on a command line to photos, each with a result name of its own."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from handkb.core.errors import InputError
from handkb.imaging.album import Album

K = TypeVar("K")
_OWN_OUTPUT = ".overlay.jpg"
_MAX_NAME_BYTES = 255


def name_photos(inputs: Sequence[Path], report: Callable[[InputError], None]) -> dict[Path, Path]:
    """Each photo's stem, below any folder that was named. Photos that would share one keep their suffix as well."""
    names: dict[Path, Path] = {}
    for path in inputs:
        if path.is_dir():
            found = [name for name in Album(path).names() if not _is_junk(name)]
            names |= {path / name: Path(name) for name in found}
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
        clashes = counts[plain] > 1 or (plain.endswith(".rig") and plain.removesuffix(".rig") in counts)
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
    return name.endswith(_OWN_OUTPUT) or any(part.startswith((".", "@eaDir")) for part in Path(name).parts)
