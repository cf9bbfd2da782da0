"""Study designs without any effect. The section on power plants its effects in these."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from sklearn.cluster import KMeans

from . import generators
from .generators import CASE, CONTROL, is_in, status_of, stream
from .study import Pseudobulk, Study

_ARM = 10  # donors in each arm, unless a design says otherwise
_SAMPLE_SPREAD = 0.1  # of a gene's log level between samples of one donor: less than between donors
_BATCH_SPREAD = 0.3  # between batches: twice that between donors
_FEW_CELLS = 600  # 30 a donor, of which about 12 are T cells
_SHALLOW = 0.5  # the cases' share of the controls' depth
_CELLS_IN_USUAL_BATCH = 0.85  # the share of an arm that lies in its own batch
_DONORS_IN_OTHER_BATCH = 2  # of each arm: enough to tell the batch from the status
_OUTLIER_GENES = 30
_OUTLIER_FOLD = 5

# The usual route from counts to clusters.
_VARIABLE_GENES = 2000
_COMPONENTS = 30
_CLUSTERS = 4


def kang_donors(seed: int) -> Study:
    return Study(generators.real_donors(4, seed))


def ten_a_side(seed: int) -> Study:
    return Study(generators.dealt_donors(_ARM, seed))


def plain(study: Study) -> Study:
    """The status alone, over all cell types."""
    return replace(study, options={}, pseudobulk=Pseudobulk(by_type=False))


def combined(study: Study) -> Study:
    return replace(study, label=["cell_type", "status"], options={})


def unnamed_donors(seed: int) -> Study:
    """Neither the donors' column nor its values say what they are."""
    cells = ten_a_side(seed).cells
    codes, _ = pd.factorize(cells.obs.pop("donor"))
    cells.obs["v7"] = [f"x{code}" for code in codes]
    return Study(cells, pseudobulk=Pseudobulk(sample=("v7",)))


def unequal_depth(seed: int) -> Study:
    return Study(generators.shallower_cases(ten_a_side(seed).cells, _SHALLOW, seed))


def _deal_to_donors(cells: AnnData, values: np.ndarray, seed: int) -> pd.Series:
    """Each cell's value, after every donor has drawn one."""
    donors = cells.obs["donor"].astype(str)
    shuffled = stream("values of donors", seed).permutation(values)
    return donors.map(dict(zip(np.unique(donors), shuffled, strict=True)))


def unequal_arms(seed: int) -> Study:
    cells = ten_a_side(seed).cells
    cells.obs["status"] = _deal_to_donors(cells, np.repeat([CASE, CONTROL], [4, 16]), seed)
    return Study(cells)


def three_groups(seed: int) -> Study:
    cells = generators.dealt_donors(9, seed)
    cells.obs["status"] = _deal_to_donors(cells, np.repeat([CASE, CONTROL, "recovered"], 6), seed)
    return Study(cells)


def dose(seed: int) -> Study:
    """Each donor has another dose, from 0 to 1."""
    cells = ten_a_side(seed).cells
    del cells.obs["status"]
    cells.obs["dose"] = _deal_to_donors(cells, np.linspace(0, 1, 2 * _ARM), seed)
    return Study(cells, "dose", pseudobulk=Pseudobulk(tested="dose"))


def _add_samples(cells: AnnData, parts: np.ndarray, rng: np.random.Generator) -> None:
    """Split each donor into these parts, each a sample with noise of its own."""
    cells.obs["sample"] = cells.obs["donor"].astype(str) + "_" + parts
    generators.give_own_levels(cells, "sample", _SAMPLE_SPREAD, rng)


def two_samples_a_donor(seed: int) -> Study:
    """Five donors an arm. The samples are not independent, so edgeR gets the donors' sums."""
    rng = stream("two samples", seed)
    cells = generators.dealt_donors(5, seed)
    _add_samples(cells, rng.choice(["a", "b"], cells.n_obs), rng)
    return Study(cells)


