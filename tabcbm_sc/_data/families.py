"""Families of genes that are known by their symbols, in humans and mice."""

import numpy as np
import pandas as pd

RIBOSOMAL = r"RP[LS]\d+(?:[ALXY]|AL)?\d?|RPLP\d|RPSA"
MITOCHONDRIAL = r"MT[-.].+"
SEX = r"XIST|TSIX|RPS4Y\d|DDX3Y|EIF1AY|EIF2S3Y|KDM5D|UTY|USP9Y|ZFY|NLGN4Y|PRKY|TMSB4Y|TXLNGY|TTTY\d+"
_HEMOGLOBIN = r"HB[AG][12]|HB[BDMZ]|HBE1|HBQ1[AB]?|HB[AB][-.].+"
# The variable, joining, diversity and constant segments of T cell receptors and immunoglobulins.
_IMMUNE_RECEPTOR = (
    r"(?:TR[ABDG]|IG[HKL])[VJ].*|TR[BD]D\d|IGHD\d.*"
    r"|(?:TR[ABDG]|IG[KL])C\d?|IGH[ADEGM]\d?[A-C]?|TCRG[-.].+"
)
FAMILIES = {
    "ribosomal": RIBOSOMAL,
    "mitochondrial": MITOCHONDRIAL,
    "sex": SEX,
    "hemoglobin": _HEMOGLOBIN,
    "immune_receptor": _IMMUNE_RECEPTOR,
}


def in_families(symbols: np.ndarray, *families: str) -> np.ndarray:
    return np.asarray(pd.Index(symbols, dtype=str).str.fullmatch("|".join(families), case=False), bool)
