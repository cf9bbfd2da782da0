"""Store a model, and read it back."""
