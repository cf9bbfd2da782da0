"""Stored results as tidy tables."""

from ._concepts import features_df, scores_df
from ._proposals import proposal_df, proposal_features_df

__all__ = ["features_df", "proposal_df", "proposal_features_df", "scores_df"]
