"""How an outcome scatters around its mean. A family is one file here, and one line below."""

from pkgutil import resolve_name

from ppl_models.families.family import Family

# Unless a model names its family, it gets the first that reads its columns.
FAMILIES: dict[str, type[Family]] = {
    "normal": resolve_name("ppl_models.families.normal:Normal"),
    "binomial": resolve_name("ppl_models.families.binomial:Binomial"),
}
