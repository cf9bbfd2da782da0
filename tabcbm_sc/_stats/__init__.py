"""Statistics on arrays: alignment, metrics, tests, and the choice of diverse sets."""
