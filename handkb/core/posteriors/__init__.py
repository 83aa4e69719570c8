"""The ways of approximating the posterior in step 4 of Algorithm 1 (section D)."""

from handkb.core.posteriors.ensemble import Ensemble
from handkb.core.posteriors.laplace import Laplace
from handkb.core.posteriors.sgld import Sgld
from handkb.core.posteriors.variational import Variational

POSTERIORS: dict[str, type[Ensemble]] = {
    "ensemble": Ensemble,
    "sgld": Sgld,
    "variational": Variational,
    "laplace": Laplace,
}
