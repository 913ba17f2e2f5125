"""The software behind a result."""

import platform
from functools import cache
from importlib.metadata import version

from ppl_models import __version__

PACKAGES = ("torch", "pyro-ppl", "pymc", "nutpie", "arviz-stats", "numpy", "scipy")


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in PACKAGES}
    return {"ppl-models": __version__, **libraries, "python": platform.python_version()}
