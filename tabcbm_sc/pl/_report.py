from __future__ import annotations

from importlib.resources import files
from os import PathLike

from anndata import AnnData

from .._core.args import flag
from .._core.files import check_target, replacing
from .._store.read import read
from .._store.slots import DEFAULT_KEY
from ._page import contents
from ._text import p_value, q_value, rounded


def report(
    adata: AnnData,
    path: str | PathLike[str],
    *,
    samples: bool = True,
    key: str = DEFAULT_KEY,
    overwrite: bool = False,
) -> None:
    """Write a fit as one HTML page that needs no network and no other file.

    The page has the warnings, the concepts by class, the methods in a paragraph, the tests, the validation
    results, a gene search and a card for each concept. It holds no names of cells, and no expression values.

    Parameters
    ----------
    adata
        A fitted AnnData, or a query from :func:`~tabcbm_sc.tl.predict`.
    path
        The file to write.
    samples
        Draw each donor's or sample's mean score, without its name, where those were the units of a test.
    key
        The fit to use.
    overwrite
        Replace the file if it exists.
    """
    from jinja2 import Environment, StrictUndefined

    result = read(adata, key)
    target = check_target(path, overwrite=flag("overwrite", overwrite))
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters |= {
        "rounded": rounded,
        "p": p_value,
        "q": q_value,
        "count": "{:,}".format,
        "percent": "{:.1%}".format,
    }
    source = files(__package__).joinpath("report.html").read_text("utf-8")
    page = jinja.from_string(source).render(contents(result, samples=flag("samples", samples)))
    with replacing(target) as draft:
        draft.write_text(page, "utf-8")
