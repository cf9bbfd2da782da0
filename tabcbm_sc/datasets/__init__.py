"""Simulated data with known concepts, and real data to download."""

from ._fico import fico
from ._gaussian import synth_linear, synth_nonlin, synth_nonlin_large
from ._hexagon import hexagon
from ._higgs import higgs
from ._kang import kang2018
from ._scrna import synth_scrna
from ._vitals import vitals

__all__ = [
    "fico",
    "hexagon",
    "higgs",
    "kang2018",
    "synth_linear",
    "synth_nonlin",
    "synth_nonlin_large",
    "synth_scrna",
    "vitals",
]
