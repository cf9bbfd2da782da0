"""Generators of data with known concepts. They take and return arrays."""
