"""How an outcome scatters around its mean. A family is one file here, and one line below."""

from ppl_models.families import binomial, normal
from ppl_models.families.family import Family

# Unless a model names its family, it gets the first that reads its columns.
FAMILIES: dict[str, type[Family]] = {
    "normal": normal.Normal,
    "binomial": binomial.Binomial,
}
