"""The fitted model, and how it is applied to a matrix. Nothing here loads Keras."""
