"""The tables, with the paper's figures.

Those of Tables 9-13 are from its supplement. The others are from a third party's summary of its main text.
"""

from dataclasses import replace
from typing import Any, TypeVar

from handkb.core.recipe import Method
from handkb.experiments.decoy_mnist import DecoyMnist
from handkb.experiments.gray_cifar10 import GrayCifar10
from handkb.experiments.plugin import Plugin
from handkb.experiments.rotated_mnist import RotatedMnist
from handkb.experiments.tables.running import Column, Row, Table, lengthened

T = TypeVar("T", bound=Plugin)

ACCURACY = Column("Accuracy %", "accuracy", ".2f", 100)
KC = Column("KC", "kc", ".2g", logarithmic=True)
NLL = Column("NLL", "nll", ".3f")
ECE = Column("ECE %", "calibration_error", ".1f", 100)
ALPHA, BETA = Column("Last α", "last_alpha", ".2g"), Column("Last β", "last_beta", ".2g")
SHARES = (0.01, 0.03, 0.1, 0.3, 1.0)
_SECOND_HAND = "The paper's figures are from a third party's summary."


def _ood(name: str, title: str) -> tuple[Column, ...]:
    return tuple(Column(f"{title} {kind.upper()}", f"{name}/{kind}", ".1f", 100) for kind in ("auroc", "aupr"))


def _with(plugin: T, **recipe: Any) -> T:
    return replace(plugin, recipe=replace(plugin.recipe, **recipe))


def _from(plugin: T, alpha: float, beta: float, **schedule: Any) -> T:
    return _with(plugin, schedule=replace(plugin.recipe.schedule, alpha=alpha, beta=beta, **schedule))


def _methods(plugin: Plugin, keys: tuple[str, ...], figures: dict[Method, tuple[float, ...]]) -> tuple[Row, ...]:
    return tuple(Row(m, _with(plugin, method=m), dict(zip(keys, paper, strict=False))) for m, paper in figures.items())


def _published(alpha: float, beta: float, preset: str = "default") -> DecoyMnist:
    """The paper's rule and ε over Table 11's five steps, which share the 20 epochs."""
    plugin = replace(DecoyMnist().presets()[preset], score_rounds=True)
    plugin = _with(plugin, method="likelihood-only", epochs=4, later_epochs=4, max_rounds=5)
    return _from(plugin, alpha, beta, rule="published", epsilon=0.01)


def _decoy(name: str) -> Table:
    plugin = DecoyMnist().presets()[name]
    figures: dict[Method, tuple[float, ...]] = {
        "gaussian-prior": (80.21, 2.95),
        "laplacian-prior": (),
        "logistic-prior": (),
        "banana": (91.32, 1.03),
        "likelihood-only": (98.33, 0.01),
        "full": (98.37, 0.0),
    }
    columns = (ACCURACY, KC, NLL, ECE, *_ood("omniglot", "Omniglot"))
    return Table(
        f"Decoy MNIST, the {name} preset", columns, _methods(plugin, ("accuracy", "kc"), figures), _SECOND_HAND
    )


def _rotated() -> Table:
    figures: dict[Method, tuple[float, ...]] = {
        "gaussian-prior": (37.92, 0.033),
        "banana": (51.11, 0.062),
        "full": (94.68, 0.003, 83.5),
    }
    ends: dict[Method, tuple[float, ...]] = {"gaussian-prior": (), "full": ()}
    keys = ("accuracy", "kc", "omniglot/auroc")
    rows = tuple(
        replace(row, label=f"±{angle}°, {row.label}")
        for angle in (45, 90, 180)
        for row in _methods(RotatedMnist(angle_deg=angle), keys, figures if angle == 90 else ends)
    )
    upright = Column("Upright %", "upright/accuracy", ".2f", 100)
    note = f"{_SECOND_HAND} Its angles are not known; they stand beside ±90°."
    return Table("Rotated MNIST", (ACCURACY, KC, upright, NLL, ECE, *_ood("omniglot", "Omniglot")), rows, note)


def _cifar(plugin: GrayCifar10, seeds: tuple[int, ...]) -> dict[str, Table]:
    keys = ("colour/accuracy", "colour/nll", "kc", "svhn/auroc", "svhn/aupr", "cifar100/auroc", "cifar100/aupr")
    figures: dict[Method, tuple[float, ...]] = {
        "gaussian-prior": (92.31, 0.2357, 0.3618, 86.29, 89.89, 85.44, 69.66),
        "laplacian-prior": (79.00, 0.6518, 0.4152, 52.40, 68.91, 71.82, 52.78),
        "logistic-prior": (80.20, 0.6934, 0.4395, 68.23, 82.03, 68.69, 52.33),
        "banana": (92.88, 0.2314, 0.3049, 87.16, 91.02, 86.49, 71.79),
        "likelihood-only": (92.67, 0.2273, 0.1226, 83.49, 87.28, 86.68, 71.94),
        "full": (93.13, 0.2209, 0.1148, 87.34, 92.03, 87.10, 73.25),
    }
    rows, colour = _methods(plugin, keys, figures), Column("In colour %", "colour/accuracy", ".2f", 100)
    if plugin.network == "deep-cnn":
        rows = tuple(row for row in rows if row.label in ("gaussian-prior", "full"))
    note = f"Ours is {plugin.network}. The paper trains for 100 epochs, and tests on the standard split, in colour."
    columns = (ACCURACY._replace(title="In gray %"), KC, colour, NLL, Column("NLL in colour", "colour/nll", ".3f"), ECE)
    ood = (*_ood("cifar100", "CIFAR-100"), *_ood("svhn", "SVHN"))
    return {
        "9": Table("Table 9: gray CIFAR-10", columns, rows, note, seeds=seeds),
        "10": Table("Table 10: gray CIFAR-10 against other sets", ood, rows, note, seeds=seeds),
    }


