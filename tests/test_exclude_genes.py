import numpy as np
import pytest
from helpers import fit, small_counts

import tabcbm_sc as tcb
from tabcbm_sc.tl._cross_validate import fit_request

MEMBERS = {
    "ribosomal": ["RPL13A", "RPS4X", "RPLP0", "RPL36AL", "Rps27"],
    "mitochondrial": ["MT-CO1", "mt-Nd1", "MT.ATP6"],
    "sex": ["XIST", "Ddx3y"],
    "hemoglobin": ["HBB", "HBA1", "HBG2", "Hba-a1", "Hbb-bs"],
    "immune_receptor": [
        "TRBV20-1",
        "TRAC",
        "TRGJP",
        "IGKC",
        "IGHG1",
        "IGHD",
        "IGLV2-14",
        "Ighg2b",
        "Tcrg-C1",
    ],
}
LOOKALIKES = [
    "RPS6KA1",
    "MRPL1",
    "MT2A",
    "MTOR",
    "HBEGF",
    "HBP1",
    "TRADD",
    "TRAF1",
    "IGHMBP2",
    "IGLON5",
    "IGF1",
]


@pytest.fixture
def adata():
    adata = small_counts()
    symbols = [*(gene for genes in MEMBERS.values() for gene in genes), *LOOKALIKES]
    adata.var["feature_name"] = [*symbols, *adata.var_names[len(symbols) :]]
    adata.var_names = [f"ENSG{number:011}" for number in range(adata.n_vars)]
    return adata


def excluded(adata, exclude_genes):
    source = fit_request(adata, "label", exclude_genes=exclude_genes).source
    assert source.matrix.counted.all()
    return adata.var["feature_name"][~source.usable].tolist()


@pytest.mark.parametrize("family", MEMBERS)
def test_families_are_found_by_symbol_when_names_are_ids(adata, family):
    assert excluded(adata, family) == MEMBERS[family]


def test_families_names_and_ids_mix(adata):
    given = ["sex", "MTOR", f"{adata.var_names[0]}.7", "ABSENT"]
    with pytest.warns(UserWarning, match="no feature is called 'ABSENT'"):
        assert excluded(adata, given) == ["RPL13A", "XIST", "Ddx3y", "MTOR"]


def test_excluded_genes_are_in_no_list_even_from_a_set(fitted):
    listed = tcb.get.features_df(fitted)["feature"].unique()
    refitted = fit(small_counts(), exclude_genes=listed[::2], gene_sets={"set": listed[:20]})
    assert set(tcb.get.features_df(refitted)["feature"]) & set(listed) <= set(listed[1::2])
    assert len(tcb.get.features_df(refitted))


def test_bad_exclusions(adata):
    with pytest.raises(ValueError, match=r"'ribosome'.*the families are 'ribosomal'"):
        excluded(adata, "ribosome")
    with pytest.raises(ValueError, match="leaves no usable feature"):
        excluded(adata, adata.var_names)
    with pytest.raises(TypeError, match="names of features"):
        excluded(adata, np.ones(adata.n_vars, bool))
    del adata.var["feature_name"]
    with pytest.raises(ValueError, match="gene_symbols"):
        excluded(adata, "sex")
