"""Layers, imports and the state of the process."""

import ast
import logging
import os
import random
import subprocess
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import fit, small_counts

import tabcbm_sc

ROOT = Path(tabcbm_sc.__file__).parent
LAYERS = [
    {"cli"},
    {"datasets"},
    {"pl"},
    {"tl", "pp", "io"},
    {"get"},
    {"_fit", "_proposals"},
    {"_evidence"},
    {"_study"},
    {"_store"},
    {"_model"},
    {"_data", "_network"},
    {"_stats"},
    {"_config"},
    {"_paper_settings"},
    {"_core"},
]
IMPORTERS = {
    "tensorflow": ("_network/backend.py", "_network/cpu_graph.py", "_proposals/"),
    "keras": ("_network/backend.py",),
    "jax": ("_network/backend.py",),
    "tensorflow_probability": ("_proposals/",),
    "rpy2": ("datasets/_simulate/splatter",),
}


def imports(path):
    package = ["tabcbm_sc", *path.relative_to(ROOT).parts[:-1]]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base = base + (node.module.split(".") if node.module else [])
            yield from ([*base, alias.name] for alias in node.names)


def test_imports_go_downward_only():
    depth = {name: position for position, layer in enumerate(LAYERS) for name in layer} | {"__version__": 99}
    wrong = []
    for path in ROOT.glob("*/**/*.py"):
        relative = path.relative_to(ROOT)
        for top, *rest in imports(path):
            if top == "tabcbm_sc" and rest and rest[0] != relative.parts[0]:
                allowed = depth[rest[0]] > depth[relative.parts[0]]
            else:
                allowed = relative.as_posix().startswith(IMPORTERS.get(top, ""))
            wrong += [] if allowed else [f"{relative}: {'.'.join([top, *rest])}"]
    assert wrong == []


def test_only_the_model_knows_where_it_is_stored():
    """Every way to its keys leads through these entries of ``uns[key]``."""
    entries = {"model", "params", "classes"}
    readers = set()
    for path in [*ROOT.glob("**/*.py"), *ROOT.parent.glob("r_bridge/inst/python/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            match node:
                case ast.Subscript(owner, ast.Constant(key)) | ast.Call(
                    ast.Attribute(owner), [ast.Constant(key), *_]
                ) if key in entries and "uns" in ast.unparse(owner):
                    readers.add((path.name, key))
    # Proposals have no model, and `params` of their own.
    assert readers == {("form.py", key) for key in entries} | {("proposals.py", "params")}


def python(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_starts_neither_tensorflow_nor_r():
    script = """if True:
        import sys, tabcbm_sc as tcb
        tcb.tl, tcb.pl, tcb.get, tcb.io, tcb.pp, tcb.datasets
        print(sorted({"tensorflow", "keras", "jax", "rpy2", "scanpy", "sklearn"} & set(sys.modules)))
    """
    assert python(script) == "[]"


def test_a_stored_fit_is_used_without_tensorflow(tmp_path):
    fixtures = Path(__file__).parent / "fixtures" / "format_1"
    script = f"""if True:
        import sys, anndata, tabcbm_sc as tcb
        from tabcbm_sc.cli import main
        for name in ("expression", "table", "paper"):
            stem = {str(fixtures)!r} + "/" + name
            adata = anndata.read_h5ad(stem + ".h5ad")
            tcb.tl.predict(adata, stem + ".tabcbm")
            tcb.tl.explain(adata)
            tcb.tl.explain(adata, level="feature")
            adata.obs["concept_0"] = 1
            tcb.tl.intervene(adata, "concept_0")
            out = {str(tmp_path)!r} + "/" + name + ".csv"
            files = [stem + ".h5ad", "--model", stem + ".tabcbm", "--out", out]
            assert main(["predict", *files, "--reasons", "2"]) == 0
        print(sorted({{"tensorflow", "keras", "jax", "scanpy", "sklearn"}} & set(sys.modules)))
    """
    assert python(script) == "[]"


def test_nothing_global_changes(fitted):
    import keras
    from keras.src.random.seed_generator import global_seed_generator
    from tensorflow.python.eager.context import global_seed

    def state():
        root, legacy = logging.getLogger(), np.random.get_state()  # noqa: NPY002
        seeds = random.getstate(), legacy[1].tobytes(), legacy[2], global_seed()
        counter = keras.ops.convert_to_numpy(global_seed_generator().state).tolist()
        return seeds, counter, dict(matplotlib.rcParams), root.level, list(root.handlers)

    plt.close(tabcbm_sc.pl.masks(fitted, return_fig=True))  # importing `rich` draws from Python's generator
    global_seed_generator()  # and so does making this
    before = state()
    plt.close(tabcbm_sc.pl.masks(fit(small_counts()), return_fig=True))
    assert state() == before


@pytest.mark.slow
def test_fifty_fits_do_not_grow_memory():
    import psutil

    fit(small_counts())
    before = psutil.Process().memory_info().rss
    for seed in range(50):
        fit(small_counts()[: 600 - seed].copy(), rng=seed)
    assert psutil.Process().memory_info().rss - before < 100e6


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for nvidia-smi is a shell script")
def test_an_unused_card_is_reported(tmp_path, monkeypatch):
    from tabcbm_sc._network import backend

    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho Stand-in card\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(backend, "device", lambda: "CPU")
    with pytest.warns(UserWarning, match="cannot use the Stand-in card"):
        backend.warn_if_card_unused()


@pytest.mark.slow
def test_jax_without_tensorflow_agrees_with_tensorflow():
    script = f"""if True:
        import sys
        sys.path.insert(0, {str(ROOT.parent)!r})
        sys.modules["tensorflow"] = None  # as if it were not installed
        from benchmarks.device import main
        sys.argv[1:] = "--quick", "--reference", "tensorflow"
        main()
    """
    printed = python(script, KERAS_BACKEND="jax")
    assert "checked   jax" in printed
    assert "reference tensorflow" in printed