def _table11() -> Table:
    steps = [
        (97.52, 0.098, 0.094),
        (97.93, 0.069, 0.052),
        (98.20, 0.059, 0.021),
        (98.28, 0.056, 0.012),
        (98.33, 0.054, 0.010),
    ]
    rows = tuple(
        Row(name, _published(1e-4, 1e-4, name), dict(zip(("accuracy", "nll", "kc"), paper, strict=True)), n, n)
        for name in ("default", "paper")
        for n, paper in enumerate(steps, 1)
    )
    columns = (ACCURACY, KC, NLL, ALPHA._replace(title="α", style=".3g"), BETA._replace(title="β"))
    return Table("Table 11: Algorithm 1 on Decoy MNIST", columns, rows, "The published rule, by preset.", "Round")


def _table12() -> Table:
    starts = {
        (1, 1): (98.33, 0.054),
        (2, 1): (98.29, 0.050),
        (3, 1): (98.45, 0.048),
        (1, 2): (98.26, 0.062),
        (1, 3): (98.35, 0.056),
    }
    rows = tuple(
        Row(f"α = {a}e-4, β = {b}e-4", _published(a * 1e-4, b * 1e-4), {"accuracy": accuracy, "nll": nll})
        for (a, b), (accuracy, nll) in starts.items()
    )
    note = "The published rule. The paper lists the first row a second time, with 98.32 and 0.067."
    return Table("Table 12: starting values on Decoy MNIST", (ACCURACY, NLL, KC, ALPHA, BETA), rows, note)


def _table13() -> Table:
    figures: dict[Method, tuple[float, ...]] = {
        "prior-only": (12.89,),
        "fixed-penalty": (85.70,),
        "fixed-penalty-stage1": (86.40,),
        "likelihood-only": (98.33,),
        "full": (98.37,),
    }
    note = "The fixed penalties keep β at the adaptive methods' start. The sweep tunes it."
    rows = _methods(DecoyMnist(), ("accuracy",), figures)
    return Table("Table 13: ablations on Decoy MNIST", (ACCURACY, KC), rows, note)


def _sweep() -> Table:
    adaptive, fixed = (_with(DecoyMnist(members=1), method=method) for method in ("likelihood-only", "fixed-penalty"))
    rows = (
        *(Row("proportional", _from(adaptive, x, x), x=x) for x in (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1)),
        *(Row("published", _from(adaptive, x, x, rule="published"), x=x) for x in (1e-5, 1e-4, 1e-3)),
        *(Row("fixed-penalty", _from(fixed, x, x), x=x) for x in (0.01, 0.1, 1, 10)),
    )
    note = "One member, without Stage 1. α and β start at the same value; the fixed penalty has no α."
    return Table("Schedules on Decoy MNIST, by their start", (ACCURACY, KC, ALPHA, BETA), rows, note, "Start")


def _share() -> Table:
    rows = []
    for method in ("gaussian-prior", "likelihood-only", "full"):
        for share in SHARES:
            rows.append(
                Row(method, _with(lengthened(DecoyMnist(share=share), share**-0.5), method=method), x=100 * share)
            )
    for share in SHARES[:-1]:
        plugin = _with(
            lengthened(DecoyMnist(share=share, stage1_on="rest"), share**-0.5), stage1=DecoyMnist.recipe.stage1
        )
        rows.append(Row("full, Stage 1 on the rest", plugin, x=100 * share))
    note = "A share s gets 1 / √s times the epochs. Stage 1 on the rest reads the images left out, for 3 epochs."
    return Table("Decoy MNIST by the share of training data", (ACCURACY, NLL, KC), tuple(rows), note, "Share %")


def _posteriors() -> Table:
    rows = tuple(Row(p, _with(DecoyMnist(), posterior=p)) for p in ("ensemble", "sgld", "variational", "laplace"))
    parts = (Column("Epistemic", "epistemic", ".3f"), Column("Aleatoric", "aleatoric", ".3f"))
    columns = (ACCURACY, KC, NLL, ECE, *parts, _ood("omniglot", "Omniglot")[0])
    note = f"The full method. The paper gives 97.8-98.5 % for the last three. {_SECOND_HAND}"
    return Table("Posteriors on Decoy MNIST", columns, rows, note)


def _pac_bayes() -> Table:
    plugin = _with(DecoyMnist(members=1, share=0.5, stage1_on="rest"), posterior="variational")
    columns = (
        Column("Bound %, isotropic prior", "pac_bayes/isotropic_bound", ".1f", 100),
        Column("Bound %, knowledge prior", "pac_bayes/knowledge_bound", ".1f", 100),
        Column("Training error %", "pac_bayes/risk", ".2f", 100),
        Column("KL to isotropic", "pac_bayes/isotropic_kl", ".0f"),
        Column("Δ(Q)", "pac_bayes/delta", ".0f"),
    )
    note = "One variational member on half of the examples. Stage 1 reads the other half, as the bound requires."
    return Table("PAC-Bayes on Decoy MNIST", columns, _methods(plugin, (), {"likelihood-only": (), "full": ()}), note)


def tables(preset: str = "default") -> dict[str, Table]:
    """`preset` is that of gray CIFAR-10."""
    return {
        "decoy": _decoy("paper"),
        "decoy-default": _decoy("default"),
        "rotated": _rotated(),
        **_cifar(GrayCifar10().presets()[preset], (0, 1, 2) if preset == "paper" else (0,)),
        "11": _table11(),
        "12": _table12(),
        "13": _table13(),
        "share": _share(),
        "sweep": _sweep(),
        "posteriors": _posteriors(),
        "pac-bayes": _pac_bayes(),
    }
