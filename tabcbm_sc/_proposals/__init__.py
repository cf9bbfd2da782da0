"""The posterior of a logistic concept bottleneck, on arrays. Only this imports TensorFlow Probability."""
