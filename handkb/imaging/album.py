"""A folder or a tar file of photos, read by name."""

import tarfile
from pathlib import Path

from handkb.imaging.photo import Photo, decode_photo, is_photo_name, read_photo
from handkb.support.errors import MAX_PHOTO_BYTES, InputError, check_bytes


class Album:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._spans: dict[str, tuple[int, int]] | None = None
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        if path.is_file():
            try:
                with tarfile.open(path, "r:") as tar:
                    self._spans = {m.name: (m.offset_data, m.size) for m in tar if m.isfile()}
            except tarfile.TarError as error:
                raise InputError(
                    f"{path}: expected a folder or an uncompressed tar file ({str(error).splitlines()[0]})"
                ) from error

    def names(self) -> list[str]:
        if self._spans is not None:
            return sorted(filter(is_photo_name, self._spans))
        files = (file.relative_to(self.path).as_posix() for file in self.path.rglob("*") if file.is_file())
        return sorted(filter(is_photo_name, files))

    def read(self, name: str) -> Photo:
        if self._spans is None:
            return read_photo(self.path / name)
        if name not in self._spans:
            raise InputError(f"{self.path}: holds no {name}")
        offset, size = self._spans[name]
        check_bytes(f"{self.path}/{name}", size, MAX_PHOTO_BYTES)
        with self.path.open("rb") as file:
            file.seek(offset)
            return decode_photo(file.read(size), f"{self.path}/{name}")
