"""The models. Each is an immutable value whose options are keywords of its constructor."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
