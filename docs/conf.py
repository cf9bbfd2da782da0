"""Sphinx settings. The build needs no network and executes no notebook."""

import os
import re
import shutil
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

project = "tabcbm-sc"
release = installed_version(project)
html_theme = "furo"
html_show_copyright = False

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_heading_anchors = 4
nb_execution_mode = "off"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
default_role = "literal"
napoleon_google_docstring = False
napoleon_use_rtype = False
# "Returns" sections are prose and lists of slots, which napoleon would otherwise read as types.
napoleon_custom_sections = ["Returns"]

DOCS = Path(__file__).parent.resolve()
ROOT = DOCS.parent
COPIES = DOCS / "generated"
OUTSIDE = ("README.md", "CHANGELOG.md", "vignettes/*.ipynb", "vignettes/*.md", "vignettes/*_files/*")


def copy_outside_pages() -> None:
    """Sphinx reads only what lies under docs/."""
    shutil.rmtree(COPIES, ignore_errors=True)
    for file in (file for pattern in OUTSIDE for file in ROOT.glob(pattern)):
        copy = COPIES / file.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)


def redirect_links(_app: Any, page: str, source: list[str]) -> None:
    """Links are written for a repository browser. Point those that cross docs/ at the copies, or back."""
    file = DOCS / page
    folder = (ROOT / file.relative_to(COPIES) if file.is_relative_to(COPIES) else file).parent

    def redirect(link: re.Match[str]) -> str:
        target = (folder / link[1]).resolve()
        if target in {DOCS, ROOT / "vignettes"}:  # the front page lists both folders
            target = DOCS / "index.md"
        if not (target.is_file() and target.is_relative_to(ROOT)):
            return link[0]
        copy = COPIES / target.relative_to(ROOT)
        return f"]({Path(os.path.relpath(copy if copy.exists() else target, file.parent)).as_posix()}"

    source[0] = re.sub(r"\]\(([\w./-]+)", redirect, source[0])


def setup(app: Any) -> None:
    copy_outside_pages()
    app.connect("source-read", redirect_links)
