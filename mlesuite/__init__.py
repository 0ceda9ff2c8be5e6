"""Maximum likelihood for quantitative finance, on PyMC."""

from mlesuite.base.loading import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
