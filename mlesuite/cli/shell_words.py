"""The library's messages, with their remedies as the command line spells them."""

import re
from collections.abc import Callable

from mlesuite.cli.values import flag

SHELL_WORDS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"(like returns\. Use) `ms\.log_returns\(prices\)`": r"\1 --prices with both in FILE, --join a file of returns",
    r"`ms\.log_returns\(prices\)`": "--prices",
    r"`ms\.log_returns\(prices\.dropna\(\)\)`": "one file of prices with --prices",
    r"For revised data, use `fit\.apply` or fit again\..*pass an array\.": (
        "For revised data, fit again. A file without dates must hold all the rows."
    ),
    r"(?<=[Uu])se `fit\.apply` on all the rows": "se `mlesuite fit` on all the rows",
    r"`conditional=True`": "--conditional",
    r"`conditional=False`": "--known-ahead",
    r"`check_units=False`": "--no-check-units",
    r'`ms\.fit_many\(model, frame, by="(expiry|maturity)"\)`': r"--by \1",
    r'\b(date|spot|rate|dividend)=(?:"([^"]*)")?': r"--\1 \2",
    r"`(spot|rate|dividend)` must": r"--\1 must",
    r"`(ms\.)?fit_many\([^`]*`": "--by",
    r"`?\bdayfirst=True`?": "--dayfirst",
    r"`?\bdayfirst=False`?": "--monthfirst",
    r"`?\bdate_format=`?": "--date-format ",
    r"`?\b(decimal|missing|text|header|sheet|separator|encoding|weights|fixed|starts?)=(\[([^]]*)\])?`?": r"--\1 \3",
    r"`(X|factors)`": lambda found: flag(found[1]),
    r"divide by 100( \(basis points by 10,000\))?": "name it in --from-percent",
}


def in_shell_words(message: str) -> str:
    """An error's remedy as one would type it here, and not in Python."""
    for python, shell in SHELL_WORDS.items():
        message = re.sub(python, shell, message)
    return re.sub(r"(--[a-z-]+) (?=[ ,.]( |$)| )", r"\1", message)
