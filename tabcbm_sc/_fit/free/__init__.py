"""Concepts that no label asks for: those of a fit without one, and those beside a label's."""
