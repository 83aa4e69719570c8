"""The checkpoints that the demo offers, each with a few words on its terms and its use."""

from importlib.util import find_spec

from handkb.runtime.graphs import OnnxRuntime
from handkb.runtime.manifest import read_manifest, shipped
from handkb.support.terms import all_permissive

USES = {"default": "the most accurate", "resnet50": "the paper's method, a 102 MB download"}


def offered(first: str) -> dict[str, str]:
    """Labels by name: of this checkpoint, and then of every shipped one."""
    return {name: _label(name) for name in (first, *shipped())}


def _label(name: str) -> str:
    manifest = read_manifest(name)
    restricted = "research only" if name in shipped() else "not cleared for commercial use"
    terms = "commercial use allowed" if all_permissive(manifest.all_terms) else restricted
    use = USES.get(name) if OnnxRuntime.runs(manifest) or find_spec("torch") else "needs the full install"
    return " · ".join(filter(None, (name if name in shipped() else manifest.folder.resolve().name, terms, use)))
