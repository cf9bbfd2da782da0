"""Fit and score this package's model, with its defaults, through the public functions."""

from anndata import AnnData

import tabcbm_sc as tcb
from tabcbm_sc.tl._concept_metrics.score_metrics import concept_auc

from ..common import accuracy
from .jobs import Job, Result
from .tasks import Split


def run(job: Job, split: Split) -> Result:
    train, test = split.train.copy(), split.held_out.copy()
    if not split.task.supervised:
        tcb.tl.tabcbm(train, "label", rng=job.seed)
        tcb.tl.predict(test, train, reject=False)
        return {"accuracy": accuracy(test), "n_concepts": len(train.uns["tabcbm"]["concepts"])}

    truth = train.obsm["concepts"]
    known = list(truth.columns[split.annotated(job.n_supervised)])
    annotations = truth[known] if known else None
    tcb.tl.tabcbm(train, "label", n_concepts=truth.shape[1], known_concepts=annotations, rng=job.seed)
    tcb.tl.predict(test, train, reject=False)
    if known:
        auc = concept_auc(test.obsm["X_tabcbm"], test.obsm["concepts"][known], supervised=True)
        metrics = {"concept_auc": 100 * auc}
    else:
        metrics = (100 * tcb.tl.concept_metrics(test, rng=job.seed)).to_dict()

    alignment = train.uns["tabcbm"]["alignment"]
    discovered = alignment[alignment["aligned"] & (alignment["concept"] >= len(known))]
    found = [name for name in discovered["program"].unique() if name not in known]
    corrected = {"discovered": found, "supervised": known, "all": known + found}
    curves = {name: _curve(test, columns, job.seed) for name, columns in corrected.items()}
    metrics |= {"n_correctable": len(curves["all"]) - 1, "corrected": curves["all"][-1]}
    return {"accuracy": accuracy(test), **metrics, "curves": curves}


def _curve(test: AnnData, programs: list[str], seed: int) -> list[float]:
    """Accuracy with 0, 1, … of the concepts that follow these programs corrected."""
    if not programs:
        return [accuracy(test)]
    tcb.tl.intervention_curve(test, test.obsm["concepts"][programs], "label", rng=seed)
    return (100 * test.uns["tabcbm"]["intervention_curve"].groupby("n_corrected")["accuracy"].mean()).tolist()
