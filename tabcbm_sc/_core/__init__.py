"""Small tools that every layer uses. They know arrays and arguments, not AnnData."""
