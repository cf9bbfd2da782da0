"""Default fits of real tables beside LightGBM, CatBoost, EBM and logistic regression, over five splits.

Name tables to run only those. The rivals take hours, so their accuracies are kept in `recorded/`. With
--peers, those that are missing there are computed.
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd

import tabcbm_sc as tcb

from .common import RECORDED, accuracy, held_out, report, timed
from .table_peers import PEERS
from .table_sets import TABLES, as_anndata

SPLITS = range(5)
_OF_PEERS = RECORDED / "boosters.csv"


def peer_accuracy(peer: str, table: pd.DataFrame, seed: int) -> float:
    x = table.drop(columns="label")
    x = x.astype(dict.fromkeys(x.select_dtypes("str"), "category"))
    y = table["label"].astype(str)
    held = held_out(len(table), seed)
    return 100 * float(np.mean(PEERS[peer](x[~held], y[~held], x[held]) == y[held]))


def recorded(name: str, table: pd.DataFrame, seed: int, *, complete: bool) -> dict[str, float]:
    """Each rival's accuracy."""
    known = pd.read_csv(_OF_PEERS, index_col=["table", "seed", "peer"])["accuracy"]
    for peer in PEERS:
        if complete and (name, seed, peer) not in known.index:
            known[name, seed, peer] = round(peer_accuracy(peer, table, seed), 3)
            known.sort_index().to_csv(_OF_PEERS)
    return {peer: known.get((name, seed, peer), np.nan) for peer in PEERS}


def default_fit(name: str, table: pd.DataFrame, seed: int) -> dict[str, Any]:
    adata = as_anndata(name, table)
    held = held_out(len(table), seed)
    train = adata[~held].copy()
    cost = timed(tcb.tl.tabcbm, train, "label", regression=False, rng=seed)[1]
    lengths = (train.varm["tabcbm_masks"] >= 0.5).sum(axis=0)
    return {
        "TabCBM": accuracy(tcb.tl.predict(adata[held].copy(), train, reject=False, copy=True)),
        "concepts": len(lengths),
        "median_columns": np.median(lengths),
        "columns": adata.n_vars,
        "seconds": cost["seconds"],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=TABLES)
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_args()
    rows = []
    for name in arguments.tables or TABLES:
        table = TABLES[name]()
        for seed in SPLITS:
            of_peers = recorded(name, table, seed, complete=arguments.peers)
            rows.append({"table": name, "seed": seed} | default_fit(name, table, seed) | of_peers)
    report("boosters", rows, "table")
