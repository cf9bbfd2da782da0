import os
import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import plot_fits as fits
import pytest
from playwright.sync_api import sync_playwright
from plot_fits import CLASSES, MARKED

from tabcbm_sc import get, pl


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        stop = pytest.fail if os.environ.get("TABCBM_REQUIRE_TOOLS") == "1" else pytest.skip
        stop("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        # The browser itself must look up no host.
        flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a fit's report. Afterwards, check that it asked for nothing else and raised no error."""
    context, requests, errors = browser.new_context(offline=True), [], []
    path = tmp_path / "report.html"

    def open_page(adata):
        pl.report(adata, path)
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        # A request that the page's own policy blocks is logged here.
        page.on("console", lambda message: errors.append(message.text))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not errors


def read(page, selector):
    return page.locator(selector).all_text_contents()


def test_each_concept_has_a_card_with_its_genes_and_figures(open_report):
    adata = fits.classes()
    page, concepts = open_report(adata), adata.uns["tabcbm"]["concepts"]
    assert read(page, ".card .name") == list(concepts["name"])
    for position, concept in concepts.iterrows():
        card, genes = f"#concept-{position}", get.features_df(adata, position).query("mask >= 0.5")
        assert set(read(page, f"{card} .up")) == set(genes.query("loading > 0")["feature"])
        assert set(read(page, f"{card} .down")) == set(genes.query("loading < 0")["feature"])
        figures = [float(one) for one in read(page, f"{card} dd")[1:3]]
        assert read(page, f"{card} dd")[0] == "label"
        assert figures == pytest.approx([concept["relevance"], concept["stability"]], abs=0.0051)
        means = [adata.obsm["X_tabcbm"][adata.obs["label"] == one, position].mean() for one in CLASSES]
        assert read(page, f"{card} .bars > span")[2::3] == [f"{one:.2f}" for one in means]
    assert read(page, "#metrics dd")[0] == f"{adata.uns['tabcbm']['metrics']['accuracy']:.1%}"
    assert page.evaluate("[...document.images].map((one) => one.naturalWidth > 0)") == [True] * 4


def test_the_study_its_comparisons_and_each_genes_q_value_are_shown(open_report):
    adata = fits.classes()
    page, uns = open_report(adata), adata.uns["tabcbm"]
    assert read(page, "#study") == [uns["study"]]
    assert read(page, "#comparisons td:nth-child(2)") == [f"{one} against rest" for one in CLASSES]
    genes = get.features_df(adata, 0).set_index("feature")
    for chip in page.locator("#concept-0 .features li").all():
        shown = chip.evaluate("(one) => getComputedStyle(one, '::after').content").strip('" ')
        shown, q = shown.replace("−", "-"), genes.loc[chip.text_content(), "qval"]
        assert q < 1e-30 if shown == "<1e-30" else float(shown) == pytest.approx(q, rel=0.5, abs=0)


def test_a_fit_of_format_1_has_no_study(open_report):
    page = open_report(anndata.read_h5ad(Path(__file__).parent / "fixtures" / "format_1" / "expression.h5ad"))
    assert not read(page, "#evidence")
    assert page.locator(".features li").count()
    assert "q-value" not in page.content()


def test_a_concept_without_genes_has_a_card_among_the_others(open_report):
    page = open_report(fits.thinned())
    assert read(page, ".parts > div:first-child > h4:first-child")[:2] == ["No genes", "1 gene"]
    assert "list no genes" in page.inner_text("#warnings")
    assert read(page, ".card dt").count("Coherence") == 1
    assert "nan" not in read(page, ".card dd")


def test_markup_in_names_stays_text(open_report):
    adata, title = fits.classes(), '</title><script>hit=1</script>" onload="hit=1'
    adata.obs[title], adata.uns["tabcbm"]["params"]["label_key"] = adata.obs["label"], [title]
    adata.uns["tabcbm"]["concepts"]["name"] = MARKED[:3]
    page = open_report(adata)
    assert page.title() == f"Concepts of {title}"
    assert read(page, ".card .name") == MARKED[:3]
    assert set(MARKED) <= set(read(page, ".features li"))
    assert read(page, ".key li") == read(page, "#classes td:first-child") == CLASSES
    assert any(one.startswith("_<b>$^$</b>") for one in read(page, ".facts li"))
    assert page.evaluate("[typeof hit, document.scripts.length, document.images.length]") == [
        "undefined",
        1,
        4,
    ]
    assert page.locator("[onload], [onerror]").count() == 0


def test_the_search_leaves_the_cards_that_list_a_gene(open_report):
    adata = fits.classes()
    page, genes = open_report(adata), get.features_df(adata).query("mask >= 0.5")
    for typed, wanted in {
        "g12": ["G12"],
        " G12 , g21,": ["G12", "G21"],
        "<script>": [MARKED[0]],
        "$^$": [MARKED[1]],
        "cafe": [MARKED[2]],
        ".*": [],
    }.items():
        page.get_by_label("Find genes").fill(typed)
        holders = set(genes.loc[genes["feature"].isin(wanted), "concept"])
        assert set(read(page, ".hit:visible")) == set(wanted)
        assert set(read(page, ".card:visible .name")) == holders
        assert read(page, "#found") == [f"In {len(holders)} of 3 concepts"]
    page.fill("#search", "")
    assert (page.locator(".card:visible").count(), page.locator(".hit").count()) == (3, 0)


def test_the_search_unfolds_a_long_list(open_report, monkeypatch):
    monkeypatch.setattr("tabcbm_sc.pl._cards._OPEN_FEATURES", 8)
    adata = fits.classes()
    adata.uns["tabcbm"]["model"]["masks"][:, 0] = 1
    page = open_report(adata)
    last = page.locator("#concept-0 .features li").last
    assert not last.is_visible()
    page.fill("#search", last.text_content())
    assert last.is_visible()
    page.fill("#search", "")
    page.locator("#concept-0 summary").click()
    assert page.locator("#concept-0 .features li:visible").count() == adata.n_vars


@pytest.mark.parametrize("width", [360, 1200])
def test_forty_long_names_fit_the_window(open_report, width):
    page = open_report(fits.widened(fits.classes(), 40))
    page.set_viewport_size({"width": width, "height": 800})
    assert page.locator(".card").count() == 40
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_query_has_its_own_accuracy_and_warns_of_low_coverage(open_report):
    query = fits.query()
    query.obs["tabcbm_pred"] = pd.Categorical(["Unassigned"] * 9 + list(query.obs["label"][9:]))
    page = open_report(query)
    assert read(page, "#query") == [
        "Accuracy is 90.0% on 90 query cells. Unassigned: 9 (10.0%), which count as errors."
    ]
    assert "Validation of the reference" in read(page, "h2")
    assert "Low coverage" in page.inner_text("#warnings")


def test_a_fit_that_found_nothing_says_so_first(open_report):
    page = open_report(fits.noise())
    assert read(page, "h2")[0] == "Warnings"
    assert "not predictable" in page.inner_text("#warnings")
    assert not read(page, ".features li")


def test_a_regression_on_a_table_speaks_of_features_and_rows(open_report):
    page = open_report(fits.regression())
    assert read(page, "#metrics dt")[0] == "R²"
    assert page.get_by_label("Find features").is_visible()
    assert not any(word in page.inner_text("body").lower() for word in ("gene", "cell"))


def test_the_page_is_repeatable_and_holds_no_cell_names(tmp_path):
    for name in "ab":
        pl.report(fits.classes(), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert b"barcode" not in (tmp_path / "a").read_bytes()


def test_cells_without_a_place_or_a_label_do_no_harm(tmp_path):
    adata = fits.classes()
    adata.obsm["X_umap"][:20] = np.nan
    adata.obs.loc[adata.obs_names[10:40], "label"] = np.nan
    pl.report(adata, tmp_path / "page.html")
    assert ">nan" not in (tmp_path / "page.html").read_text("utf-8")


def test_an_existing_file_is_replaced_only_on_request_and_only_whole(tmp_path, monkeypatch):
    adata, path = fits.classes(), tmp_path / "page.html"
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        pl.report(adata, path)

    def interrupted(draft, *_):
        draft.write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_text", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pl.report(adata, path, overwrite=True)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["mine"]
    monkeypatch.undo()
    pl.report(adata, path, overwrite=True)
    assert path.read_bytes().startswith(b"<!doctype html>")
