"""The default recipe for tables."""
