"""What the report says of the study and its donors. It is read as text, without a browser."""

import html
import re

import numpy as np
import pandas as pd
import plot_fits as fits
import pytest
from helpers import QUICK

from tabcbm_sc import get, pl, tl


@fits.copied
def ill():
    adata = fits.study()[::2].copy()
    tl.tabcbm(adata, "status", within="label", control="healthy", preprocess="counts", config=fits.CONFIG)
    return adata


@pytest.fixture
def page_of(tmp_path):
    def write(adata, **options):
        pl.report(adata, tmp_path / "page.html", overwrite=True, **options)
        return (tmp_path / "page.html").read_text("utf-8")

    return write


def text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def methods(page):
    return text(re.search(r'<p id="methods">(.*?)</p>', page)[1])


def dots(page):
    """The scores of each stratum's groups in the first card."""
    paths = re.findall(r'class="dots" stroke="[^"]*" d="([^"]*)"', page.split("</article>")[0])
    return [sorted(1 - float(y) / 100 for y in re.findall(r" ([\d.]+)h0", path)) for path in paths]


def test_the_methods_say_that_fixed_sets_were_not_judged(page_of):
    adata = fits.study()[::2].copy()
    sets = {"Any": adata.var_names[:20].tolist()}
    tl.tabcbm(adata, False, gene_sets=sets, gene_set_mode="fixed", preprocess="counts", config=QUICK)
    page = page_of(adata)
    assert "1 fixed to a given set" in methods(page)
    assert "lists to keep" not in page


def test_the_methods_state_the_design_of_donors(page_of):
    adata = ill()
    said, uns = methods(page_of(adata)), adata.uns["tabcbm"]
    split = adata.obs["tabcbm_split"].value_counts()
    for statement in (
        "to predict “status” (2 classes), within the levels of “label”",
        "compared with “healthy” in 3 strata, with “donor” as the unit of replication, unpaired, n = 12",
        "significant comparisons: 3 of 3",
        f"Of the {get.features_df(adata)['feature'].nunique()} genes listed for the label, all passed",
        f"trained on {split['train']} cells and validated on {split['validation']} others, split by “donor”",
        f"accuracy was {uns['metrics']['accuracy']:.1%}",
        "entered the tests",
    ):
        assert statement in said


def test_the_methods_claim_no_more_than_a_fit_did(page_of):
    adata = fits.classes()
    model = adata.uns["tabcbm"]["model"]
    listed = np.flatnonzero((model["masks"] >= 0.5).any(axis=1))
    model["qvals"][listed[:2]] = 0.5
    page = page_of(adata)
    assert "with each cell as an independent unit" in methods(page)
    assert f"{len(listed)} genes listed for the label, {len(listed) - 2} passed" in methods(page)
    assert not re.search("replication|entered the tests|edit|strat", methods(page))
    assert page.count(' unsure" data-q="0.5"') == (model["masks"][listed[:2]] >= 0.5).sum()
    assert not dots(page)
    assert "No genes were listed" in methods(page_of(fits.noise()))
    assert not re.search("negative binomial|depth|normalised", methods(page_of(fits.regression())))


def test_a_dot_is_a_donors_mean_and_has_no_name(page_of):
    adata = ill()
    page = page_of(adata)
    scores = pd.Series(adata.obsm["X_tabcbm"][:, 0], adata.obs_names)
    means = scores.groupby([adata.obs[key] for key in ("label", "status", "donor")], observed=True).mean()
    wanted = [sorted(own) for _, own in means.groupby(["label", "status"], observed=True)]
    np.testing.assert_allclose(sorted(dots(page)), sorted(wanted), atol=0.02)
    assert not re.search(r"\bd\d\d\b|barcode", text(page))
    assert not dots(page_of(adata, samples=False))
    del adata.obs["donor"]
    assert not dots(page_of(adata))


def test_pairs_are_joined_and_a_quantity_lies_along_x(page_of):
    adata = ill()
    uns = adata.uns["tabcbm"]
    uns["concepts"]["label"] = "arm"
    uns["evidence"] = uns["evidence"].assign(label="arm", paired=True)
    assert re.search(r'class="pairs" d="([^"]*)"', page_of(adata))[1].count("L") == 12
    uns["concepts"]["label"] = "age"
    uns["evidence"] = uns["evidence"].assign(label="age", paired=False, reference="")
    page = page_of(adata)
    assert [len(one) for one in dots(page)] == [12] * 3
    assert f"({adata.obs['age'].min():.3g} on the left" in page


def test_the_overview_comes_before_the_study_and_leads_to_the_cards(page_of):
    adata = fits.classes()
    page = page_of(adata)
    overview = page[page.index('<section id="overview">') : page.index('<section id="evidence">')]
    rows = re.findall(r'href="#concept-(\d)">(.*?)</a>(.*)', overview)
    means = pd.DataFrame(adata.obsm["X_tabcbm"]).groupby(adata.obs["label"].array, observed=True).mean()
    for peak, (position, title, tiles) in enumerate(rows):
        shown = [float(one) for one in text(tiles).split()]
        assert shown == pytest.approx(means[int(position)].tolist(), abs=0.0051)
        assert np.argmax(shown) == peak
        assert f'id="concept-{position}">\n<h3><span class="title">{title}</span>' in page
    assert len(rows) == 3


def test_edits_flags_caps_priors_and_shares_are_shown_as_text(page_of):
    adata = fits.classes()
    uns = adata.uns["tabcbm"]
    uns["concepts"] = uns["concepts"].assign(
        origin=["label", "edited", "gene_set"],
        flag=["ribosomal", "", ""],
        capped=[True, False, False],
        gene_set=["", "", "<b>Set"],
        overlap=[0, 0, 5],
        share=[0.19, np.nan, np.nan],
        share_of=["ill in T", "", ""],
    )
    edit = {"step": 1, "edit": "drop", "concept": "<i>", "detail": "", "metric": "accuracy"}
    uns["edits"] = pd.DataFrame([edit | {"before": 0.9, "after": 0.85}])
    page = page_of(adata)
    first, second, third = (text(card) for card in re.findall(r"(?s)<article.*?</article>", page))
    assert all(one in first for one in ("Cells that run it 19% of ill in T", "Flag ribosomal", "cut at"))
    assert not re.search("run it|Flag|cut at|Started", second)
    assert "Started from <b>Set, which has 5 of its" in third
    assert "1 drop <i> Accuracy 0.900 0.850" in text(page)
    assert all(one in methods(page) for one in ("changed by 1 edit", "1 edited", "cut 1 of them"))
