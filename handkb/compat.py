"""Old import paths, names, arguments and flags, forwarded to today's. Nothing else in the package knows of them."""

import sys
from collections.abc import Callable, Sequence
from functools import partial, wraps
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T", bound=type)
OLD_FLAGS = {"--max-hands": ["--most"]}
OLD_NAMES = {
    "HandFinder": "HandDetector",
    "HandLabel": "LabelledHand",
    "PosedHand": "HandMesh",
    "Sighting": "Detection",
    "Target": "HandCrop",
}
_HOLDS = {
    "cli.inputs": "cli.batches",
    "cli.train": "cli.train_task cli.presets",
    "core.members": "core.weights",
    "detect.detection": "inference.sighting",
    "detect.detector": "inference.finder",
    "detect.palms": "inference.palms",
    "estimate.assembly": "inference.assembly",
    "estimate.error_bars": "inference.error_bars",
    "estimate.estimator": "inference.estimator",
    "estimate.from_keypoints": "inference.from_keypoints",
    "estimate.hand": "inference.result",
    "estimate.lifting": "inference.lifting",
    "estimate.placement": "inference.placement",
    "estimate.refinement": "inference.refinement",
    "estimate.spreads": "inference.spreads",
    "estimate.verdict": "inference.verdict",
    "experiments.catalogue": "tasks.catalogue",
    "experiments.cifar": "data.cifar",
    "experiments.decoy_mnist": "tasks.decoy_mnist",
    "experiments.freihand": "evaluation.freihand",
    "experiments.gray_cifar10": "network.small_images tasks.gray_cifar10",
    "experiments.hand_table": "evaluation.hand_table",
    "experiments.image_sets": "data.image_sets",
    "experiments.mnist": "data.mnist tasks.digits",
    "experiments.plugin": "tasks.plugin",
    "experiments.plugin_training": "tasks.plugin_training tasks.plugin_scoring",
    "experiments.rotated_mnist": "tasks.rotated_mnist",
    "experiments.tables.paper": "evaluation.reproduction.paper",
    "experiments.tables.report": "evaluation.reproduction.report evaluation.reproduction.plots",
    "experiments.tables.running": "evaluation.reproduction.table evaluation.reproduction.running",
    "export.colours": "output.colours",
    "export.exports": "output.exports",
    "export.glb": "output.glb",
    "export.gltf": "output.gltf",
    "export.job": "output.job output.earlier",
    "export.mano": "inference.mano_fit",
    "export.meshes": "output.meshes",
    "export.motion": "output.motion output.bvh",
    "export.overlay": "output.overlay output.members",
    "export.results": "output.results output.rows",
    "export.rigged": "output.rigged",
    "export.video_results": "output.video_results",
    "hand.intrinsics": "data.intrinsics",
    "hand.rig": "hand.posing",
    "networks.checkpoint": "network.checkpoint",
    "networks.encoders": "network.encoders network.recompute",
    "networks.export": "network.export",
    "networks.hand_model": "hand.anatomy hand.model",
    "networks.hand_network": "network.hand_network",
    "networks.mano": "hand.mano",
    "networks.mano_file": "hand.mano_file",
    "networks.neck": "network.neck",
    "networks.open_hand": "hand.open_hand hand.catalogue",
    "networks.pickles": "core.pickles",
    "networks.regressor": "network.regressor network.projection",
    "networks.torch_runtime": "network.torch_runtime",
    "runtime.architecture": "network.architecture",
    "runtime.downloads": "network.pretrained",
    "runtime.ensemble": "network.runtime inference.consensus",
    "runtime.manifest": "network.manifest",
    "runtime.mediapipe": "network.mediapipe",
    "runtime.probes": "network.probes",
    "runtime.sessions": "network.compiled",
    "runtime.translation": "network.tflite_to_onnx",
    "support.devices": "core.devices",
    "support.errors": "core.errors core.limits",
    "support.files": "core.files core.text",
    "support.progress": "core.progress",
    "support.threads": "core.threads",
    "track.following": "inference.sides inference.following",
    "track.smoothing": "inference.smoothing",
    "track.tracker": "inference.tracking",
    "train.data.arctic": "data.arctic",
    "train.data.backgrounds": "data.backgrounds",
    "train.data.examples": "data.examples",
    "train.data.features": "data.features",
    "train.data.foreign_labels": "data.foreign_labels",
    "train.data.freihand": "data.freihand data.json_list",
    "train.data.labels": "data.labels",
    "train.data.occlusion": "data.occlusion",
    "train.data.views": "data.views",
    "train.evaluation.calibration": "evaluation.calibration",
    "train.evaluation.conformal": "evaluation.conformal",
    "train.evaluation.metrics": "evaluation.metrics",
    "train.evaluation.samples": "evaluation.samples evaluation.occlusion.writing",
    "train.evaluation.scoring": "evaluation.scoring evaluation.flat",
    "train.evaluation.truth": "evaluation.truth",
    "train.importing": "inference.importing",
    "train.labelling": "inference.labelling",
    "train.presets": "tasks.hand_presets",
    "train.probe_examples": "inference.probe_examples",
    "train.rendering.poses": "hand.plausible",
    "train.rendering.synthetic": "data.synthetic",
    "train.rendering.synthetic_freihand": "data.synthetic_freihand",
    "train.task": "tasks.hand tasks.hand_knowledge",
    "train.training": "tasks.hand_training",
}
"""For each of today's modules, the old ones whose content it holds."""
OLD_MODULES = {f"handkb.{old}": f"handkb.{new}" for new, olds in _HOLDS.items() for old in olds.split()}
_OLD_PACKAGES = {
    f"handkb.{name}" for name in ("data", "evaluation", "evaluation.occlusion", "evaluation.reproduction", "inference")
} | {"handkb.network", "handkb.output", "handkb.tasks"}


class _Forwarder(MetaPathFinder, Loader):
    """Makes each old module as an empty one, which looks its names up in the new."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        is_package = name in _OLD_PACKAGES
        return ModuleSpec(name, self, is_package=is_package) if is_package or name in OLD_MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in OLD_MODULES:
            new = import_module(OLD_MODULES[module.__name__])
            public = [name for name in vars(new) if not name.startswith("_")]
            vars(module).update(__getattr__=partial(_forwarded, new), __all__=public, __doc__=new.__doc__)


def _forwarded(module: ModuleType, name: str) -> Any:
    return getattr(module, OLD_NAMES.get(name, name))


def forward_old_modules() -> None:
    sys.meta_path.append(_Forwarder())


def old_attributes(**new_names: str) -> Callable[[T], T]:
    """Let a class's attributes also be read by their old names."""

    def decorate(kind: T) -> T:
        for old, new in new_names.items():
            setattr(kind, old, property(attrgetter(new)))
        return kind

    return decorate


def renamed(**new_names: str) -> Callable[[F], F]:
    """Let a function also take these keyword arguments by their old names."""

    def decorate(function: F) -> F:
        @wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            return function(*arguments, **{new_names.get(name, name): value for name, value in options.items()})

        return cast(F, call)

    return decorate
