"""A run's folder: its configuration, the state from which it resumes, and its logs."""

import json
import os
import subprocess
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from handkb.core.task import Tensors
from handkb.core.tensor_file import load_tensors, save_tensors
from handkb.support.errors import MAX_RECORD_BYTES, CheckpointError, InputError
from handkb.support.files import read_json, write_json

FORMAT = 1
STATE = "state.safetensors"
_RESULTS = ("checkpoint", "results.json", "validation.json", "fitting.json")
"""What callers leave in a run's folder once it has ended."""
_NAMES = ("config.json", "rounds.json", "prior.safetensors", "projection.safetensors", *_RESULTS)


@dataclass(frozen=True)
class Round:
    """The multipliers that a round of Stage 2 used, and the KC that it reached."""

    alpha: float
    beta: float
    kc: float
    parts: dict[str, float] = field(default_factory=dict)
    """The KC of each named constraint."""
    scores: dict[str, float] = field(default_factory=dict)
    """What the caller measured after the round, if anything."""


@dataclass
class Position:
    phase: int = 0
    """0 is Stage 1, and n is round n of Stage 2."""
    step: int = 0
    total_steps: int = 0
    rounds: list[Round] = field(default_factory=list)
    scaler: dict[str, Any] = field(default_factory=dict)


class Run:
    """Every process reads the folder. Only the one with `writes` saves states and logs."""

    def __init__(self, folder: Path, config: dict[str, Any], writes: bool) -> None:
        self.folder = folder
        self.writes = writes
        self.state_path = folder / STATE
        self.prior_path = folder / "prior.safetensors"
        self._board: SummaryWriter | None = None
        claim_folder(folder, config)
        if writes:
            for partial in folder.glob(".*.partial.safetensors"):
                partial.unlink(missing_ok=True)

    def load(self) -> tuple[Tensors, Position] | None:
        if not self.state_path.exists():
            return None
        tensors, note = load_tensors(self.state_path)
        if note.pop("format", None) != FORMAT:
            raise CheckpointError(f"{self.state_path}: not a training state of format {FORMAT}")
        note["rounds"] = [Round(**record) for record in note["rounds"]]
        return tensors, Position(**note)

    def save(self, tensors: Tensors, position: Position) -> None:
        if self.writes:
            save_tensors(self.state_path, tensors, {"format": FORMAT} | asdict(position))
            write_json(self.folder / "rounds.json", [asdict(record) for record in position.rounds])

    def log(self, values: dict[str, float], step: int) -> None:
        if self.writes:
            self._board = self._board or SummaryWriter(str(self.folder / "tensorboard"), purge_step=step)
            for name, value in values.items():
                self._board.add_scalar(name, value, step)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()


def has_started(folder: Path) -> bool:
    return (folder / STATE).exists()


def saved_config(folder: Path) -> dict[str, Any] | None:
    """That of the run in `folder`, if one has started. A damaged one is empty here, and `claim_folder` names it."""
    return (_recorded(folder) or {}) if has_started(folder) else None


def _recorded(folder: Path) -> dict[str, Any] | None:
    with suppress(InputError, KeyError, TypeError, ValueError):
        saved = read_json(folder / "config.json", "a run's configuration", MAX_RECORD_BYTES)
        return dict(saved["config"]) if set(saved) == {"format", "commit", "config"} else None
    return None


def claim_folder(folder: Path, config: dict[str, Any]) -> None:
    """Record a new run's configuration. Refuse one that differs from the started run's, and any file in the way."""
    config = json.loads(json.dumps(config, default=str))
    path = folder / "config.json"
    if has_started(folder):
        _require_same(path, config)
        return
    # They are listed before the configuration is read, since another process of this launch may be writing them.
    for name in [name for name in _NAMES if os.path.lexists(folder / name)]:
        if name in _RESULTS or _recorded(folder) is None:
            raise InputError(f"{folder / name}: exists, and is no part of a run that can resume; choose another --out")
    write_json(path, {"format": FORMAT, "commit": _commit(), "config": config})


def _require_same(path: Path, config: dict[str, Any]) -> None:
    try:
        saved = read_json(path, "a run's configuration", MAX_RECORD_BYTES)
        version, before = saved["format"], _flatten(saved["config"])
    except InputError as error:
        raise CheckpointError(str(error)) from error
    except (KeyError, TypeError) as error:
        raise CheckpointError(f"{path}: not a run's configuration ({error})") from error
    if version != FORMAT:
        raise CheckpointError(f"{path}: format {version!r}, but this handkb reads format {FORMAT}")
    now = _flatten(config)
    for name, value in before.items():  # A setting that is newer than the run is not compared.
        if now.get(name) != value:
            raise InputError(
                f"{path.parent}: holds a run with {name} = {value}, not {now.get(name)}; "
                "repeat its settings to resume it, or choose another folder"
            )


def _flatten(value: Any, name: str = "") -> dict[str, Any]:
    if not isinstance(value, dict):
        return {name.lstrip("."): value}
    return {path: leaf for key, item in value.items() for path, leaf in _flatten(item, f"{name}.{key}").items()}


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    try:
        git = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=checkout, capture_output=True, text=True)
    except OSError:
        return None
    return git.stdout.strip() or None
