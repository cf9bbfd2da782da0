"""Test every feature against a label, at the unit of the study (see docs/evidence.md)."""
