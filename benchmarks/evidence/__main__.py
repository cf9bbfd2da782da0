"""Measure false findings and power, beside edgeR on the same studies.

edgeR needs R with Debian's r-bioc-edger and r-cran-statmod. Its gene lists are kept in
benchmarks/results/edger, so it runs once for each study.
"""

import argparse
import warnings

import scanpy as sc

from . import groups, halves, null, power, real, some_cells
from .runs import NULL_FITS, POWER_FITS, Settings

SECTIONS = {
    "null": null,
    "power": power,
    "some_cells": some_cells,
    "real": real,
    "groups": groups,
    "halves": halves,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.evidence", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; by default all"
    )
    fits_help = f"for each row; by default {NULL_FITS} for an error rate and up to {POWER_FITS} otherwise"
    parser.add_argument("--fits", type=int, metavar="N", help=fits_help)
    parser.add_argument(
        "--only", default="", metavar="SUBSTRING", help="only the rows with this in their name"
    )
    parser.add_argument("--no-edger", action="store_true", help="leave edgeR out")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    if arguments.fits is not None and arguments.fits < 1:
        parser.error("--fits must be at least 1")

    warnings.simplefilter("ignore")  # every fit without an effect warns that it found none
    sc.settings.verbosity = 0
    settings = Settings(arguments.fits, arguments.only, with_edger=not arguments.no_edger)
    for name in arguments.sections or SECTIONS:
        SECTIONS[name].run(settings)


if __name__ == "__main__":
    main()
