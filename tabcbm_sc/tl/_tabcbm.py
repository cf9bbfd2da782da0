from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._config import Config
from .._core.args import Seed, flag, generator
from .._core.log import info, warn
from .._data.matrix import var_positions
from .._data.splits import SPLITS
from .._fit.idle_settings import warn_of_idle_settings
from .._fit.request import read_request
from .._model.bound import BoundModel
from .._model.query import QueryOptions
from .._model.stored.form import to_uns
from .._store.slots import DEFAULT_KEY, Slots, check_key
from .._store.write import check_free, check_writable, write
from ._align.known_programs import THRESHOLD, aligned


def tabcbm(
    adata: AnnData,
    label_key: str | Sequence[str] | Literal[False] | None = None,
    *,
    n_concepts: int | Literal["auto"] = "auto",
    extra_concepts: int | Literal["auto"] = 0,
    sparsity: float = 1.0,
    n_genes: int | None = None,
    include_genes: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | np.ndarray | None = None,
    exclude_genes: str | Sequence[str] | None = None,
    gene_symbols: str | None = None,
    preprocess: Literal["auto", "counts", "log", "scaled", "table"] = "auto",
    regression: bool | None = None,
    known_concepts: str | Sequence[str] | pd.DataFrame | None = None,
    gene_sets: Mapping[str, Sequence[str] | Mapping[str, Any]]
    | str
    | PathLike[str]
    | pd.DataFrame
    | None = None,
    gene_set_mode: Literal["prior", "fixed"] = "prior",
    align_to: str | Sequence[str] | pd.DataFrame | None = None,
    group_key: str | Sequence[str] | None = "auto",
    batch_key: str | Sequence[str] | None = None,
    within: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    control: str | float | None = None,
    fdr: float = 0.05,
    n_runs: int = 1,
    config: Config | None = None,
    key_added: str = DEFAULT_KEY,
    copy: bool = False,
    rng: Seed = 0,
) -> AnnData | None:
    """Find the gene programs that explain a label, with a Tabular Concept Bottleneck Model.

    Each concept is a score computed from a short list of genes, and the label is predicted from the
    scores alone, or with ``within`` from the scores and the stratum. A gene is listed only if it
    passes a test at the study's own unit, such as the donor. A label, or a column of it, without evidence
    gets no concept, and the fit warns of that.

    Parameters
    ----------
    adata
        Cells × genes, or a table from :func:`~tabcbm_sc.pp.from_dataframe`. ``X`` is never changed.
    label_key
        An ``obs`` column, or several whose combinations are the classes. By default the first of
        ``label``, ``cell_type``, ``leiden`` and ``louvain``. Cells without a label are only scored.
        With ``False``, or if ``obs`` has none of those, programs are found without a label. Each must then
        be coherent in held-out cells, and nothing is predicted.
    n_concepts
        The number of concepts, or ``"auto"`` to estimate it.
    extra_concepts
        How many programs to add that the label does not need, such as cell cycle or stress, or ``"auto"``
        for all that are coherent. They leave the predictions as they are.
    sparsity
        From 0.01 to 100. Larger gives shorter lists: for expression, of up to about 80 / ``sparsity`` genes.
    n_genes
        Choose a panel of at most so many features for the whole model. Only they make a cell's total, so the
        model also scores data that hold them alone. :func:`~tabcbm_sc.get.panel_df` lists them.
    include_genes
        With ``n_genes``: features that are in the panel whatever they add. They count towards its size.
    layer, use_raw
        Read a layer or ``adata.raw`` in place of ``X``.
    mask_var
        The genes that the model may use, as booleans or a ``var`` column. By default all that were measured
        in every cell. Antibodies and guides stay out, unless the mask has them alone or has every feature.
    exclude_genes
        Genes that no concept may list, by name, symbol or ID, or as the human and mouse families
        ``"ribosomal"``, ``"mitochondrial"``, ``"sex"``, ``"hemoglobin"`` and ``"immune_receptor"``.
    gene_symbols
        A ``var`` column of symbols, for gene sets, plots, tables and matching a query. Where ``var_names``
        are IDs or numbers, a conventional one such as ``feature_name`` is read unasked.
    preprocess
        What the values are: ``"counts"`` (to be normalised and logged), ``"log"``, ``"scaled"`` or
        ``"table"``. ``"auto"`` decides and says so, or refuses where it cannot.
        If ``X`` is scaled and ``raw`` has its genes unscaled, ``"auto"`` reads those.
    regression
        Whether the label is a quantity. By default it is if the column is continuous, or holds whole
        numbers that measure something, such as age.
    known_concepts
        Annotations to supervise concepts with: an ``obsm`` key, ``obs`` columns or a DataFrame, holding
        0, 1 or missing values. These concepts come first and keep their names.
    gene_sets
        A dict, a GMT path, or a table with columns ``source`` and ``target``. Each set becomes a concept.
        Genes may have signed weights, and dicts may be nested, as in :func:`enrich`.
    gene_set_mode
        A ``"prior"`` only starts its concept, which may drop and gain genes, and keeps the set's name only
        while it is still that set. A ``"fixed"`` set's concept reads exactly its genes, and no other concept
        is added unless ``n_concepts`` asks for more.
    align_to
        Known programs to correlate the scores with, in the forms of ``known_concepts``. They are never
        trained on. By default ``obsm["concepts"]``, or else the categories of each label column.
    group_key
        The donor or sample column. Genes are tested between its levels, or inside them if they have several
        classes, and none lies in both training and validation. ``"auto"`` finds it from the structure of
        ``obs``, and says what it found. ``None`` tests and splits by cell.
    batch_key
        Technical batch, one column or several. Genes are tested inside batches, and concepts are learnt net
        of them.
    within
        Strata, usually cell types. Concepts then explain the label inside strata. With a label of donors,
        programs that only some cells of a stratum run are looked for too.
    covariates
        ``obs`` columns, such as sex or age, that genes are tested net of. Depth always is.
    control
        The class that each of the others is compared with: healthy, untreated, non-targeting.
    fdr
        The false discovery rate that a label's gene must pass to be listed, from 0.001 to 1.
    n_runs
        With more than one, runs on resampled cells vote on each concept's genes, and measure its stability.
    config
        Architecture, loss weights and schedule.
    key_added
        Replaces ``tabcbm`` in the name of every slot.
    copy
        Return a changed copy, and leave ``adata`` as it is.
    rng
        Seed or generator.

    Returns
    -------
    ``None``, or the copy. These slots are written:

    ``obsm["X_tabcbm"]``
        Cells × concepts, scores in [0, 1].
    ``obsm["tabcbm_activity"]``
        The same before they saturate, for graded questions. A score is 0.5 where its activity is 0.
    ``varm["tabcbm_masks"]``, ``varm["tabcbm_loadings"]``
        Genes × concepts. A gene belongs to a concept from a mask value of 0.5 up; its loading is its
        signed association with the score. After several runs, also ``varm["tabcbm_frequency"]``.
    ``obs["tabcbm_pred"]``, ``obs["tabcbm_confidence"]``, ``obsm["tabcbm_proba"]``
        The prediction and its calibrated probabilities. A regression has only the first, and a fit without
        a label none.
    ``obs["tabcbm_novelty"]``, ``obs["tabcbm_split"]``, ``obs["tabcbm_fit"]``
        How unlike the training cells each cell is, its part in the fit, and the model's identifier.
    ``uns["tabcbm"]``
        ``concepts``, with each one's ``name``, ``origin``, the ``label`` column that it explains,
        ``n_features``, ``relevance`` and ``coherence``, and its ``share``, ``stability`` and ``batch_r2``
        where they apply. ``study``, the design in a sentence, and ``evidence``, with a row for each
        comparison. On validation cells: ``metrics``, for classes ``class_metrics`` and ``confusion``, and
        with ``within`` ``relevance_by_stratum``. Also ``alignment``, ``classes``, ``params``, ``history``,
        ``warnings``, ``model`` and ``format_version``.
    """
    started = time.perf_counter()
    key = check_key("key_added", key_added)
    random = generator(rng)
    request = read_request(
        adata,
        label_key,
        n_concepts=n_concepts,
        extra_concepts=extra_concepts,
        sparsity=sparsity,
        n_genes=n_genes,
        include_genes=include_genes,
        layer=layer,
        use_raw=use_raw,
        mask_var=mask_var,
        exclude_genes=exclude_genes,
        gene_symbols=gene_symbols,
        preprocess=preprocess,
        regression=regression,
        known_concepts=known_concepts,
        gene_sets=gene_sets,
        gene_set_mode=gene_set_mode,
        align_to=align_to,
        group_key=group_key,
        batch_key=batch_key,
        within=within,
        covariates=covariates,
        control=control,
        fdr=fdr,
        n_runs=n_runs,
        config=config,
    )
    check_writable(adata, flag("copy", copy))
    check_free(adata, "key_added", key)
    warn_of_idle_settings(request, [request.n_concepts])

    # This loads scikit-learn, which a prediction should not have to wait for.
    from .._fit.panel.run import fit_within_budget

    model, report, split, trained = fit_within_budget(request, random)
    matrix = request.source.matrix
    scored = BoundModel.to_training_matrix(model, matrix, request.strata, request.batches).score_all()
    alignment = aligned(
        scored.scores, request.align_to, trained, THRESHOLD, is_published=model.params.is_published
    )
    for message in report.warnings:
        warn(message)

    adata = adata.copy() if copy else adata
    write(
        adata,
        key,
        model,
        scored._replace(rejected=scored.empty),
        uns={**to_uns(model), **report.to_uns(), **alignment},
        features=var_positions(adata, matrix),
        options=QueryOptions(model.params.layer, model.params.use_raw),
        split=pd.Categorical.from_codes(split, SPLITS),
    )
    seconds = time.perf_counter() - started
    info(f"Stored {len(report.concepts)} concepts in obsm[{Slots(key).scores!r}] ({seconds:.1f} s).")
    return adata if copy else None
