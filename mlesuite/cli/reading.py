"""How a fit's files were read. It is saved with the fit, so that `update` reads later ones alike."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any


@dataclass(frozen=True)
class Reading:
    """Plain values only: no path is kept, so a saved file never makes a command open another."""

    options: dict[str, Any]
    """Those of `Source` that were given, without its files."""

    observed: list[str] = field(default_factory=list)
    """The columns of the observations. In a book, these are the names of the files."""

    beside: dict[str, list[str]] = field(default_factory=dict)
    """The columns of each further argument of the model that came from the same file."""

    joined: dict[str, list[str]] = field(default_factory=dict)
    """Likewise for those from the file of `--join`."""

    by: list[str] = field(default_factory=list)
    book: dict[str, str] = field(default_factory=dict)
    """For each file of a book, the header of the column that it gave."""

    daily: bool = True
    """A book's files were joined by the day."""

    each: bool = False
    """The columns were fitted one by one."""

    own_dates: bool = False
    """Each column has the returns between its own prices, and not those between the dates that all share."""

    check_units: bool = True
    conventions: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By file of a book, or under `FILE` and `JOIN`, the reader's options that the content settled."""

    last_prices: dict[str, dict[str, list]] = field(default_factory=dict)
    """By series, the `dates` and the `prices` of its last few rows."""

    unpriced: dict[str, list[str]] = field(default_factory=dict)
    """Like `beside`, for a realised measure, which `--prices` leaves as it is."""

    chain: dict[str, float | None] | None = None
    """If the files were an option chain, the `rate` and the `dividend` that were given."""

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Reading:
        """What a later release has added is left out."""
        stored = json.loads(text)
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})


FILE, JOIN = "", "/join"
"""Keys that no file of a book can have for its name."""
