import io
import json
import pickle
import tracemalloc
import warnings
import zipfile
from copy import deepcopy
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import tabcbm_sc as tcb
from tabcbm_sc._store import archive
from tabcbm_sc._store.model_file import carried, read_model
from tabcbm_sc._store.read import read

QUICK = tcb.Config(steps=10, embedding_size=0)
SEEDED = settings(max_examples=100, derandomize=True, database=None, deadline=None)

# Cells that are alone in their batch or stratum.
LONERS = [0, 1, 2, 3]


def cells():
    adata = tcb.datasets.synth_scrna(n_obs=150, n_vars=120, n_types=2, identity_gene_fraction=0.2)
    adata.obs["run"] = np.tile(["a", "b", "c"], 50)
    adata.obs["site"] = np.repeat(["u", "v"], 75)
    adata.obs.loc[adata.obs_names[LONERS], ["run", "site"]] = [
        ["c1", "u"],
        ["c2", "v"],
        ["a", "w1"],
        ["b", "w2"],
    ]
    adata.obs_names = "secret_" + adata.obs_names
    return adata


def table():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=150), "kind": rng.choice(["a", "é/<b>"], 150)})
    df = df.assign(y=df["x"] + (df["kind"] == "a"), who=[f"secret_{n}" for n in range(150)])
    return tcb.pp.from_dataframe(df, obs_keys="y", index="who", special_values=[-9])


@pytest.fixture(scope="module", params=["cells", "table"])
def fitted(request):
    if request.param == "cells":
        options = {"batch_key": "run", "within": "site", "preprocess": "counts"}
        return tcb.tl.tabcbm(cells(), "label", n_concepts=2, config=QUICK, copy=True, **options)
    paper = replace(tcb.Config.paper("fico"), epochs=1, pretraining_epochs=0, batch_norm=True)
    return tcb.tl.tabcbm(table(), "y", n_concepts=2, config=paper, copy=True)


