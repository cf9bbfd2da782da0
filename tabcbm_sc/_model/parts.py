"""The small parts of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

# A stored mean of fewer rows would give a row of the data away.
LEAST_ROWS_IN_A_MEAN = 3


@dataclass(frozen=True, kw_only=True)
class Params:
    """The arguments of a fit as they were resolved, under the names that ``tl.tabcbm`` gives them."""

    label_key: list[str]
    regression: bool
    sparsity: float
    layer: str | None
    use_raw: bool
    gene_symbols: str | None
    preprocess: str
    n_supervised: int
    n_runs: int
    group_key: list[str]  # empty if the fit had none, as are the next two
    batch_key: list[str]
    within: list[str]
    config: Mapping[str, object]  # the fields of a Config, which differ between releases
    covariates: list[str]
    control: str | None
    fdr: float | None  # None in a fit of format 1, whose features were not tested
    extra_concepts: int = 0  # how many of the last concepts are free ones, which no prediction reads
    gene_set_mode: str = "prior"
    n_genes: int | None = None
    include_genes: list[str] = field(default_factory=list)  # by the names that the matrix has
    exclude_genes: list[str] = field(default_factory=list)  # as given
    # The command line's `--id`, kept so that `tabcbm predict` need not be told again.
    id_columns: list[str] = field(default_factory=list)

    @property
    def is_published(self) -> bool:
        """Whether the fit followed the paper's recipe."""
        return self.config["recipe"] == "paper"


class Calibration(NamedTuple):
    """Turns the network's outputs into logits, or into the label's own unit in a regression."""

    scale: np.ndarray  # one value, or one for each output; so is the shift
    shift: np.ndarray

    def apply(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * self.scale + self.shift

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        """Probabilities, or one column with a regression's values."""
        if outputs.shape[1] == 1:
            return self.apply(outputs)
        # Only a label's own unit can need more digits than the outputs have.
        as_precise = Calibration(*(values.astype(outputs.dtype) for values in self))
        return softmax(as_precise.apply(outputs), axis=1)


class Batches(NamedTuple):
    """The shift that each training batch gave to each input."""

    names: np.ndarray | None  # a model file has none
    offsets: np.ndarray  # batches × inputs
