"""Priors, errors and plain records: the words of every other layer. It knows no table, model or backend."""

from ppl_models.core.errors import (
    ExtrapolationWarning,
    InputError,
    MisfitWarning,
    UntrustedFitWarning,
    described,
    listed,
    require_probability,
    unknown,
    whole_number,
)
from ppl_models.core.maths import NUMPY, Array, Maths, Parameter
from ppl_models.core.priors import NUMBER, Z95, Block, HalfNormal, Latent, LogNormal, Normal, Prior, Stated, StudentT
from ppl_models.core.records import Baseline, Candidates, Fault, Note, Outline, Record, Scale, Weighed
from ppl_models.core.settings import SEVERAL, Keys, Names, Settings, as_list
from ppl_models.core.summaries import INTERVAL, STATISTICS, positions, quietly, summarise
from ppl_models.core.text import in_words, number, percent, printable
