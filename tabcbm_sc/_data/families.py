"""Families of genes that are known by their symbols, in humans and mice."""

import numpy as np
import pandas as pd

RIBOSOMAL = r"RP[LS]\d+[ALX]?\d?|RPLP\d|RPSA"
MITOCHONDRIAL = r"MT[-.].+"
SEX = r"XIST|TSIX|RPS4Y\d|DDX3Y|EIF1AY|EIF2S3Y|KDM5D|UTY|USP9Y|ZFY|NLGN4Y|PRKY|TMSB4Y|TXLNGY|TTTY\d+"


def in_families(symbols: np.ndarray, *families: str) -> np.ndarray:
    return np.asarray(pd.Index(symbols, dtype=str).str.fullmatch("|".join(families), case=False), bool)
