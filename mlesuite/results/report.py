"""One wording, shown as text in a terminal and as HTML in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from math import floor, inf, isfinite, isnan, log10
from textwrap import fill

import pandas as pd

MOST_ROWS = 40
WIDTH = 100  # of a line of text
COLOURS = {"ok": "#2e7d32", "boundary": "#b26a00", "approximate": "#b26a00", "": "#607d8b"}


@dataclass(frozen=True)
class Report:
    """A headline, a lead, tables of text, and remarks."""

    title: str
    status: str
    lead: Sequence[str]
    tables: Sequence[pd.DataFrame]
    remarks: Sequence[str]

    def text(self) -> str:
        lead = [fill(line, WIDTH) if self.status else f"  {line}" for line in self.lead]
        head = "\n".join([f"{self.title}: {self.status}" if self.status else self.title, *lead])
        remarks = "\n".join(fill(remark, WIDTH) for remark in self.remarks)
        return "\n\n".join(filter(None, [head, *map(_aligned, self.tables), remarks]))

    def html(self) -> str:
        colour = COLOURS.get(self.status, "#c62828")
        badge = f' <b style="color:white;background:{colour};padding:1px 8px;border-radius:4px">{self.status}</b>'
        lead = escape("\n".join(self.lead))
        lead = f"<div>{lead}</div>" if self.status else f"<pre>{lead}</pre>"
        return "".join(
            [
                '<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">',
                f'<div style="border-left:4px solid {colour};padding-left:8px;margin-bottom:6px">',
                f"<b>{escape(self.title)}</b>{badge if self.status else ''}{lead}</div>",
                *(table.to_html(border=0) for table in self.tables),
                *(f'<div style="margin-top:4px">{escape(remark)}</div>' for remark in self.remarks),
                "</div>",
            ]
        )


def rounded(table: pd.DataFrame, digits: int = 3) -> pd.DataFrame:
    """A table of estimates as text, each row to the digits that its standard error warrants."""
    shown = table.head(MOST_ROWS)
    labels, rows = list(shown.index), []
    for values, se in zip(shown.to_numpy().tolist(), shown["se"].tolist()):
        rows.append([_cell(column, value, se, digits) for column, value in zip(shown.columns, values)])
    if len(table) > MOST_ROWS:
        labels.append(f"... {len(table) - MOST_ROWS:,} more")
        rows.append([""] * shown.shape[1])
    return pd.DataFrame(rows, labels, shown.columns, object)


def _cell(column: str, value: float, se: float, digits: int) -> str:
    if not isfinite(value):
        return "-" if isnan(value) else str(value)
    if column in ("z", "pvalue"):
        return f"{value:.2f}" if column == "z" else f"{value:.3f}"
    return to_digits_of(value, se, digits)


def to_digits_of(value: float, se: float, digits: int = 3) -> str:
    """A value, to the last of so many digits of its standard error. Without one, it has six of its own."""
    if not 0 < se < inf or not value:
        return f"{value:.6g}"
    last = floor(log10(se)) - digits + 1  # the place of the standard error's last digit
    if -7 <= last <= 4:  # beyond these, the zeros would be too many to count
        return f"{value:.{max(-last, 0)}f}"
    return f"{value:.{min(max(floor(log10(abs(value))) - last, 1), 15)}e}"


def _aligned(table: pd.DataFrame) -> str:
    rows = [["", *table.columns], *([label, *row] for label, row in zip(table.index, table.to_numpy().tolist()))]
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows)]
    return "\n".join(
        "  ".join([str(label).ljust(widths[0]), *(str(c).rjust(w) for c, w in zip(cells, widths[1:]))]).rstrip()
        for label, *cells in rows
    )
