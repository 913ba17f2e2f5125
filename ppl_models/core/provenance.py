"""The software behind a result."""

import platform
from functools import cache
from importlib.metadata import PackageNotFoundError, version

PACKAGES = ("ppl-models", "torch", "pyro-ppl", "pymc", "nutpie", "arviz-stats", "numpy", "scipy")


@cache
def versions() -> dict[str, str]:
    def installed(name: str) -> str:
        try:
            return version(name)
        except PackageNotFoundError:
            return "not installed"

    return {name: installed(name) for name in PACKAGES} | {"python": platform.python_version()}
