"""Maximum likelihood for quantitative finance, on PyMC.

The public names stand in `__init__.pyi` and load on first use, so that `mlesuite --help` is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
