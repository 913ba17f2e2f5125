"""How an outcome scatters around its mean. A family is one file here, and one line below."""

from pkgutil import resolve_name

from ppl_models.families.family import Family

# Unless a model names its family, it gets the first that reads its columns.
FAMILIES: dict[str, type[Family]] = {
    "normal": resolve_name("ppl_models.families.normal:Normal"),
    "binomial": resolve_name("ppl_models.families.binomial:Binomial"),
    "student-t": resolve_name("ppl_models.families.student:StudentT"),
    "poisson": resolve_name("ppl_models.families.counts:Poisson"),
    "negative-binomial": resolve_name("ppl_models.families.counts:NegativeBinomial"),
    "beta-binomial": resolve_name("ppl_models.families.beta_binomial:BetaBinomial"),
}
# Those that a family becomes when its scatter differs by dose, and when its estimates are correlated.
BY_DOSE = {"normal": resolve_name("ppl_models.families.scatter:NormalByDose"), "student-t": FAMILIES["student-t"]}
CORRELATED = {"normal": resolve_name("ppl_models.families.correlated:Correlated")}
