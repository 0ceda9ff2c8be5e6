"""The arguments that a user's function takes."""

from annotationlib import Format
from collections.abc import Callable
from inspect import Signature, signature


def signature_of(function: Callable) -> Signature:
    """Its annotations are not evaluated, since they may name what is imported only for a type checker."""
    return signature(function, annotation_format=Format.FORWARDREF)
