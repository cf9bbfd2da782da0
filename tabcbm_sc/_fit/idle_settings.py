"""Tell the user of settings in a ``Config`` that can have no effect on a fit."""

from typing import NamedTuple

from .._config import Config
from .._core.log import warn
from .._paper_settings import TASKS


class _Condition(NamedTuple):
    settings: tuple[str, ...]
    holds: bool  # whether they can have an effect
    otherwise: str


def asks_for_relu(config: Config) -> bool:
    """Whether expression gets ReLU coordinates. Without any, a cosine would only be a sign."""
    if config.embedding_size is None:
        return config.scoring == "cosine"
    return config.embedding_size > 0


def warn_of_idle_settings(
    config: Config, *, is_table: bool, is_supervised: bool, n_concepts: int | None
) -> None:
    """``n_concepts`` is the number that the fit takes, or None for "auto"."""
    unreported = _chosen_settings(config)
    for condition in _conditions(config, is_table, is_supervised, n_concepts):
        idle = [name for name in condition.settings if name in unreported]
        if idle and not condition.holds:
            unreported -= set(idle)
            names = ", ".join(f"`{name}`" for name in idle)
            warn(f"In `config`, {names} can have no effect on this fit: {condition.otherwise}.")


def _chosen_settings(config: Config) -> set[str]:
    """Those that are neither the default nor, in the paper's recipe, part of a published setting."""
    presets = [Config()]
    if config.recipe == "paper":
        presets += [Config.paper(task) for task in TASKS]
    return {name for name, value in vars(config).items() if all(value != vars(one)[name] for one in presets)}


def _conditions(
    config: Config, is_table: bool, is_supervised: bool, n_concepts: int | None
) -> list[_Condition]:
    is_published = config.recipe == "paper"
    has_trials = is_table and not is_published
    may_have_relu = is_published or asks_for_relu(config) or (has_trials and config.embedding_size is None)
    return [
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
        _Condition(("coherence_rows",), config.coherence > 0, "`coherence` is 0"),
        _Condition(("diversity",), n_concepts != 1, "it has one concept"),
        _Condition(("specificity",), config.hard_fraction < 1, "with `hard_fraction=1` no mask is trained"),
        _Condition(("supervision",), is_supervised, "it has no `known_concepts`"),
        _Condition(("cosine_threshold",), config.scoring == "cosine", "`scoring` is not 'cosine'"),
        _Condition(("n_concepts",), config.n_concepts == n_concepts, "the argument of that name wins"),
    ]
