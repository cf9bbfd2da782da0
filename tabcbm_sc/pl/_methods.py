"""A paragraph for a methods section. It says only what the stored fit shows, so it holds for a query too."""

from collections.abc import Iterable

import numpy as np

from .._core.args import listing
from .._data.labels import SEPARATOR
from .._data.preprocessing import ExpressionPreprocessing
from .._store.read import Result
from ._inputs import are_capped, has_found_lists
from ._parts import TestedPart, parts_of
from ._text import rounded

_MODEL = "A Tabular Concept Bottleneck Model (Espinosa Zarlenga et al., 2023; Python package tabcbm_sc)"
_ORIGINS = {
    "label": "found from the label",
    "free": "found without a label",
    "known": "supervised by a given annotation",
    "edited": "edited",
}
_OF_SETS = {"prior": "started from a given set", "fixed": "fixed to a given set"}


def methods_of(result: Result) -> str:
    parts = parts_of(result)
    sentences = [
        *_fit(result),
        *(_design(result, part) for part in parts),
        *(_tests(result) if parts else []),
        *_concepts(result),
        *_validation(result, parts),
    ]
    return " ".join(filter(None, sentences))


def _counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _joined(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def _quoted(keys: Iterable[str]) -> str:
    return _joined(f"“{key}”" for key in keys)


def _fit(result: Result) -> list[str]:
    model = result.model
    params = model.params
    nouns = f"{result.feature_noun}s"
    recipe = " with the published recipe" if params.is_published else ""
    aim = "without a label"
    if model.has_label:
        kind = "a quantity" if model.is_regression else f"{len(model.classes)} classes"
        aim = f"to predict {_quoted(params.label_key)} ({kind})"
    within = f", within the levels of {_quoted(params.within)}" if params.within else ""
    sentences = [f"{_MODEL} was fitted{recipe} {aim}{within}.", _values(result)]
    if params.batch_key:
        sentences.append(f"It was corrected for shifts between the levels of {_quoted(params.batch_key)}.")
    if params.exclude_genes:
        sentences.append(f"These {nouns} or their families were excluded: {listing(params.exclude_genes)}.")
    if model.panel is not None:
        sentences.append(f"It was limited to a panel of {_counted(model.panel.sum(), result.feature_noun)}.")
    return sentences


def _values(result: Result) -> str:
    model = result.model
    fitted = model.preprocessing
    if not isinstance(fitted, ExpressionPreprocessing):
        return ""
    if fitted.kind != "counts":
        return f"Expression had already been {'scaled' if fitted.kind == 'scaled' else 'log-transformed'}."
    totalled = model.counted if model.totalled is None else model.totalled
    total = f"{rounded(fitted.target)} over {_counted(totalled.sum(), 'gene')}"
    return f"Each cell's expression was normalised to a total of {total} and transformed as log(1 + x)."


def _design(result: Result, part: TestedPart) -> str:
    comparisons = part.comparisons
    control = result.model.params.control
    key = _quoted([part.key])
    groups = f"The {'quantile bins' if result.model.is_regression else 'classes'} of {key}"
    if part.is_slope:
        tested = f"A slope on the ranks of {key} was tested"
    elif (comparisons["reference"] == control).all():
        tested = f"{groups} were compared with “{control}”"
    elif part.is_against_rest:
        tested = f"{groups} were each compared with the rest"
    else:
        tested = f"{groups} were compared with each other"
    if part.n_strata:
        tested += f" in {part.n_strata} {'stratum' if part.n_strata == 1 else 'strata'}"
    if part.is_pooled:
        tested += " and in all together"
    outcome = f"significant comparisons: {comparisons['significant'].sum()} of {len(comparisons)}"
    return f"{tested}, {_units(result, part)} ({outcome}).{_of_some_cells(part)}"


def _units(result: Result, part: TestedPart) -> str:
    if not part.unit_keys:
        return f"with each {result.row_noun} as an independent unit"
    sizes = part.comparisons["n_units"]
    n = f"{sizes.min():,}" if sizes.nunique() == 1 else f"{sizes.min():,} to {sizes.max():,}"
    pairing = "paired" if part.is_paired else "unpaired"
    return f"with {_quoted([SEPARATOR.join(part.unit_keys)])} as the unit of replication, {pairing}, n = {n}"


def _of_some_cells(part: TestedPart) -> str:
    n_tested = part.table["n_programs"].sum()
    if not n_tested:
        return ""
    n_passed = len(part.table) - len(part.comparisons)
    outcome = f"significant: {n_passed} of {n_tested}"
    genes = ", and their genes by cell" if n_passed else ""
    return f" Programs that only some cells of a stratum run were tested at the same unit ({outcome}){genes}."


def _tests(result: Result) -> list[str]:
    model = result.model
    params = model.params
    fitted = model.preprocessing
    noun = result.feature_noun
    nuisances = [] if model.is_table else ["depth"]
    nuisances += [_quoted([key]) for key in (*params.batch_key, *params.covariates)]
    # Logs are tested as counts only if they show molecules, which the fit does not record.
    are_counts = isinstance(fitted, ExpressionPreprocessing) and fitted.kind == "counts"
    test = " by a quasi-likelihood negative binomial test of summed counts" if are_counts else ""
    net = f", net of {_joined(nuisances)}," if nuisances else ""
    rate = f"at a false discovery rate of {params.fdr:g}"
    return [f"In the comparisons, {noun}s were tested{test}{net} {rate}.", _passing(result)]


def _passing(result: Result) -> str:
    """A table's lists, the paper's and edited ones may hold what did not pass, so the lists are counted."""
    model = result.model
    if model.qvals is None:
        return ""
    tested = model.members & ~np.isnan(model.qvals)
    n_listed = tested.any(axis=1).sum()
    if not n_listed:
        return ""
    n_passed = (tested & (model.qvals <= model.params.fdr)).any(axis=1).sum()
    listed = f"Of the {_counted(n_listed, result.feature_noun)} listed for the label"
    return f"{listed}, {'all' if n_passed == n_listed else f'{n_passed:,}'} passed in at least one test."


def _concepts(result: Result) -> list[str]:
    model = result.model
    noun = result.feature_noun
    sizes = model.members.sum(axis=0)
    if not sizes.any():
        return [f"No {noun}s were listed."]
    origins = result.uns["concepts"]["origin"][sizes > 0].astype(str).value_counts(sort=False)
    words = _ORIGINS | {"gene_set": _OF_SETS[model.params.gene_set_mode]}
    kinds = _joined(f"{count} {words.get(origin, origin)}" for origin, count in origins.items())
    kinds = f" ({kinds})" if len(origins) > 1 or origins.index[0] not in ("label", "free") else ""
    low, high = sizes[sizes > 0].min(), sizes.max()
    each = _counted(high, noun) if low == high else f"{low:,} to {high:,} {noun}s"
    sentences = [f"The model has {_counted(origins.sum(), 'concept')} of {each}{kinds}"]
    sentences[0] += f", and {(sizes == 0).sum()} without any." if (sizes == 0).any() else "."
    if n_capped := int(are_capped(result).sum()):
        sentences.append(f"The cap on a list's length cut {n_capped} of them.")
    if model.params.n_runs > 1:
        sentences.append(f"The fit joined {model.params.n_runs} runs.")
    if n_edits := len(result.uns.get("edits", ())):
        sentences.append(f"After the fit, the concepts were changed by {_counted(n_edits, 'edit')}.")
    return sentences


def _validation(result: Result, parts: list[TestedPart]) -> list[str]:
    metrics = result.uns["metrics"]
    row = result.row_noun
    split = row if metrics["unit"] == "cell" else _quoted([metrics["unit"]])
    held = f"{metrics['n_validation']:,} others, split by {split}"
    trained = f"The network was trained on {_counted(metrics['n_train'], row)} and validated on {held}"
    if not result.model.has_label:
        return [f"{trained}.", "The latter also decided which lists to keep." * has_found_lists(result)]
    if result.model.is_regression:
        quality = f"R² was {metrics['r2']:z.2f}"
    else:
        quality = f"accuracy was {metrics['accuracy']:.1%} and macro F1 {metrics['macro_f1']:.2f}"
    is_in_tests = any(part.unit_keys for part in parts) or (parts and result.model.params.control)
    seen = "guided the fit and entered the tests" if is_in_tests else "guided the fit"
    chance = "" if metrics["predictable"] else "The label was not predictable beyond chance."
    return [
        f"{trained}. In those, {quality}. They also {seen}, so this may be optimistic.",
        chance,
    ]
