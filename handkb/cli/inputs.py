"""From the files and folders on a command line to photos, each with a result name of its own."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from handkb.core.errors import InputError
from handkb.imaging.album import Album

K = TypeVar("K")
_OWN_OUTPUT = ".overlay.jpg"


def name_photos(inputs: Sequence[Path], report: Callable[[InputError], None]) -> dict[Path, Path]:
    """Each photo's stem, below any folder that was named. Photos that would share one keep their suffix as well."""
    names: dict[Path, Path] = {}
    for path in inputs:
        if path.is_dir():
            found = [name for name in Album(path).names() if not name.endswith(_OWN_OUTPUT)]
            names |= {path / name: Path(name) for name in found}
            if not found:
                report(InputError(f"{path}: holds no photos"))
        elif path.exists():
            names[path] = Path(path.name)
        else:
            report(InputError(f"{path}: no such file or directory"))
    return distinct_stems(names)


def distinct_stems(names: Mapping[K, Path]) -> dict[K, Path]:
    """No two differ only in case, and none leads out of the folder of results."""
    names = {source: Path(*(p for p in name.parts if p not in ("..", name.anchor))) for source, name in names.items()}

    def key(stem: Path) -> str:
        return str(stem).casefold()  # Some file systems ignore case.

    counts = Counter(key(name.with_suffix("")) for name in names.values())
    stems: dict[K, Path] = {}
    taken: set[str] = set()
    for path, name in names.items():
        stem = first = name if counts[key(name.with_suffix(""))] > 1 else name.with_suffix("")
        number = 1
        while key(stem) in taken:
            number += 1
            stem = first.with_name(f"{first.name}-{number}")
        taken.add(key(stem))
        stems[path] = stem
    return stems
