"""Would a Bayesian conclusion survive another prior, another likelihood or fewer observations?

The names exported here are the public interface. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raobust.analysis.audit import audit as audit
    from raobust.analysis.compare import compare_draws as compare_draws
    from raobust.analysis.fewest import fewest_to_overturn as fewest_to_overturn
    from raobust.analysis.influence import influence as influence
    from raobust.analysis.invariant import Chart as Chart
    from raobust.analysis.invariant import Manifold as Manifold
    from raobust.analysis.invariant import Mode as Mode
    from raobust.analysis.invariant import invariant_density as invariant_density
    from raobust.analysis.invariant import invariant_mode as invariant_mode
    from raobust.analysis.invariant import manifold as manifold
    from raobust.analysis.invariant import ordinary_mode as ordinary_mode
    from raobust.analysis.local import local_sensitivity as local_sensitivity
    from raobust.analysis.sensitivity import sensitivity as sensitivity
    from raobust.analysis.tipping import tipping_point as tipping_point
    from raobust.densities.coerce import distribution as distribution
    from raobust.densities.distance import distance as distance
    from raobust.densities.distance import kl_divergence as kl_divergence
    from raobust.densities.geodesic import geodesic as geodesic
    from raobust.densities.tabulated import tabulated as tabulated
    from raobust.errors import RaobustError as RaobustError
    from raobust.fit.fit import Fit as Fit
    from raobust.fit.perturbations import contaminate as contaminate
    from raobust.fit.perturbations import drop as drop
    from raobust.fit.perturbations import power as power
    from raobust.fit.perturbations import reweight as reweight
    from raobust.fit.perturbations import swap as swap
    from raobust.fit.perturbations import vary as vary
    from raobust.geometry import sphere as sphere
    from raobust.report.stored import read_audit as read_audit
    from raobust.sources.callables import Model as Model
    from raobust.sources.load import load as load

__version__ = "0.1.0"

# Imported on first use, so that `raobust --help` never waits for NumPy.
_HOMES = {
    "RaobustError": "errors",
    "distribution": "densities.coerce",
    "distance": "densities.distance",
    "kl_divergence": "densities.distance",
    "geodesic": "densities.geodesic",
    "tabulated": "densities.tabulated",
    "sphere": "geometry",
    "Fit": "fit.fit",
    "contaminate": "fit.perturbations",
    "drop": "fit.perturbations",
    "power": "fit.perturbations",
    "reweight": "fit.perturbations",
    "swap": "fit.perturbations",
    "vary": "fit.perturbations",
    "load": "sources.load",
    "Model": "sources.callables",
    "sensitivity": "analysis.sensitivity",
    "influence": "analysis.influence",
    "local_sensitivity": "analysis.local",
    "compare_draws": "analysis.compare",
    "tipping_point": "analysis.tipping",
    "fewest_to_overturn": "analysis.fewest",
    "audit": "analysis.audit",
    "Chart": "analysis.invariant",
    "Manifold": "analysis.invariant",
    "Mode": "analysis.invariant",
    "invariant_density": "analysis.invariant",
    "invariant_mode": "analysis.invariant",
    "manifold": "analysis.invariant",
    "ordinary_mode": "analysis.invariant",
    "read_audit": "report.stored",
}
__all__ = sorted(_HOMES)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'raobust' has no attribute {name!r}")
    if name == "sphere":
        return import_module("raobust.geometry.sphere")
    return getattr(import_module(f"raobust.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
