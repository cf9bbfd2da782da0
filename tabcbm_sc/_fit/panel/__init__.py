"""Fit a model to a budget of genes: choose a panel among all of them, then fit on the panel alone."""
