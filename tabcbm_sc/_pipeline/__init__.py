"""From an AnnData to stored results: fitting, assessing and scoring."""