def paired(seed: int) -> Study:
    """Eight donors, each with a sample of either status."""
    rng = stream("pairs", seed)
    cells = generators.dealt_donors(4, seed)
    status = rng.choice([CASE, CONTROL], cells.n_obs)
    cells.obs["status"] = status
    _add_samples(cells, status, rng)
    return Study(cells, pseudobulk=Pseudobulk(sample=("donor", "status"), adjusted_for=("donor",)))


def paired_without_sample_column(seed: int) -> Study:
    study = paired(seed)
    del study.cells.obs["sample"]
    return study


def few_cells(seed: int) -> Study:
    cells = ten_a_side(seed).cells
    chosen = stream("few cells", seed).permutation(cells.n_obs) < _FEW_CELLS
    return Study(cells[chosen].copy())


def outlying_donor(seed: int) -> Study:
    """One of the four cases has a strong response of its own, as to an infection."""
    study = unequal_arms(seed)
    cells = study.cells
    donor = cells.obs.loc[is_in(cells, "status", CASE), "donor"].iloc[0]
    folds = np.where(is_in(cells, "donor", donor), _OUTLIER_FOLD, 1.0)
    generators.plant_folds(cells, "T cell", _OUTLIER_GENES, folds, seed)
    return study


def shuffled_cytometry(seed: int) -> Study:
    """Real samples of a 16-marker panel, with their status dealt anew."""
    cells = generators.read("covid_flow.h5ad")
    cells.obs = pd.DataFrame({"donor": cells.obs["sample_id"]})
    statuses = np.resize([CASE, CONTROL], cells.obs["donor"].nunique())
    cells.obs["status"] = _deal_to_donors(cells, statuses, seed)
    return Study(cells, options={}, pseudobulk=None)


def batch_of_cells(seed: int) -> Study:
    """Kang's cells in two random batches, with a status of each cell that mostly follows its batch."""
    rng = stream("batch of cells", seed)
    cells = kang_donors(seed).cells
    in_first = rng.choice([True, False], cells.n_obs)
    follows = rng.random(cells.n_obs) < _CELLS_IN_USUAL_BATCH
    cells.obs["batch"] = np.where(in_first, "first", "second")
    cells.obs["status"] = status_of(in_first == follows)
    return Study(cells, options={"batch_key": "batch"}, pseudobulk=None)


def batch_of_donors(seed: int) -> Study:
    """Two batches with their own gene levels. One holds most cases, and the other most controls."""
    cells = ten_a_side(seed).cells
    donors = cells.obs.drop_duplicates("donor")
    strays = donors.groupby("status", observed=True).head(_DONORS_IN_OTHER_BATCH)["donor"]
    in_first = is_in(cells, "status", CASE) != is_in(cells, "donor", *strays)
    cells.obs["batch"] = np.where(in_first, "first", "second")
    generators.give_own_levels(cells, "batch", _BATCH_SPREAD, stream("batch of donors", seed))
    options = {"within": "cell_type", "batch_key": "batch"}
    return Study(cells, options=options, pseudobulk=Pseudobulk(adjusted_for=("batch",)))


def clusters_of_noise(seed: int) -> Study:
    """The label is a clustering of the very counts that are tested, and they hold one population."""
    cells = generators.one_population(seed)
    logged = log_normalised(cells)
    sc.pp.highly_variable_genes(logged, n_top_genes=_VARIABLE_GENES, subset=True)
    components = sc.pp.pca(logged.X.toarray(), _COMPONENTS)
    clusters = KMeans(_CLUSTERS, random_state=seed).fit_predict(components)
    cells.obs["leiden"] = clusters.astype(str)
    return Study(cells, "leiden", options={}, pseudobulk=None)


def log_normalised(cells: AnnData) -> AnnData:
    logged = cells.copy()
    sc.pp.normalize_total(logged)
    sc.pp.log1p(logged)
    return logged
