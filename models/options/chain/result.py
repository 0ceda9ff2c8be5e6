"""The frame that `option_quotes` gives, which remembers what was left out."""

from html import escape
from textwrap import fill
from typing import NamedTuple

import pandas as pd


class Record(NamedTuple):
    left_out: pd.DataFrame
    forwards: pd.DataFrame
    early_exercise: bool


class OptionQuotes(pd.DataFrame):
    """A DataFrame of quotes. Its `left_out`, `forwards` and `early_exercise` describe the whole chain.

    They outlast a selection of rows and a pickle. The sentences of the display are in `attrs["notes"]`.
    """

    _metadata = ["_record"]  # noqa: RUF012
    _record: Record | None = None

    @property
    def _constructor(self) -> type[OptionQuotes]:
        return OptionQuotes

    @property
    def left_out(self) -> pd.DataFrame:
        """Every quote of the chain that was not kept, with its `row` in the chain and the `reason`."""
        return self._whole().left_out.copy()

    @property
    def forwards(self) -> pd.DataFrame:
        """By expiry: `maturity` in years, `forward`, `rate`, `discount`, the forward's `source`, and `quotes` kept."""
        return self._whole().forwards.copy()

    @property
    def early_exercise(self) -> bool:
        """Whether early exercise showed in the parity, so that its premium was taken out of the prices."""
        return self._whole().early_exercise

    def _whole(self) -> Record:
        if self._record is None:
            raise AttributeError("These quotes are not those of one chain. Ask each result of `option_quotes`.")
        return self._record

    def _notes(self) -> list[str]:
        if self._record is None or "implied_vol" not in self or "expiry" not in self:
            return []
        return [*self.attrs.get("notes", []), "`left_out` lists those quotes, and `forwards` the expiries."]

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *(fill(note, 100) for note in self._notes())])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()  # type: ignore[misc]
        return table and table + "".join(f"<p>{escape(note)}</p>" for note in self._notes())
