"""Slot names and the stored format."""
