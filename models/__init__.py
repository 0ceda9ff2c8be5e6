"""The models. Each is an immutable value whose options are keywords of its constructor."""

from mlesuite.base.loading import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
