"""Stored results as tidy tables."""

from ._concepts import features_df, scores_df
from ._panel import panel_df
from ._proposals import proposal_df, proposal_features_df, proposal_gene_sets

__all__ = [
    "features_df",
    "panel_df",
    "proposal_df",
    "proposal_features_df",
    "proposal_gene_sets",
    "scores_df",
]
