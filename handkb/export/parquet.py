"""Hands as a Parquet table, with a row for each hand of each frame. Memory holds one group of rows."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from handkb.export.results import FORMAT
from handkb.hand.rotations import rotation_vectors
from handkb.support.errors import DependencyError
from handkb.support.files import atomic
from handkb.track.tracker import TrackedFrame

GROUP_ROWS = 2048
SCALARS = {
    **{"source": "string", "frame": "int32", "time_s": "float64", "identity": "int32", "side": "string"},
    **{"score": "float32", "verdict": "string", "calibrated": "bool", "filled": "bool", "scale": "float32"},
}
BITS = {
    **{"keypoints_px": 6, "joints_m": 16, "joint_radius_mm": 4, "bone_rotation_vectors": 12},
    **{"pose": 12, "shape": 12, "T_camera_wrist": 16, "intrinsics": 6},
}
"""The arrays, which are stored flat, and the bits that each keeps after the point. The rest is noise, which no codec
can compress."""


class ParquetTable:
    """Takes frames one by one. `about` goes into the file's metadata, and its "source" or "photo" into every row."""

    def __init__(self, about: Mapping[str, Any]) -> None:
        try:
            import pyarrow as arrow
            from pyarrow.parquet import ParquetWriter
        except ImportError as error:
            raise DependencyError("Parquet needs pyarrow, which is not installed: pip install pyarrow") from error
        self._about, self._arrow, self._writer_class = about, arrow, ParquetWriter
        self._schema = arrow.schema([*SCALARS.items(), *((name, arrow.list_(arrow.float32())) for name in BITS)])
        self._source = str(about.get("source") or about.get("photo") or "").encode(errors="backslashreplace").decode()
        self._rows: list[dict[str, Any]] = []
        self._writer: Any = None

    def add(self, frame: TrackedFrame) -> None:
        for identity, hand in frame.hands:
            lens = hand.camera
            values = vars(hand) | {
                **{"source": self._source, "frame": frame.number, "time_s": frame.time_s, "identity": identity},
                "bone_rotation_vectors": rotation_vectors(hand.bone_rotations),
                "intrinsics": [lens.fx, lens.fy, lens.cx, lens.cy],
            }
            arrays = {name: _rounded(values[name], bits) for name, bits in BITS.items()}
            self._rows.append({name: values[name] for name in SCALARS} | arrays)
        if len(self._rows) >= GROUP_ROWS:
            self._flush()

    def write(self, path: Path) -> None:
        """A table without rows is written too. It says that the source was read."""
        self._flush()
        self._writer.add_key_value_metadata({"handkb": json.dumps({"format": FORMAT, **self._about})})
        self._writer.close()
        self._file.seek(0)
        with atomic(path) as temporary, temporary.open("wb") as file:
            shutil.copyfileobj(self._file, file)

    def _flush(self) -> None:
        if self._writer is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self._writer = self._writer_class(
                self._file,
                self._schema,
                compression="zstd",
                use_dictionary=["source", "side", "verdict"],
                use_byte_stream_split=[f"{name}.list.element" for name in BITS],
                write_statistics=list(SCALARS),
                store_schema=False,
            )
            weakref.finalize(self, self._file.close)
            weakref.finalize(self, self._writer.close)
        self._writer.write_table(self._arrow.Table.from_pylist(self._rows, self._schema))
        self._rows.clear()


def _rounded(values: Any, bits: int) -> np.ndarray:
    return (np.round(np.ravel(values) * 2.0**bits) / 2.0**bits).astype(np.float32)
