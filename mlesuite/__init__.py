"""Maximum likelihood for quantitative finance, on PyMC."""

import lazy_loader

# Public names load on first use, so that `mlesuite --help` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
