"""From a checked request to a fitted model."""
