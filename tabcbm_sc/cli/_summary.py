"""What a fit found, as text for a terminal."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.gene_lists import gene_lists
from .._store.read import Result, read
from ._console import printable

# Features to name for each concept: enough to recognise it, on one line.
_N_NAMED = 5
# Comparisons to name for each column of the label, on one line too.
_N_COMPARISONS = 3


def summary(adata: AnnData, key: str) -> str:
    result = read(adata, key)
    concepts = result.uns["concepts"]
    noun = result.feature_noun
    columns: dict[str, Iterable[object]] = {"concept": result.names, "title": result.titles}
    if "origin" in concepts:
        columns["origin"] = concepts["origin"]
    if "coherence" in concepts:
        columns["coherence"] = ["" if pd.isna(r) else f"{r:z.2f}" for r in concepts["coherence"]]
    if "share" in concepts and concepts["share"].notna().any():
        shares = zip(concepts["share"], concepts["share_of"], strict=True)
        columns["share"] = ["" if pd.isna(share) else f"{share:.0%} of {cells}" for share, cells in shares]
    columns |= _best_matches(result.uns["alignment"])
    are_capped = concepts.get("capped", [False] * len(concepts))
    sizes = zip(concepts["n_features"], are_capped, strict=True)
    columns[f"{noun}s"] = [f"{size} (cut)" if is_capped else size for size, is_capped in sizes]
    columns[f"top {noun}s"] = _top_features(result)
    notes = [*_evidence_lines(result), *_panel_lines(result), _validation_line(result)]
    return "\n".join([*_aligned_lines(columns), "", *notes])


def _best_matches(alignment: pd.DataFrame) -> dict[str, Iterable[object]]:
    """Each concept's known program with the largest |r|, as columns."""
    if alignment.empty:
        return {}
    strength = alignment["r"].abs().fillna(0)
    best = alignment.loc[strength.groupby(alignment["concept"]).idxmax()]
    return {
        "best match": best["program"].where(best["r"].fillna(0) != 0, ""),  # a constant score matches nothing
        "r": [f"{r:+.2f}" if r else "" for r in best["r"].fillna(0)],
    }


def _top_features(result: Result) -> list[str]:
    """For each concept, its strongest features as one text."""
    model = result.model
    suffixes = np.where(model.loadings < 0, " (low)", "")
    return [
        ", ".join(f"{model.features.symbols[one]}{suffixes[one, concept]}" for one in features)
        for concept, features in enumerate(gene_lists(model, most=_N_NAMED))
    ]


def _panel_lines(result: Result) -> list[str]:
    panel = result.model.panel
    if panel is None:
        return []
    names = ", ".join(result.model.features.symbols[panel])
    return [printable(f"Panel of {panel.sum()} {result.feature_noun}s: {names}")]


def _aligned_lines(columns: Mapping[str, Iterable[object]]) -> list[str]:
    padded = []
    for title, values in columns.items():
        texts = [printable(str(value)) for value in (title, *values)]
        width = max(map(len, texts))
        padded.append([text.ljust(width) for text in texts])
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def _evidence_lines(result: Result) -> list[str]:
    """The study, and a line for each column of the label. A fit of format 1 has neither."""
    if "study" not in result.uns:
        return []
    lines = [result.uns["study"]]
    for label, table in result.uns["evidence"].groupby("label", sort=False):
        significant = table[table["significant"]].sort_values("pval", kind="stable")
        names = [_comparison_name(row) for row in significant.to_dict("records")]
        if len(names) > _N_COMPARISONS:
            names[_N_COMPARISONS:] = [f"and {len(names) - _N_COMPARISONS} more"]
        counted = f"Significant comparisons of {label!r}: {len(significant)} of {len(table)}"
        lines.append(f"{counted} ({'; '.join(names)})" if names else counted)
    return [printable(line) for line in lines]


def _comparison_name(row: Mapping[str, object]) -> str:
    against = f" against {row['reference']}" if row["reference"] else ""
    cells = "some cells of " if row["cells"] == "some" else ""
    inside = f" in {cells}{row['stratum']}" if row["stratum"] else ""
    return f"{row['group']}{against}{inside}"


def _validation_line(result: Result) -> str:
    metrics = result.uns["metrics"]
    if not result.model.has_label:
        quality = f"variance explained (listed {result.feature_noun}s): {metrics['variance_explained']:.1%}"
    elif result.model.is_regression:
        quality = f"R2: {metrics['r2']:.3f}"
    else:
        quality = f"accuracy: {metrics['accuracy']:.1%} (baseline {metrics['baseline_accuracy']:.1%})"
    return f"Validation {quality}, on {metrics['n_validation']:,} held-out {result.row_noun}s"
