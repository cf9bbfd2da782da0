"""Shrink the teacher onto a panel: the same concepts, with lists from the panel, trained again."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..._network.stage import Stage
from ..._store.titles import with_titles
from .. import expression_recipe
from ..draft import Agreement, Draft
from ..free import recipe as free_recipe
from ..request import Request
from ..run import Fit, fit
from ..stages import Trainer, cosine_decay
from ..start import gated_programs, warm_start
from .lists import Lists, lists_of
from .teacher import Teacher

_SPREAD = 1.1  # of the logits at the start
# Dropout suits long lists, whose genes stand in for each other, so a list gets this much for each gene.
_DROPOUT_A_GENE = 0.012
# A panel's weights start from a regression, and have further to go than the z-scores of a program.
_ANCHOR_SHARE = 0.15
_STEPS = 800  # for the same reason. With so few inputs, a step is cheap.
_IDLE = (
    "No gene of the panel follows a concept, so none is listed. Raise `n_genes`, or name fewer in "
    "`include_genes`."
)


@dataclass(frozen=True)
class _ShortListTrainer(Trainer):
    def run(self, draft: Draft, stage: Stage) -> Draft:
        dropout = min(stage.dropout, _DROPOUT_A_GENE * float(np.median(draft.members.sum(axis=0))))
        anchors = {name: _ANCHOR_SHARE * pull for name, pull in stage.anchors.items()}
        if stage.name == "consensus":
            config = self.problem.config
            rates = cosine_decay(config.learning_rate, config.steps or _STEPS)
            stage = replace(stage, name="panel", learning_rates=rates)
        return super().run(draft, replace(stage, dropout=dropout, anchors=anchors))


def shrunk(teacher: Teacher, request: Request, rng: np.random.Generator) -> Fit:
    """``request`` is the teacher's, restricted to the panel."""
    panel = request.source.usable
    genes = np.flatnonzero(panel[teacher.model.usable])
    origins = teacher.fitted.report.concepts["label"].to_numpy(object)

    kept: list[int] = []

    def train(trainer: Trainer) -> Draft:
        lists = lists_of(teacher, trainer.problem, genes, origins)
        kept.extend(lists.concepts)
        trainer = _ShortListTrainer(trainer.problem, trainer.rng, trainer.journal)
        return replace(
            _trained(trainer, lists, teacher), agreement=_agreement(teacher, panel, lists.concepts)
        )

    # The runs have voted, and sets have earned their names, among all genes.
    once = replace(request, params=replace(request.params, n_runs=1))
    fitted = fit(once, rng, train)
    model = replace(fitted.model, params=request.params)
    concepts = _with_earned_names(fitted.report.concepts, teacher)
    concepts = with_titles(model, _with_true_depth(concepts, teacher.fitted.report.concepts.iloc[kept]))
    warnings = np.array([*teacher.fitted.report.warnings, *([] if model.listed.any() else [_IDLE])], object)
    return fitted._replace(model=model, report=replace(fitted.report, concepts=concepts, warnings=warnings))


def _trained(trainer: Trainer, lists: Lists, teacher: Teacher) -> Draft:
    problem = trainer.problem
    most = problem.features.n_features  # the lists are as long as they should be
    if not problem.has_label:
        draft = gated_programs(lists.programs, problem, most=most, least=1)
        draft = replace(draft, targets=teacher.activity[:, lists.concepts])
        return free_recipe.retrain(trainer, draft.with_members(draft.members))
    draft = warm_start(lists.programs, problem, most=most, least=1, spread=_SPREAD)
    draft = expression_recipe.retrain(trainer, draft.with_members(draft.members))
    return expression_recipe.add_relu(trainer, draft)


def _agreement(teacher: Teacher, panel: np.ndarray, concepts: np.ndarray) -> Agreement | None:
    frequency = teacher.model.frequency
    if frequency is None:
        return None
    stability = teacher.fitted.report.concepts["stability"].to_numpy()
    return Agreement(stability[concepts], frequency[np.ix_(panel, concepts)])


def _with_earned_names(concepts: pd.DataFrame, teacher: Teacher) -> pd.DataFrame:
    """A set's concept has the teacher's name, unless the panel holds none of the set's listed genes."""
    names = concepts["name"].copy()
    for position in range(teacher.problem.n_supervised, teacher.problem.n_asked):
        has_genes = concepts["overlap"][position] > 0
        names[position] = (
            teacher.fitted.report.concepts["name"][position] if has_genes else f"concept_{position}"
        )
    return concepts.assign(name=names)


def _with_true_depth(concepts: pd.DataFrame, of_teacher: pd.DataFrame) -> pd.DataFrame:
    """The number of a panel's genes in a cell is no measure of depth, so that flag is the teacher's."""
    of_depth = np.where(of_teacher["flag"] == "depth", "depth", "")
    return concepts.assign(flag=concepts["flag"].mask(concepts["flag"].isin(["", "depth"]), of_depth))
