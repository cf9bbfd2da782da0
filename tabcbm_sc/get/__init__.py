"""Stored results as tidy tables."""

from ._concepts import features_df, scores_df

__all__ = ["features_df", "scores_df"]
