"""The software and the hardware behind a result."""

import os
import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

from ppl_models import __version__

PACKAGES = ("torch", "pyro-ppl", "pymc", "nutpie", "arviz-stats", "numpy", "scipy")


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in PACKAGES}
    return {"ppl-models": __version__, **libraries, "python": platform.python_version()}


def hardware() -> str:
    """The processor, and the cores that this process may use. Only Linux tells their make and their number."""
    about = Path("/proc/cpuinfo")
    make = re.search(r"model name\s*: (.+)", about.read_text()) if about.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{cores} core{'s' * (cores != 1)} of {make[1] if make else platform.machine()} under {platform.system()}"
