"""From AnnData to arrays: labels, splits, preprocessing, row chunks, gene matching."""
