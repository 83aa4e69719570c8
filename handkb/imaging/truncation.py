"""Telling whether a video file is cut short, by the sizes that its container states. FFmpeg just stops reading."""

import re
import struct
from collections.abc import Callable
from pathlib import Path

_MAX_RECORDS = 2_000_000
"""A file of more is not walked to its end."""
_TAIL_BYTES = 70_000
"""More than an MPEG packet can hold."""
_Read = Callable[[int, int], bytes]
"""From an offset and a count, to those bytes of the file. There are fewer at its end."""


def is_cut(path: Path) -> bool:
    """Whether the file ends inside one of its records. A stream that is cut exactly between two of them looks whole."""
    if not path.is_file():
        return False
    with path.open("rb") as file:

        def read(offset: int, count: int) -> bytes:
            file.seek(max(offset, 0))
            return file.read(count)

        head, size = read(0, 200), path.stat().st_size
        return next((cut(read, size) for start, cut in _CONTAINERS.items() if re.match(start, head, re.DOTALL)), False)


def _mp4(read: _Read, size: int) -> bool:
    """A recording that was never finished has no index, `moov`. Cameras append data of their own, which is no box."""
    offset, kinds = 0, []
    for _ in range(_MAX_RECORDS):
        if offset + 8 > size:
            break
        length, kind, long_length = struct.unpack(">I4sQ", read(offset, 16).ljust(16, b"\xff"))
        length = long_length if length == 1 else length
        if offset + length > size and kind in (b"moov", b"moof", b"mdat"):
            return True
        kinds.append(kind)
        offset = offset + length if length >= 8 else size
    if b"moof" in kinds:  # Fragments, each of which is a `moof` and its `mdat`.
        return kinds[-1] == b"moof" or 0 < size - offset < 8
    return b"mdat" in kinds and not {b"moov", b"meta"}.intersection(kinds)


def _matroska(read: _Read, size: int) -> bool:
    """A browser's recording does not state the size of its segment or clusters, so their contents are walked."""
    offset = 0
    for _ in range(_MAX_RECORDS):
        head = read(offset, 12).ljust(12, b"\xff")
        name_bytes = 9 - head[0].bit_length()
        if offset >= size or name_bytes > 4:
            break
        size_bytes = 9 - head[name_bytes].bit_length()
        unknown = (1 << 7 * size_bytes) - 1
        length = int.from_bytes(head[name_bytes : name_bytes + size_bytes]) & unknown
        offset += name_bytes + size_bytes + (0 if length == unknown else length)
        if head.startswith(b"\x18\x53\x80\x67") and length != unknown:  # The segment, which holds everything.
            break
    return offset > size


def _avi(read: _Read, size: int) -> bool:
    """The pictures lie in lists, in one RIFF chunk for each gigabyte. What was written to a pipe states no sizes."""
    offset = 0
    for _ in range(_MAX_RECORDS):
        if offset + 8 > size:
            break
        kind, length = struct.unpack("<4sI", read(offset, 8))
        if kind == b"LIST" and length != 0xFFFFFFFF and offset + 8 + length > size:
            return True
        offset += 12 if kind == b"RIFF" else 8 + length + length % 2
    return False


def _asf(read: _Read, size: int) -> bool:
    header_bytes = int.from_bytes(read(16, 8), "little")
    return header_bytes > size or header_bytes + int.from_bytes(read(header_bytes + 16, 8), "little") > size


def _transport_stream(read: _Read, size: int) -> bool:
    """Its packets are 188 bytes that start with a G. A camcorder puts 4 more before each."""
    return not any(read(size - 188 - step, step + 1)[::step] == b"GG" for step in (188, 192))


def _program_stream(read: _Read, size: int) -> bool:
    tail = read(size - _TAIL_BYTES, _TAIL_BYTES)
    packets = re.finditer(rb"\0\0\x01[\xbb-\xef](..)", tail, re.DOTALL)
    return any(last.end() + int.from_bytes(last[1]) > len(tail) for last in list(packets)[-1:])


_CONTAINERS = {
    rb"....(ftyp|moov|mdat|wide)": _mp4,
    rb"\x1aE\xdf\xa3": _matroska,
    rb"RIFF....AVI ": _avi,
    rb"0&\xb2u": _asf,
    rb"G.{187}G|....G.{191}G": _transport_stream,
    rb"\0\0\x01\xba": _program_stream,
}
"""By their first bytes. Of a cut FLV, FFmpeg does tell."""