@pytest.fixture(scope="module")
def saved(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "saved.tabcbm"
    tcb.io.write_model(fitted, path)
    return path


def members(path):
    with zipfile.ZipFile(path) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def packed(contents, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as opened:
        for name, content in contents.items():
            opened.writestr(name, content)
    return buffer.getvalue()


def assert_same(loaded, original):
    if isinstance(original, dict):
        assert set(loaded) == set(original)
        for name in original:
            assert_same(loaded[name], original[name])
    elif isinstance(original, pd.DataFrame):
        assert loaded.astype(object).equals(original.astype(object))
    else:
        np.testing.assert_array_equal(loaded, original)


def test_round_trip(fitted, saved):
    expected = deepcopy(carried(fitted.uns["tabcbm"]))
    expected["model"].get("batches", {}).pop("names", None)
    assert_same(read_model(saved), expected)
    query = tcb.tl.predict(fitted, saved, copy=True)
    np.testing.assert_allclose(query.obsm["X_tabcbm"], fitted.obsm["X_tabcbm"], atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*(zarr|[Cc]onsolidated metadata)")
@pytest.mark.parametrize("fitted", ["table"], indirect=True)
def test_a_reloaded_fit_can_be_written(fitted, tmp_path):
    fitted.copy().write_h5ad(tmp_path / "a.h5ad")
    fitted.copy().write_zarr(tmp_path / "a.zarr")
    for loaded in (anndata.read_h5ad(tmp_path / "a.h5ad"), anndata.read_zarr(tmp_path / "a.zarr")):
        tcb.io.write_model(loaded, tmp_path / "model", overwrite=True)
        query = tcb.tl.predict(fitted, tmp_path / "model", copy=True)
        np.testing.assert_allclose(query.obsm["X_tabcbm"], fitted.obsm["X_tabcbm"], atol=1e-4)


def test_new_entries_are_kept(fitted, tmp_path):
    extra = {
        "empty": pd.DataFrame({"a": np.zeros(0), "b": np.zeros(0, object)}),
        "indexed": pd.DataFrame({"a": [1.5, np.nan], "b": pd.Categorical(["u", "v"])}, index=["p", "q"]),
        "nested": {"nan": np.nan, "flag": np.True_, "texts": np.array([["", "é"]], object), "list": [1, 2]},
    }
    adata = anndata.AnnData(uns={"other": fitted.uns["tabcbm"] | {"extra": extra}})
    tcb.io.write_model(adata, tmp_path / "model", key="other")
    assert_same(read_model(tmp_path / "model")["extra"], extra)


def test_no_row_and_no_row_name(fitted, saved):
    assert not any(b"secret" in content for content in members(saved).values())
    manifest = json.loads(members(saved)[archive.MANIFEST])
    shapes = [parent[name] for parent, name in places(manifest) if name == "shape"]
    assert shapes
    assert not any(fitted.n_obs in shape for shape in shapes)


@pytest.mark.parametrize("fitted", ["cells"], indirect=True)
def test_no_summary_is_a_single_row(fitted, saved):
    model = read_model(saved)["model"]
    bound = read(fitted, "tabcbm").bound()
    x = np.concatenate([bound.reader.read(*part)[0] for part in bound.reader.matrix.chunks()])
    profiles = model["profiles"][~np.isnan(model["profiles"]).any(axis=1)]
    # An offset is a row's difference from its class, times a factor.
    rows = np.vstack([x, *(x - profile for profile in profiles)])
    summaries = np.vstack([profiles, model["input_means"], model["batches"]["offsets"]])
    assert np.nanmax(1 - cdist(summaries, rows, "cosine")) < 0.99


def test_writing_is_safe(fitted, saved, tmp_path):
    path = tmp_path / "model"
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        tcb.io.write_model(fitted, path)
    broken = anndata.AnnData(uns=deepcopy(dict(fitted.uns)))
    broken.uns["tabcbm"]["model"]["weights"]["gain"] = {"log": np.zeros(1001, np.float32)}
    with pytest.raises(ValueError, match=r"model/weights/gain/log has shape \(1001,\)"):
        tcb.io.write_model(broken, path, overwrite=True)
    assert [(one.name, one.read_text()) for one in tmp_path.iterdir()] == [("model", "mine")]
    tcb.io.write_model(fitted, path, overwrite=True)
    assert path.read_bytes() == saved.read_bytes()


def test_newer_format(saved, tmp_path):
    manifest = json.loads(members(saved)[archive.MANIFEST]) | {"format_version": 99, "content": "unknown"}
    (tmp_path / "model").write_bytes(packed({archive.MANIFEST: json.dumps(manifest)}))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        read_model(tmp_path / "model")


@pytest.mark.parametrize(
    "content",
    [
        b"",
        pickle.dumps({"model": 1}),
        packed({"a.txt": "a"}),
        packed({archive.MANIFEST: "[" * 100_000}),
        packed({archive.MANIFEST: "{}"}, zipfile.ZIP_BZIP2),
    ],
    ids=["empty", "pickle", "zip", "deep", "bzip2"],
)
def test_other_files(content, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ValueError, match="is damaged or is not a model file"):
        read_model(tmp_path / "model")


def test_limit_on_size(fitted, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="the limit is"):
        read_model(saved)
    with pytest.raises(ValueError, match="the limit is"):
        tcb.io.write_model(fitted, tmp_path / "model")


def test_an_oversized_member_is_not_unpacked(saved, tmp_path):
    contents = members(saved)
    numbers = next(
        p
        for p, name in places(json.loads(contents[archive.MANIFEST]))
        if name == "dtype" and p[name] == "<f4"
    )
    (tmp_path / "model").write_bytes(
        packed(contents | {numbers["array"]: bytes(2**25)}, zipfile.ZIP_DEFLATED)
    )
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="larger than it can be"):
            read_model(tmp_path / "model")
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def places(value):
    """Every container in a manifest, with each of its keys."""
    for name in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, name
        yield from places(value[name])


def assert_refused_or_usable(content, fitted, saved):
    path = saved.with_name("mutated")
    path.write_bytes(content)
    query = fitted[:6].copy()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tcb.tl.predict(query, path)
    except ValueError as error:
        message = str(error)
    else:
        for values in (
            query.obsm["X_tabcbm"],
            query.obsm.get("tabcbm_proba", 0),
            query.obs["tabcbm_novelty"],
        ):
            assert np.isfinite(values).all()
        return
    # A valid model may well have other names than the query.
    assert any(part in message for part in (str(path), "query", "`within`", "Column ", "These names")), (
        message
    )


@SEEDED
@given(data=st.data())
def test_mutated_bytes(fitted, saved, data):
    content = bytearray(saved.read_bytes())
    for _ in range(data.draw(st.integers(1, 4))):
        # Counted from the end, where the zip keeps its directory.
        end = len(content) - data.draw(st.integers(0, len(content) - 1))
        new = data.draw(st.binary(max_size=4))
        content[max(end - data.draw(st.sampled_from([len(new), len(new), 1, 100])), 0) : end] = new
    assert_refused_or_usable(bytes(content), fitted, saved)


ODD = [None, True, -1, 0, 1, 2**40, 10**30, 0.5, "", "table", "<f8", "<i4", "|O", "text", [], [0, 2**27], {}]


@SEEDED
@given(random=st.randoms(use_true_random=True))
def test_mutated_manifest(fitted, saved, random):
    contents = members(saved)
    manifest = json.loads(contents[archive.MANIFEST])
    (parent, name), (other, other_name) = random.choices(list(places(manifest)), k=2)
    match random.choice(["delete", "replace", "swap"]):
        case "delete":
            del parent[name]
        case "replace":
            parent[name] = random.choice([*ODD, {"dict": {}}, {"float": "nan"}])
        case "swap":
            parent[name], other[other_name] = deepcopy(other[other_name]), deepcopy(parent[name])
    assert_refused_or_usable(packed(contents | {archive.MANIFEST: json.dumps(manifest)}), fitted, saved)


@SEEDED
@given(random=st.randoms(use_true_random=True))
def test_mutated_arrays(fitted, saved, random):
    """Checksums and sizes stay right, so only the model's own consistency can tell."""
    contents = members(saved)
    manifest = json.loads(contents[archive.MANIFEST])
    entry = random.choice(
        [parent for parent, name in places(manifest) if name == "array" and parent["shape"][0]]
    )
    content = contents[entry["array"]]
    if random.random() < 0.5:
        shape = entry["shape"]
        shape[random.randrange(len(shape))] = random.choice([0, 1, 3])
        if entry["dtype"] == "text":
            content = b"".join(b"%d\0" % n for n in range(np.prod(shape)))
        else:
            content = np.resize(np.frombuffer(content, entry["dtype"]), shape).tobytes()
    elif content:
        at = random.randrange(len(content))
        content = content[:at] + random.choice([b"\xff", b"\x7f", b"\0", b"[", b"9"]) + content[at + 1 :]
    contents |= {entry["array"]: content, archive.MANIFEST: json.dumps(manifest)}
    assert_refused_or_usable(packed(contents), fitted, saved)
