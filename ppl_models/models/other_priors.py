"""The same problem with other priors."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ppl_models.core.priors import LogNormal, Prior, Stated
from ppl_models.models.logistic.linear import Linear, is_centred
from ppl_models.models.parameters import Resolved
from ppl_models.models.regression import Regression


def with_priors(problem: Regression, priors: Mapping[str, Stated]) -> Regression:
    mean = replace(problem.mean, centred=is_centred(priors)) if isinstance(problem.mean, Linear) else problem.mean
    return replace(problem, model=problem.model.replace(priors=priors), mean=mean)


def with_default_priors(problem: Regression) -> Regression:
    """Without the user's priors. Fixed values are structure, and stay."""
    return with_priors(problem, _structural(problem))


def with_rescaled_defaults(problem: Regression, factor: float) -> Regression:
    """With each default prior this many times as wide, whether it was left out or written out.

    A lognormal's log sd grows by the square root, since its range grows exponentially with that.
    """
    defaults, structural = with_default_priors(problem).priors, _structural(problem)
    rescaled = dict(problem.priors.explicit)
    for name, prior in rescaled.items():
        if isinstance(prior, Prior) and prior == defaults.get(name) and name not in structural:
            rescaled[name] = prior.rescaled(factor**0.5 if isinstance(prior, LogNormal) else factor)
    return with_priors(problem, rescaled)


def _structural(problem: Regression) -> Resolved:
    """The stated priors that have no default to stand in for them."""
    terms = zip(problem.mean.encoder.terms, problem.rows["x"][0].T, strict=True)
    constant = [term for term, x in terms if not np.ptp(x)]
    return {name: prior for name, prior in problem.stated.items() if isinstance(prior, float) or name in constant}
