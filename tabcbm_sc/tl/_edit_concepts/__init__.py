from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.args import Seed, flag, generator
from ..._core.log import announce
from ..._data.matrix import var_positions
from ..._fit.edit.plan import Wanted
from ..._model.stored.form import to_uns
from ..._store.read import Result, read
from ..._store.slots import DEFAULT_KEY
from ..._store.titles import with_titles
from ..._store.write import check_writable, update, write
from .._align.known_programs import THRESHOLD, aligned
from .._scores_to_obs import copied_kinds, copy_again
from .edits import Edit, Editor
from .request import stored_request

# A fit has one of these.
_METRICS = ("accuracy", "r2", "variance_explained")


def edit_concepts(
    adata: AnnData,
    *,
    drop: str | Sequence[str] = (),
    merge: Sequence[Sequence[str]] = (),
    genes: Mapping[str, Sequence[str] | Mapping[str, float] | pd.Series] | None = None,
    remove_genes: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    key: str = DEFAULT_KEY,
    copy: bool = False,
    rng: Seed = 0,
) -> AnnData | None:
    """Drop, merge, rewrite or rename concepts, and see what that costs.

    The edits apply in the order of the arguments. The changed concepts and the label predictor are then
    refitted on the fit's own split, with all lists fixed. Other concepts keep their names, genes and weights.

    Parameters
    ----------
    adata
        The AnnData that was fitted, with all its cells and genes. Renaming works on a query too.
    drop
        Concepts to remove, by name or title.
    merge
        Lists of concepts. Each becomes one concept, with all their genes and the first one's name.
    genes
        An exact list for each of some concepts. A new name adds a concept, whose genes all raise its score.
        To set each gene's direction, give a dict or Series of signed weights in place of a list.
    remove_genes
        Genes to take out of every list: names, or families as in ``exclude_genes`` of :func:`tabcbm`.
        A concept that has none left is dropped.
    rename
        A new name for each of some concepts. This alone refits nothing.
    key
        The fit to edit.
    copy
        Return a changed copy, and leave ``adata`` as it is.
    rng
        Seed or generator.

    Returns
    -------
    ``None``, or the copy. The slots of :func:`tabcbm` are written anew, and a changed concept's ``origin`` is
    ``edited``. Results that rest on the earlier lists, such as those of :func:`enrich`, are removed.

    ``uns[key]["edits"]``
        A row for each edit so far: the ``step``, which counts the calls, then ``edit``, ``concept`` and
        ``detail``, and the validation ``metric`` with its value ``before`` and ``after`` that step.

    Examples
    --------
    >>> tcb.tl.edit_concepts(adata, drop="concept_3", remove_genes="ribosomal")  # doctest: +SKIP
    >>> tcb.tl.edit_concepts(adata, genes={"Interferon": ["ISG15", "IFI6", "MX1"]})  # doctest: +SKIP
    """
    result = read(adata, key)
    random = generator(rng)
    check_writable(adata, flag("copy", copy))
    editor = Editor(result)
    editor.drop(drop)
    editor.merge(merge)
    editor.set_genes(genes)
    editor.remove_genes(remove_genes)
    editor.rename(rename)
    editor.take_back_names()
    wanted = editor.wanted()

    copies = copied_kinds(result)
    needs_refit = len(wanted) != len(result.names) or any(one.is_changed for one in wanted)
    if needs_refit:
        adata = _refitted(result, wanted, editor.record, random, copy=copy)
    else:
        adata = adata.copy() if copy else adata
        names = np.array([one.name for one in wanted], object)
        concepts = with_titles(result.model, result.uns["concepts"].assign(name=names))
        update(adata, key, concepts=concepts, **_recorded(result, editor.record, result.uns["metrics"]))
    copy_again(read(adata, key), copies)
    return adata if copy else None


def _refitted(
    result: Result, wanted: list[Wanted], record: list[Edit], rng: np.random.Generator, *, copy: bool
) -> AnnData:
    request = stored_request(result)
    # This loads scikit-learn, which a prediction should not have to wait for.
    from ..._fit.edit.refit import refit

    model, report = refit(result, request, wanted, rng)
    matrix = request.source.matrix
    scored = replace(result, model=model).bound().score_all()
    alignment = aligned(scored.scores, request.align_to, result.training_rows, THRESHOLD, is_published=False)
    if (
        "alignment" in result.uns
        and not result.uns["alignment"]["program"].isin(request.align_to.columns).all()
    ):
        announce("The scores have changed, so align them with your own programs again: `tl.align`.")
    uns = {**to_uns(model), **report.to_uns(), **alignment, **_recorded(result, record, report.metrics)}
    if "naming" in result.uns:
        uns["naming"] = _naming(result, wanted)

    adata = result.adata.copy() if copy else result.adata
    write(
        adata,
        result.slots.key,
        model,
        scored._replace(rejected=scored.empty),
        uns=uns,
        features=var_positions(adata, matrix),
        options=result.options,
        split=adata.obs[result.slots("split")].array,
    )
    metric = _metric(report.metrics)
    announce(
        f"Validation {metric}: {result.uns['metrics'][metric]:.3f} before, {report.metrics[metric]:.3f} now."
    )
    return adata


def _metric(metrics: Mapping[str, object]) -> str:
    return next(name for name in _METRICS if name in metrics)


def _recorded(result: Result, record: list[Edit], metrics: Mapping[str, object]) -> dict[str, pd.DataFrame]:
    if not record:
        return {}
    earlier = result.uns.get("edits")
    metric = _metric(metrics)
    rows = pd.DataFrame(record, dtype=object)
    rows.insert(0, "step", 1 if earlier is None else earlier["step"].max() + 1)
    rows["metric"] = pd.Series(metric, rows.index, object)
    rows = rows.assign(before=result.uns["metrics"][metric], after=metrics[metric])
    return {"edits": pd.concat([earlier, rows], ignore_index=True)}


def _naming(result: Result, wanted: list[Wanted]) -> pd.DataFrame:
    """So that :func:`enrich` can still tell the names that it gave."""
    earlier = result.uns["naming"][["plain", "given"]].to_numpy(object)
    rows = [earlier[one.sources[0]] if one.sources else (one.name, one.name) for one in wanted]
    return pd.DataFrame(list(map(list, rows)), columns=["plain", "given"], dtype=object)
