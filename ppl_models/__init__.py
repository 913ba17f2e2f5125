"""What does the Bayesian analysis say, and would a fast approximation have said the same?"""

from lazy_loader import attach_stub

# The names are in __init__.pyi. Each loads on first use, so that `--help` and an input error wait for no backend.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
__version__ = "0.1.0"
