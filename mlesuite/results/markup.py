"""A table of text and numbers, written for a terminal, a notebook, LaTeX or Markdown. Text is never read as markup."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import fill

from mlesuite.results.report import WIDTH

LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after `\\` or a rule they would be its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
MARKDOWN = re.compile(r"[\\`*_\[\]|$~&<>#]|^[-+]|(?<=^\d)[.)](?= )")
"""What has a meaning anywhere, and what would start a list."""


@dataclass(frozen=True)
class Number:
    """A number that has been rounded."""

    digits: str
    stars: str = ""
    in_brackets: bool = False

    def __str__(self) -> str:
        return f"({self.digits})" if self.in_brackets else self.digits + self.stars

    def latex(self) -> str:
        digits = re.sub(r"e(.*)", lambda found: rf" \times 10^{{{int(found[1])}}}", self.digits)
        digits = digits.replace("inf", r"\infty")
        if self.in_brackets:
            return f"$({digits})$"
        return f"${{{digits}}}^{{{self.stars}}}$" if self.stars else f"${digits}$"


type Row = Sequence[str | Number]


@dataclass(frozen=True)
class Sheet:
    """A header, a body and a footer, with rules between them, and notes below."""

    header: Row
    body: Sequence[Row]
    footer: Sequence[Row]
    notes: Sequence[str]

    def text(self) -> str:
        header, body, footer = self._lines(_one_line, "  ")
        rule = "-" * len(header)
        notes = [fill(note, WIDTH) for note in self.notes]
        return "\n".join(map(str.rstrip, [header, rule, *body, rule, *footer, *([rule] if footer else []), *notes]))

    def markdown(self) -> str:
        header, body, footer = self._lines(_markdown, " | ")
        alignment = " | ".join([":--", *[":-:"] * (len(self.header) - 1)])
        rows = "\n".join(f"| {line} |" for line in [header, alignment, *body, *footer])
        return "\n\n".join([rows, *map(_markdown, self.notes)]) + "\n"

    def latex(self, caption: str | None, label: str | None) -> str:
        header, body, footer = self._lines(_latex, " & ")
        lines = [rf"\begin{{tabular}}{{l{'c' * (len(self.header) - 1)}}}", r"\toprule", rf"{header} \\"]
        for part in filter(None, [body, footer]):
            lines += [r"\midrule", *(rf"{line} \\" for line in part)]
        lines += [r"\bottomrule", r"\end{tabular}"]
        if self.notes:
            lines += [r"\par\smallskip", rf"{{\footnotesize {' '.join(map(_latex, self.notes))}\par}}"]
        if heading := [rf"\{name}{{{value}}}" for name, value in (("caption", caption), ("label", label)) if value]:
            lines = [r"\begin{table}", r"\centering", *heading, *lines, r"\end{table}"]
        return "\n".join(lines) + "\n"

    def html(self) -> str:
        def row(cells: Row, tag: str = "td") -> str:
            label, *rest = (escape(str(cell)) for cell in cells)
            others = "".join(f'<{tag} style="text-align:center">{cell}</{tag}>' for cell in rest)
            return f'<tr style="background:none"><th style="text-align:left">{label}</th>{others}</tr>'

        return "".join(
            [
                '<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em"><table>',
                f"<thead>{row(self.header, 'th')}</thead><tbody>{''.join(map(row, self.body))}</tbody>",
                f'<tfoot style="border-top:1px solid">{"".join(map(row, self.footer))}</tfoot></table>',
                *(f'<div style="margin-top:4px">{escape(note)}</div>' for note in self.notes),
                "</div>",
            ]
        )

    def _lines(self, write: Callable[[str | Number], str], separator: str) -> tuple[str, list[str], list[str]]:
        """The header, the body and the footer, with their columns lined up."""
        rows = [list(map(write, row)) for row in (self.header, *self.body, *self.footer)]
        first, *widths = (max(map(len, column)) for column in zip(*rows))
        header, *lines = (separator.join([label.ljust(first), *map(str.center, rest, widths)]) for label, *rest in rows)
        return header, lines[: len(self.body)], lines[len(self.body) :]


def _one_line(cell: str | Number) -> str:
    return " ".join(str(cell).split())


def _markdown(cell: str | Number) -> str:
    return str(cell).replace("*", r"\*") if isinstance(cell, Number) else MARKDOWN.sub(r"\\\g<0>", _one_line(cell))


def _latex(cell: str | Number) -> str:
    return cell.latex() if isinstance(cell, Number) else _one_line(cell).translate(LATEX)
