"""What does the Bayesian analysis say, and would a fast approximation have said the same?"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppl_models import nn as nn
    from ppl_models.agreeing import agree as agree
    from ppl_models.batches import fit_many as fit_many
    from ppl_models.comparing import compare as compare
    from ppl_models.core.errors import InputError as InputError
    from ppl_models.core.errors import UntrustedFitWarning as UntrustedFitWarning
    from ppl_models.core.priors import HalfNormal as HalfNormal
    from ppl_models.core.priors import LogNormal as LogNormal
    from ppl_models.core.priors import Normal as Normal
    from ppl_models.core.priors import Range as Range
    from ppl_models.core.priors import StudentT as StudentT
    from ppl_models.core.tolerances import Tolerances as Tolerances
    from ppl_models.data.tables import read_table as read_table
    from ppl_models.decision import Decision as Decision
    from ppl_models.decision import probability_from_interval as probability_from_interval
    from ppl_models.examples import example as example
    from ppl_models.files.analysis import load as load
    from ppl_models.fits import Comparison as Comparison
    from ppl_models.fits import Fit as Fit
    from ppl_models.fitting import fit as fit
    from ppl_models.models.custom.spec import Custom as Custom
    from ppl_models.models.dose_response.simulate import simulate_emax as simulate_emax
    from ppl_models.models.dose_response.spec import Emax as Emax
    from ppl_models.models.logistic.baseline import irls as irls
    from ppl_models.models.logistic.simulate import simulate_logistic as simulate_logistic
    from ppl_models.models.logistic.spec import Logistic as Logistic
    from ppl_models.previews import baseline as baseline
    from ppl_models.previews import plot_candidates as plot_candidates
    from ppl_models.previews import plot_prior as plot_prior
    from ppl_models.studies.calibration import calibrate as calibrate
    from ppl_models.studies.operating import design as design

# Names load on first use, so that `--help` and an input error do not wait for torch or PyMC.
_MODULES = {
    "agreeing": ["agree"],
    "batches": ["fit_many"],
    "comparing": ["compare"],
    "core.errors": ["InputError", "UntrustedFitWarning"],
    "core.priors": ["HalfNormal", "LogNormal", "Normal", "Range", "StudentT"],
    "core.tolerances": ["Tolerances"],
    "decision": ["Decision", "probability_from_interval"],
    "examples": ["example"],
    "files.analysis": ["load"],
    "data.tables": ["read_table"],
    "fits": ["Comparison", "Fit"],
    "fitting": ["fit"],
    "models.custom.spec": ["Custom"],
    "models.dose_response.simulate": ["simulate_emax"],
    "models.dose_response.spec": ["Emax"],
    "models.logistic.baseline": ["irls"],
    "models.logistic.simulate": ["simulate_logistic"],
    "models.logistic.spec": ["Logistic"],
    "previews": ["baseline", "plot_candidates", "plot_prior"],
    "studies.calibration": ["calibrate"],
    "studies.operating": ["design"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


def __dir__() -> list[str]:
    return [*_HOMES, "nn", "__version__"]


if not TYPE_CHECKING:
    __all__ = [*_HOMES]

    def __getattr__(name: str) -> object:
        if name == "nn":
            return import_module("ppl_models.nn")
        if name == "__version__":
            return import_module("importlib.metadata").version("ppl-models")
        if name not in _HOMES:
            raise AttributeError(f"module 'ppl_models' has no attribute {name!r}")
        return getattr(import_module(f"ppl_models.{_HOMES[name]}"), name)
