"""Sphinx's settings. The site's root is the repository's, so that the pages' relative links hold in both."""

import re
import shutil
import sys
from importlib.metadata import version as installed_version
from pathlib import Path

import mlesuite as ms

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS))

from public_names import full_name, hooks, is_property, members, sections  # noqa: E402

SECTIONS = sections()
PUBLIC = {name: it for section in SECTIONS.values() for name, it in section.items()}


def class_page(kind):
    """What the template of a class shows. The calls that all models or all fits share are on their base's page."""
    shown, page = members(kind), {"hooks": hooks(kind), "is_constructed": "Attributes\n" not in kind.__doc__}
    if issubclass(kind, ms.Model) and kind is not ms.Model:
        shown = ["fit", "simulate"]
        added = [name for name in members(kind.fit_class) if not hasattr(ms.Fit, name)]
        page |= {"fit_class": full_name(kind.fit_class), "added": added}
    elif issubclass(kind, ms.Fit) and kind is not ms.Fit:
        shown = [name for name in shown if getattr(kind, name) is not getattr(ms.Fit, name, None)]
        page |= {"is_fit": True, "is_constructed": False}
    properties = [name for name in [*shown, *page["hooks"]] if is_property(kind, name)]
    return page | {"members": shown, "properties": properties}


project, release = "mlesuite", installed_version("mlesuite")
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build", "docs/templates"]
templates_path = [str(DOCS / "templates")]
nitpicky = True

default_role, highlight_language = "literal", "text"
myst_heading_anchors, myst_enable_extensions = 4, ["dollarmath"]
nb_execution_mode = "off"

add_module_names, autodoc_typehints, toc_object_entries_show_parents = False, "none", "hide"
numpydoc_show_class_members = False
autosummary_context = {"pages": {name: class_page(it) for name, it in PUBLIC.items() if isinstance(it, type)}}
# `fit` and `Fit` would share a file where letter case does not count.
autosummary_filename_map = {name: f"{name}-class" for name in PUBLIC if name != name.lower() in PUBLIC}

html_theme, html_title = "furo", "mlesuite"
html_show_copyright = html_copy_source = False
html_additional_pages = {"index": "index.html"}


def write_sections(app, config):
    """A page for each section of the reference, from which autosummary writes one for each name."""
    shutil.rmtree(DOCS / "api", ignore_errors=True)
    (DOCS / "api").mkdir()
    for title, names in SECTIONS.items():
        lines = [title, "=" * len(title), "", ".. autosummary::", "   :toctree:", "   :signatures: none", ""]
        lines += [f"   ~{name}" for name in names]
        (DOCS.parent / section_page(title)).write_text("\n".join(lines), encoding="utf-8")


def section_page(title):
    return f"docs/api/{re.sub(r'\W+', '-', title.lower())}.rst"


def add_contents(app, page, source):
    """The sidebar has the pages that the README's tables link, under its headings and in its order."""
    if page == root_doc:
        contents, listed = {}, set()
        for heading, text in re.findall(r"^## ([^\n]+)(.*?)(?=^## |\Z)", source[0], re.MULTILINE | re.DOTALL):
            rows = "\n".join(line for line in text.splitlines() if line.startswith("|"))
            contents[heading] = [p for p in dict.fromkeys(re.findall(r"\]\(([\w/-]+\.md)", rows)) if p not in listed]
            listed.update(contents[heading])
        contents = dict(sorted(contents.items(), key=lambda item: item[0] != "Manual"))
        contents |= {"Notebooks": ["notebooks/*"], "Public names": list(map(section_page, SECTIONS))}
        source[0] += "".join(toctree(caption, pages) for caption, pages in contents.items() if pages)


def toctree(caption, pages):
    return "\n".join(["", "```{toctree}", f":caption: {caption}", ":glob:", ":hidden:", "", *pages, "```", ""])


def setup(app):
    app.connect("config-inited", write_sections)
    app.connect("source-read", add_contents)
