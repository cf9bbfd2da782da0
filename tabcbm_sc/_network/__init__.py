"""The network as functions of its weights, and the loop that trains it. It knows arrays, not AnnData."""
