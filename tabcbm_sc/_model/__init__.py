"""The Keras network and its training. Knows arrays, not AnnData."""
