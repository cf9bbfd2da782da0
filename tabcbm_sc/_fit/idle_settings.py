"""Tell the user of settings in a ``Config`` that can have no effect on a fit."""

from collections.abc import Collection
from typing import NamedTuple

from .._config import Config, asks_for_relu, regularisers
from .._core.log import warn
from .._paper_settings import TASKS
from .request import Request

_OF_A_LABEL = (
    "embedding_size",
    "phi_hidden",
    "rho_hidden",
    "head_hidden",
    "coherence",
    "diversity",
    "supervision",
)


class _Condition(NamedTuple):
    settings: tuple[str, ...]
    holds: bool  # whether they can have an effect
    otherwise: str


def warn_of_idle_settings(request: Request, concept_counts: Collection[int | None]) -> None:
    """``concept_counts`` has the number of concepts of each fit that will run, or None for "auto"."""
    unreported = _chosen_settings(request.config)
    for condition in _conditions(request, set(concept_counts)):
        idle = [name for name in condition.settings if name in unreported]
        if idle and not condition.holds:
            unreported -= set(idle)
            names = ", ".join(f"`{name}`" for name in idle)
            warn(f"In `config`, {names} can have no effect on this fit: {condition.otherwise}.")


def _chosen_settings(config: Config) -> set[str]:
    """Those that differ from the defaults or, if one is nearer, from a published setting."""
    presets = [Config()]
    if config.recipe == "paper":
        presets += [Config.paper(task) for task in TASKS]
    settings = vars(config).items()
    return min(({name for name, _ in settings - vars(preset).items()} for preset in presets), key=len)


def _conditions(request: Request, concept_counts: set[int | None]) -> list[_Condition]:
    config = request.config
    is_published = config.recipe == "paper"
    has_trials = request.source.kind == "table" and not is_published
    may_have_relu = is_published or asks_for_relu(config) or (has_trials and config.embedding_size is None)
    return [
        _Condition(
            _OF_A_LABEL,
            bool(request.labels.keys),
            "it has no label, so its concepts are linear and learn their programs",
        ),
        _Condition(
            ("epochs", "patience", "pretraining_epochs", "batch_norm"),
            is_published,
            "it follows the default recipe, whose length `steps` sets",
        ),
        _Condition(
            ("n_candidates", "steps"),
            not is_published,
            "it follows the paper's recipe, which reads all features and whose length `epochs` sets",
        ),
        _Condition(
            ("phi_hidden", "rho_hidden", "coherence", "diversity", "coherence_rows"),
            may_have_relu,
            "it has no ReLU coordinates, for which `embedding_size` must be at least 1",
        ),
        _Condition(
            ("head_hidden",),
            may_have_relu or has_trials,
            "its label predictor is linear unless `embedding_size` is at least 1",
        ),
        _Condition(("coherence_rows",), regularisers(config)["coherence"] > 0, "`coherence` is 0"),
        _Condition(("diversity",), concept_counts != {1}, "it has one concept"),
        _Condition(("specificity",), config.hard_fraction < 1, "with `hard_fraction=1` no mask is trained"),
        _Condition(("supervision",), request.known is not None, "it has no `known_concepts`"),
        _Condition(("cosine_threshold",), config.scoring == "cosine", "`scoring` is not 'cosine'"),
        _Condition(("n_concepts",), config.n_concepts in concept_counts, "the argument of that name wins"),
    ]
