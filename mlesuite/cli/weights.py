"""`--weights`: pairs of a name and a value, or a file of them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from mlesuite.base.errors import DataError
from mlesuite.cli.values import Words, number

AFTER_PAIR = re.compile(r"(=[-+\d./eE ]+),")
"""The comma that ends a pair. Another may be part of a name."""


def weights_file(words: Words, option: str = "--weights") -> Path | None:
    """The file, if that is what was given. Pairs of the wrong form are refused."""
    if words and len(words) == 1 and ("=" not in words[0] or os.path.exists(words[0])):  # noqa: PTH110  # never raises
        return Path(words[0])
    named_values(words, option)
    return None


def read(words: Words, assets: Sequence[str], decimal: str | None = None) -> dict[str, float] | None:
    """The weights by the names of the `assets`, which may be given in any letter case."""
    if path := weights_file(words):
        from mlesuite.files.weights import read_weights

        given = read_weights(path, list(assets), decimal)
    else:
        given = named_values(words)
    spelled = {asset.casefold(): asset for asset in assets} | dict(zip(assets, assets))
    weights: dict[str, float] = {}
    for word, weight in given:
        name = spelled.get(word) or spelled.get(word.casefold(), word)
        if name in weights:
            raise DataError(f"--weights has {name!r} twice. Give each asset once, with its net weight.")
        weights[name] = weight
    return weights or None


def named_values(words: Words, option: str = "--weights") -> list[tuple[str, float]]:
    split = [pair.rpartition("=") for word in words or [] for pair in AFTER_PAIR.sub("\\1\0", word).split("\0")]
    if odd := [value for name, _, value in split if not name]:
        raise ValueError(f"{option} takes NAME=VALUE or one file, not {odd[0]!r}.")
    return [(name.strip(), number(value)) for name, _, value in split]
