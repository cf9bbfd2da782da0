"""Edit fits of Kang: the time beside a fit's, and the accuracy in donors that neither saw."""

import warnings
from typing import Any

import scanpy as sc
from anndata import AnnData

import tabcbm_sc as tcb

from .common import SEEDS, report, timed
from .studies import held_cells, load

LABELS = ("label", "cell_type")  # type × condition, and type
EDITS: dict[str, dict[str, Any]] = {
    "drop": {"drop": 4},
    "merge": {"merge": [0, 3]},
    "remove ribosomal": {"remove_genes": "ribosomal"},
    "add": {"genes": {"Cytotoxic": ["GZMB", "GNLY", "PRF1", "NKG7"]}},
}


def accuracy(test: AnnData, fitted: AnnData, label: str) -> float:
    predicted = tcb.tl.predict(test, fitted, reject=False, copy=True).obs["tabcbm_pred"]
    return 100 * (predicted.astype(str) == test.obs[label].astype(str)).mean()


def weights_of(fitted: AnnData, concept: str) -> dict[str, float]:
    return tcb.get.features_df(fitted, concept).set_index("feature")["weight"].to_dict()


def n_disturbed(fitted: AnnData, edited: AnnData) -> int:
    """How many concepts that the edit did not name have other genes or weights."""
    concepts = edited.uns["tabcbm"]["concepts"]
    untouched = concepts["name"][concepts["origin"] != "edited"]
    return sum(weights_of(fitted, name) != weights_of(edited, name) for name in untouched)


def main() -> None:
    warnings.simplefilter("ignore")
    sc.settings.verbosity = 0
    adata = load("kang")
    held = held_cells(adata)[0]
    train, test = adata[~held].copy(), adata[held].copy()
    rows = []
    for label in LABELS:
        for seed in SEEDS:
            tcb.tl.tabcbm(train, label, rng=seed)  # so that the timed fit compiles nothing
            _, of_fit = timed(tcb.tl.tabcbm, train, label, rng=seed)
            before = accuracy(test, train, label)
            for name, edit in EDITS.items():
                edited = train.copy()
                _, cost = timed(tcb.tl.edit_concepts, edited, **edit)
                rows.append(
                    {
                        "label": label,
                        "edit": name,
                        "fit_seconds": of_fit["seconds"],
                        "share_of_fit": cost["seconds"] / of_fit["seconds"],
                        "before": before,
                        "after": accuracy(test, edited, label),
                        "disturbed": n_disturbed(train, edited),
                    }
                )
    report("edits", rows, ["label", "edit"])


if __name__ == "__main__":
    main()
