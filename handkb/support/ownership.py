"""A command replaces or deletes only what it wrote itself, from the same input, and what nobody has changed since.

    claim = Claim([out / "cam.rom.html", out / "cam.rom.csv"], [clip], uses=[rig, against], overwrite=overwrite)
    ...  # The work. `Claim` has raised an InputError by now, if a file is in the way.
    with claim.writing() as folder:
        write_report(folder / "cam", ...)  # Under their final names, but in this empty folder.
    print(claim.files[0])

When the block succeeds, its files move into place, and those of the result that they replace are deleted. When it
fails, nothing has changed. A receipt in the hidden folder `.handkb` beside the results holds the digests of the inputs
and of each file. It names no path outside its folder, which can therefore be moved or copied.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import msgspec
from filelock import FileLock

from handkb.support.errors import InputError
from handkb.support.files import sha256, write_json

RECEIPTS = ".handkb"


class _Receipt(msgspec.Struct):
    inputs: str = ""
    settings: str = ""
    asked: list[str] = []
    files: dict[str, str] = {}
    replaced: dict[str, str] = {}
    """The result before this one. A process that is killed while it moves the files leaves some of each."""


class Claim:
    """The right to write one result's files. Making it refuses, with an InputError, if another file is in the way.

    Args:
        files: Those that the result may have. The first is its main file; the others lie in or below that one's
            folder. A file whose name only the work decides may be left out, and is checked before it moves into place.
        inputs: What it is a result of: files, which count by content, or texts. A path that is no plain file, such as
            a pipe or `Path("0")` for a camera, never gives the same input twice.
        uses: Other files that shape the result, such as a rig. Neither they nor the inputs are ever replaced.
        settings: All else that shapes it, as text. Files of an earlier run with the same settings, which this run does
            not write, are kept. Without settings they are deleted, since they could contradict the new ones.
        overwrite: Replace the files, whoever wrote them.
        earlier: Asked when the main file has no receipt. It returns the files that it knows to be this input's result.
        name: The main file's, if this call leaves that out of `files`. The receipt goes by it.
    """

    def __init__(
        self,
        files: Sequence[Path],
        inputs: Iterable[Path | str],
        uses: Iterable[Path | None] = (),
        settings: str | None = None,
        overwrite: bool = False,
        earlier: Callable[[], Iterable[Path]] = list,
        name: str = "",
    ) -> None:
        inputs, used = list(inputs), [path for path in uses if path and path.is_file()]
        contents = list(map(_content, inputs))
        self.files, self._folder, self._overwrite, self._earlier = list(files), files[0].parent, overwrite, earlier
        self._asked = [path.relative_to(self._folder).as_posix() for path in files]
        self._read = {_identity(path) for path in (*inputs, *used) if isinstance(path, Path) and path.is_file()}
        self._inputs = _digest(sorted(contents))
        uses_sha256 = [_cached_sha256(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in used]
        self.digest = _digest([contents, uses_sha256, settings or uuid.uuid4().hex])
        """Of all that shapes the result."""
        self._receipt_file = self._folder / RECEIPTS / f"{_digest(name or files[0].name)[:32]}.receipt"
        self._check(self._asked)

    @property
    def done(self) -> bool:
        """Whether every file that is asked for was made with these inputs and settings, and is still as it was."""
        receipt = self._receipt()
        if receipt.settings != self.digest or not set(self._asked) <= set(receipt.asked):
            return False
        return all(self._sha256(name) == receipt.files.get(name) for name in {*receipt.files, *receipt.replaced})

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty folder to write the files in. Another process that writes this same result is waited for."""
        staging = self._receipt_file.with_suffix(".partial")
        staging.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock := staging.with_suffix(".lock")):
            shutil.rmtree(staging, ignore_errors=True)  # What a killed process left.
            try:
                staging.mkdir()
                yield staging
                self._move_into_place(staging)
            except OSError as error:
                if error.filename and Path(error.filename).is_relative_to(staging):
                    error.filename = str(self._folder / Path(error.filename).relative_to(staging))
                raise
            finally:
                shutil.rmtree(staging, ignore_errors=True)
                if not self._receipt_file.exists():  # A first attempt that fails leaves no trace.
                    with suppress(OSError):
                        lock.unlink()
                        lock.parent.rmdir()

    def _move_into_place(self, staging: Path) -> None:
        new = {path.relative_to(staging).as_posix(): sha256(path) for path in staging.rglob("*") if path.is_file()}
        receipt, ours = self._check({*self._asked, *new})
        same = receipt.settings == self.digest
        kept = {name: digest for name, digest in ours.items() if same and receipt.files.get(name) == digest}
        gone = {
            name: digest for name in {*self._asked, *new, *ours} if (digest := ours.get(name) or self._sha256(name))
        }
        asked = sorted({*self._asked, *kept})
        receipt = _Receipt(self._inputs, self.digest, asked, kept | new, gone)
        write_json(self._receipt_file, msgspec.structs.asdict(receipt), None)
        for name in gone.keys() - new.keys() - kept.keys():
            (self._folder / name).unlink()
        for name in sorted(new, key=lambda name: name == self._asked[0]):
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(self._folder / name)

    def _check(self, names: Iterable[str]) -> tuple[_Receipt, dict[str, str]]:
        """Refuse if one of these is in the way. Return the receipt, and the digests of its files that are intact."""
        receipt = self._receipt()
        ours = {
            name: digest
            for name in {*receipt.files, *receipt.replaced}
            if (digest := self._sha256(name)) and digest in (receipt.files.get(name), receipt.replaced.get(name))
            if _identity(self._folder / name) not in self._read
        }
        for name in names:
            if not os.path.lexists(path := self._folder / name):
                continue
            if path.exists() and (not path.is_file() or _identity(path) in self._read):
                cause = "is read by this command" if path.is_file() else "is a folder or a device"
                raise InputError(f"{path}: {cause}, so no result can take its name; choose another --out")
            if self._overwrite or (name in ours and receipt.inputs == self._inputs):
                continue
            cause = "exists, and is not known as handkb's result of this input"
            if name in receipt.files:
                cause = "is the result of another input" if name in ours else "was changed after handkb wrote it"
            raise InputError(f"{path}: {cause}; choose another --out, or replace it with --overwrite")
        return receipt, ours if self._overwrite or receipt.inputs == self._inputs else {}

    def _receipt(self) -> _Receipt:
        """One that is absent or damaged, or names a file outside the folder, vouches for nothing."""
        with suppress(OSError, ValueError, msgspec.ValidationError):
            receipt = msgspec.convert(json.loads(self._receipt_file.read_bytes()), _Receipt)
            if not any(name.anchor or ".." in name.parts for name in map(Path, (*receipt.files, *receipt.replaced))):
                return receipt
        earlier = self._earlier() if self.files[0].is_file() else ()
        return _Receipt(self._inputs, files={p.relative_to(self._folder).as_posix(): sha256(p) for p in earlier})

    def _sha256(self, name: str) -> str | None:
        return sha256(path) if (path := self._folder / name).is_file() else None


def _content(source: Path | str) -> str:
    if isinstance(source, str):
        return source
    return sha256(source) if source.is_file() else uuid.uuid4().hex


@lru_cache(16)
def _cached_sha256(path: Path, size: int, changed_ns: int) -> str:
    """Every photo of a folder uses the same few files."""
    return sha256(path)


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name and link of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
