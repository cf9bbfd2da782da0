"""Choose lists that share no gene, each of which tells the open concept's score."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ..._core.codes import centred_within, compact, indicator
from ..._data.logs import has_dropouts
from ..._evidence.coherence import depth_terms
from .vacancy import Vacancy

# Enough for dozens of lists, and few enough to hold dense.
_MOST_CANDIDATES = 1000
# A candidate follows the concept, net of the others, by more than any of 20,000 genes does by chance.
_CANDIDATE_Z = 5
# Among the candidates, a gene is worth its place in a list from this z up.
_STEP_Z = 3
# Added to each gene's variance, or a gene that a few cells of a rare type happen to have would lead.
_RIDGE = 0.1
# The prior spread of a weight: wide enough that one good marker can switch a concept on.
_WEIGHT_SCALE = 1.0
_BATCH_PRIOR_ROWS = 1  # without a shift. Shifts then add up to 0, which the data leave open
_TINY = 1e-9


@dataclass(frozen=True, kw_only=True)
class Candidates:
    positions: np.ndarray  # among the vacancy's features
    signs: np.ndarray  # 1 for a gene that rises with the concept, and -1 for one that falls
    shifts: np.ndarray  # batches × candidates
    x: np.ndarray  # the vacancy's rows × candidates, less their batch's shift
    # Sums of products over the training rows, net of all that is held equal.
    gram: np.ndarray
    products: np.ndarray  # with the concept's score
    squares: float  # of that score
    freedom: int


class Substitute(NamedTuple):
    """A list with its own score."""

    members: np.ndarray  # positions among the candidates
    weights: np.ndarray
    offsets: np.ndarray  # of each stratum

    def scores(self, x: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """From rows × candidates, less their batch's shift."""
        return expit(x[:, self.members] @ self.weights + self.offsets[strata])


def screen(vacancy: Vacancy) -> Candidates:
    """Keep the genes that best follow the concept where the other concepts and the design do not."""
    training = vacancy.training
    rows = vacancy.rows[training]
    features = vacancy.data.features.take(training)
    blocks = compact(vacancy.strata[rows], vacancy.batches[rows], vacancy.samples[rows])
    nuisance = vacancy.others[training]
    # Without dropouts, values show depth only in their sum, which may be the program itself.
    if not vacancy.is_tested and has_dropouts(features):
        nuisance = np.hstack([nuisance, depth_terms(features)])

    target = vacancy.target[training, None]
    own_part = _net_of(target, nuisance, blocks)[:, 0]
    products, plain_products = features.sums(np.stack([own_part, centred_within(target, blocks)[:, 0]]))
    # A gene that merely corrects for another concept would point the wrong way.
    strength = np.abs(products) / np.sqrt(features.squares + _RIDGE * len(rows))
    strength *= (products * plain_products > 0) & vacancy.allowed
    best = np.argsort(-strength, kind="stable")[: min(np.count_nonzero(strength), _MOST_CANDIDATES)]

    x = vacancy.data.features.dense(best)
    net = _net_of(x[training], nuisance, blocks)
    squares = float(own_part @ own_part)
    freedom = len(rows) - int(blocks.max()) - 1 - nuisance.shape[1]
    z = _z(products[best], np.square(net).sum(axis=0) + _RIDGE * len(rows), squares, freedom)
    kept = np.abs(z) >= _CANDIDATE_Z
    x, net, best = x[:, kept], net[:, kept], best[kept]
    shifts = _batch_shifts(vacancy, x)
    return Candidates(
        positions=best,
        signs=np.sign(products[best]),
        shifts=shifts,
        x=x - shifts[vacancy.batches[vacancy.rows]],
        gram=net.T @ net + _RIDGE * len(rows) * np.eye(len(best)),
        products=products[best].astype(float),
        squares=squares,
        freedom=freedom,
    )


def _net_of(values: np.ndarray, nuisance: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    values = centred_within(values, blocks)
    nuisance = centred_within(nuisance, blocks)
    return values - nuisance @ (np.linalg.pinv(nuisance) @ values)


def _z(products: np.ndarray, own_squares: np.ndarray, squares: float, freedom: int) -> np.ndarray:
    """The correlation of each gene with what is left of the score, in units of its error."""
    return products * np.sqrt(max(freedom, 0) / (own_squares * squares + _TINY))


def _batch_shifts(vacancy: Vacancy, x: np.ndarray) -> np.ndarray:
    """Regress the genes on the batches, net of the fit's concepts and strata. An untrained batch gets 0."""
    rows = vacancy.rows[vacancy.training]
    members = indicator(vacancy.batches[rows], int(vacancy.batches.max()) + 1).T.toarray()
    batches = _net_of(members, vacancy.scores[vacancy.training], vacancy.strata[rows])
    gram = batches.T @ batches + _BATCH_PRIOR_ROWS * np.eye(batches.shape[1])
    return np.linalg.solve(gram, batches.T @ x[vacancy.training])


def substitutes(vacancy: Vacancy, candidates: Candidates, most_genes: int) -> Iterator[Substitute]:
    """The best list, then the best one without its genes, and so on."""
    is_free = np.ones(len(candidates.positions), bool)
    while len(members := _select(candidates, is_free, most_genes)):
        is_free[members] = False
        yield weighed(vacancy, candidates, members)


def _select(candidates: Candidates, is_free: np.ndarray, most: int) -> np.ndarray:
    """Forward selection. Each step takes its gene out of the score and of the other genes (Cholesky)."""
    products = candidates.products.copy()
    own_squares = np.diag(candidates.gram).copy()
    squares = candidates.squares
    factors = np.empty((0, len(products)))
    members: list[int] = []
    while len(members) < most and is_free.any():
        z = _z(products, own_squares.clip(_TINY), squares, candidates.freedom - len(members))
        z *= candidates.signs * is_free
        z[members] = 0
        best = int(z.argmax())
        if z[best] < _STEP_Z:
            break
        length = np.sqrt(own_squares[best])
        factor = (candidates.gram[best] - factors[:, best] @ factors) / length
        explained = products[best] / length
        products -= explained * factor
        own_squares -= factor**2
        squares -= explained**2
        factors = np.vstack([factors, factor])
        members.append(best)
    return np.array(members, np.intp)


def weighed(vacancy: Vacancy, candidates: Candidates, members: np.ndarray) -> Substitute:
    """Logistic regression of the concept's score on the list. Each weight keeps its gene's direction."""
    signs = candidates.signs[members]
    x = candidates.x[np.ix_(vacancy.training, members)] * signs
    target = vacancy.target[vacancy.training]
    strata = vacancy.strata[vacancy.rows[vacancy.training]]
    n_strata = int(vacancy.strata.max()) + 1
    row_weights = vacancy.row_weights

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        sizes, offsets = np.split(parameters, [len(members)])
        logits = x @ sizes + offsets[strata]
        loss = row_weights @ (np.logaddexp(0, logits) - target * logits)
        errors = row_weights * (expit(logits) - target)
        pull = sizes / _WEIGHT_SCALE**2
        gradient = np.concatenate([errors @ x + pull, np.bincount(strata, errors, n_strata)])
        return float(loss + pull @ sizes / 2), gradient

    bounds = [(0, None)] * len(members) + [(None, None)] * n_strata
    found = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds, method="L-BFGS-B")
    sizes, offsets = np.split(found.x, [len(members)])
    is_trained = np.bincount(strata, minlength=n_strata) > 0
    offsets[~is_trained] = np.median(offsets[is_trained])
    is_used = sizes > 0
    return Substitute(members[is_used], (sizes * signs)[is_used], offsets)
