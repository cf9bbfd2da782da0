"""Statistics on arrays: alignment, concept metrics, calibration."""
