"""Settings of the network and its training."""

from dataclasses import asdict, dataclass

from ._core.args import choice, flag, number, whole_number
from ._paper_settings import EVERY_TASK, TASKS


@dataclass(frozen=True, kw_only=True)
class Config:
    """Architecture, loss weights and schedule. A setting left at ``None`` is chosen from the data.

    A fit warns of a setting that can have no effect on it.

    Parameters
    ----------
    recipe
        ``"default"``, or ``"paper"`` for the published one. :meth:`paper` gives its settings.
    n_concepts
        The number of concepts that a fit with ``n_concepts="auto"`` takes in place of an estimate.
    n_candidates
        The default recipe only: the most features that a concept may choose from, taken by their evidence
        in the class means. The genes of its gene set come on top.
    phi_hidden, rho_hidden
        Hidden widths of the shared network φ and of each concept's ρ, where they have ReLU coordinates.
    embedding_size
        The number of ReLU coordinates of φ and ρ. By default expression has none, unless scores are
        cosines, and a table tries a few and keeps them if they help on validation rows. A number is always
        used. With 0, every logit is a sum over its features. The paper's recipe needs at least 1, and has
        16 by default.
    head_hidden
        Hidden widths of the label predictor's ReLU path. In the default recipe, expression has that path
        only together with ReLU coordinates, and a table tries it last. By default 32, and up to 256 where
        a table gets more concepts.
    coherence, diversity, specificity, supervision
        Weights of those losses, beside 1 for the task loss. The first two act on ReLU coordinates only,
        and by default are 0, or 0.01 in the paper's recipe. ``sparsity`` multiplies ``specificity``.
    steps
        The default recipe only: gradient steps with soft and hard masks together. A table trains up to
        six networks, each for so many steps.
    batch_size, learning_rate
        Rows a step, by default 256 or 1,024 and four times that on a GPU; and Adam's starting rate.
    hard_fraction
        The share of steps, at the end, during which masks are fixed at 0 or 1. With 0, the masks of a
        single run stay soft, so features outside a concept's list enter its score a little.
    validation_fraction
        The share of labelled rows kept out of training. By default 0.1, up to 20,000 rows; with groups or
        under 200 rows, 0.2.
    max_rows
        The most rows to train on. Larger classes give up rows first. By default as many as bounded memory
        holds, and for expression at most 20,000.
    scoring, cosine_threshold
        ``"sigmoid"`` scores σ(φ·ρ). ``"cosine"`` scores their cosine, and 0 below the threshold.
    epochs, patience, pretraining_epochs
        The paper's recipe only: the most epochs, how many may pass without a better validation loss,
        and the length of each pre-training stage.
    batch_norm
        The paper's recipe only: whether φ normalises its layers' inputs.
    coherence_rows
        How many rows of a batch count towards a concept's coherence. By default half of an average
        class's.
    """

    recipe: str = "default"
    n_concepts: int | None = None
    n_candidates: int = 256
    phi_hidden: tuple[int, ...] | None = None
    rho_hidden: tuple[int, ...] | None = None
    embedding_size: int | None = None
    head_hidden: tuple[int, ...] | None = None
    coherence: float | None = None
    diversity: float | None = None
    specificity: float | None = None
    supervision: float = 2.0
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float = 0.01
    hard_fraction: float = 0.5
    validation_fraction: float | None = None
    max_rows: int | None = None
    scoring: str = "sigmoid"
    cosine_threshold: float = 0.0
    epochs: int = 1500
    patience: int = 250
    pretraining_epochs: int = 50
    batch_norm: bool = False
    coherence_rows: int | None = None

    @classmethod
    def paper(cls, name: str) -> "Config":
        """The published recipe, with the settings of the paper's Table 4 for one task.

        Parameters
        ----------
        name
            ``"synth_linear"``, ``"synth_nonlin"``, ``"synth_nonlin_large"``, ``"synth_scrna"``,
            ``"higgs"``, ``"fico"`` or ``"pbmc"``. With ``n_concepts="auto"``, a fit takes the paper's
            number of concepts for that task.
        """
        return cls(**EVERY_TASK | TASKS[choice("name", name, TASKS)])

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None or getattr(Config, name) is not None:
                object.__setattr__(self, name, _checked(name, value))
        if self.recipe == "paper" and self.embedding_size == 0:
            raise ValueError("The paper's recipe has no linear path, so `embedding_size` cannot be 0.")


def asks_for_relu(config: Config) -> bool:
    """Whether expression gets ReLU coordinates. Without any, a cosine would only be a sign."""
    if config.embedding_size is None:
        return config.scoring == "cosine"
    return config.embedding_size > 0


def regularisers(config: Config) -> dict[str, float]:
    """The weights of the losses on ReLU coordinates. A warm start needs neither, and steps are faster so."""
    usual = _PAPER_REGULARISER if config.recipe == "paper" else 0.0
    given = {"coherence": config.coherence, "diversity": config.diversity}
    return {name: usual if weight is None else weight for name, weight in given.items()}


_PAPER_REGULARISER = 0.01  # where `Config.paper` does not give a task's own
# The least value of each setting that is a whole number.
_WHOLE = {
    "n_concepts": 1,
    "n_candidates": 1,
    "embedding_size": 0,
    "steps": 1,
    "batch_size": 1,
    "max_rows": 10,
    "epochs": 1,
    "patience": 1,
    "pretraining_epochs": 0,
    "coherence_rows": 1,
}
# Any other number may be anything from 0 up.
_BOUNDS = {
    "learning_rate": (1e-8, 1.0),
    "hard_fraction": (0.0, 1.0),
    "validation_fraction": (0.001, 0.5),
    "cosine_threshold": (0.0, 1.0),
}
_CHOICES = {"recipe": ("default", "paper"), "scoring": ("sigmoid", "cosine")}


def _checked(name: str, value: object) -> object:
    if name.endswith("_hidden"):
        widths = value if isinstance(value, tuple | list) else [value]
        if not widths:
            raise ValueError(f"`{name}` needs at least one width, such as (16,).")
        return tuple(whole_number(name, width) for width in widths)
    if name in _CHOICES:
        return choice(name, value, _CHOICES[name])
    if name == "batch_norm":
        return flag(name, value)
    if name in _WHOLE:
        return whole_number(name, value, low=_WHOLE[name])
    low, high = _BOUNDS.get(name, (0.0, float("inf")))
    return number(name, value, low=low, high=high)
