"""The sources that labels and checkpoints were made from, with their licences, and which of those let anyone ship."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from handkb.support.errors import MAX_RECORD_BYTES, InputError
from handkb.support.files import read_json, write_json

UNSTATED = "none stated"
PERMISSIVE = (
    *("Apache-2.0", "MIT", "BSD-2-Clause", "BSD-3-Clause", "CC0-1.0", "CC-BY-2.0", "CC-BY-3.0", "CC-BY-4.0"),
    *("public-domain", "own"),
)
"""SPDX's names of licences that allow commercial use and are not share-alike. "own" is for the user's own work."""
TERMS_FILE = "terms.json"
"""In a folder of pictures, it lists their sources."""


@dataclass(frozen=True, order=True)
class Term:
    source: str
    licence: str = UNSTATED

    @property
    def is_permissive(self) -> bool:
        return "-".join(self.licence.casefold().split()) in map(str.casefold, PERMISSIVE)


Terms = frozenset[Term]
OPEN_HAND = Term("The open hand, from Anny (NAVER Corp.) and MakeHuman", "Apache-2.0")
MEDIAPIPE = Term("MediaPipe's hand networks (Google)", "Apache-2.0")
FREIHAND = Term("FreiHAND (Zimmermann et al.)", "research only")


def terms_of(path: Path, licence: str | None = None) -> Terms:
    """Those of a folder or a file: this `licence`, or else what its `TERMS_FILE` lists, or else none stated."""
    if licence is None and (file := path / TERMS_FILE).is_file():
        try:
            return from_records(read_json(file, "a list of sources", MAX_RECORD_BYTES), path.resolve().name)
        except msgspec.ValidationError as error:
            raise InputError(f'{file}: expected [{{"source": ..., "licence": ...}}, ...] ({error})') from error
    return frozenset({Term(path.resolve().name, licence or UNSTATED)})


def state_terms(folder: Path, terms: Iterable[Term]) -> None:
    write_json(folder / TERMS_FILE, as_records(terms))


def as_records(terms: Iterable[Term]) -> list[dict[str, str]]:
    return list(map(asdict, sorted(terms)))


def from_records(records: object, owner: str) -> Terms:
    """Where there is no record, `owner` states no terms."""
    return frozenset(msgspec.convert(records or [], list[Term]) or [Term(owner)])


def all_permissive(terms: Iterable[Term]) -> bool:
    """Whether anyone may ship what rests on these."""
    return all(term.is_permissive for term in terms)


def require_permissive(owner: object, terms: Iterable[Term]) -> None:
    if refused := sorted(term for term in terms if not term.is_permissive):
        sources = "; ".join(f"{term.source} ({term.licence})" for term in refused[:3]) + "; ..." * (len(refused) > 3)
        raise InputError(f"{owner}: rests on {sources}, but --permissive takes only {', '.join(PERMISSIVE)}")
