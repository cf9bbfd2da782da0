"""The default recipe for tables."""

from .expression_recipe import finish, fit, polish

__all__ = ["finish", "fit", "polish"]
