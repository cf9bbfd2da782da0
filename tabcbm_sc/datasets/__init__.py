"""Simulated data with known concepts, and real data to download."""

from ._gaussian import synth_linear, synth_nonlin, synth_nonlin_large
from ._kang import kang2018
from ._scrna import synth_scrna

__all__ = ["kang2018", "synth_linear", "synth_nonlin", "synth_nonlin_large", "synth_scrna"]
