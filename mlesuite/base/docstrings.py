"""The parts of a NumPy-style docstring, so that one call can be documented from another."""

import re
from collections.abc import Iterable, Mapping
from inspect import cleandoc

HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}$", re.MULTILINE)
ORDER = "Parameters", "Attributes", "Returns", "Raises", "Warns", "See Also", "Notes", "References", "Examples"


def split(docstring: str | None) -> tuple[str, dict[str, str]]:
    """The text before the first heading, and each section by its heading."""
    summary, *parts = (part.strip("\n") for part in HEADING.split(cleandoc(docstring or "")))
    return summary, dict(zip(parts[::2], parts[1::2]))


def join(summary: str, sections: Mapping[str, str]) -> str:
    """The reverse of `split`, with the sections in their usual order."""
    headings = [heading for heading in dict.fromkeys([*ORDER, *sections]) if sections.get(heading)]
    return "\n\n".join([summary, *(f"{heading}\n{'-' * len(heading)}\n{sections[heading]}" for heading in headings)])


def parameter_entries(docstring: str | None) -> dict[str, str]:
    """Each parameter's entry, by its name without stars. Several names may share one."""
    entries = re.findall(r"^\S.*(?:\n+ .*)*", split(docstring)[1].get("Parameters", ""), re.MULTILINE)
    return {name: entry for entry in entries for name in re.findall(r"\w+", re.split("[:\n]", entry)[0])}


def parameters_section(names: Iterable[str], entries: Mapping[str, str]) -> str:
    """The entries of these parameters, in their order. One that has none is listed by its name alone."""
    return "\n".join(dict.fromkeys(entries.get(name, name) for name in names if name != "self"))
