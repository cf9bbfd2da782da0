"""Read a study's design from ``obs``, once for all tools (see docs/evidence.md)."""
