"""Other short lists for one concept of a fit. Nothing here loads TensorFlow."""
