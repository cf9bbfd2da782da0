"""Refit a stored model after its lists have been edited."""
